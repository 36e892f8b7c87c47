"""The baseline for robots: augmented random search of a linear policy (Mania et al., 2018)."""

from typing import NamedTuple

import gymnasium
import numpy as np


class Settings(NamedTuple):
    rate: float
    noise: float
    directions: int
    kept: int
    bonus: float = 0  # Taken off each step's reward in training.


class LinearPolicy:
    def __init__(self, weights, mean, deviation, bounds):
        self.weights, self.mean, self.bounds = weights / deviation, mean, bounds

    def reset(self):
        """It has no memory."""

    def __call__(self, observation):
        return (self.weights @ (observation - self.mean)).clip(*self.bounds)


def search(environment_id, settings, steps, seed):
    """The last policy. It spends no step on validation."""
    environment, rng = gymnasium.make(environment_id), np.random.default_rng(seed)
    (inputs,), actions = environment.observation_space.shape, environment.action_space
    weights, moments = np.zeros((*actions.shape, inputs)), np.zeros((3, inputs))
    mean, deviation = np.zeros(inputs), np.ones(inputs)

    def policy(weights):
        return LinearPolicy(weights, mean, deviation, (actions.low, actions.high))

    def episode(weights, start):
        act, seen, total, is_over = policy(weights), [environment.reset(seed=start)[0]], 0.0, False
        while not is_over:
            observation, reward, ended, cut, _ = environment.step(act(seen[-1]))
            seen.append(observation)
            total, is_over = total + reward - settings.bonus, ended or cut
        moments[:] += [(np.array(seen[:-1]) ** power).sum(axis=0) for power in range(3)]
        return total

    while moments[0, 0] < steps:
        noise = rng.normal(size=(settings.directions, *weights.shape))
        start = int(rng.integers(2**31))
        scores = np.array(
            [
                [episode(weights + sign * settings.noise * z, start) for sign in (1, -1)]
                for z in noise
            ]
        )
        best = np.argsort(-scores.max(axis=1))[: settings.kept]
        leads = scores[best] @ [1, -1] / (settings.kept * scores[best].std() + 1e-8)
        weights = weights + settings.rate * np.tensordot(leads, noise[best], 1)
        mean = moments[1] / moments[0]
        deviation = np.sqrt(np.maximum(moments[2] / moments[0] - mean**2, 0))
        deviation[deviation < 1e-7] = np.inf
    return policy(weights)
