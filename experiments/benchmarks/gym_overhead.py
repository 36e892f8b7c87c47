"""Measures what evolving through `Gym` adds to the environment's own time.

A run's episodes are recorded. The same run is then timed without the recorder, against a bare loop
that replays them in one environment without wrappers.
"""

import statistics
import sys
import time
from unittest.mock import patch

import gymnasium

import evospike as es


def seconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def evolve(task, network):
    es.evolve(es.TaskEvaluator(task), network, generations=10, seed=0, progress=False)


def recorded(kind, task, network):
    """The seed and the actions of each episode."""
    episodes, running, reset, step = [], {}, kind.reset, kind.step

    def noting_reset(self, *, seed=None, options=None):
        running[id(self)] = []  # Steps that a reset takes itself are no actions.
        start = reset(self, seed=seed, options=options)
        running[id(self)] = actions = []
        episodes.append((seed, actions))
        return start

    def noting_step(self, action):
        running[id(self)].append(action)
        return step(self, action)

    with patch.multiple(kind, reset=noting_reset, step=noting_step):
        evolve(task, network)
    return [(seed, actions) for seed, actions in episodes if actions]


def replay(environment, episodes):
    for seed, actions in episodes:
        environment.reset(seed=seed)
        for action in actions:
            environment.step(action)


for name in sys.argv[1:] or ["CartPole-v1", "Pendulum-v1", "LunarLander-v3"]:
    task, environment = es.tasks.Gym(name), gymnasium.make(name).unwrapped
    network = task.network()
    episodes = recorded(type(environment), task, network)
    ratios = [
        seconds(evolve, task, network) / seconds(replay, environment, episodes) for _ in range(3)
    ]
    steps = sum(len(actions) for _, actions in episodes)
    print(f"{name}: {statistics.median(ratios) - 1:+.0%} over {steps:,} steps", flush=True)
