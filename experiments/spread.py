"""A population for each member of a Spread team, tested in mpe2's simple_spread_v4."""

from mpe2 import simple_spread_v4
from trials import run_trials

import evospike as es

EPISODES = 500


def train(seed, seconds):
    return es.evolve(
        es.TaskEvaluator(es.tasks.Spread()),
        algorithm=es.ES(128, weight_decay=0.002),
        schedule=es.Teams(members="roles", rounds=1),
        stop=es.TimeLimit(seconds),
        eval_frequency=50,
        seed=seed,
        progress=False,
    )


def test(run):
    outside = es.tasks.PettingZoo(simple_spread_v4.parallel_env, validation_episodes=EPISODES)
    members = es.TaskEvaluator(outside).rollouts(run.best_team)
    returns = sum(member.rewards for member in members) / len(members)
    error = returns.std() / EPISODES**0.5
    return f"return per agent {returns.mean():.2f} ± {error:.2f} in {EPISODES} episodes"


if __name__ == "__main__":
    run_trials(__doc__, train, test, seconds=120)
