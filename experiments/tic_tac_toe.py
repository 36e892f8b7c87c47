"""Self-play at PettingZoo's tic-tac-toe, tested there against a random legal player."""

from functools import cache, partial

import numpy as np
import pettingzoo
from trials import run_trials

import evospike as es

GAMES = 2000  # In each seat.
make_game = partial(pettingzoo.make, "aec", "classic/tictactoe-v3")


@cache
def task():
    return es.tasks.BoardGame(make_game, random_moves=0.8, episodes=32, validation_episodes=2000)


def cautious(rollout):
    """A loss counts double."""
    return rollout.reward + np.minimum(rollout.rewards, 0).mean()


def train(seed, seconds):
    # The board tells everything, so the first brain carries nothing over from turn to turn.
    founder = task().adapt(es.Network(18, 64, 9)).population(1, seed)[0]
    founder["hidden1.beta"] = founder["output.beta"] = 0
    founder["hidden1.bias"] = founder["hidden1.threshold"]
    return es.evolve(
        es.CustomEvaluator(cautious, task()),
        algorithm=es.ES(128, learning_rate=1, weight_decay=0.002),
        schedule=es.Competitive(opponents=1, hall_of_fame=0),
        start=founder,
        stop=es.TimeLimit(seconds),
        eval_frequency=100,
        seed=seed,
        progress=False,
    )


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


def test(run):
    game, policy, rng = make_game(), task().policy(run.best), np.random.default_rng(0)
    results = np.array(
        [[result(game, policy, seat, rng) for _ in range(GAMES)] for seat in game.possible_agents]
    )
    first, second = (results < 0).mean(axis=1)
    return (
        f"lost {(results < 0).mean():.2%} ({first:.2%} moving first, {second:.2%} second) "
        f"and won {(results > 0).mean():.1%} of {results.size} games"
    )


if __name__ == "__main__":
    run_trials(__doc__, train, test, seconds=280)
