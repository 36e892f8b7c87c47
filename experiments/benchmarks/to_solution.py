"""Times whole processes, the scripts in `entrants/`, from their start until a task is solved."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import report

SEEDS, LIMIT = range(5), 60  # A run that is not done by then counts as just that many seconds.


def digits():
    """The test accuracy only stops the clock. Every entrant reads the same file."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    x, y = load_digits(return_X_y=True)
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "digits.npz")
        np.savez(data, *train_test_split(x, y, test_size=0.25, stratify=y, random_state=0))
        print("digits, to 96% test accuracy")
        peers = {"Spyx + evosax": "digits_spyx", "snntorch, surrogate gradients": "digits_snntorch"}
        race("digits_evospike", peers, data)


def cartpole():
    for view in ("full", "no-velocities"):
        print(f"CartPole, {view}, to a mean of 475 over 100 episodes")
        race("cartpole_evospike", {"neat-python, not spiking": "cartpole_neat"}, view)


def race(entrant, peers, argument):
    ours = median_seconds(entrant, argument)
    for label, peer in peers.items():
        report(label, ours, median_seconds(peer, argument), "s")


def median_seconds(entrant, argument):
    """After a run that fills any cache of compiled code."""
    with tempfile.TemporaryDirectory() as cache:
        _, *times = (seconds(entrant, argument, seed, cache) for seed in (0, *SEEDS))
    print(f"  {entrant}: " + ", ".join(f"{value:.1f}" for value in times))
    return statistics.median(times)


def seconds(entrant, argument, seed, cache):
    """An entrant prints the time at which it is done, or nothing if it gives up."""
    script, began = Path(__file__).with_name("entrants") / f"{entrant}.py", time.time()
    command = [sys.executable, script, argument, str(seed), str(began + LIMIT)]
    jax_cache = {
        "JAX_COMPILATION_CACHE_DIR": cache,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    ended = subprocess.check_output(command, env=os.environ | jax_cache)
    return min(float(ended) - began, LIMIT) if ended else LIMIT
