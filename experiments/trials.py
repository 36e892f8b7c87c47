"""The command line that the game experiments share."""

import argparse
import time
from collections.abc import Callable

import evospike as es


def run_trials(
    description: str,
    train: Callable[[int, float], es.Run],
    test: Callable[[es.Run], str],
    seconds: float,
) -> None:
    """Trains for each seed, and prints what `test` says of the finished run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--seconds", type=float, default=seconds, help="of evolution, for a seed")
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        began = time.perf_counter()
        run = train(seed, arguments.seconds)
        print(f"seed {seed}, after {time.perf_counter() - began:.0f} s: {test(run)}", flush=True)
