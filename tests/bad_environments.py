"""Small environments whose episodes depend on more than their seed, each in its own way.

`Gym(partial(Walk, fault))` and `PettingZoo(partial(TugOfWar, fault), rivals=True)` play them.
"""

import random
import time

import gymnasium
import numpy as np
import pettingzoo
from gymnasium import spaces

STEPS = 6
REPEATABLE = (  # With these, an episode can be made to depend on its seed alone.
    "none",
    "remembers",
    "remembers in place",
    "remembers after a while",
    "remembers a success",
    "global in constructor",
    "global in reset",
    "global in reset, rarely",
    "global in step",
    "global in step, rarely",
    "seeds a global",
    "torch in step",
    "samples its space",
    "shares its position",
)
UNREPEATABLE = ("unseeded", "unseeded, rarely", "clock", "shared counter")


class Line:
    """A point that is pushed along a line, and a fault that disturbs it."""

    resets_of_all = 0
    shared_position = np.zeros(1)

    def __init__(self, fault):
        assert fault in REPEATABLE + UNREPEATABLE
        self.fault, self.wind, self.position = fault, 0.0, np.zeros(1)
        self.memory = {"resets": 0, "visits": []}
        if fault == "global in constructor":
            self.wind = np.random.normal()
        elif fault.startswith("unseeded"):
            self.unseeded = np.random.default_rng()
        elif fault == "shares its position":
            self.position = self.shared_position

    def reset(self, seed):
        self.seed, self.steps, self.pushed = seed, 0, 0
        self.position[0] = np.random.default_rng(seed).uniform(-1, 1)
        match self.fault:
            case "remembers":
                self.wind += 0.1
            case "remembers after a while":
                self.memory["resets"] += 1
            case "global in reset":
                self.position[0] = np.random.uniform(-1, 1)
            case "global in reset, rarely" if seed % 41 == 40:
                self.position[0] = random.random()
            case "seeds a global":
                np.random.seed(seed)
            case "shared counter":
                Line.resets_of_all += 1
                self.position[0] += np.sin(Line.resets_of_all)

    def push(self, force, space):
        self.steps += 1
        self.position += 0.2 * force + self.wind + self._disturbance(space)
        if self.fault == "remembers in place":
            self.memory["visits"].append(self.position[0])
        elif self.fault == "remembers a success" and self.seed % 41 == 40 and self.is_over:
            self.wind += 0.1  # As a curriculum would, in an event that few episodes reach.

    def _disturbance(self, space):
        match self.fault:
            case "remembers in place":
                return 0.01 * len(self.memory["visits"])
            case "remembers after a while":
                return float(self.memory["resets"] > 12 and self.is_over)
            case "global in step":
                return random.gauss(0, 0.1)
            case "global in step, rarely" if self.seed % 41 == 40 and self.steps == STEPS - 2:
                return np.random.normal()
            case "seeds a global":
                return np.random.normal(0, 0.1)
            case "torch in step":
                import torch

                return 0.1 * torch.randn(()).item()
            case "samples its space":
                return 0.1 * space.sample()
            case "unseeded":
                return self.unseeded.normal()
            case "unseeded, rarely":
                return float(self.unseeded.random() < 1e-6)
            case "clock":
                return time.perf_counter_ns() % 1009 / 1009
        return 0.0

    @property
    def is_over(self):
        return self.steps == STEPS

    def observe(self):
        return np.float32([self.position[0], self.steps])


class Walk(gymnasium.Env):
    """Keep the point near zero."""

    def __init__(self, fault="none"):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space, self.line = spaces.Discrete(3, start=-1), Line(fault)

    def reset(self, *, seed=None, options=None):
        self.line.reset(seed)
        return self.line.observe(), {}

    def step(self, action):
        self.line.push(action, self.action_space)
        return self.line.observe(), -abs(self.line.position[0]), False, self.line.is_over, {}


class TugOfWar(pettingzoo.ParallelEnv):
    """Each player gains as far as the point lies on its own side."""

    metadata, render_mode = {"name": "tug_of_war"}, None

    def __init__(self, fault="none"):
        self.possible_agents, self.line = ["left", "right"], Line(fault)
        self.sight, self.pulls = spaces.Box(-np.inf, np.inf, (2,)), spaces.Discrete(3, start=-1)

    def observation_space(self, agent):
        return self.sight

    def action_space(self, agent):
        return self.pulls

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents[:]
        self.line.reset(seed)
        return self._each(self.line.observe()), self._each({})

    def step(self, actions):
        self.line.push(actions["right"] - actions["left"], self.pulls)
        position, is_over = self.line.position[0], self.line.is_over
        self.agents = [] if is_over else self.agents
        seen, rewards = self._each(self.line.observe()), {"left": -position, "right": position}
        return seen, rewards, self._each(False), self._each(is_over), self._each({})

    def _each(self, value):
        return dict.fromkeys(self.possible_agents, value)
