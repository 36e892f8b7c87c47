"""Compiled environments, against Gymnasium's own."""

import math
from functools import partial

import gymnasium
import numba
import numpy as np
import pytest
from bad_environments import TugOfWar
from hypothesis import given
from hypothesis import strategies as st
from layouts import LAYOUTS, brains_of, compiled_step, in_layout

import evospike as es
from evospike.backends.recorder import Recorder

TASKS = {
    "CartPole-v1": es.tasks.CartPole(),
    "CartPole-v1 without velocities": es.tasks.CartPole(velocities=False),
    "Acrobot-v1": es.tasks.Acrobot(),
    "MountainCar-v0": es.tasks.MountainCar(),
    "MountainCarContinuous-v0": es.tasks.MountainCarContinuous(),
    "Pendulum-v1": es.tasks.Pendulum(),
}


def pumping(task, observation, rng):
    """Mostly pushes along the motion, which reaches the goals, walls and speed limits."""
    _, _, low, high = task.actions.heads[0]
    if rng.random() < 0.7:
        return high if observation[-1] > 0 else low
    return (
        rng.integers(low, high + 1)
        if task.actions.are_whole
        else np.float32(rng.uniform(low, high))
    )


@pytest.mark.parametrize("name", TASKS)
def test_every_step_matches_gymnasium(name):
    task, environment = TASKS[name], gymnasium.make(name.split()[0])
    assert task.max_steps == environment.spec.max_episode_steps
    rng, endings = np.random.default_rng(0), 0
    for seed in range(5):
        seen, _ = environment.reset(seed=seed)
        state, observation = task.reset(np.random.default_rng(seed))
        np.testing.assert_allclose(observation, task.flatten(seen), atol=1e-6)
        observation, ended, cut = np.array(observation), False, False
        while not (ended or cut):
            # Each step starts from Gymnasium's state, since chaos would magnify rounding.
            state, action = np.array(environment.unwrapped.state, float), pumping(task, seen, rng)
            if name == "Pendulum-v1":
                state[0] = math.remainder(state[0], math.tau)
            action, earned = np.array([action], float), np.zeros(1)
            seen, reward, ended, cut, _ = environment.step(task.unflatten(action))
            assert compiled_step(task, state, action, observation, earned) == ended
            np.testing.assert_allclose(observation, task.flatten(seen), atol=2e-6, rtol=1e-6)
            assert earned[0] == pytest.approx(reward, abs=1e-6)
        endings += ended
    assert endings or name == "Pendulum-v1"


@given(st.floats(-1e6, 1e6))
def test_sin_cos_is_accurate(angle):
    assert es.tasks.sin_cos(angle) == pytest.approx((math.sin(angle), math.cos(angle)), abs=1e-15)


def returns_of_policy(task, genome, starts, backend):
    policy, returns = task.policy(genome, backend), []
    for state, observation in zip(starts.states.copy(), starts.observations.copy(), strict=True):
        policy.reset()
        returns.append(0)
        for _ in range(task.max_steps):
            action, reward = np.array(policy(observation), float).ravel(), np.zeros(1)
            done = task.step(state, action, observation, reward)
            returns[-1] += reward[0]
            if done:
                break
    return returns


@pytest.mark.parametrize(
    ("ticks", "options"), [(1, {}), (3, {"readout": "spikes", "recurrent": True})]
)
def test_the_fused_loop_equals_stepping_a_policy(ticks, options):
    task = es.tasks.CartPole(ticks=ticks, validation_episodes=19)
    for genome in task.adapt(es.Network(4, 21, 2, **options)).population(4, seed=0):
        rollout = es.TaskEvaluator(task).rollout(genome)
        assert rollout.rewards.tolist() == returns_of_policy(task, genome, rollout.cases, "kernel")
        assert (rollout.lengths == ticks * rollout.rewards).all()
        assert rollout.spike_count == pytest.approx(rollout.spikes.sum() / rollout.lengths.sum())


def test_a_champion_balances_in_gymnasium_with_its_snntorch_brain():
    task, environment = es.tasks.CartPole(), gymnasium.make("CartPole-v1")
    run = es.evolve(es.TaskEvaluator(task), stop=es.Target(500), seed=0, progress=False)
    assert (run.stop_reason, run.best_score) == ("target", 500)
    brain, (observation, _) = run.best.brain(), environment.reset(seed=1)
    for _ in range(500):
        observation, _, fell, _, _ = environment.step(int(brain.step(observation).argmax()))
        assert not fell


def test_both_back_ends_evolve_alike():
    evaluator = es.TaskEvaluator(es.tasks.CartPole(episodes=2, validation_episodes=2))
    kernel, snntorch = (
        es.evolve(evaluator, None, es.GA(6), generations=2, seed=0, backend=name, progress=False)
        for name in ("kernel", "snntorch")
    )
    assert kernel.best == snntorch.best
    assert kernel.history["mean"].equals(snntorch.history["mean"])


def test_a_policy_keeps_the_ticks_and_scaling_of_its_genome():
    genome = es.tasks.Pendulum(ticks=4).network().population(1, seed=0)[0]
    action = es.tasks.Pendulum().policy(genome)([1, 0, 0.5])
    expected = 2 * genome.forward([[1, 0, 0.5]], steps=4).mean().clip(-1, 1)
    np.testing.assert_allclose(action, [expected], rtol=1e-5)
    assert gymnasium.make("Pendulum-v1").action_space.contains(action)


class Homing(es.tasks.CompiledTask):
    actions, max_steps = es.tasks.Actions.continuous(-1, 1), 20

    def reset(self, rng):
        position = rng.uniform(-100, 100, 1)
        return position, position

    @staticmethod
    @numba.njit
    def step(state, action, observation, reward):
        state[0] += 10 * action[0]
        observation[0] = state[0] if state[0] < 1e3 else np.nan
        reward[0] = -abs(state[0]) / 100
        return False


def test_a_users_compiled_task_is_learnt():
    run = es.evolve(es.TaskEvaluator(Homing()), generations=30, seed=0, progress=False)
    assert run.best_score > -2.5 > run.history["mean"][0]


class Straying(Homing):
    """Its episodes end at different steps."""

    @staticmethod
    @numba.njit
    def step(state, action, observation, reward):
        state[0] += 10 * action[0]
        observation[0], reward[0] = es.tasks.sin_cos(state[0])
        return abs(state[0]) > 100


@pytest.mark.parametrize(
    "task",
    [es.tasks.CartPole(episodes=19, ticks=2), es.tasks.Spread(2, episodes=2), Straying(episodes=5)],
    ids=repr,
)
def test_every_layout_plays_as_brains_do_step_by_step(task):
    genomes = task.adapt(es.Network(task.inputs, 21, task.outputs, recurrent=True)).population(
        37, 0
    )
    cases = task.cases("training", np.random.default_rng(0))

    def play(wrap):
        seats = [brains_of(genomes[:: (-1) ** seat], "kernel") for seat in range(task.players)]
        return task.play([*map(wrap, seats)], cases), seats[-1].lengths, seats[-1].activity()

    expected = play(lambda brains: Recorder(brains, False))
    assert len(np.unique(expected[1])) > 5 or task.players > 1
    for layout in LAYOUTS:
        with in_layout(layout):
            for ours, theirs in zip(play(lambda brains: brains), expected, strict=True):
                np.testing.assert_array_equal(ours, theirs)


def test_an_error_in_a_users_step_is_raised():
    class Brittle(Homing):
        @staticmethod
        @numba.njit
        def step(state, action, observation, reward):
            if action[0]:
                raise KeyError("it moved")
            return False

    with pytest.raises(KeyError, match="it moved"):
        Brittle().play(
            [brains_of(es.Network(1, 4, 1).population(3, 0), "kernel")],
            Homing().cases("test", np.random.default_rng(0)),
        )


def test_a_nan_observation_is_reported():
    class Far(Homing):
        def reset(self, rng):
            return [2e3], [0]

    with pytest.raises(ValueError, match="NaN"):
        es.TaskEvaluator(Far()).evaluate_team(es.Network(1, 4, 1).population(1, 0))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"step": staticmethod(Homing.step.py_func)}, "numba.njit"),
        ({"reset": lambda self, rng: ([], [0])}, "outside an array"),
        ({"inputs": 1, "reset": lambda self, rng: ([], [0])}, "outside an array"),
        ({"outputs": 2, "scaling": lambda self: None}, r"\(inputs, outputs\) = \(1, 1\)"),
        ({"max_steps": 0}, "max_steps"),
        ({"reset": lambda self, rng: [0.5]}, r"\(state, observation\)"),
    ],
)
def test_faults_in_a_compiled_task_are_found_before_it_runs(members, message):
    with pytest.raises((TypeError, ValueError), match=message):
        es.evolve(es.TaskEvaluator(type("Faulty", (Homing,), members)()), generations=1)


def test_a_network_that_does_not_fit_is_refused():
    evaluator, network = es.TaskEvaluator(es.tasks.CartPole()), es.Network(3, 8, 2)
    genome = network.population(1, 0)[0]
    for attempt in (
        lambda: es.evolve(evaluator, network),
        lambda: evaluator.evaluate_team([genome]),
        lambda: evaluator.task.policy(genome),
    ):
        with pytest.raises(ValueError, match="4 inputs and 2 outputs, not 3 and 2"):
            attempt()


@pytest.mark.parametrize("value", [10**9, 10**20, 0, 2.5])
@pytest.mark.parametrize("name", ["episodes", "validation_episodes", "ticks", "max_steps"])
def test_a_setting_past_its_limit_is_refused_at_once(name, value):
    attempts = [
        partial(setattr, es.tasks.CartPole(), name, value),
        partial(es.tasks.Gym, "CartPole-v1", **{name: value}),
        partial(es.tasks.PettingZoo, TugOfWar, **{name: value}),
        partial(es.tasks.BoardGame, TugOfWar, **{name: value}),
    ]
    if value != 2.5:
        attempts.append(type("Long", (Homing,), {name: value}))
    for attempt in attempts:
        with pytest.raises((TypeError, ValueError), match=f"{name} must be (at |a whole)"):
            attempt()


def test_ticks_can_change_between_runs_but_not_within_one():
    task = es.tasks.CartPole(episodes=1, validation_episodes=2)
    evolve = partial(es.evolve, es.TaskEvaluator(task), generations=2, seed=0, progress=False)
    with pytest.raises(ValueError, match="given ticks=3, but this genome keeps the 1"):
        evolve(callbacks=[lambda run: setattr(task, "ticks", 3)])
    rollout = es.TaskEvaluator(task).rollout(evolve().best)
    assert (rollout.lengths == 3 * rollout.rewards).all()
    with pytest.raises(ValueError, match="given ticks=2, but this genome keeps the 3"):
        es.tasks.CartPole(ticks=2).policy(rollout.genome)
