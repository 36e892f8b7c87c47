"""Random play and functions as opponents, and the report that ends a run between rivals."""

import random

import numpy as np
import pytest
from pettingzoo.classic import tictactoe_v3
from test_pettingzoo import Nim

import evospike as es


def champion(task):
    return task.network().population(1, seed=0)[0]


def motionless(task):
    """Its outputs are all zero, so it presses no switch, and takes the first legal move."""
    genome = champion(task)
    genes = np.clip(0, *genome.network.bounds).astype(np.float32)
    return es.Genome(genome.network, genes)


def first_legal(observation):
    return observation["action_mask"].argmax()


@pytest.fixture(scope="module")
def game():
    return es.tasks.PettingZoo(tictactoe_v3.env, validation_episodes=12)


@pytest.fixture(scope="module")
def volley():
    task = es.tasks.SlimeVolley(episodes=1, validation_episodes=3, possession_cost=0.01)
    task.max_steps = 400
    return task


def test_a_function_plays_as_it_does_in_the_real_game(game):
    policy, rewards = game.policy(champion(game)), []
    for ours in ("player_1", "player_2"):
        (environment := tictactoe_v3.env()).reset()
        policy.reset()
        while not any(environment.terminations.values()):
            player = policy if environment.agent_selection == ours else first_legal
            environment.step(player(environment.last()[0]))
        rewards.append(environment.rewards[ours])
    cases = es.measure(game, champion(game), opponent=first_legal).cases
    assert cases["reward"].tolist() == np.repeat(rewards, 12).tolist()


def test_a_board_game_gives_the_same_with_random_moves_too():
    kinds = es.tasks.BoardGame, es.tasks.PettingZoo
    board, plain = (kind(Nim, random_moves=0.5, validation_episodes=32) for kind in kinds)
    ours, still = champion(board), motionless(board)

    def cases(task, opponent):
        return es.measure(task, ours, opponent=opponent).cases

    assert cases(board, lambda seen: board.roles[0].spaces.action_space.start).equals(
        cases(board, still)
    )
    plain.random_moves = 0
    assert cases(board, "random").equals(cases(plain, "random"))


def test_random_play_repeats_varies_and_is_legal(game):
    def cases(opponent):
        return es.measure(game, champion(game), opponent=opponent).cases

    def drawing(observation, info):
        return random.choice(np.flatnonzero(observation["action_mask"]))

    for opponent in ("random", drawing):
        found = cases(opponent)
        assert found.equals(cases(opponent))
        assert {-1, 1} <= set(found["reward"])
        # An illegal move would end the game, with nothing for the other player.
        assert (found["reward"][found["won"]] == 1).all()


def test_a_function_in_a_compiled_game_equals_the_genome_that_moves_alike(volley):
    ours, still = champion(volley), motionless(volley)
    wanted = es.measure(volley, ours, opponent=still).cases
    assert es.measure(volley, ours, opponent=lambda seen: [0, 0, 0]).cases.equals(wanted)
    assert not es.measure(volley, ours, opponent=lambda seen: [1, 0, 1]).cases.equals(wanted)


def test_hooks_and_traces_see_the_same_games_against_random_play(volley):
    class Doubled(es.TaskEvaluator):
        def evaluate_competitive(self, genome1, genome2):
            first, second = self.rollouts([genome1, genome2])
            assert len(first.spikes) == first.lengths.max()
            return {"genome1_score": 2 * first.reward, "genome2_score": 2 * second.reward}

    results = es.measure(Doubled(volley), champion(volley), opponent="random").results
    assert results["score"] == pytest.approx(2 * results["reward"])
    assert results["reward"]


@pytest.mark.parametrize(
    ("opponent", "message"),
    [
        (lambda seen: 0, "chose 0, which the action_mask rules out"),
        (lambda seen: 9, "not a whole number from 0 to 8"),
        (lambda seen: None, "opponent"),
        (lambda seen: [1, 2], "must return 1 number"),
        ("Random", 'a genome, "random" or a function'),
    ],
)
def test_a_bad_opponent_is_refused(game, opponent, message):
    with pytest.raises((ValueError, TypeError), match=message):
        es.measure(game, champion(game), opponent=opponent)


def test_a_run_reports_what_a_study_measures_against_random_play(volley, tmp_path, capsys):
    options = {"algorithm": es.GA(4), "generations": 1}
    run = es.evolve(es.TaskEvaluator(volley), **options, seed=0, folder=tmp_path)
    showing = es.load(tmp_path).against_random
    assert f"against random play: {showing}." in capsys.readouterr().err
    assert run.summary()["against random play"] == str(showing)
    study = es.study({"GA": options}, {"v": volley}, seeds=1, opponents={"v": "random"})
    assert study.results["reward"][0] == pytest.approx(showing.reward)
    assert (study.cases["won"].sum(), study.cases["drawn"].sum()) == showing[1:3]
    assert sum(showing[1:]) == 6
