"""Predators and prey coevolve in mpe2's simple_tag_v4, and each then meets random play."""

from functools import cache

import numpy as np
from mpe2 import simple_tag_v4
from trials import run_trials

import evospike as es

EPISODES = 200


@cache
def task():
    return es.tasks.PettingZoo(simple_tag_v4.parallel_env, episodes=1, validation_episodes=16)


def train(seed, seconds):
    return es.evolve(
        es.TaskEvaluator(task()),
        [es.Network(role.inputs, 16, role.outputs) for role in task().roles],
        es.ES(32),
        schedule=es.Competitive(opponents=1, hall_of_fame=0, populations=2),
        stop=es.TimeLimit(seconds),
        eval_frequency=25,
        seed=seed,
        progress=False,
    )


def mean_returns(predators, prey):
    """A predator's and the prey's. A side without a genome moves at random."""
    game, rng, totals = simple_tag_v4.parallel_env(), np.random.default_rng(0), np.zeros(2)
    for seed in range(EPISODES):
        policies = {
            agent: (lambda _: rng.integers(5)) if genome is None else task().policy(genome)
            for side, genome in zip(task().sides, (predators, prey), strict=True)
            for agent in side
        }
        seen, _ = game.reset(seed=seed)
        while game.agents:
            seen, rewards, *_ = game.step({a: policies[a](seen[a]) for a in game.agents})
            totals += rewards["adversary_0"], rewards["agent_0"]  # Predators share their reward.
    return totals / EPISODES


def test(run):
    predators, prey = run.best_team
    random, both = mean_returns(None, None), mean_returns(predators, prey)
    return (
        f"against random play, predators earn {mean_returns(predators, None)[0]:.1f} (random ones "
        f"{random[0]:.1f}) and the prey {mean_returns(None, prey)[1]:.1f} (a random one "
        f"{random[1]:.1f}); against each other {both[0]:.1f} and {both[1]:.1f}"
    )


if __name__ == "__main__":
    run_trials(__doc__, train, test, seconds=60)
