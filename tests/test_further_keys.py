"""What hooks can know and give beyond a score: the generation, other tasks, and further keys."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from small_runs import NETWORK, Noisy, outcome

import evospike as es
from evospike.runs.statistics import Statistics


def evolve(evaluator, algorithm=None, network=NETWORK, **options):
    usual = {"generations": 6, "eval_frequency": 2, "seed": 0, "progress": False}
    return es.evolve(evaluator, network, algorithm or es.GA(8), **usual | options)


def pole():
    return es.tasks.CartPole(episodes=2, validation_episodes=3)


class Giving(es.BaseEvaluator):
    """Scores the first gene, and adds what a function of the evaluator and the line-up gives."""

    def __init__(self, further):
        self.further = further

    def evaluate_team(self, team):
        scores = [genome[0] for genome in team]
        return {"team_score": sum(scores), "individual_scores": scores} | self.further(self, team)

    def evaluate_competitive(self, first, second):
        scores = {"genome1_score": first[0], "genome2_score": second[0]}
        return scores | self.further(self, [first, second])


def described(rollout):
    genome = rollout.genome
    return {"score": rollout.reward, "gene": genome[1], "measures": genome[2:4], "name": "text"}


SCHEDULES = [
    es.Solo(),
    es.Teams(3, credit="marginal"),
    es.Teams(members="clones"),
    es.Teams(members="roles"),
    es.Competitive(),
    es.Competitive("pairs", populations=2),
    es.TeamVsTeam((2, 1)),
]


@pytest.mark.parametrize("schedule", SCHEDULES, ids=repr)
def test_each_genome_gets_its_own_keys_under_every_schedule(schedule):
    heard = []

    @dataclass
    class Curious(es.GA):
        needs_measures = True

        def _learn(self, genes, scores):
            heard.append(np.allclose(self.measures, genes[:, 2:4]))
            super()._learn(genes, scores)

    run = evolve(es.CustomEvaluator(described, pole()), Curious(8), schedule=schedule)
    scores, genes = run.scores, np.concatenate([own.genes for own in run.populations])
    assert list(scores) == ["population", "genome", "score", "gene", "measure_1", "measure_2"]
    np.testing.assert_allclose(scores.iloc[:, 3:], genes[:, 1:4])
    assert heard == [True] * 6 * len(run.populations)
    for number, own in scores.groupby("population"):
        prefix, last = f"population{number}_" * (number > 1), run.history.iloc[-1]
        assert last[f"{prefix}gene"] == pytest.approx(own["gene"].mean())
        assert last[f"{prefix}max"] == own["score"].max()
        assert last[f"{prefix}diversity"] > 0
    with pytest.raises(ValueError, match="Curious needs each genome's behaviour"):
        evolve(es.TaskEvaluator(pole()), Curious(8), schedule=schedule)


def test_numbers_of_any_kind_become_columns_and_the_rest_is_left_alone():
    numbers = {"a": True, "b": np.bool_(True), "c": 1, "d": np.float32(1), "e, f": torch.ones(())}
    others = {"text": "x", "list": [1], "array": np.ones(3), "none": None, 7: 1, "measures": {}}
    logged = []
    run = evolve(Giving(lambda *_: numbers | others), callbacks=lambda r: logged.append(r.latest))
    assert list(run.history)[8:] == ["diversity", *numbers]
    assert (run.history[list(numbers)] == 1).all(axis=None)
    assert logged == [row.dropna().to_dict() for _, row in run.history[run.columns].iterrows()]
    assert run.logbook.select("c") == [1] * 6


def test_a_seat_may_have_keys_of_its_own():
    evaluator = Giving(lambda _, pair: {"genome2_hidden": pair[1][1], "length": 3})
    run = evolve(evaluator, schedule=es.Competitive(populations=2))
    assert "hidden" not in run.history
    assert run.last("length") == run.last("population2_length") == 3
    np.testing.assert_allclose(run.scores["hidden"][8:], run.populations[1].genes[:, 1])


FAULTS = {
    "has no 'score'": lambda r: {"reward": 1},
    "'mean', which is a column": lambda r: {"score": 1, "mean": 2},
    "'far' only now and then": lambda r: {"score": 1} | ({"far": 1} if r.genome[0] > 0 else {}),
    "'violation' only now": lambda r: {"score": 1} | ({"violation": 1} if r.genome[0] > 0 else {}),
    "genome 0 .* finite numbers": lambda r: {"score": 1, "measures": [0, np.nan]},
    "one or more finite": lambda r: {"score": 1, "measures": []},
    "flat list": lambda r: {"score": 1, "measures": np.ones((2, 2))},
    r"lengths \[1, 2\]": lambda r: {"score": 1, "measures": [1] * (1 + (r.genome[0] > 0))},
    "violation is NaN": lambda r: {"score": 1, "violation": np.nan},
    "violation must be a number": lambda r: {"score": 1, "violation": "large"},
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_key_is_refused_with_its_cause(cause):
    with pytest.raises(es.HookError, match=cause):
        evolve(es.CustomEvaluator(FAULTS[cause]))


def test_measures_keep_their_length_from_one_generation_to_the_next():
    with pytest.raises(es.HookError, match=r"lengths \[1, 2\]"):
        evolve(Giving(lambda self, _: {"measures": [0] * self.generation}))


def test_a_class_whose_keys_clash_or_come_and_go_is_warned_and_goes_on(tmp_path):
    evaluator = Giving(lambda self, _: {"steps": 5} | ({"a, b": 1} if self.generation == 3 else {}))
    with pytest.warns(RuntimeWarning) as caught:
        run = evolve(evaluator, folder=tmp_path, save_every=1)
    assert {"clash" if "rename" in str(w.message) else "goes" for w in caught} == {"clash", "goes"}
    assert (run.steps, run.last("hook_steps")) == (0, 5)
    assert run.history["a, b"].notna().tolist() == [False, False, True, False, False, False]
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "history.csv"), run.history, check_dtype=False
    )
    assert not (tmp_path / "history-earlier.csv").exists()


def test_hooks_know_the_generation():
    seen = set()
    evaluator = Giving(lambda self, _: seen.add((self.phase, self.generation)) or {})
    evolve(evaluator, generations=3)
    assert seen == {("training", n) for n in (1, 2, 3)} | {("validation", 2), ("validation", 3)}
    assert evaluator.generation == 0
    evaluator.generation = 7  # As a program may that kept count by itself.
    evolve(evaluator, generations=1)
    assert ("training", 7) in seen


class Ageing(Noisy):
    """Ever harsher, on two tasks, with every kind of further key."""

    def __init__(self):
        super().__init__()
        self.short = es.tasks.CartPole(episodes=3, validation_episodes=2)
        self.short.max_steps = 5

    def _score(self, genome):
        other = self.rollout(genome, self.short)
        score = super()._score(genome) + other.reward - 1000 * self.generation
        further = {"age": self.generation, "luck": self.rng.random() * other.spike_count}
        return {"score": score, "measures": genome[:2], "violation": genome[5] - 0.5, **further}


@pytest.mark.parametrize("schedule", [es.Solo(), es.Teams(), es.TeamVsTeam((2, 1))], ids=repr)
def test_all_of_it_is_the_same_on_workers_and_across_a_resume(schedule, tmp_path):
    run = evolve(Ageing(), schedule=schedule, generations=7)
    assert run.history["age"].tolist() == [*range(1, 8)]
    assert -7000 < run.best_score < -6000  # An early champion's score has not outlived its time.
    assert outcome(evolve(Ageing(), schedule=schedule, generations=7, workers=2)) == outcome(run)
    for generations in (3, 4, 7):
        options = {"generations": generations, "folder": tmp_path, "resume": True}
        resumed = evolve(Ageing(), schedule=schedule, **options)
    assert outcome(resumed) == outcome(es.load(tmp_path)) == outcome(run)


def test_a_second_task_is_batched_has_fresh_cases_and_counts_its_steps():
    batches = []

    class Logged(es.tasks.CartPole):
        def play(self, seats, cases):
            batches.append((len(seats[0]), cases.states[0, 0]))
            return super().play(seats, cases)

    other = Logged(episodes=3, validation_episodes=2)
    other.max_steps = 2
    both = Giving(lambda self, team: {"other": self.rollout(team[0], other).reward})
    run = evolve(both, eval_frequency=9, generations=3)
    sizes, starts = zip(*batches, strict=True)
    assert (sizes, len(set(starts))) == ((8, 8, 8, 2), 4)
    assert run.steps == 3 * 8 * 3 * 2 + 2 * 2 * 2
    assert both.rollouts([run.best], other)[0].reward == 2
    with pytest.raises(ValueError, match="make your tasks once"):
        evolve(Giving(lambda self, team: {"x": self.rollout(team[0], pole()).reward}), es.GA(20))
    with pytest.raises(ValueError, match="needs a network with 3 inputs"):
        _ = both.rollout(run.best, es.tasks.Pendulum()).reward
    with pytest.raises(TypeError, match="must be an instance"):
        both.rollout(run.best, es.tasks.CartPole)


def diversity(population):
    return Statistics(1).cells([(population, None)], [])["diversity"]


@given(st.integers(2, 40), st.floats(0, 1), st.sampled_from([(), ("hidden1.weight",)]))
def test_diversity_is_the_mean_gap_between_free_genes(size, spread, frozen):
    network = es.Network(30, 20, 2, frozen=frozen)
    noise = np.random.default_rng(0).standard_normal((size, network.gene_count))
    genes = np.float32(spread * noise * network.mutation_scale)
    wanted = spread * 2 / np.pi**0.5
    assert diversity(es.Population.over(network, genes)) == pytest.approx(wanted, 0.2, 1e-6)


def test_a_low_rank_population_has_the_diversity_of_its_genes():
    population = es.ES(16, low_rank=True, sigma=0.01).start(es.Network(64, 20, 2), 0).ask()
    assert not isinstance(population._matrix, np.ndarray)
    stored = es.Population(population.network, population.genes)
    assert diversity(population) == pytest.approx(diversity(stored), rel=0.02)
