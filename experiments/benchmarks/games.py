"""Steps a second of the compiled games, brains included, against the outside packages.

The outside packages get ready-made random actions, so their figures include no brain at all.
Run it with NUMBA_NUM_THREADS=1 to compare one core with one core.
"""

import time

import numpy as np
from mpe2 import simple_spread_v4
from slimevolleygym import SlimeVolleyEnv

import evospike as es

REPEATS = 5


class StepCounter(es.TaskEvaluator):
    """Counts the steps of the games that are played in training."""

    steps = 0

    def evaluate_competitive(self, genome1, genome2):
        self.count(genome1)
        return super().evaluate_competitive(genome1, genome2)

    def evaluate_team(self, team):
        self.count(team[0])
        return super().evaluate_team(team)

    def count(self, genome):
        if self.phase == "training":
            self.steps += self.rollout(genome).lengths.sum() // self.task.ticks


def compiled_speed(task, generations):
    """Whole generations of `evolve` with its defaults: breeding, brains, game and hooks."""
    evaluator = StepCounter(task)
    run = es.evolve(evaluator, generations=generations, seed=0, progress=False)
    return evaluator.steps / run.history.seconds.iloc[-1]


def volleyball_speed(steps=20_000):
    environment = SlimeVolleyEnv()
    actions = np.random.default_rng(0).integers(2, size=(steps, 2, 3)).tolist()
    environment.reset()
    began = time.perf_counter()
    for right, left in actions:
        if environment.step(right, left)[2]:
            environment.reset()
    return steps / (time.perf_counter() - began)


def spread_speed(steps=1000):
    environment = simple_spread_v4.parallel_env()
    rows = np.random.default_rng(0).integers(5, size=(steps, 3)).tolist()
    actions = [dict(zip(environment.possible_agents, row, strict=True)) for row in rows]
    environment.reset(seed=0)
    began = time.perf_counter()
    for action in actions:
        environment.step(action)
        if not environment.agents:
            environment.reset()
    return steps / (time.perf_counter() - began)


if __name__ == "__main__":
    for task, generations, outside_speed in (
        (es.tasks.SlimeVolley(), 5, volleyball_speed),
        (es.tasks.Spread(), 9, spread_speed),
    ):
        compiled_speed(task, 2)  # Compiles.
        pairs = [(compiled_speed(task, generations), outside_speed()) for _ in range(REPEATS)]
        ours, theirs = np.median(pairs, axis=0)
        print(f"{task}: {ours:,.0f} steps a second against {theirs:,.0f}: {ours / theirs:,.0f}x")
