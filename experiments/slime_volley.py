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
    return es.evolve(
        es.TaskEvaluator(es.tasks.SlimeVolley(validation_episodes=64)),
        es.Network(12, 16, 3),
        es.ES(128, weight_decay=0.005),
        schedule=es.Competitive(opponents=1, hall_of_fame=0),
        stop=es.TimeLimit(seconds),
        eval_frequency=250,
        seed=seed,
        progress=False,
    )


def test(run):
    outside = es.tasks.Gym(AgainstBuiltIn, validation_episodes=GAMES)
    scores = es.TaskEvaluator(outside).rollout(run.best).rewards
    return f"score {scores.mean():.3f} ± {scores.std() / GAMES**0.5:.3f} in {GAMES} games"


if __name__ == "__main__":
    run_trials(__doc__, train, test, seconds=290)
