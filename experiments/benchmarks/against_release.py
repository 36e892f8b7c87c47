"""Times seeded runs on Python environments here, against another checkout of evospike.

    python experiments/benchmarks/against_release.py FOLDER [ENVIRONMENT ...]

With 0.2.0 in FOLDER, which trusted every environment to forget its episodes, this shows what it
costs to make sure. Two processes take turns, and the median ratio of their CPU times counts.
"""

import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

GENERATIONS = {
    "FrozenLake-v1": 10,
    "Blackjack-v1": 10,
    "CliffWalking-v1": 2,
    "Taxi-v4": 1,
    "CartPole-v1": 3,
    "simple_spread": 1,
}
SECONDS = 8  # For each environment.


@cache
def prepared(name):
    import gymnasium
    from mpe2 import simple_spread_v4

    import evospike as es

    if name == "simple_spread":
        task = es.tasks.PettingZoo(simple_spread_v4.parallel_env, validation_episodes=4)
        algorithm = es.ES(24)
    else:
        limit = {"max_steps": 100} if name.startswith("Cliff") else {}
        task, algorithm = es.tasks.Gym(partial(gymnasium.make, name), **limit), None
    options = {"generations": GENERATIONS.get(name, 3), "seed": 0, "progress": False}
    return partial(es.evolve, es.TaskEvaluator(task), task.network(), algorithm, **options)


def timed(name):
    """The seconds of a run, and a number that is the same if its episodes are."""
    evolve = prepared(name)
    began = time.process_time()
    run = evolve()
    return time.process_time() - began, run.history["mean"].sum()


def use(folder):
    sys.path.insert(0, str(folder))


def compare(name, pools):
    pairs = [[pool.submit(timed, name).result() for pool in pools]]  # This one warms them up.
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        pairs.append([pool.submit(timed, name).result() for pool in pools])
    ratio = statistics.median(ours / theirs for (ours, _), (theirs, _) in pairs[1:])
    note = "" if len({score for _, score in pairs[0]}) == 1 else ", on other episodes"
    print(f"{name}: {ratio - 1:+.1%} in {len(pairs) - 1} pairs of runs{note}", flush=True)


if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    folders = Path(__file__).parents[2], sys.argv[1]
    here, there = (ProcessPoolExecutor(1, spawn, use, [folder]) for folder in folders)
    with here, there:
        for name in sys.argv[2:] or GENERATIONS:
            compare(name, (here, there))
