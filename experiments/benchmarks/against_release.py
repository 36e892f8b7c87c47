"""Times seeded runs on Python environments here, against another checkout of evospike.

    python experiments/benchmarks/against_release.py FOLDER [ENVIRONMENT ...]

With 0.2.0 in FOLDER, which trusted every environment to forget its episodes, this shows what it
costs to make sure. Two processes take turns, and each one's best CPU time counts.
"""

import multiprocessing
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
REPEATS = 15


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


if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    folders = Path(__file__).parents[2], sys.argv[1]
    here, there = (ProcessPoolExecutor(1, spawn, use, [folder]) for folder in folders)
    with here, there:
        for name in sys.argv[2:] or GENERATIONS:
            pairs = [
                [x.submit(timed, name).result() for x in (here, there)] for _ in range(REPEATS)
            ]
            (ours, score), (theirs, their_score) = map(min, zip(*pairs, strict=True))
            note = "" if score == their_score else ", on other episodes"
            print(f"{name}: {ours:.3f} s against {theirs:.3f} s, {ours / theirs - 1:+.1%}{note}")
