"""Team against team, populations that differ, and several objectives among several players."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_runs import NETWORK, outcome

import evospike as es
from evospike.evaluators.context import CaseSeed
from evospike.evaluators.scorer import Scorer


def evolve(evaluator, algorithm, schedule, **options):
    usual = {"generations": 6, "eval_frequency": 2, "seed": 0, "progress": False}
    return es.evolve(evaluator, NETWORK, algorithm, schedule=schedule, **usual | options)


class Tug(es.tasks.Task):
    """Two teams of two, each of which gains its lead in output. A seat's number is a bonus."""

    inputs, outputs, players, rivals = 4, 2, 4, True

    def cases(self, phase, rng):
        return rng.random((3, 2, 4), np.float32)

    def play(self, seats, cases):
        pulls = np.array([np.tanh(seat.forward(cases)[:, -1, :, 0]) for seat in seats])
        lead = pulls[:2].sum(axis=0) - pulls[2:].sum(axis=0)
        return np.stack([lead, lead + 1, 2 - lead, 3 - lead], axis=1)


class Overriding(es.TaskEvaluator):
    def evaluate_team(self, team):
        scores = [rollout.reward for rollout in self.rollouts(team)]
        return {"team_score": sum(scores) / 2, "individual_scores": scores, "gap": np.ptp(scores)}


class Genes(es.BaseEvaluator):
    """Each hook and each kind of credit reads a gene of its own."""

    def evaluate_competitive(self, first, second):
        return {"genome1_score": first[0], "genome2_score": second[0]}

    def evaluate_team(self, team):
        return {"team_score": len(team), "individual_scores": [genome[1] for genome in team]}


def test_both_hooks_see_one_match_and_it_counts_once():
    runs = [
        evolve(kind(Tug()), es.GA(6), es.TeamVsTeam()) for kind in (es.TaskEvaluator, Overriding)
    ]
    assert runs[0].best_team == runs[1].best_team
    assert len({genome.genes.tobytes() for genome in runs[0].best_team}) == 4
    assert runs[1].scores["gap"].tolist() == pytest.approx([1] * 24)
    assert runs[0].history["steps"].equals(runs[1].history["steps"])
    assert runs[0].history["steps"][0] == 6 * 2 * 2  # Genomes, rounds and cases.
    rewards = es.play(Tug(), runs[0].best_team)
    assert rewards.sum(axis=0) == pytest.approx([6, 6])
    with pytest.raises(ValueError, match="4 players, not 2"):
        es.play(Tug(), runs[0].best_team[:2])


@given(
    st.lists(st.integers(2, 7), min_size=3, max_size=3),
    st.floats(0.01, 1),
    st.sampled_from(["team", "individual"]),
    st.booleans(),
)
def test_fitness_mixes_both_hooks_for_populations_of_any_sizes(sizes, share, credit, has_holder):
    schedule = es.TeamVsTeam((1, 2), cooperation=share, credit=credit)
    populations = [NETWORK.population(size, seed) for seed, size in enumerate(sizes)]
    scorer = Scorer(Genes(), CaseSeed("training"))
    if has_holder:
        schedule.validate([NETWORK.population(3, 9)], scorer)
    fitness = schedule.fitness(populations, scorer, np.random.default_rng(0))
    for own, scores, mates in zip(populations, fitness, (1, 2, 2), strict=True):
        genes = own.genes.astype(float)
        together = mates if credit == "team" else genes[:, 1]
        assert scores[:, 0] == pytest.approx((1 - share) * genes[:, 0] + share * together)


@pytest.mark.parametrize(
    "schedule",
    [es.Competitive(n, populations=2) for n in (2, "all", "pairs")]
    + [es.Teams(members="roles", credit="individual"), es.TeamVsTeam((1, 1), cooperation=0)],
    ids=repr,
)
def test_each_population_has_its_own_algorithm_and_size(schedule, tmp_path):
    evaluator, algorithms = es.CustomEvaluator(lambda r: r.genome[0]), [es.GA(5), es.ES(12)]
    run = evolve(evaluator, algorithms, schedule)
    assert [len(own) for own in run.populations] == [5, 12]
    genes = np.concatenate([own.genes[:, 0] for own in run.populations])
    np.testing.assert_allclose(run.scores["score"], genes)
    evolve(evaluator, algorithms, schedule, generations=3, folder=tmp_path)
    with pytest.raises(ValueError, match=r"algorithm\[1\].population_size was 12 and is now 8"):
        evolve(evaluator, [es.GA(5), es.ES(8)], schedule, folder=tmp_path, resume=True)
    assert outcome(evolve(evaluator, None, None, folder=tmp_path, resume=True)) == outcome(run)


@pytest.mark.parametrize(
    "schedule", [es.Teams(), es.Teams(members="roles"), es.Competitive(), es.TeamVsTeam()], ids=repr
)
def test_several_objectives_give_a_front_of_line_ups(schedule, tmp_path):
    def objectives(rollout):
        return rollout.genome[0], rollout.genome[0] + rollout.genome[1] ** 2

    evaluator = es.CustomEvaluator(objectives, directions=("max", "min"))
    run = evolve(evaluator, es.NSGA2(8), schedule)
    values = np.array([genome.fitness.values for genome in run.front])
    assert len(values) > 2
    assert (np.diff(values, axis=0) < 0).all()
    for team, (first, _) in zip(run.front_teams, values, strict=True):
        assert np.mean([genome[0] for genome in team]) == pytest.approx(first)
    assert run.best.fitness.values == pytest.approx(values[0])
    for generations in (3, 6):
        options = {"generations": generations, "folder": tmp_path, "resume": True}
        resumed = evolve(evaluator, es.NSGA2(8), schedule, **options)
    assert outcome(resumed) == outcome(es.load(tmp_path)) == outcome(run)


def test_a_resume_with_more_populations_names_the_schedule(tmp_path):
    evolve(Genes(), es.GA(5), es.Solo(), folder=tmp_path)
    with pytest.raises(ValueError, match="schedule was Solo and is now TeamVsTeam"):
        evolve(Genes(), es.GA(5), es.TeamVsTeam(), folder=tmp_path, resume=True)


def test_what_does_not_fit_is_refused():
    tug = es.TaskEvaluator(Tug())
    for cause, call in {
        "use TeamVsTeam": lambda: evolve(tug, None, None),
        "4 players, but sizes": lambda: evolve(tug, None, es.TeamVsTeam((1, 2))),
        "a list of 4, not of 2": lambda: evolve(tug, [es.GA(), es.ES()], es.TeamVsTeam()),
        "a list of 1, not of 0": lambda: evolve(Genes(), [], None),
        "no equal teams": lambda: es.TeamVsTeam().prepare(3, 8),
        "must be a pair": lambda: es.TeamVsTeam(2),
        "at most 32": lambda: es.TeamVsTeam((2, 10**9)),
        "with es.play": lambda: es.measure(tug, NETWORK.population(1, 0)[0], opponent="random"),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()
