"""Who meets whom, who gets the credit, and what counts as progress."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_runs import sized

import evospike as es
from evospike.evaluators.context import CaseSeed
from evospike.evaluators.scorer import Scorer
from evospike.search import Algorithm

NETWORK = es.Network(2, 2, 1)
ALGORITHMS = [a for a in vars(es).values() if isinstance(a, type) and issubclass(a, Algorithm)]
SCHEDULES = [
    es.Solo(),
    es.Competitive(),
    es.Competitive("all", hall_of_fame=0),
    es.Competitive(2, populations=2),
    es.Teams(3),
    es.Teams(3, members="clones", credit="individual"),
    es.Teams(2, members="roles", credit="marginal"),
]


class Game(es.BaseEvaluator):
    """Both hooks from plain functions of genomes, with a log of the line-ups."""

    def __init__(self, payoff=None, worth=lambda genome: genome[0], combine=sum):
        self.payoff, self.worth, self.combine, self.met = payoff, worth, combine, []

    def evaluate_competitive(self, genome1, genome2):
        self.met.append((genome1[0], genome2[0]))
        first, second = self.payoff(genome1, genome2), self.payoff(genome2, genome1)
        return {"genome1_score": first, "genome2_score": second}

    def evaluate_team(self, team):
        self.met.append(tuple(genome[0] for genome in team))
        scores = [self.worth(genome) for genome in team]
        return {"team_score": self.combine(scores), "individual_scores": scores}


def genome(*first_genes):
    made = NETWORK.population(1, seed=0)[0].copy()
    made[: len(first_genes)] = first_genes
    return made


def numbered(size, first=0):
    return [genome(number) for number in range(first, first + size)]


def scorer_of(evaluator):
    return Scorer(evaluator, CaseSeed("validation"))


def fitness(schedule, evaluator, *populations):
    assert schedule.prepare(1, len(populations[0])) == len(populations)
    scores = schedule.fitness(populations, scorer_of(evaluator), np.random.default_rng(0))
    return [column[:, 0].tolist() for column in scores]


def ratings(champions, payoff):
    schedule, scorer = es.Competitive(), scorer_of(Game(payoff))
    return schedule, [schedule.validate([[champion]], scorer) for champion in champions]


def evolve(evaluator, schedule, algorithm=None, **options):
    algorithm = algorithm or es.GA(12)
    return es.evolve(
        evaluator, NETWORK, algorithm, schedule=schedule, seed=0, progress=False, **options
    )


def lead(a, b):
    return a[0] - b[0]


def circular(a, b):
    """Gene 0 is skill. Gene 1 is an angle, which beats those less than half a turn behind."""
    return lead(a, b) + np.sin(a[1] - b[1])


@given(st.integers(2, 12), st.integers(1, 11))
def test_each_competitor_meets_its_rivals_in_both_seats_and_never_itself(size, opponents):
    opponents, game = min(opponents, size - 1), Game(lambda a, b: a[0])
    assert fitness(es.Competitive(opponents), game, numbered(size)) == [list(range(size))]
    assert Counter(game.met) == Counter((b, a) for a, b in game.met)
    assert all(a != b for a, b in game.met)
    assert all(len({b for a, b in game.met if a == row}) >= opponents for row in range(size))


def test_a_round_robin_of_seven_scores_everyone_against_all_the_others():
    game = Game(lead)
    (scores,) = fitness(es.Competitive("all"), game, numbered(7))
    assert scores == pytest.approx([(row - 3) * 7 / 6 for row in range(7)])
    assert len(game.met) == len(set(game.met)) == 42


@pytest.mark.parametrize("opponents", [3, "all"])
def test_two_populations_keep_their_seats_and_their_own_scores(opponents):
    game, schedule = Game(lead), es.Competitive(opponents, populations=2)
    assert fitness(schedule, game, numbered(3), numbered(3, 10)) == [[-11, -10, -9], [9, 10, 11]]
    assert all(a < 10 <= b for a, b in game.met)


@given(st.integers(4, 13), st.sampled_from([1, 2]))
def test_in_pairs_everyone_plays_and_neighbours_meet_the_same_rivals(size, populations):
    game, schedule = Game(lambda a, b: a[0]), es.Competitive("pairs", populations=populations)
    firsts = [0, 20][:populations]
    scores = fitness(schedule, game, *(numbered(size, first) for first in firsts))
    assert scores == [list(range(first, first + size)) for first in firsts]
    assert all(a != b for a, b in game.met)
    if size % 4 == 0:
        assert len(game.met) == 2 * size
        assert set(game.met) == {(int(a) ^ 1, b) for a, b in game.met}
        assert set(game.met) == {(a, int(b) ^ 1) for a, b in game.met}


def test_everyone_meets_the_hall_of_fame():
    schedule, _ = ratings([genome(20)], lead)
    game = Game(lead)
    fitness(schedule, game, numbered(5))
    assert {(row, 20) for row in range(5)} | {(20, row) for row in range(5)} <= set(game.met)


def test_real_progress_is_rated_and_a_worse_champion_takes_no_title():
    schedule, rated = ratings([genome(skill) for skill in (1, 3, 2, 6)], lead)
    assert rated == [0, 2, 1, 5]
    assert schedule.ratings == [0, 2, 5]
    assert schedule.cross_play.tolist() == [[0, -2, -5], [2, 0, -3], [5, 3, 0]]
    assert schedule.best_team == [genome(6)]


def test_ratings_follow_a_decline_to_below_the_start_although_wins_have_a_ceiling():
    skills = [*range(8), *range(6, -3, -1)]
    schedule, rated = ratings(map(genome, skills), lambda a, b: np.clip(lead(a, b), -1, 1))
    assert rated == [*skills[:-1], -1]  # No game can show more than the ceiling.
    assert schedule.best_team == [genome(7)]


def test_the_curve_of_a_run_falls_when_training_turns_against_validation():
    class Treacherous(TwoHooks):
        def evaluate_competitive(self, genome1, genome2):
            sign = -1 if self.phase == "training" and len(finished) >= 15 else 1
            score = sign * np.tanh(4 * lead(genome1, genome2))
            return {"genome1_score": score, "genome2_score": -score}

    finished, schedule = [], es.Competitive("pairs", hall_of_fame=0)
    options = {"generations": 60, "eval_frequency": 3, "callbacks": lambda _: finished.append(1)}
    curve = evolve(Treacherous(), schedule, es.ES(16), **options).history["validation"].dropna()
    assert curve.max() > 1
    assert curve.iloc[-1] < curve.iloc[0] == 0


def test_rock_paper_scissors_is_not_progress():
    hands = [genome(0, turn % 3 * 2 * np.pi / 3) for turn in range(30)]
    assert all(circular(new, old) > 0.8 for old, new in pairwise(hands))
    schedule, rated = ratings(hands, circular)
    assert max(rated[2:]) == rated[1]  # Only paper's first win over rock could not be told apart.
    stop = es.EarlyStop(rounds=5, burnin_rounds=0)
    assert [stop.update(rating) for rating in rated].index(True) == 6
    assert schedule.best_team == [hands[1]]


@pytest.mark.parametrize(("period", "laps_to_notice"), [(3, 1), (7, 1), (40, 2)])
def test_a_cycle_after_a_long_climb_is_not_progress(period, laps_to_notice):
    climb = [genome(skill, 0) for skill in range(30)]
    cycle = [genome(29, turn % period * 2 * np.pi / period) for turn in range(5 * period)]
    schedule, rated = ratings(climb + cycle, circular)
    assert len(schedule.holders) == len(schedule.cross_play) == 16
    noticed = len(climb) + laps_to_notice * period
    assert max(rated[noticed:]) == pytest.approx(max(rated[:noticed]))


def test_a_run_that_goes_round_in_circles_stops_early():
    def turn(a, b):
        return np.sin(4 * (a[0] - b[0]))

    angles = []
    run = evolve(
        Game(turn),
        es.Competitive(hall_of_fame=0),
        es.GA(24),
        eval_frequency=1,
        generations=400,
        stop=es.EarlyStop(rounds=60, burnin_rounds=0),
        callbacks=lambda run: angles.append(4 * np.median(run.population.genes[:, 0])),
    )
    assert angles[-1] - angles[0] > 4 * np.pi
    assert run.stop_reason == "early_stop"


def test_minus_infinity_is_a_legal_score_for_a_champion():
    champions = [genome(skill) for skill in (-1, -1, 2, -1, 3)]
    _, rated = ratings(champions, lambda a, b: a[0] if a[0] > 0 else -np.inf)
    assert rated == [-np.inf, -np.inf, 2, -np.inf, 3]


@given(st.integers(1, 4), st.integers(4, 11))
def test_mixed_teams_use_everyone_and_nobody_twice(team_size, size):
    game = Game()
    scores = fitness(es.Teams(team_size, credit="individual", rounds=2), game, numbered(size))
    assert scores == [list(range(size))]
    assert all(len(set(team)) == team_size for team in game.met)


def test_team_credit_is_the_mean_of_a_members_teams():
    game = Game()
    (scores,) = fitness(es.Teams(3), game, numbered(7))
    means = [np.mean([sum(team) for team in game.met if row in team]) for row in range(7)]
    assert scores == pytest.approx(means)


def test_clones_fill_a_team_with_one_genome():
    assert fitness(es.Teams(3, members="clones"), Game(), numbered(4)) == [[0, 3, 6, 9]]


def test_neighbours_in_one_role_get_neighbours_in_the_other():
    game = Game()
    fitness(es.Teams(2, members="roles", rounds=1), game, numbered(8), numbered(8, 10))
    assert len(game.met) == 8
    assert set(game.met) == {(int(a) ^ 1, int(b) ^ 1) for a, b in game.met}


def test_marginal_credit_gives_a_free_rider_nothing():
    game = Game(combine=lambda scores: 100 + scores[0])
    schedule = es.Teams(2, members="roles", credit="marginal")
    assert fitness(schedule, game, numbered(3), numbered(3, 10)) == [[0, 1, 2], [0, 0, 0]]


def test_roles_specialise_and_the_best_team_is_in_role_order():
    game = Game(combine=lambda genes: -np.abs(np.subtract(genes, (-1, 0, 1))).sum())
    run = evolve(game, es.Teams(3, members="roles"), es.GA(24), generations=40)
    assert [member[0] for member in run.best_team] == pytest.approx([-1, 0, 1], abs=0.1)
    assert game.evaluate_team(run.best_team)["team_score"] == run.best_score


class TwoHooks(es.BaseEvaluator):
    def evaluate_competitive(self, genome1, genome2):
        return {"genome1_score": lead(genome1, genome2), "genome2_score": lead(genome2, genome1)}

    def evaluate_team(self, team):
        scores = [member[0] for member in team]
        return {"team_score": sum(scores), "individual_scores": scores}


class Described(TwoHooks):
    def evaluate_competitive(self, genome1, genome2):
        measures = {"genome1_measures": np.sin(genome1[0]), "genome2_measures": np.sin(genome2[0])}
        return super().evaluate_competitive(genome1, genome2) | measures

    def evaluate_team(self, team):
        return super().evaluate_team(team) | {"individual_measures": [np.sin(m[0]) for m in team]}


@pytest.mark.parametrize("schedule", SCHEDULES, ids=repr)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_learns_under_every_schedule_from_two_hooks(algorithm, schedule):
    evaluator = Described() if algorithm.needs_measures else TwoHooks()
    run = evolve(evaluator, schedule, sized(algorithm, 13), generations=20)
    first = evolve(evaluator, schedule, sized(algorithm, 13), generations=1)
    for champion, founders in zip(run.best_team, first.populations, strict=False):
        assert champion[0] > founders.genes[:, 0].max()
    assert not schedule.best_team  # The run used a copy.


@pytest.mark.parametrize("schedule", [es.Competitive(), es.Teams()], ids=repr)
def test_a_genome_that_was_lucky_once_loses_its_place(schedule):
    class Lucky(TwoHooks):
        lucky = None

        def worth(self, genome):
            self.lucky = self.lucky or genome[0]
            return (100 if not finished else -100) if genome[0] == self.lucky else 0

        def evaluate_competitive(self, genome1, genome2):
            return {"genome1_score": self.worth(genome1), "genome2_score": self.worth(genome2)}

        def evaluate_team(self, team):
            scores = [self.worth(member) for member in team]
            return {"team_score": sum(scores), "individual_scores": scores}

    evaluator, finished = Lucky(), []
    run = evolve(evaluator, schedule, generations=5, callbacks=finished.append)
    assert run.history["max"][0] >= 100
    assert evaluator.lucky not in [member[0] for member in (*run.population, *run.best_team)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: es.Competitive(0), "at least 1"),
        (lambda: es.Competitive("some"), 'unless it is "all"'),
        (lambda: es.Competitive(populations=3), "populations must be one of"),
        (lambda: es.Teams(members="friends"), "members must be one of"),
        (lambda: es.Teams(credit="fair"), "credit must be one of"),
        (lambda: evolve(TwoHooks(), es.Competitive(12)), "needs 13 genomes, not 12"),
        (lambda: evolve(TwoHooks(), es.Teams(13)), "too few for teams of 13"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (es.Competitive(), r"Forgetful.evaluate_competitive on genome \d.*no 'genome2_score'"),
        (es.Teams(3), r"Forgetful.evaluate_team on genome \d.*2 scores for a team of 3"),
    ],
)
def test_a_missing_score_names_the_hook_and_the_genome(schedule, message):
    class Forgetful(es.BaseEvaluator):
        def evaluate_competitive(self, genome1, genome2):
            return {"genome1_score": 1}

        def evaluate_team(self, team):
            return {"team_score": 1, "individual_scores": [1, 1]}

    with pytest.raises(es.HookError, match=message):
        evolve(Forgetful(), schedule)
