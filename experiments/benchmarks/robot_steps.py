"""Steps a second of a default run on Hopper, on all cores, against a bare Gymnasium loop.

The bare loop has no brain: it replays random actions in one environment. It runs before and after
each default run, which includes starting the workers, the search and validation. A bare loop on
every core at once shows the most that the cores can give.
"""

import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import gymnasium
from timing import CORES

import evospike as es

NAME, SECONDS = sys.argv[1] if sys.argv[1:] else "Hopper-v5", 30


def bare_rate(steps=30_000):
    environment = gymnasium.make(NAME)
    environment.reset(seed=0)
    actions, began = [environment.action_space.sample() for _ in range(1000)], time.perf_counter()
    for step in range(steps):
        _, _, ended, cut, _ = environment.step(actions[step % 1000])
        if ended or cut:
            environment.reset()
    return steps / (time.perf_counter() - began)


if __name__ == "__main__":
    with ProcessPoolExecutor(CORES) as pool:
        together = sum(pool.map(bare_rate, [30_000] * CORES))
    print(f"{CORES} bare loops: {together / bare_rate():.2f}x")
    ratios, rates = [], [bare_rate()]
    for seed in range(3):
        evaluator, began = es.TaskEvaluator(es.tasks.Gym(NAME)), time.perf_counter()
        run = es.evolve(evaluator, stop=es.TimeLimit(SECONDS), seed=seed, progress=False)
        rate = run.steps / (time.perf_counter() - began)
        rates.append(bare_rate())
        ratios.append(rate / (bare := statistics.mean(rates[-2:])))
        print(f"seed {seed}: {rate:,.0f} steps a second against {bare:,.0f}", flush=True)
    print(f"{NAME}: {statistics.median(ratios):.2f}x")
