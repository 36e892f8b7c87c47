"""Pure self-play at SlimeVolley, tested against the opponent built into slimevolleygym."""

import itertools

import gymnasium
import numpy as np
from slimevolleygym import SlimeVolleyEnv
from trials import run_trials

import evospike as es

LINEAGES, GAMES = 9, 1000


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


def train(seed, seconds):
    """A league: several lineages play only themselves, and the best in cross-play go on.

    One lineage alone may never learn to rally, or settle for keeping the ball on its own side.
    """
    task = es.tasks.SlimeVolley(training_steps=150, drills=0.75, validation_episodes=32)
    evaluator, seeds = es.TaskEvaluator(task), itertools.count(100 * seed)

    def self_play(share, start=None):
        return es.evolve(
            evaluator,
            es.Network(12, 16, 3),
            es.ES(64, weight_decay=0.001),
            schedule=es.Competitive(opponents=1, hall_of_fame=0),
            start=start,
            stop=es.TimeLimit(share * seconds),
            eval_frequency=200,
            seed=next(seeds),
            progress=False,
        )

    def strongest_first(runs):
        def points(run):
            matches = (evaluator.evaluate_competitive(run.best, other.best) for other in runs)
            return sum(match["genome1_score"] for match in matches)

        return sorted(runs, key=points, reverse=True)

    league = strongest_first([self_play(0.68 / LINEAGES) for _ in range(LINEAGES)])
    finalists = [self_play(0.1, run.best) for run in league[:3]]
    return strongest_first(league + finalists)[0]


def test(run):
    outside = es.tasks.Gym(AgainstBuiltIn, validation_episodes=GAMES)
    scores = es.TaskEvaluator(outside).rollout(run.best).rewards
    return f"score {scores.mean():.3f} ± {scores.std() / GAMES**0.5:.3f} in {GAMES} games"


if __name__ == "__main__":
    run_trials(__doc__, train, test, seconds=290)
