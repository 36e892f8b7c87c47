"""A rollout's observations, actions and infos are those of the play that gave its reward."""

from functools import partial

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from layouts import LAYOUTS, in_layout
from mpe2 import simple_tag_v4

import evospike as es
from evospike.backends import logs

PARTS = ("observations", "actions", "final_observations", "episode_lengths")


class Counted(gymnasium.Wrapper):
    """It hands out the same info at every step, and changes that in place."""

    def __init__(self, name="CartPole-v1"):
        super().__init__(gymnasium.make(name))

    def reset(self, **options):
        self.info = {"state": np.zeros(4)}
        return self.env.reset(**options)

    def step(self, action):
        observation, reward, ended, cut, _ = self.env.step(action)
        self.info["state"][:], self.info["is_over"] = observation, ended
        return observation, reward, ended, cut, self.info


def all_rollouts(task, size=5, backend="kernel", read=PARTS, generations=1):
    """What the hooks of the last generation read, after their reward."""
    found = []

    class Reading(es.TaskEvaluator):
        def _score(self, genome):
            rollout = self.rollout(genome)
            reward = rollout.reward
            if self.phase == "training":
                found.append([rollout, *(getattr(rollout, name) for name in read)])
            return reward

    options = {"generations": generations, "seed": 0, "backend": backend, "progress": False}
    es.evolve(Reading(task), algorithm=es.GA(size), **options)
    return found[-size:]


def test_replaying_the_actions_in_gymnasium_gives_the_observations_and_infos():
    task = es.tasks.Gym(Counted, episodes=3, validation_episodes=1, ticks=2, max_steps=10)
    endings = set()
    for rollout, seen, actions, last, lengths, infos in all_rollouts(task, read=[*PARTS, "infos"]):
        assert seen.shape == (len(infos), 3, 4) == (lengths.max(), 3, 4)
        for case, seed in enumerate(rollout.cases):
            observation, _ = (environment := Counted()).reset(seed=seed)
            for step in range(lengths[case]):
                np.testing.assert_array_equal(seen[step, case], observation)
                observation, _, ended, _, _ = environment.step(int(actions[step, case, 0]))
                np.testing.assert_array_equal(infos[step][case]["state"], observation)
            np.testing.assert_array_equal(last[case], observation)
            assert rollout.rewards[case] == lengths[case]
            assert not seen[lengths[case] :, case].any()
            assert all(step[case] == {} for step in infos[lengths[case] :])
            endings.add(ended)
    assert endings == {True, False}


def test_a_costly_environment_is_stepped_once(monkeypatch):
    taken, step = [], CartPoleEnv.step

    def steps_for(read):
        task = es.tasks.Gym(Counted, validation_episodes=1)
        task.scaling()
        with monkeypatch.context() as patch:
            patch.setattr(CartPoleEnv, "step", counting)
            taken.clear()
            all_rollouts(task, read=read, generations=8)
        return len(taken)

    def counting(self, action):
        taken.append(0)
        return step(self, action)

    assert steps_for([*PARTS, "infos"]) == steps_for([]) > 0


def test_a_compiled_task_logs_alike_on_every_route(monkeypatch):
    def logged(**options):
        task = es.tasks.CartPole(episodes=9, validation_episodes=1)
        return [parts for _, *parts in all_rollouts(task, 20, **options)]

    expected = logged(backend="snntorch")
    for layout in LAYOUTS:
        with in_layout(layout):
            np.testing.assert_equal(logged(), expected)
    monkeypatch.setattr(logs, "_ROOM", 20 * 9 * 20 * 12)  # Only short episodes fit.
    np.testing.assert_equal(logged(), expected)
    seen, actions, last, lengths = expected[0]
    environment = gymnasium.make("CartPole-v1").unwrapped
    environment.reset()
    environment.state = seen[0, 0]
    walked = [environment.step(int(action))[0] for action in actions[: lengths[0], 0, 0]]
    np.testing.assert_allclose([*seen[1 : lengths[0], 0], last[0]], walked, atol=1e-5)


def test_episodes_that_find_no_room_are_played_again_or_refused(monkeypatch):
    task = es.tasks.Gym(Counted, episodes=70, validation_episodes=1)  # Too many to run at once.
    expected = [parts for _, *parts in all_rollouts(task)]
    monkeypatch.setattr(logs, "_ROOM", 5 * 70 * 20 * 11)
    np.testing.assert_equal([parts for _, *parts in all_rollouts(task)], expected)
    monkeypatch.setattr(logs, "_INFO_BYTES", 2**50)
    with pytest.raises(MemoryError, match="the trace of these episodes"):
        all_rollouts(task, read=["infos"])


def test_large_infos_count_toward_the_room(monkeypatch):
    class Filmed(Counted):
        def step(self, action):
            *others, info = super().step(action)
            return *others, info | {"frames": [np.zeros(10_000, np.uint8)]}

    monkeypatch.setattr(logs, "_ROOM", 5 * 3 * 11_000)
    task = es.tasks.Gym(Filmed, validation_episodes=1)
    for rollout, infos in all_rollouts(task, read=["infos"]):
        assert rollout._batch.outcome[0][0].log.room == 3 < rollout.reward
        assert [len(info["frames"][0]) for (info,) in infos] == [10_000] * int(rollout.reward)


def test_each_player_of_a_game_has_its_own():
    make = partial(simple_tag_v4.parallel_env, max_cycles=4)
    task = es.tasks.PettingZoo(make, rivals=True, validation_episodes=2)
    lineup = [role.network().population(1, 0)[0] for role in task.roles]
    chasers, runner = es.TaskEvaluator(task).rollouts(lineup)
    assert chasers.observations.shape == (4, 2 * 3, task.roles[0].inputs)
    seen, _ = (game := make()).reset(seed=runner.cases[1])
    for step in range(4):
        np.testing.assert_array_equal(chasers.observations[step, 3 + 2], seen["adversary_2"])
        moves = [*chasers.actions[step, 3:, 0], runner.actions[step, 1, 0]]
        seen = game.step(dict(zip(game.agents, map(int, moves), strict=True)))[0]
    np.testing.assert_array_equal(runner.final_observations[1], seen["agent_0"])


def test_a_board_games_moves_give_its_reward():
    make = partial(pettingzoo.make, "aec", "classic/tictactoe-v3")
    task = es.tasks.PettingZoo(make, rivals=True, validation_episodes=1)
    first, second = es.TaskEvaluator(task).rollouts(task.network().population(2, 0))
    (game := make()).reset()
    for turn in range(first.episode_lengths[0] + second.episode_lengths[0]):
        game.step(int((first, second)[turn % 2].actions[turn // 2, 0, 0]))
    assert list(game.rewards.values()) == [first.reward, second.reward]
    assert first.final_observations.sum() == turn + 1


def test_a_game_need_not_observe_agents_that_have_left(monkeypatch):
    make = partial(pettingzoo.make, "aec", "classic/tictactoe-v3")
    kind = type(make().unwrapped)

    def observe(game, agent, plain=kind.observe):
        assert agent in game.agents
        return plain(game, agent)

    monkeypatch.setattr(kind, "observe", observe)
    task = es.tasks.PettingZoo(make, rivals=True, validation_episodes=1)
    first, _ = es.TaskEvaluator(task).rollouts(task.network().population(2, 0))
    assert np.isnan(first.final_observations).all()


def test_a_task_without_an_environment_says_so():
    rollout = es.DefaultEvaluator().rollout(es.Network(2, 3, 1).population(1, 0)[0])
    with pytest.raises(ValueError, match="Probe plays no Gym"):
        _ = rollout.observations
