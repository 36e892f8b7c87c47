import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import evospike as es

CHOICE = spaces.Discrete(2)
LINE = spaces.Box(-np.inf, np.inf, (2,))


class Scripted(gymnasium.Env):
    """Pays 1 a step for 3 or 7 steps, and accepts only legal actions."""

    def __init__(self, observations=LINE, actions=CHOICE, fault=None):
        self.observation_space, self.action_space = observations, actions
        self.fault = fault

    def reset(self, *, seed=None, options=None):
        self.left = (3, 7)[seed % 2] if self.fault != "endless" else np.inf
        self.observation_space.seed(0)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        assert self.left > 0
        self.left -= 1
        seen = (
            np.full(2, np.nan) if self.fault == "observation" else self.observation_space.sample()
        )
        return seen, np.nan if self.fault == "reward" else 1, self.left == 0, False, {}


def fresh_rollout(task, **options):
    network = task.adapt(es.Network(task.inputs, 8, task.outputs, **options))
    return es.TaskEvaluator(task).rollout(network.population(1, 0)[0])


@pytest.mark.parametrize("readout", ["membrane", "spikes"])
@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (spaces.Discrete(5, start=2), spaces.Discrete(3, start=-1)),
        (spaces.Box(0, 1, (2, 3)), spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [0, 5]])),
        (spaces.Dict(a=LINE, b=spaces.MultiBinary(2)), spaces.MultiBinary([2, 2])),
        (spaces.Tuple([LINE, spaces.MultiDiscrete([2, 3])]), spaces.Box(-0.3, 0.1, (2, 2))),
        (spaces.Box(-9, 9, (), np.int64), spaces.Box(np.float32([-np.inf, 3]), np.inf)),
    ],
)
def test_every_supported_space_is_played_to_the_end(observations, actions, readout):
    task = es.tasks.Gym(lambda: Scripted(observations, actions), validation_episodes=9, ticks=2)
    rollout = fresh_rollout(task, readout=readout)
    assert rollout.rewards.tolist() == [(3, 7)[seed % 2] for seed in rollout.cases]
    assert (rollout.lengths == 2 * rollout.rewards).all()
    assert actions.contains(task.policy(rollout.genome)(observations.sample()))


def test_an_automatic_reset_adds_nothing():
    rollout = fresh_rollout(es.tasks.Gym(lambda: gymnasium.wrappers.Autoreset(Scripted())))
    assert set(rollout.rewards) == {3, 7}


def test_a_policy_earns_what_the_task_promised():
    task = pickle.loads(pickle.dumps(es.tasks.Gym("CartPole-v1", validation_episodes=3)))
    run = es.evolve(es.TaskEvaluator(task), None, es.ES(16), generations=5, seed=0, progress=False)
    rollout, policy = es.TaskEvaluator(task).rollout(run.best), task.policy(run.best)
    environment = gymnasium.make("CartPole-v1")
    for seed, promised in zip(rollout.cases, rollout.rewards, strict=True):
        (observation, _), earned, ended, cut = environment.reset(seed=seed), 0, False, False
        policy.reset()
        while not (ended or cut):
            observation, reward, ended, cut, _ = environment.step(policy(observation))
            earned += reward
        assert earned == promised


def test_inputs_are_scaled_automatically():
    box = spaces.Box(np.float32([1000, 0, 5]), np.float32([1010, 1e-3, 5]))
    offset, scale = es.tasks.Gym(lambda: Scripted(box)).network().scaling
    assert np.abs((np.array([box.low, box.high]) - offset) * scale).max() < 5
    assert ((box.high - box.low) * scale)[:2].min() > 2


def test_max_steps_ends_an_endless_episode():
    assert fresh_rollout(es.tasks.Gym(lambda: Scripted(fault="endless"), max_steps=11)).reward == 11


SHARED = Scripted()


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (lambda: Scripted(fault="endless"), "has not ended.*max_steps"),
        (lambda: Scripted(fault="reward"), "NaN reward"),
        (lambda: Scripted(fault="observation"), "observation holds NaN"),
        (lambda: Scripted(spaces.Box(0, 255, (8, 8, 3), np.uint8)), "image"),
        (lambda: Scripted(spaces.Box(0, 1, (96, 96, 3))), "27,648 numbers"),
        (lambda: Scripted(spaces.Text(5)), "Text.* not supported"),
        (lambda: Scripted(actions=spaces.Dict(a=LINE)), "action space .* not supported"),
        (lambda: SHARED, "new environment at each call"),
        (lambda: gymnasium.make_vec("CartPole-v1", 2), "single gymnasium.Env"),
        (SHARED, "an id or a function"),
    ],
)
def test_bad_environments_are_refused(factory, message):
    with pytest.raises((ValueError, TypeError), match=message):
        es.evolve(es.TaskEvaluator(es.tasks.Gym(factory)), generations=1, progress=False)
