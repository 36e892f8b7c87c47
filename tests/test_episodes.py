"""An episode of a Python environment depends on its seed alone, or the environment is refused."""

import pickle
import random
from collections import defaultdict, deque
from functools import partial
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from bad_environments import REPEATABLE, STEPS, TugOfWar, Walk
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TransformReward

import evospike as es
from evospike.backends import KernelBrains
from evospike.evaluators.batch import Batch
from evospike.evaluators.rollout import Rollout
from evospike.genomes.lineups import Lineups
from evospike.genomes.population import gather
from evospike.support.randomness import seeded_globals
from evospike.tasks.environments.contents import Contents

SEEDS = [3, 40, 81, 5]  # The rare faults strike in the second and the third.


def walk(fault, **options):
    return es.tasks.Gym(partial(Walk, fault), **options)


def tug(fault, **options):
    return es.tasks.PettingZoo(partial(TugOfWar, fault), rivals=True, **options)


both_kinds = pytest.mark.parametrize("kind", [walk, tug])


def genomes_for(task, count=3):
    return list(task.adapt(es.Network(task.inputs, 4, task.outputs)).population(count, seed=0))


def rewards(task, genomes, seeds=SEEDS):
    """(genomes, cases). In a game, the rival is always the same."""
    rival = genomes_for(task, 1) * len(genomes)
    seats = [KernelBrains(*gather(seat)) for seat in (genomes, rival)[: task.players]]
    return task.play(seats, seeds).reshape(len(genomes), task.players, -1)[:, 0]


def by_hand(task, genome, environment, seed):
    policy, total, is_over = task.policy(genome), 0.0, False
    with seeded_globals(seed):
        observation, info = environment.reset(seed=seed)
        while not is_over:
            observation, reward, ended, cut, info = environment.step(policy(observation, info))
            total, is_over = total + reward, ended or cut
    return total


def global_states():
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))


@both_kinds
@pytest.mark.parametrize("fault", REPEATABLE)
def test_an_episode_is_the_same_in_any_slot_batch_order_and_process(kind, fault):
    before = global_states()
    task = kind(fault, random_moves=0.3) if kind is tug else kind(fault)
    genomes = genomes_for(task)
    first = rewards(task, genomes)
    assert global_states() == before
    assert np.ptp(first, axis=1).all()
    with seeded_globals(99):
        for _ in range(14 if fault == "remembers after a while" else 1):
            np.testing.assert_array_equal(rewards(task, genomes[::-1] * 2), [*first[::-1]] * 2)
        np.testing.assert_array_equal(rewards(task, genomes, SEEDS[::-1]), first[:, ::-1])
        elsewhere = pickle.loads(pickle.dumps(task))
        np.testing.assert_array_equal(rewards(elsewhere, genomes[1:2], SEEDS[2:]), first[1:2, 2:])


@pytest.mark.parametrize(
    "fault", [x for x in REPEATABLE if x not in ("global in constructor", "samples its space")]
)
def test_a_policy_earns_its_reward_in_a_new_environment(fault):
    task = walk(fault)
    genomes = genomes_for(task)
    rewards(task, genomes)
    earned = [[by_hand(task, genome, Walk(fault), seed) for seed in SEEDS] for genome in genomes]
    np.testing.assert_array_equal(rewards(task, genomes), earned)


def test_a_constructor_and_a_reset_draw_different_numbers():
    class Chase(Walk):
        def __init__(self):
            super().__init__()
            self.target = np.random.random()

        def reset(self, *, seed=None, options=None):
            assert np.random.random() != self.target
            return super().reset(seed=seed)

    assert es.tasks.Gym(Chase).name == "Chase"


@pytest.mark.parametrize("fault", ["remembers", "global in reset", "global in step, rarely"])
def test_traces_come_from_the_episode_that_gave_the_reward(fault):
    task = walk(fault)
    genomes = genomes_for(task)
    batch = Batch(task, SEEDS, KernelBrains, Lineups([genomes]))
    for number in range(len(genomes)):
        rollout = Rollout(batch, number, 0, set())
        assert rollout.lengths.tolist() == [STEPS] * len(SEEDS)
        for case, seed in enumerate(SEEDS):
            with seeded_globals(seed):
                (environment := Walk(fault)).reset(seed=seed)
                actions = rollout.output[:, case].argmax(axis=1) - 1
                earned = sum(environment.step(action)[1] for action in actions)
            assert earned == rollout.rewards[case]


@both_kinds
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("unseeded", "Line.unseeded, a generator"),
        ("unseeded, rarely", "Line.unseeded, a generator"),
        ("clock", "the clock"),
        ("shared counter", r"instances share \(Line.resets_of_all\)"),
    ],
)
def test_what_cannot_repeat_is_refused_by_name(kind, fault, cause):
    with pytest.raises(ValueError, match=f"episodes of (Walk|tug_of_war) do not repeat.*{cause}"):
        kind(fault)


def test_chance_that_only_later_episodes_meet_is_refused_then():
    class Late(Walk):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return (
                observation,
                reward + (self.line.seed > 99) * np.random.default_rng().random(),
                *rest,
            )

    task = es.tasks.Gym(Late)
    with pytest.raises(ValueError, match="episodes of Late do not repeat"):
        rewards(task, genomes_for(task, 1), list(range(100, 600)))


def test_a_shared_counter_is_refused_once_it_has_an_effect():
    class Tiring(Walk):
        steps_of_all = 0

        def step(self, action):
            Tiring.steps_of_all += 1
            observation, reward, *rest = super().step(action)
            return observation, reward - (Tiring.steps_of_all > 500), *rest

    task = es.tasks.Gym(Tiring)
    genomes = genomes_for(task)
    rewards(task, genomes)
    with pytest.raises(ValueError, match=r"Tiring.steps_of_all"):
        rewards(task, genomes * 10)


class Levels(Walk):
    """Has a large table, which only episodes beyond the trials change."""

    def __init__(self, change):
        super().__init__()
        self.levels, self.change = list(range(500)), change

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.line.seed > 99:
            self.change(self.levels)
        return observation, reward + self.levels[-1], *rest


def test_a_large_table_that_changes_late_is_noticed():
    def count_up(levels):
        levels[-1] += 1

    shrinking, rewritten = (es.tasks.Gym(partial(Levels, x)) for x in (list.pop, count_up))
    genomes = genomes_for(shrinking, 125)
    first = rewards(shrinking, genomes, [100, 101])
    np.testing.assert_array_equal(rewards(shrinking, genomes, [100, 101]), first)
    rewards(rewritten, genomes, [100, 101])
    with pytest.raises(ValueError, match="a large table that outlives reset"):
        rewards(rewritten, genomes, [110, 111])


def counting_closure(environment):
    count = [0]

    def shaped(reward):
        count[0] += 1
        return reward + count[0] // 50

    return TransformReward(environment, shaped)


@pytest.mark.parametrize("wrap", [NormalizeObservation, NormalizeReward, counting_closure])
def test_the_best_score_is_what_a_new_wrapped_environment_gives(wrap):
    class Known(es.tasks.Gym):
        def cases(self, phase, rng):
            return SEEDS if phase == "validation" else super().cases(phase, rng)

    def make():
        return wrap(gymnasium.make("CartPole-v1", max_episode_steps=40))

    task = Known(make)
    run = es.evolve(es.TaskEvaluator(task), None, es.ES(8), generations=2, seed=0, progress=False)
    earned = [by_hand(task, run.best, make(), seed) for seed in SEEDS]
    assert run.best_score == pytest.approx(np.mean(earned))


def test_a_run_on_a_box2d_world_resumes_to_the_same_scores(tmp_path):
    pytest.importorskip("Box2D")

    def evolve(generations, **options):
        task = es.tasks.Gym("BipedalWalker-v3", max_steps=60, validation_episodes=2)
        arguments = es.TaskEvaluator(task), es.Network(24, 4, 4, input_scale=1), es.ES(4)
        return es.evolve(*arguments, generations=generations, seed=0, progress=False, **options)

    evolve(1, folder=tmp_path)
    unbroken, resumed = evolve(3), evolve(3, folder=tmp_path, resume=True)
    assert resumed.history["mean"].tolist() == unbroken.history["mean"].tolist()
    assert resumed.best_score == unbroken.best_score


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1"])
@pytest.mark.parametrize("wrap", [gymnasium.Wrapper, gymnasium.wrappers.RecordEpisodeStatistics])
def test_environments_that_forget_are_used_again(name, wrap):
    made = []
    task = es.tasks.Gym(lambda: made.append(name) or wrap(gymnasium.make(name)))
    genomes = genomes_for(task, 10)
    rewards(task, genomes)
    count = len(made)
    rewards(task, genomes)
    assert len(made) == count


@pytest.mark.parametrize("fault", ["none", "remembers", "global in step, rarely"])
def test_every_environment_is_closed(fault, monkeypatch):
    made, closed = [], []
    monkeypatch.setattr(Walk, "close", lambda self: closed.append(id(self)))
    task = es.tasks.Gym(lambda: made.append(Walk(fault)) or made[-1])
    rewards(task, genomes_for(task))
    task.close()
    assert sorted(closed) == sorted(map(id, made))


def test_a_factory_may_follow_a_curriculum():
    class Windy(es.tasks.Gym):
        def __init__(self, wind):
            self.wind = wind
            super().__init__(self.make)

        def make(self):
            environment = Walk()
            environment.line.wind = self.wind
            return environment

    task = Windy(0.0)
    genomes = genomes_for(task)
    calm, task.wind = rewards(task, genomes), 1.0
    np.testing.assert_array_equal(rewards(task, genomes), rewards(Windy(1.0), genomes))
    assert (rewards(task, genomes) < calm).all()


STAGE = SimpleNamespace(wind=[0.0])


class Staged(Walk):
    """Keeps the stage only in a table that is too large to compare."""

    def __init__(self):
        super().__init__()
        self.winds = STAGE.wind * 500

    def step(self, action):
        return super().step(action + self.winds[0])


@pytest.mark.parametrize("factory", [Staged, lambda: TransformReward(Staged(), float)])
def test_a_factory_follows_a_global_at_once(factory, monkeypatch):
    monkeypatch.setattr(STAGE, "wind", [0.0])
    task = es.tasks.Gym(factory)
    genomes = genomes_for(task)
    calm, STAGE.wind[0] = rewards(task, genomes), 9.0
    np.testing.assert_array_equal(rewards(task, genomes), rewards(es.tasks.Gym(Staged), genomes))
    assert (rewards(task, genomes) < calm).all()


class Slotted:
    __slots__ = ("count",)


def slotted(count):
    (holder := Slotted()).count = count
    return holder


@pytest.mark.parametrize(
    "holding",
    [
        lambda n: {"deep": [({n},)]},
        lambda n: np.arange(5000) == 4000 + n,
        lambda n: np.array([None, n]),
        lambda n: torch.full((3,), n),
        lambda n: deque([n]),
        lambda n: defaultdict(int, a=n),
        lambda n: SimpleNamespace(count=n),
        lambda n: partial(max, n),
        lambda n: np.random.default_rng(n).random,
        random.Random,
        np.random.RandomState,
        np.float32,
        slotted,
    ],
)
def test_memory_is_seen_wherever_it_is_kept(holding):
    first, second, other = Walk(), Walk(), Walk()
    first.note, second.note, other.note = holding(0), holding(0), holding(1)
    assert Contents(first).value == Contents(second).value != Contents(other).value


def test_what_cannot_be_read_never_counts_as_forgotten():
    environment = Walk()
    environment.levels = (level for level in range(3))
    assert Contents(environment).value != Contents(environment).value
