"""Scores a policy in Gymnasium itself."""

import gymnasium
import numpy as np


def mean_return(policy, environment_id, episodes):
    """Over episodes whose seeds lie beyond any that evolution draws."""
    environment, returns = gymnasium.make(environment_id), np.zeros(episodes)
    for episode in range(episodes):
        observation, _ = environment.reset(seed=2**31 + episode)
        policy.reset()
        ended = cut = False
        while not (ended or cut):
            observation, reward, ended, cut, _ = environment.step(policy(observation))
            returns[episode] += reward
    return returns.mean()
