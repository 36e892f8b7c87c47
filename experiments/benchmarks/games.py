"""Steps a second of the compiled games, brains included, against the outside packages.

Each outside package is timed with the same brains as policies, and bare, on ready-made actions.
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


def volleyball_speed(policies, steps=5000):
    environment, (right, left) = SlimeVolleyEnv(), policies
    seen = other = environment.reset()
    began = time.perf_counter()
    for _ in range(steps):
        seen, _, done, info = environment.step(right(seen), left(other))
        other = info["otherObs"]
        if done:
            environment.reset()
    return steps / (time.perf_counter() - began)


def spread_speed(policies, steps=500):
    environment = simple_spread_v4.parallel_env()
    players = dict(zip(environment.possible_agents, policies, strict=True))
    seen, _ = environment.reset(seed=0)
    began = time.perf_counter()
    for _ in range(steps):
        seen, *_ = environment.step({agent: act(seen[agent]) for agent, act in players.items()})
        if not environment.agents:
            seen, _ = environment.reset()
    return steps / (time.perf_counter() - began)


def compare(task, generations, outside_speed, action):
    brains = [task.policy(genome) for genome in task.network().population(task.players, seed=0)]
    bare = [lambda _: action] * task.players
    speeds = [
        (compiled_speed(task, generations), outside_speed(brains), outside_speed(bare))
        for _ in range(1 + REPEATS)
    ]
    ours, with_brains, without = np.median(speeds[1:], axis=0)  # The first round compiles.
    print(
        f"{task}: {ours:,.0f} steps a second; the package makes {with_brains:,.0f} with brains "
        f"({ours / with_brains:,.0f}x) and {without:,.0f} bare ({ours / without:,.0f}x)"
    )


if __name__ == "__main__":
    compare(es.tasks.SlimeVolley(), 50, volleyball_speed, action=[1, 0, 1])
    compare(es.tasks.Spread(), 100, spread_speed, action=1)
