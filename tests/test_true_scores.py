"""A run reports what its champion is worth now, and says so when that is nothing."""

import io
import itertools
import math
import os
import platform
from functools import partial

import gymnasium
import numpy as np
import pytest
from deap import tools
from small_runs import NETWORK, contents, outcome

import evospike as es
from evospike.evaluators.context import CaseSeed
from evospike.evaluators.scorer import Scorer
from evospike.support import pareto
from evospike.support.settings import accepting_unused

PRICE = 0


def pole():
    return es.tasks.CartPole(episodes=2, validation_episodes=4)


def priced(task=None):
    return es.CustomEvaluator(lambda r: r.reward - PRICE * r.spike_count, task or pole())


def evolve(evaluator, algorithm=None, **options):
    options = {"generations": 6, "eval_frequency": 2, "seed": 0, "progress": False} | options
    return es.evolve(evaluator, NETWORK, algorithm or es.GA(12), **options)


def worth(evaluator, run, lineup=None):
    scorer = Scorer(evaluator, CaseSeed("validation", run.seed))
    return tuple((scorer.teams([lineup or run.best_team])[0][0] * run.signs).tolist())


@pytest.mark.parametrize("schedule", [es.Solo(), es.Teams(), es.Competitive()], ids=repr)
@pytest.mark.parametrize("generations", [5, 6])
def test_the_champion_is_scored_again_when_a_curriculum_moves(schedule, generations):
    evaluator = es.CustomEvaluator(lambda r: r.reward - r.lengths.size * evaluator.price, pole())
    evaluator.price = 0

    def harden(run):
        evaluator.price += 100

    run = evolve(evaluator, schedule=schedule, generations=generations, callbacks=harden)
    assert (run.best_score,) == worth(evaluator, run)
    assert run.best_so_far()[-1] == run.best_score < -1000


def test_a_callback_never_sees_the_score_of_an_earlier_stage():
    task, seen = pole(), []

    def shorten(run):
        seen.append(run.best_score)
        task.max_steps = 500 if run.generations < 2 else 7 - run.generations

    evolve(es.TaskEvaluator(task), callbacks=shorten, eval_frequency=1)
    assert seen[2:] == [5, 4, 3, 2]


def test_a_change_inside_another_librarys_object_is_noticed():
    evaluator = es.CustomEvaluator(lambda r: r.reward - len(evaluator.log.getvalue()), pole())
    evaluator.log = io.StringIO()
    run = evolve(evaluator, callbacks=lambda _: evaluator.log.write("x" * 100))
    assert (run.best_score,) == worth(evaluator, run)


def test_a_front_is_scored_again():
    evaluator = es.CustomEvaluator(
        lambda r: (r.reward, evaluator.unit * r.spike_count), pole(), directions=("max", "min")
    )
    evaluator.unit = 1
    run = evolve(
        evaluator, es.NSGA2(12), callbacks=lambda r: setattr(evaluator, "unit", r.generations)
    )
    assert [g.fitness.values for g in run.front] == [worth(evaluator, run, [g]) for g in run.front]


@pytest.mark.parametrize("drift", [-1000, 1000])
@pytest.mark.parametrize("strategy", ["patience", "average_increase", "consecutive_increase"])
def test_a_drifting_score_neither_hides_nor_fakes_progress(tmp_path, drift, strategy):
    def stopped(drift, **options):
        evaluator = es.CustomEvaluator(lambda r: round(r.reward) + evaluator.offset, pole())
        evaluator.offset = 0

        def move(run):
            evaluator.offset += drift

        margin = {"min_improvement": 0} if strategy == "patience" else {}
        stop = es.EarlyStop(rounds=4, strategy=strategy, **margin)
        return evolve(evaluator, **{"generations": 200} | options, stop=stop, callbacks=move)

    steady = stopped(0)
    assert (steady.stop_reason, steady.generations > 8) == ("early_stop", True)
    stopped(drift, generations=7, folder=tmp_path)
    assert stopped(drift, folder=tmp_path, resume=True).generations == steady.generations


class Hardware(es.TaskEvaluator):
    """No two measurements are alike."""

    measurements = 0

    def _score(self, genome):
        self.measurements += 1
        return min(super()._score(genome), 9) + os.urandom(1)[0] / 100 + self.measurements * 1e-9


def test_an_evaluator_that_never_repeats_resumes_and_still_stops(tmp_path):
    evolve(Hardware(pole()), generations=4, folder=tmp_path)
    options = {"generations": 2000, "stop": es.EarlyStop(rounds=12, min_improvement=0.02)}
    with pytest.warns(RuntimeWarning, match="Hardware does not repeat"):
        run = evolve(Hardware(pole()), es.GA(12), **options, folder=tmp_path, resume=True)
    assert (run.stop_reason, run.generations > 4) == ("early_stop", True)


class QuietAtFirst(es.TaskEvaluator):
    """Hardware whose first validations happen to lie close together."""

    def __init__(self, task, seed):
        super().__init__(task)
        self.measurements, self.seed, self.calls = 0, seed, (n for n in itertools.count())

    def _score(self, genome):
        self.measurements += 1
        if self.phase == "training":
            return 9
        call = next(self.calls)
        return 9 + np.random.default_rng([self.seed, call]).random() * (0.01 if call < 30 else 2.5)


@pytest.mark.parametrize("seed", range(3))
def test_noise_that_was_underrated_at_first_does_not_pass_for_progress(seed):
    stop = es.EarlyStop(rounds=12, min_improvement=0.02)
    run = evolve(QuietAtFirst(pole(), seed), generations=400, stop=stop)
    assert run.stop_reason == "early_stop"


def test_a_changed_global_is_refused_or_scored_again(tmp_path, monkeypatch):
    first = evolve(priced(), folder=tmp_path)
    before = contents(tmp_path)
    monkeypatch.setitem(globals(), "PRICE", 100)
    with pytest.raises(ValueError, match=r"no longer gives the stored scores.*changed_evaluator"):
        evolve(priced(), folder=tmp_path, resume=True)
    assert contents(tmp_path) == before
    run = evolve(priced(), folder=tmp_path, resume="changed_evaluator")
    assert (run.best_score,) == worth(priced(), run) < (first.best_score,)
    assert es.Genome.load(tmp_path / "best.genome").fitness.values == (run.best_score,)
    assert evolve(priced(), folder=tmp_path, resume=True, generations=7).generations == 7
    monkeypatch.undo()
    with pytest.raises(ValueError, match="no longer gives"):
        evolve(priced(), folder=tmp_path, resume=True)


def edited(phase, factor):
    class Mine(es.TaskEvaluator):
        def _score(self, genome):
            return super()._score(genome) * (factor if self.phase == phase else 1)

    return Mine(pole())


def heavier(gravity):
    return es.TaskEvaluator(es.tasks.Gym(lambda: with_gravity(gravity), validation_episodes=1))


def with_gravity(gravity):
    environment = gymnasium.make("CartPole-v1")
    environment.unwrapped.gravity = gravity
    return environment


@pytest.mark.parametrize(
    "make",
    [lambda n: edited("training", n), lambda n: edited("validation", n), lambda n: heavier(9**n)],
)
@pytest.mark.parametrize("schedule", [es.Solo(), es.Competitive(1)], ids=repr)
def test_any_edit_that_changes_a_score_is_refused(tmp_path, make, schedule):
    options = {"schedule": schedule, "folder": tmp_path, "resume": True}
    evolve(make(1), generations=1, **options)
    with pytest.raises(ValueError, match="no longer gives the stored scores"):
        evolve(make(2), generations=2, **options)


def test_a_study_with_an_edited_score_is_refused(tmp_path):
    options = {"seeds": 1, "generations": 2, "folder": tmp_path, "resume": True, "progress": False}
    es.study(es.GA(4), edited("training", 1), **options)
    (tmp_path / "study.json").unlink()
    with pytest.raises(ValueError, match="'GA' on 'CartPole', Mine no longer gives"):
        es.study(es.GA(4), edited("training", 2), **options)


def test_the_same_scores_from_other_code_resume_exactly(tmp_path, monkeypatch):
    def rewritten(rollout):
        return float(np.mean(rollout.rewards))

    evolve(priced(), generations=3, folder=tmp_path)
    monkeypatch.setattr(platform, "python_version", lambda: "3.99.0")
    with pytest.warns(RuntimeWarning, match="python was"):
        run = evolve(es.CustomEvaluator(rewritten, pole()), folder=tmp_path, resume=True)
    assert outcome(run) == outcome(evolve(priced()))


def test_settings_that_are_left_out_are_the_stored_ones(tmp_path):
    options = {
        "algorithm": es.GA(6, elites=2),
        "schedule": es.Teams(3, rounds=1),
        "eval_frequency": 2,
    }
    evolve(priced(), **options, generations=3, folder=tmp_path)
    bare = priced(es.tasks.CartPole())
    run = es.evolve(bare, generations=6, folder=tmp_path, resume=True, progress=False)
    assert outcome(run) == outcome(evolve(priced(), **options))


def test_callbacks_see_the_closing_validation_once():
    seen = []
    run = evolve(priced(), generations=5, callbacks=lambda r: seen.append(r.last("validation")))
    np.testing.assert_array_equal(seen, run.history["validation"])
    assert not math.isnan(seen[-1])


def test_validation_samples_are_never_called_a_test():
    x = np.random.default_rng(0).normal(size=(50, 4))
    tasks = [es.tasks.Classification(x, x[:, 0] > 0, test=share) for share in (0, 0.2)]
    for evaluator, phase in zip(map(es.TaskEvaluator, tasks), ("validation", "test"), strict=True):
        rollout = evaluator.rollout(NETWORK.population(1, 0)[0])
        assert evaluator.phase == rollout.cases.phase == phase


def test_a_rare_feasible_genome_becomes_the_champion_and_the_mean_stays_finite():
    """Only the first generation has any, and the search has left them behind at its check."""
    fresh = {
        genome.genes.tobytes()
        for genome in evolve(priced(), es.ES(12), generations=1).population[:3]
    }
    evaluator = es.CustomEvaluator(
        lambda r: r.reward if r.genome.genes.tobytes() in fresh else -math.inf, pole()
    )

    class Restless(es.ES):
        def _champions(self):
            return [self.centre * 0.999]

    run = evolve(evaluator, Restless(12))
    assert run.best.genes.tobytes() in fresh
    assert run.history["min"][0] == -math.inf < run.history["mean"][0] <= run.history["max"][0]


def test_a_run_without_a_feasible_genome_says_so():
    with pytest.warns(RuntimeWarning, match="No genome was feasible"):
        run = evolve(es.CustomEvaluator(lambda _: -math.inf, pole()))
    assert "feasible" in run.summary()["best score"]


@pytest.mark.parametrize(
    "fronts",
    [
        [[-math.inf, -9], [-math.inf, -8], [-1461, -8], [-1123, -8]],
        [[-math.inf, 5], [0.001, 5], [0.0011, 5]],
        [[1, -1], [2, -1000], [3, -1000], [3, -900]],
    ],
    ids=["infeasible at first", "small units", "far from the first"],
)
def test_the_hypervolume_follows_every_gain_of_the_front(fronts):
    reference, volumes = None, []
    for count in range(1, len(fronts) + 1):
        scores = np.array(fronts[:count], float)
        reference = pareto.reference_point(scores, reference)
        volumes.append(pareto.hypervolume(scores, reference))
    assert (np.diff(volumes) > 1e-3 * np.array(volumes[:-1])).all()


def test_a_front_that_begins_infeasible_goes_on_while_it_improves():
    def budgeted(rollout):
        size = float(np.abs(rollout.genome.genes[:24]).mean())
        return -1000 - 1000 * size if size < 0.2 else -math.inf, size

    evaluator = es.CustomEvaluator(budgeted, directions=("max", "min"))
    run = evolve(evaluator, es.NSGA2(24), generations=60, stop=es.EarlyStop(rounds=5))
    assert (run.stop_reason, run.best_score > -1200) == ("generations", True)


def test_a_stored_option_that_has_no_effect_does_not_block_a_resume(tmp_path):
    mutate = partial(tools.mutGaussian, mu=0, sigma=0.1, indpb=0.5)
    with accepting_unused(True):  # As 0.2.0 did.
        evolve(priced(), es.GA(6, sigma=0.1, mutate=mutate), generations=2, folder=tmp_path)
    assert evolve(priced(), es.GA(6, mutate=mutate), folder=tmp_path, resume=True).generations == 6


def test_an_edge_type_evaluator_on_the_evaluator_resumes_with_it(tmp_path):
    for generations in (2, 5):
        evaluator = priced()
        judge = evaluator.judge = es.metrics.PerEtypeLPEvaluator(1, use_early_stop=True)

        def validate(run, judge=judge):
            score, _ = judge.evaluate({"likes": [run.generations]}, None, run.generations)
            return judge.get_val_score_rank(score) > 9 or judge.do_early_stop(score)

        options = {"callbacks": validate, "folder": tmp_path, "resume": True}
        run = evolve(evaluator, generations=generations, **options)
    assert (run.generations, len(judge.history), len(judge.ranked_scores)) == (4, 4, 4)
