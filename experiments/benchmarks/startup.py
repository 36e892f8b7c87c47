"""Times a CartPole run from the interpreter's start until `evolve` returns, and the bare call."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import evospike as es

PROGRAM = """
import sys, time
import evospike as es
es.evolve(es.TaskEvaluator(es.tasks.CartPole()), stop=es.Target(500), seed=int(sys.argv[1]))
print(time.time())
"""

with tempfile.TemporaryDirectory() as cache:
    seconds = []
    for seed in [0, *range(10)]:
        command, began = [sys.executable, "-c", PROGRAM, str(seed)], time.time()
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        ended = subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL)
        seconds.append(float(ended) - began)
cold, *warm = seconds
print(f"CartPole, empty cache: {cold:.1f} s")
print(f"CartPole, warm cache: median {statistics.median(warm):.2f} s, most {max(warm):.2f} s")

for seed in range(10):
    run = es.evolve(es.DefaultEvaluator(), es.Network(8, 32, 4), seed=seed, progress=False)
    print(f"bare call, seed {seed}: {run.stop_reason} after {run.history.seconds.iloc[-1]:.1f} s")
