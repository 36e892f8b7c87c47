"""Pure self-play at SlimeVolley, tested against the opponent built into slimevolleygym."""

import gymnasium
import numpy as np
from slimevolleygym import SlimeVolleyEnv
from trials import run_trials

import evospike as es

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


def train(seed, seconds):
    """Two lineages learn to rally, since one may fail to. The stronger then learns to attack."""

    def self_play(share, stage, start=None, **rules):
        task = es.tasks.SlimeVolley(
            training_steps=150, drills=0.75, validation_episodes=64, **rules
        )
        return es.evolve(
            es.TaskEvaluator(task),
            es.Network(12, 16, 3),
            es.ES(128, weight_decay=0.003),
            schedule=es.Competitive(opponents=1, hall_of_fame=0),
            start=start,
            stop=es.TimeLimit(share * seconds),
            eval_frequency=250,
            seed=3 * seed + stage,
            progress=False,
        )

    first, second = (self_play(0.1, stage).best for stage in (0, 1))
    match = es.TaskEvaluator(es.tasks.SlimeVolley()).evaluate_competitive(first, second)
    stronger = first if match["genome1_score"] >= 0 else second
    return self_play(0.8, 2, stronger, possession_cost=0.001)


def test(run):
    outside = es.tasks.Gym(AgainstBuiltIn, validation_episodes=GAMES)
    scores = es.TaskEvaluator(outside).rollout(run.best).rewards
    return f"score {scores.mean():.3f} ± {scores.std() / GAMES**0.5:.3f} in {GAMES} games"


if __name__ == "__main__":
    run_trials(__doc__, train, test, seconds=290)
