"""The command line that the game experiments share."""

import argparse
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
        run = train(seed, arguments.seconds)
        print(
            f"seed {seed}: {run.generations} generations in {run.history.seconds.iloc[-1]:.0f} s, "
            f"validation {run.best_score:.2f}; {test(run)}",
            flush=True,
        )
