"""What `folder=` costs: once, as a share of a run, and late in a long run.

Usage: python experiments/benchmarks/saving.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np

import evospike as es

WORKLOADS = {
    "8-32-4": (es.DefaultEvaluator(), es.Network(8, 32, 4)),
    "256-256-10": (es.DefaultEvaluator(), es.Network(256, 256, 10)),
}
SECONDS, PAIRS = 2, 3
LONG_RUN, ENDS = 5000, 500


def timed(*arguments, keep, **options):
    """The seconds that the call took, the run, and the bytes of its last checkpoint."""
    with tempfile.TemporaryDirectory(dir=".") as folder:  # The system's may be held in memory.
        kept = {"folder": folder} if keep else {}
        began = time.perf_counter()
        run = es.evolve(*arguments, seed=0, progress=False, **kept, **options)
        seconds = time.perf_counter() - began
        sizes = [path.stat().st_size for path in sorted(Path(folder).glob("checkpoint-*"))]
    return seconds, run, sizes[-1] if keep else 0


def alternately(workload, generations, pairs):
    """The median seconds without a folder and with one."""
    seconds = [
        [timed(*workload, keep=keep, generations=generations)[0] for keep in (False, True)]
        for _ in range(pairs)
    ]
    return np.median(seconds, axis=0)


def main():
    print("network | ms a generation | checkpoint MB | extra ms for 2 generations | extra share")
    for name, workload in WORKLOADS.items():
        size = timed(*workload, keep=True, generations=2)[2]
        plain, kept = alternately(workload, 2, 5)
        generations = timed(*workload, keep=False, stop=es.TimeLimit(SECONDS))[1].generations
        long_plain, long_kept = alternately(workload, generations, PAIRS)
        print(
            f"{name} | {long_plain / generations * 1e3:.2f} | {size / 1e6:.2f} | "
            f"{(kept - plain) * 1e3:.0f} | {long_kept / long_plain - 1:.1%} of {long_plain:.1f} s"
        )
    tiny = es.DefaultEvaluator(), es.Network(2, 2, 1), es.GA(4)
    run = timed(*tiny, keep=True, generations=LONG_RUN, save_every=1)[1]
    steps = np.diff(run.history.seconds) * 1e3
    print(
        f"a tiny generation and its save: {np.median(steps[:ENDS]):.2f} ms in the first {ENDS}, "
        f"{np.median(steps[-ENDS:]):.2f} ms in the last {ENDS} of {LONG_RUN}"
    )


if __name__ == "__main__":
    main()
