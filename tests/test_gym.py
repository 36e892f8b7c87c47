import pickle
import re
from fractions import Fraction
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import evospike as es

CHOICE = spaces.Discrete(2)
LINE = spaces.Box(-np.inf, np.inf, (2,))
TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi"))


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
        (lambda: Scripted(spaces.Box(0, 255, (84, 84, 3), np.uint8)), "smaller image"),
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


class Echo(gymnasium.Env):
    """Shows `seen` and `info`, and pays `reward`, or else its action, for three steps."""

    def __init__(self, observations=LINE, seen=(0, 1), actions=CHOICE, info=None, **paid):
        self.observation_space, self.action_space = observations, actions
        self.seen, self.info, self.paid = seen, info or {}, paid

    def reset(self, *, seed=None, options=None):
        self.left = 3
        return self.seen, self.info

    def step(self, action):
        assert self.action_space.contains(action)
        self.left -= 1
        return self.seen, self.paid.get("reward", np.sum(action)), self.left == 0, False, self.info


def echo(*arguments, **options):
    return es.tasks.Gym(partial(Echo, *arguments, **options), validation_episodes=2)


@pytest.mark.parametrize("wrap", [lambda bare: bare, gymnasium.Wrapper])
def test_a_method_that_gives_masks_is_obeyed(wrap):
    class Narrowing(Echo):
        def reset(self, *, seed=None, options=None):
            self.left = 1 + seed % 3  # So that episodes end at different steps.
            return self.seen, self.info

        def action_masks(self):
            assert self.left
            return [action == self.left for action in range(4)]

    task = es.tasks.Gym(lambda: wrap(Narrowing(actions=spaces.Discrete(4))), validation_episodes=9)
    genome = task.network().population(1, seed=0)[0]
    rollout = es.TaskEvaluator(task).rollout(genome)
    assert rollout.rewards.tolist() == [(1, 3, 6)[seed % 3] for seed in rollout.cases]
    assert task.policy(genome)((0, 1), {"action_mask": [0, 0, 1, 0]}) == 2
    with pytest.raises(ValueError, match=r"has action_masks\(\)"):
        task.policy(genome)((0, 1), {})


def test_no_move_in_taxi_is_a_masked_one():
    moves = []

    class Strict(gymnasium.Wrapper):
        def step(self, action):
            moves.append(self.unwrapped.action_mask(self.unwrapped.s)[action])
            return super().step(action)

    def make():
        return Strict(gymnasium.make(TAXI, max_episode_steps=20))

    task = es.tasks.Gym(make, validation_episodes=4)
    genome = fresh_rollout(task).genome
    assert fresh_rollout(task).reward == -20  # An illegal pick-up or drop-off would cost 10.
    environment, policy = make(), task.policy(genome)
    observation, info = environment.reset(seed=0)
    for _ in range(20):
        observation, *_, info = environment.step(policy(observation, info))
    assert len(moves) > 400
    assert all(moves)
    with pytest.raises(ValueError, match=r"call policy\(observation, info\)"):
        policy(observation)


@pytest.mark.parametrize("choice", range(3))
@pytest.mark.parametrize("form", [np.int8, list, tuple, np.bool_, torch.tensor])
def test_a_mask_is_obeyed_in_the_info_and_in_the_observation(choice, form):
    mask, three = form([int(choice == option) for option in range(3)]), spaces.Discrete(3)
    both = spaces.Dict(action_mask=spaces.MultiBinary(3), place=LINE)
    seen = {"action_mask": mask, "place": (0, 1)}
    for task in echo(actions=three, info={"action_mask": mask}), echo(both, seen, three):
        rollout = fresh_rollout(task)
        assert rollout.reward == 3 * choice
    assert (task.inputs, task.policy(rollout.genome)(seen)) == (5, choice)


def test_a_mask_for_logits_is_not_read_backwards():
    with pytest.raises(ValueError, match="1 if it is legal"):
        echo(info={"action_mask": np.array([-np.inf, 0])})


@pytest.mark.parametrize("info", ["fine", [1]])
def test_an_info_need_not_be_a_dict(info):
    assert fresh_rollout(echo(info=info, reward=1)).reward == 3


def test_several_choices_have_a_mask_each():
    mask = (np.int8([0, 1]), np.int8([0, 0, 1]))
    task = echo(actions=spaces.MultiDiscrete([2, 3]), info={"action_mask": mask})
    assert fresh_rollout(task).reward == 9


def test_a_replay_obeys_masks(tmp_path):
    class Drawn(Echo):
        render_mode = "rgb_array"

        def render(self):
            return np.full((4, 4, 3), self.left, np.uint8)

        def step(self, action):
            taken.append(action)
            return super().step(action)

    for choice in (0, 1):
        info, taken = {"action_mask": np.arange(2) == choice}, []
        task = echo(info=info)
        genome = fresh_rollout(task).genome
        es.plots.replay(task, genome, tmp_path / "x.gif", environment=Drawn(info=info))
        assert taken == [choice] * 3


@pytest.mark.parametrize(
    "reward",
    [2, np.int8(2), np.array(2.0), np.float32([2]), [[2]], torch.tensor([2.0]), Fraction(2)],
)
def test_a_reward_may_be_one_number_in_any_form(reward):
    assert fresh_rollout(echo(reward=reward)).reward == 6


@pytest.mark.parametrize("reward", [None, "2", np.ones(2), {"total": 2}])
def test_any_other_reward_is_shown(reward):
    with pytest.raises(ValueError, match=f"reward of 'Echo' .* not {re.escape(repr(reward))}"):
        echo(reward=reward)


@pytest.mark.parametrize("readout", ["membrane", "spikes"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("sides", [(-1, 1), (0, 1), (-1, 0)])
def test_the_largest_float_as_a_bound_means_no_bound(readout, dtype, sides):
    def reward(largest):
        low, high = (np.full(2, side and side * largest, dtype) for side in sides)
        return fresh_rollout(
            echo(actions=spaces.Box(low, high, dtype=dtype)), readout=readout
        ).reward

    assert reward(np.finfo(dtype).max) == reward(np.inf)
    assert abs(reward(np.inf)) < 100


@pytest.mark.parametrize(
    ("space", "seen"),
    [
        (spaces.MultiDiscrete([2, 3]), {"a": 1}),
        (spaces.MultiDiscrete([2, 3]), [2, 0]),
        (spaces.Discrete(3), None),
        (spaces.Discrete(3), -1),
        (spaces.Discrete(3), 1.5),
        (spaces.MultiBinary(2), [0, 2]),
        (spaces.Box(0, 1, (1,)), None),
        (spaces.Box(0, 1, (2, 3)), [[0, 0]] * 3),
        (LINE, [1, 2, 3]),
        (LINE, ["1", "2"]),
        (LINE, [np.inf, 0]),
        (spaces.Dict(a=LINE), {"b": [0, 0]}),
        (spaces.Dict(a=LINE), np.zeros(2)),
        (spaces.Tuple([CHOICE]), (0, 1)),
    ],
)
def test_an_observation_that_does_not_fit_is_shown_with_its_space(space, seen):
    with pytest.raises(ValueError, match=re.escape(f"of 'Echo' does not fit {space}: {seen!r}")):
        echo(space, seen)


def test_observations_are_flattened_as_gymnasium_does():
    choices = spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [0, -5]])
    parts = spaces.Tuple([spaces.Discrete(4, start=-2), spaces.MultiBinary([2, 2])])
    space = spaces.Dict(z=spaces.Box(0, 1, (2, 3)), a=choices, m=parts, seed=0)
    task = echo(space, space.sample())
    for seen in (space.sample() for _ in range(20)):
        np.testing.assert_array_equal(task.flatten(seen), spaces.flatten(space, seen))


@pytest.mark.parametrize("given", ["Pendulum-v1", partial(gymnasium.make, "Pendulum-v1")])
def test_max_steps_replaces_the_environments_own_limit(given):
    task = es.tasks.Gym(given, max_steps=210, validation_episodes=1)
    genome = es.Network(3, 4, 1).population(1, 0)[0]
    assert es.TaskEvaluator(task).rollout(genome).lengths.tolist() == [210]
    for max_steps, played in (7, 7), (None, 200), (205, 205):
        task.max_steps = max_steps
        assert es.TaskEvaluator(task).rollout(genome).lengths.tolist() == [played]


def test_a_limit_that_cannot_be_lifted_is_named():
    def make():
        return gymnasium.wrappers.ClipAction(gymnasium.make("Pendulum-v1"))

    task = es.tasks.Gym(make)
    for attempt in (
        partial(es.tasks.Gym, make, max_steps=201),
        partial(setattr, task, "max_steps", 201),
    ):
        with pytest.raises(ValueError, match=r"limit of 200.*max_episode_steps=201"):
            attempt()


class Spot(gymnasium.Env):
    """Pays for telling in which half of an image a green bar is."""

    action_space = CHOICE

    def __init__(self, shape):
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        self.side, self.image = seed % 2, np.zeros(self.observation_space.shape, np.uint8)
        self.image[..., 2 + 6 * self.side : 4 + 6 * self.side, :, 1] = 255
        return self.image, {}

    def step(self, action):
        return self.image, action == self.side, True, False, {}


@pytest.mark.parametrize("frames", [(), (2,)])
def test_a_small_image_reaches_a_convolution_with_its_channels_first(frames):
    environment = Spot(shape := (*frames, 12, 14, 3))
    task = es.tasks.Gym(partial(Spot, shape), episodes=4, ticks=4)
    assert task.input_shape == (3 * int(np.prod(frames)), 12, 14)
    seen = task.flatten(environment.reset(seed=1)[0]).reshape(task.input_shape)
    assert np.array_equal(seen[-2], environment.image.reshape(-1, 12, 14, 3)[-1, ..., 1])
    run = es.evolve(es.TaskEvaluator(task), algorithm=es.ES(32), generations=15, seed=0)
    assert isinstance(run.best.network.hidden[0], es.Conv)
    assert run.best_score == 1
    assert task.policy(run.best)(environment.image) == 1
