"""Steps a second of a default run on Hopper, on all cores, against a bare Gymnasium loop.

The bare loop has no brain: it replays random actions in one environment. It runs before and after
each default run, which includes starting the workers, the search and validation.
"""

import statistics
import sys
import time

import gymnasium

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


ratios = []
for seed in range(3):
    before, evaluator, began = (
        bare_rate(),
        es.TaskEvaluator(es.tasks.Gym(NAME)),
        time.perf_counter(),
    )
    run = es.evolve(evaluator, stop=es.TimeLimit(SECONDS), seed=seed, progress=False)
    rate, bare = run.steps / (time.perf_counter() - began), (before + bare_rate()) / 2
    ratios.append(rate / bare)
    print(f"seed {seed}: {rate:,.0f} steps a second against {bare:,.0f}", flush=True)
print(f"{NAME}: {statistics.median(ratios):.2f}x")
