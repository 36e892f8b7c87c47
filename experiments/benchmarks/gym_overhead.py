"""Measures what evolving through `Gym` adds to the environment's own time.

A run's resets and actions are recorded. The same run is then timed without the recorder, against a
bare loop that replays the recording on as many environments, in the same order.
"""

import statistics
import sys
import time

import gymnasium

import evospike as es


class Recorded(gymnasium.Wrapper):
    def __init__(self, environment_id, calls):
        super().__init__(gymnasium.make(environment_id, disable_env_checker=True))
        self.calls = calls

    def reset(self, *, seed=None, options=None):
        self.calls.append((self.env.reset, seed, None))
        return self.env.reset(seed=seed)

    def step(self, action):
        self.calls.append((self.env.step, None, action))
        return self.env.step(action)


def replay(calls):
    for call, seed, action in calls:
        call(action) if seed is None else call(seed=seed)


def seconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def evolve(task, network):
    es.evolve(es.TaskEvaluator(task), network, generations=10, seed=0, progress=False)


for name in sys.argv[1:] or ["CartPole-v1", "Pendulum-v1", "LunarLander-v3"]:
    task, calls = es.tasks.Gym(name), []
    network = task.network()
    evolve(es.tasks.Gym(lambda name=name, calls=calls: Recorded(name, calls)), network)
    evolve(task, network)
    ratios = [seconds(evolve, task, network) / seconds(replay, calls) for _ in range(3)]
    print(f"{name}: {statistics.median(ratios) - 1:+.0%} over {len(calls):,} calls", flush=True)
