"""PettingZoo games: protocols, masks, sides and roles."""

import pickle
import random
import re
from copy import deepcopy
from functools import partial
from itertools import product

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from mpe2 import (
    simple_crypto_v3,
    simple_reference_v3,
    simple_speaker_listener_v4,
    simple_spread_v4,
    simple_tag_v4,
)
from pettingzoo.utils import parallel_to_aec

import evospike as es
from evospike.backends import KernelBrains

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
    for seed in range(2, 6):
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
    assert run.schedule == es.Competitive("pairs", hall_of_fame=0, populations=2)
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
    assert evolve(task, generations=1).schedule.populations == 1


class Nim(pettingzoo.AECEnv):
    """Players take 1 to 3 stones in turn, and whoever takes the last wins."""

    def __init__(self, stones=(9,), shown=99):
        self.metadata, self.possible_agents = {"name": "nim"}, ["player_0", "player_1"]
        self.starts, self.shown = stones, shown

    def observation_space(self, agent):
        return spaces.Discrete(10)

    def action_space(self, agent):
        return spaces.Discrete(3, start=1)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = self.possible_agents[:], "player_0"
        self.stones = self.starts[seed % len(self.starts)]
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {"action_mask": [1, 1, 1]} for agent in self.agents}

    def observe(self, agent):
        return min(self.stones, self.shown)

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        assert 1 <= action <= self.stones
        self.stones -= action
        (self.agent_selection,) = set(self.agents) - {mover}
        self.infos[self.agent_selection] = {"action_mask": np.arange(3) < self.stones}
        if not self.stones:
            self.rewards = {mover: 1, self.agent_selection: -1}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()


@pytest.mark.parametrize("readout", ["membrane", "spikes"])
@pytest.mark.parametrize("max_steps", [None, 4])
def test_a_board_games_table_gives_the_rewards_of_the_environment(readout, max_steps):
    options = {"random_moves": 0.5, "ticks": 2, "validation_episodes": 40, "max_steps": max_steps}
    tasks = es.tasks.BoardGame(Nim, **options), es.tasks.PettingZoo(Nim, **options)
    population = tasks[0].adapt(es.Network(10, 8, 3, readout=readout)).population(8, seed=0)
    outcomes = set()
    for pair in zip(population[::2], population[1::2], strict=True):
        tabled, stepped = (es.TaskEvaluator(task).rollouts(pair)[1] for task in tasks)
        np.testing.assert_array_equal(tabled.rewards, stepped.rewards)
        np.testing.assert_array_equal(tabled.spikes, stepped.spikes)
        outcomes.update(tabled.rewards)
    assert len(outcomes) > 1


def test_self_play_finds_the_winning_strategy_of_nim():
    task = es.tasks.BoardGame(Nim, random_moves=0.8, validation_episodes=128)
    run = es.evolve(es.TaskEvaluator(task), generations=60, seed=0, progress=False)
    policy = task.policy(run.best)
    for replies in product((1, 2, 3), repeat=2):
        policy.reset()
        stones = 9
        for reply in (*replies, 0):
            stones -= policy(stones, {"action_mask": np.arange(3) < stones})
            assert stones % 4 == 0
            stones -= reply


def test_rivals_without_chance_explore_but_not_in_a_test():
    def varies(task, phase):
        population = task.network().population(2, seed=0)
        seats = [KernelBrains(population.network, population.genes, np.array([n])) for n in (0, 1)]
        task.episodes = task.validation_episodes = 32
        return np.ptp(task.play(seats, task.cases(phase, np.random.default_rng(0))), axis=2).any()

    task = es.tasks.PettingZoo(Nim)
    assert [varies(task, phase) for phase in ("training", "validation", "test")] == [1, 1, 0]
    assert varies(es.tasks.PettingZoo(Nim, random_moves=0.5), "test")
    assert not varies(es.tasks.PettingZoo(Nim, random_moves=0), "training")
    assert not es.tasks.PettingZoo(partial(Nim, stones=(9, 8))).exploration
    task.resume_with({"random_moves": 0.0})  # As format 1 describes it.
    assert not varies(task, "training")


def test_a_board_game_weighs_losses_more_only_in_training():
    def returns(phase, **options):
        task = es.tasks.BoardGame(Nim, **options)
        population = task.network().population(2, seed=0)
        seats = [KernelBrains(population.network, population.genes, np.array([n])) for n in (0, 1)]
        return np.unique(task.play(seats, task.cases(phase, np.random.default_rng(0)))).tolist()

    loss, win = returns("training")
    assert loss < -1 == -win
    assert returns("validation") == returns("test") == [-1, 1]
    assert returns("training", random_moves=0.5) == [-1, 1]


def test_validation_takes_at_most_a_tenth_of_the_steps():
    evaluator = es.TaskEvaluator(es.tasks.PettingZoo(Nim, validation_episodes=4))
    checked, unchecked = (
        es.evolve(evaluator, generations=60, eval_frequency=frequency, seed=0, progress=False)
        for frequency in (None, 60)
    )
    assert checked.history["validation"].count() > 1
    assert 0 < checked.steps - unchecked.steps < checked.steps / 10


def test_a_default_search_has_room_for_a_large_start():
    task = es.tasks.PettingZoo(Nim, episodes=1, validation_episodes=1)
    start = task.network().population(50, seed=0)
    run = es.evolve(es.TaskEvaluator(task), start=start, generations=1, seed=0, progress=False)
    assert len(run.population) == 50


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (Relay, "needs a turn-based game"),
        (partial(Nim, stones=(9, 8)), "chance or hidden state"),
        (partial(Nim, shown=5), "chance or hidden state"),
        (tic_tac_toe, "over 50 positions"),
    ],
)
def test_a_game_that_a_table_cannot_hold_is_refused(factory, message, monkeypatch):
    monkeypatch.setattr("evospike.tasks.games.board_game.MAX_POSITIONS", 50)
    with pytest.raises(ValueError, match=message):
        es.tasks.BoardGame(factory)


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
    monkeypatch.setattr("evospike.tasks.environments.runner.ENDLESS", 10)
    with pytest.raises(ValueError, match="pass max_steps="):
        evolve(es.tasks.PettingZoo(partial(Relay, last_step=None)))


class Pennies(pettingzoo.ParallelEnv):
    """Five rounds, in which `pay(first, second, luck)` gives the rewards for two choices."""

    metadata, render_mode = {"name": "pennies"}, None

    def __init__(self, pay, seen=0):
        self.possible_agents, self.pay, self.seen = ["player_0", "player_1"], pay, seen

    def observation_space(self, agent):
        return spaces.MultiDiscrete([2])

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.left, self.rng = self.possible_agents[:], 5, np.random.default_rng(seed)
        return {"player_0": [0], "player_1": self.seen}, None

    def step(self, actions):
        self.left -= 1
        paid = self.pay(*map(actions.get, self.agents), self.rng.random())
        rewards = dict(zip([*self.agents, "absent"], [*paid, None], strict=True))
        ended = dict.fromkeys(self.agents, not self.left)
        return dict.fromkeys(self.agents, 0), rewards, ended, {}, {}


@pytest.mark.parametrize(
    ("pay", "rivals"),
    [
        (lambda a, b, luck: (a == b, a != b), True),
        (lambda a, b, luck: (a - b, b - a), True),
        (lambda a, b, luck: (-1 - (a == b), -1 - (a != b)), True),
        (lambda a, b, luck: (a == b, a == b), False),
        (lambda a, b, luck: (a + b + 0.1 * a, a + b + 0.1 * b), False),
        (lambda a, b, luck: (0, 0), None),
        (lambda a, b, luck: (-0.01, -0.01), None),  # Nobody has won yet.
        (lambda a, b, luck: (a, b), None),
        (lambda a, b, luck: (1 + 2 * b - a, 1 + 2 * a - b), None),  # The prisoner's dilemma.
        (lambda a, b, luck: (20 * luck + (a == b), 20 * luck + (a != b)), None),
    ],
)
def test_rivals_are_never_taken_for_a_team(pay, rivals):
    factory = partial(Pennies, pay)
    if rivals is None:
        with pytest.raises(ValueError, match=r"pass rivals=True if they do, or rivals=False"):
            es.tasks.PettingZoo(factory)
        assert es.tasks.PettingZoo(factory, rivals=True).rivals
    else:
        assert es.tasks.PettingZoo(factory).rivals is rivals


def test_an_eavesdropper_is_not_put_in_its_victims_team():
    with pytest.raises(ValueError, match=r"eve_0.*rivals=True with sides="):
        es.tasks.PettingZoo(partial(simple_crypto_v3.parallel_env, max_cycles=5))


@pytest.mark.parametrize("game", [simple_spread_v4, simple_reference_v3])
def test_partners_with_rewards_of_their_own_are_still_a_team(game):
    assert not es.tasks.PettingZoo(partial(game.parallel_env, max_cycles=8)).rivals


def test_a_stored_run_gives_tuning_options_but_never_decides_who_competes():
    task = es.tasks.PettingZoo(Nim, episodes=3)
    task.resume_with({"rivals": False, "random_moves": 0.5, "max_steps": 4, "episodes": 9})
    assert (task.rivals, task.random_moves, task.max_steps, task.episodes) == (True, 0.5, 4, 3)


def test_rewards_may_be_arrays_and_none_for_the_absent():
    task = es.tasks.PettingZoo(partial(Pennies, lambda *_: (np.ones(1), np.array(-2))))
    assert [r.reward for r in es.TaskEvaluator(task).rollouts(team_for(task))] == [5, -10]
    with pytest.raises(ValueError, match="reward of 'player_1' must be one number, not None"):
        es.tasks.PettingZoo(partial(Pennies, lambda *_: (1, None)))


@pytest.mark.parametrize("seen", [{"heads": 1}, None])
def test_an_observation_that_does_not_fit_names_its_agent(seen):
    message = re.escape(f"of 'player_1' does not fit MultiDiscrete([2]): {seen!r}")
    with pytest.raises(ValueError, match=message):
        es.tasks.PettingZoo(partial(Pennies, lambda *_: (1, -1), seen))


@pytest.mark.parametrize("kind", [es.tasks.PettingZoo, es.tasks.BoardGame])
@pytest.mark.parametrize("setting", [{"ticks": 3}, {"random_moves": 0.9}, {"max_steps": 2}])
def test_a_setting_that_is_assigned_acts_like_one_that_is_passed(kind, setting):
    def played(task):
        rollouts = es.TaskEvaluator(task).rollouts(team_for(task))
        return [(r.rewards.tolist(), r.lengths.tolist()) for r in rollouts]

    options = {"rivals": True, "max_steps": 9, "validation_episodes": 8}
    task = kind(Nim, **options)
    before = played(task)
    setattr(task, *next(iter(setting.items())))
    assert played(task) == played(kind(Nim, **options | setting))
    assert played(task) != before


@pytest.mark.parametrize("setting", [("rivals", False), ("sides", [["player_1"], ["player_0"]])])
def test_who_plays_with_whom_cannot_be_assigned(setting):
    task = es.tasks.PettingZoo(Nim)
    setattr(task, setting[0], deepcopy(getattr(task, setting[0])))
    with pytest.raises(AttributeError, match="make a new task"):
        setattr(task, *setting)


class Veteran(Nim):
    """Starts with fewer stones once it has seen some games."""

    games = 0

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.games += 1
        self.stones -= self.games > 3


class Lucky(Nim):
    def step(self, action):
        super().step(action)
        self.stones += self.stones == 1 and random.random() < 1e-9


def test_a_board_game_is_tabulated_from_new_environments_and_has_no_global_chance():
    tasks = [es.tasks.BoardGame(game, random_moves=0.5) for game in (Nim, Veteran)]
    plain, veteran = (es.TaskEvaluator(task).rollouts(team_for(tasks[0]))[0] for task in tasks)
    np.testing.assert_array_equal(plain.lengths, veteran.lengths)
    with pytest.raises(ValueError, match="chance or hidden state"):
        es.tasks.BoardGame(Lucky)


def test_a_board_game_follows_a_curriculum():
    class Growing(es.tasks.BoardGame):
        def __init__(self, stones):
            self.stones = stones
            super().__init__(lambda: Nim((self.stones,)), rivals=True, validation_episodes=1)

    task = Growing(3)
    team = team_for(task)
    short = es.TaskEvaluator(task).rollouts(team)[0].lengths
    task.stones = 9
    lengths = [es.TaskEvaluator(t).rollouts(team)[0].lengths for t in (task, Growing(9))]
    assert lengths[0] == lengths[1] > short
