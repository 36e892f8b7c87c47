"""PettingZoo games: protocols, masks, sides and roles."""

import pickle
from functools import partial

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from mpe2 import simple_speaker_listener_v4, simple_tag_v4
from pettingzoo.utils import parallel_to_aec

import evospike as es
from evospike.simulation import KernelBrains

tic_tac_toe = partial(pettingzoo.make, "aec", "classic/tictactoe-v3")


class Relay(pettingzoo.ParallelEnv):
    """Each step pays its number. "b" leaves after step 2, and the others after step 4."""

    metadata, render_mode = {"name": "relay"}, None

    def __init__(self, mask_in="observation", last_step=4):
        self.possible_agents, self.mask_in, self.last_step = list("abc"), mask_in, last_step

    def observation_space(self, agent):
        clock = spaces.Box(0, np.inf, (1,))
        if self.mask_in == "info":
            return clock
        return spaces.Dict(clock=clock, flag=spaces.Discrete(2), action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        return spaces.Discrete(3, start=5)

    def reset(self, seed=None, options=None):
        self.agents, self.time, self.rng = list("abc"), 0, np.random.default_rng(seed)
        return self.show()

    def show(self):
        self.legal = {agent: self.rng.integers(3) for agent in self.agents}
        masks = {a: {"action_mask": np.eye(3, dtype=np.int8)[self.legal[a]]} for a in self.agents}
        clock = np.float32([self.time])
        if self.mask_in == "info":
            return dict.fromkeys(masks, clock), masks
        return {a: {"clock": clock, "flag": 1, **masks[a]} for a in masks}, {a: {} for a in masks}

    def step(self, actions):
        assert actions == {agent: 5 + self.legal[agent] for agent in self.agents}
        self.time += 1
        seen, infos = self.show()
        ended = {agent: agent == "b" and self.time == 2 for agent in actions}
        cut = dict.fromkeys(actions, self.time == self.last_step)
        self.agents = [agent for agent in actions if not (ended[agent] or cut[agent])]
        return seen, dict.fromkeys(actions, self.time), ended, cut, infos


def team_for(task, seed=0):
    return [role.network().population(1, seed + i)[0] for i, role in enumerate(task.roles)]


def evolve(task, **options):
    return es.evolve(es.TaskEvaluator(task), None, es.GA(4), seed=0, progress=False, **options)


def replay(task, team, environment, seed):
    """Each agent's return when policies play a turn-based environment."""
    policies = {
        agent: task.policy(genome, agent=agent)
        for genome, side in zip(team, task.sides, strict=True)
        for agent in side
    }
    returns = dict.fromkeys(policies, 0)
    environment.reset(seed=seed)
    for agent in environment.agent_iter():
        seen, reward, ended, cut, info = environment.last()
        returns[agent] += reward
        environment.step(None if ended or cut else policies[agent](seen, info))
    return [np.mean([returns[agent] for agent in side]) for side in task.sides]


@pytest.mark.parametrize("random_moves", [0, 0.5])
@pytest.mark.parametrize("mask_in", ["observation", "info"])
@pytest.mark.parametrize("wrap", [lambda environment: environment, parallel_to_aec])
def test_an_agent_that_leaves_keeps_its_reward_and_all_obey_masks(wrap, mask_in, random_moves):
    task = es.tasks.PettingZoo(lambda: wrap(Relay(mask_in)), random_moves=random_moves, ticks=2)
    team = team_for(task)
    rollouts = es.TaskEvaluator(task).rollouts(team)
    assert [rollout.reward for rollout in rollouts] == [10, 3, 10]
    assert [set(rollout.lengths) for rollout in rollouts] == [{8}, {4}, {8}]
    assert rollouts[1].spikes.shape == (4, task.validation_episodes, 32)
    assert replay(task, team, parallel_to_aec(Relay(mask_in)), 0) == [10, 3, 10]


def test_a_side_earns_the_mean_of_its_agents():
    task = es.tasks.PettingZoo(Relay, sides=[["a", "b"], "c"], rivals=True, max_steps=3)
    scores = es.TaskEvaluator(task).evaluate_competitive(*team_for(task))
    assert scores == {"genome1_score": 4.5, "genome2_score": 6}


@pytest.mark.parametrize(
    ("factory", "turn_based"),
    [(tic_tac_toe, tic_tac_toe), (simple_tag_v4.parallel_env, simple_tag_v4.env)],
)
def test_policies_earn_the_promised_rewards(factory, turn_based):
    task = es.tasks.PettingZoo(factory, validation_episodes=3, ticks=2)
    promised, earned = [], []
    for seed in range(4):
        team = team_for(task, seed)
        first, second = es.TaskEvaluator(task).rollouts(team)
        promised += list(zip(first.rewards, second.rewards, strict=True))
        earned += [replay(task, team, turn_based(), case) for case in first.cases]
    np.testing.assert_allclose(earned, promised)
    assert np.ptp(promised, axis=0).all()


def test_a_line_up_meets_the_same_luck_in_any_batch():
    task = es.tasks.PettingZoo(tic_tac_toe, random_moves=0.5)
    population, rows = task.network().population(3, seed=0), np.arange(300) % 3

    def play(first, second):
        seats = [KernelBrains(population.network, population.genes, r) for r in (first, second)]
        return task.play(seats, list(range(5)))

    alone = np.concatenate([play(rows[[i]], rows[::-1][[i]]) for i in range(3)])
    np.testing.assert_array_equal(play(rows, rows[::-1].copy()), np.tile(alone, (100, 1, 1)))
    assert np.ptp(alone, axis=2).any()  # Without random moves, the five games would be alike.


def test_tag_evolves_a_population_for_each_side():
    task = es.tasks.PettingZoo(simple_tag_v4.parallel_env, episodes=1, validation_episodes=1)
    assert task.sides == [["adversary_0", "adversary_1", "adversary_2"], ["agent_0"]]
    run = evolve(task, generations=1)
    assert run.schedule == es.Competitive(populations=2)
    assert [genome.network.inputs for genome in run.best_team] == [16, 14]
    assert task.policy(run.best_team[1])(np.zeros(14)) in range(5)
    with pytest.raises(ValueError, match="each needs its own population"):
        evolve(task, schedule=es.Competitive())
    with pytest.raises(ValueError, match=r"'adversary_0'.*16 inputs"):
        es.TaskEvaluator(task).evaluate_competitive(*run.best_team[::-1])


def test_partners_with_different_continuous_spaces_evolve_by_role():
    factory = partial(simple_speaker_listener_v4.parallel_env, continuous_actions=True)
    run = evolve(es.tasks.PettingZoo(factory, validation_episodes=1, max_steps=5), generations=1)
    assert run.schedule.members == "roles"
    assert [(g.network.inputs, g.network.outputs) for g in run.best_team] == [(3, 3), (11, 5)]


def test_tic_tac_toe_has_one_role_which_survives_pickling():
    task = pickle.loads(pickle.dumps(es.tasks.PettingZoo(tic_tac_toe)))
    assert task.roles[0] is task.roles[1]
    assert (task.inputs, task.outputs, task.rivals) == (18, 9, True)
    assert evolve(task, generations=1).schedule == es.Competitive()


class Misfit(Relay):
    def action_space(self, agent):
        return spaces.Discrete(4)


@pytest.mark.parametrize(
    ("factory", "options", "message"),
    [
        (Relay(), {}, "a function that makes environments"),
        (dict, {}, "must make a ParallelEnv or an AECEnv"),
        (Relay, {"rivals": True}, "rivals need two sides"),
        (Relay, {"sides": [["a"], ["b"]]}, "name each of"),
        (Relay, {"random_moves": 2}, "from 0 to 1"),
        (Misfit, {}, "a flag for each of 4 choices"),
        (simple_speaker_listener_v4.env, {"sides": [["speaker_0", "listener_0"]]}, "spaces differ"),
    ],
)
def test_bad_games_are_refused(factory, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        es.tasks.PettingZoo(factory, **options)


def test_a_factory_must_make_new_environments_whose_episodes_end(monkeypatch):
    shared = Relay()
    with pytest.raises(ValueError, match="a new environment at each call"):
        evolve(es.tasks.PettingZoo(lambda: shared))
    monkeypatch.setattr("evospike.tasks.games.petting_zoo.ENDLESS", 10)
    with pytest.raises(ValueError, match="pass max_steps="):
        evolve(es.tasks.PettingZoo(partial(Relay, last_step=None)))
