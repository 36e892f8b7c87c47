"""Feasible genomes rank first, and the rest by how far off they are."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_runs import ALGORITHMS, NETWORK, SCHEDULES

import evospike as es
from evospike.support.feasibility import feasible_first


def evolve(function, algorithm, task=None, directions=None, **options):
    usual = {"generations": 30, "eval_frequency": 5, "seed": 0, "progress": False}
    evaluator = es.CustomEvaluator(function, task, directions=directions)
    return es.evolve(evaluator, NETWORK, algorithm, **usual | options)


def capped(rollout):
    """The score pulls away from the constraint, which few fresh genomes meet."""
    return {"score": rollout.genome[0], "violation": rollout.genome[0] + 1}


def hopeless(rollout):
    return {"score": abs(rollout.genome[0]), "violation": [1, abs(rollout.genome[0]), -5]}


@dataclass
class Own(es.GA):
    def tell(self, scores):
        super().tell(scores)


@given(st.lists(st.tuples(st.floats(-1e9, 1e9), st.just(0) | st.floats(0, np.inf)), min_size=1))
def test_the_order_is_debs(pairs):
    scores, violations = np.array(pairs, float).T
    ranked = feasible_first(scores[:, None], violations)[:, 0]
    keys = [(-off, 0 if off else score) for score, off in pairs]
    assert [[a < b for a in ranked] for b in ranked] == [[a < b for a in keys] for b in keys]
    assert (ranked == scores)[violations == 0].all()


@pytest.mark.parametrize("algorithm", [*ALGORITHMS.values(), Own(12)], ids=lambda a: type(a))
def test_every_algorithm_finds_the_edge_of_the_feasible(algorithm):
    run = evolve(lambda r: capped(r) | {"measures": np.sin(r.genome[1])}, algorithm)
    assert -1.3 < run.best_score == run.best[0] <= -1
    assert run.best_violation == 0
    assert run.last("feasible") == (run.scores["violation"] == 0).mean()
    assert run.scores["score"].tolist() == run.population.genes[:, 0].tolist()


@pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=repr)
def test_every_schedule_crowns_the_feasible_or_else_the_nearest(schedule):
    if getattr(schedule, "credit", None) == "marginal":
        schedule = es.Teams(members="roles")
    run = evolve(capped, es.GA(12), schedule=schedule, callbacks=lambda _: None)
    assert max(genome[0] for genome in run.best_team) <= -1
    with pytest.warns(RuntimeWarning, match="No genome was feasible.*a violation of 1.0"):
        run = evolve(hopeless, es.GA(12), schedule=schedule, stop=es.Target(0))
    assert (run.best_score, run.stop_reason) == (-np.inf, "generations")
    assert run.best_violation == pytest.approx(1 + np.mean([abs(g[0]) for g in run.best_team]))
    assert "violation" in run.summary()


@pytest.mark.parametrize("schedule", [es.Solo(), es.Teams(), es.Competitive()], ids=repr)
def test_a_front_holds_only_feasible_genomes(schedule):
    def both(limit):
        return lambda r: {"score": (r.genome[0],) * 2, "violation": abs(r.genome[0]) - limit}

    options = {"directions": ("max", "min"), "schedule": schedule, "generations": 10}
    run = evolve(both(0.3), es.NSGA2(12), **options)
    assert len(run.front) > 3
    assert all(abs(genome[0]) <= 0.3 for team in run.front_teams for genome in team)
    with pytest.warns(RuntimeWarning, match="No genome was feasible"):
        assert evolve(both(-1), es.NSGA2(12), **options).front == []


def test_copies_of_a_feasible_point_survive_before_the_infeasible():
    search = es.NSGA2(4).start(NETWORK, 0)
    genes = search.ask().genes
    search.tell([[1, 1], [9, 9], [1, 1], [8, 8]], violations=[0, 1, 0, 2])
    assert sorted(search.parents.tolist()) == sorted(genes[::2].tolist())


def test_few_validation_samples_do_not_excuse_a_violation():
    x = np.random.default_rng(0).normal(size=(60, 4))
    task = es.tasks.Classification(x, x[:, 0] > 0)
    run = evolve(lambda r: capped(r) | {"score": r.reward}, es.GA(12), task)
    assert run.best[0] <= -1
    with pytest.warns(RuntimeWarning, match="a violation of 1.0"):
        evolve(hopeless, es.GA(12), task, generations=20)


def test_a_changed_constraint_is_not_resumed(tmp_path):
    evolve(capped, es.GA(12), folder=tmp_path)
    with pytest.raises(ValueError, match="no longer gives the stored scores"):
        evolve(lambda r: capped(r) | {"violation": 9}, es.GA(12), folder=tmp_path, resume=True)


def test_deaps_toolbox_ranks_alike():
    toolbox, genomes = es.toolbox(es.CustomEvaluator(capped), NETWORK), NETWORK.population(4, 0)
    for genome, gene in zip(genomes, (3.0, 0.0, -2.0, -1.0), strict=True):
        genome[0] = gene
    scores = toolbox.map(toolbox.evaluate, genomes)
    assert scores[0] < scores[1] < scores[2] == (-2,)


@pytest.mark.parametrize(
    "further", [{"violations": [0]}, {"violations": [0, np.nan]}, {"measures": [[0], [np.inf]]}]
)
def test_tell_refuses_bad_further_values(further):
    search = es.GA(2).start(NETWORK, 0)
    search.ask()
    with pytest.raises(ValueError, match=next(iter(further))):
        search.tell([1, 2], **further)
