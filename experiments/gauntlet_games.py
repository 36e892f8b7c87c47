"""The gauntlet's games. Each is evolved on default settings, and scored in the outside package."""

import sys
from functools import partial

import gymnasium
import numpy as np
import pettingzoo
from mpe2 import simple_spread_v4

import evospike as es

with np.printoptions():  # The package changes them.
    from slimevolleygym import SlimeVolleyEnv

GAMES = 1000


class AgainstBuiltIn(gymnasium.Env):
    """slimevolleygym's own game and opponent, behind today's Gymnasium interface."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (12,))
    action_space = gymnasium.spaces.MultiBinary(3)

    def __init__(self):
        self.volleyball = SlimeVolleyEnv()

    def reset(self, *, seed=None, options=None):
        self.volleyball.seed(seed)
        self.volleyball.policy.reset()
        return self.volleyball.reset(), {}

    def step(self, action):
        observation, reward, done, _ = self.volleyball.step(action.tolist())
        return observation, reward, done, False, {}


def evolved(task, seed, seconds):
    return es.evolve(es.TaskEvaluator(task), stop=es.TimeLimit(seconds), seed=seed, progress=False)


def slime_volley(seed, seconds=300):
    """The mean score against slimevolleygym's built-in opponent."""
    best = evolved(es.tasks.SlimeVolley(), seed, seconds).best
    outside = es.tasks.Gym(AgainstBuiltIn, validation_episodes=GAMES)
    return es.TaskEvaluator(outside).rollout(best).reward


def spread(seed, seconds=120):
    """The mean return of an agent in mpe2's simple_spread_v4."""
    team = evolved(es.tasks.Spread(), seed, seconds).best_team
    outside = es.tasks.PettingZoo(simple_spread_v4.parallel_env, validation_episodes=GAMES)
    return es.TaskEvaluator(outside).evaluate_team(team)["team_score"]


def tic_tac_toe(seed, seconds=180):
    """The share of losses to random legal play in PettingZoo, over `GAMES` in each seat."""
    make = partial(pettingzoo.make, "aec", "classic/tictactoe-v3")
    task, game, rng = es.tasks.BoardGame(make), make(), np.random.default_rng(0)
    policy = task.policy(evolved(task, seed, seconds).best)
    first, second = (
        float(np.mean([result(game, policy, player, rng) < 0 for _ in range(GAMES)]))
        for player in game.possible_agents
    )
    print(f"Seed {seed} loses {first:.1%} moving first, and {second:.1%} second.", file=sys.stderr)
    return (first + second) / 2


def result(game, policy, player, rng):
    game.reset()
    policy.reset()
    for agent in game.agent_iter():
        seen, _, ended, _, _ = game.last()
        if ended:
            return game.rewards[player]
        legal = np.flatnonzero(seen["action_mask"])
        game.step(policy(seen) if agent == player else rng.choice(legal))
    raise RuntimeError("the game did not end")
