"""On few validation samples, the champion is not the luckiest genome, and its score is honest."""

import warnings
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.stats import binomtest

import evospike as es
from evospike.search import Algorithm
from evospike.tasks import Classification, Regression

X = np.linspace(-1, 1, 200)[:, None]
HELD = np.linspace(-0.99, 0.99, 100)[:, None]
NOISE = np.random.default_rng(0).normal(size=(600, 4))


def task_with(boundary):
    """In training the classes part at 0, and in validation at `boundary`."""
    return Classification(X, X > 0, validation=(HELD, boundary < HELD), batch_size=200)


def parting_at(task, boundary):
    network = task.adapt(es.Network(1, (), 2, input_offset=0, input_scale=1))
    genome = es.Genome(network, np.zeros(network.gene_count))
    genome["output.weight"], genome["output.bias"] = [[-2, 2]], [2 * boundary, -2 * boundary]
    return genome


def scripted(task, boundaries, evaluator=None, **options):
    """The boundary of the champion, after a search that has offered these."""
    genomes = [parting_at(task, boundary) for boundary in boundaries]

    @dataclass
    class Scripted(Algorithm):
        def _propose(self, rng):
            return np.array([genomes[0].genes] * 2)

        def _learn(self, genes, scores):
            pass

        def _champions(self):
            return [genomes[self.generation - 1].genes]

    options = {"generations": len(genomes), "eval_frequency": 1, "seed": 0} | options
    evaluator = evaluator or es.TaskEvaluator(task)
    run = es.evolve(evaluator, genomes[0].network, Scripted(2), progress=False, **options)
    assert run.best_score == evaluator.evaluate_team([run.best])["team_score"]
    return pytest.approx(run.best["output.bias"][0] / 2, abs=1e-6)


def test_a_lucky_genome_does_not_keep_the_title():
    task = task_with(0.06)
    assert scripted(task, [0.5, 0.06, 0.03, 0]) == 0
    frugal = es.CustomEvaluator(lambda rollout: rollout.reward - rollout.synops / 1000, task)
    assert scripted(task, [0.5, 0.06, 0.03, 0], frugal) == 0


def test_slow_overfitting_is_caught():
    assert scripted(task_with(0.4), np.linspace(0.4, 0, 21)).expected > 0.3


def test_a_search_that_starts_again_does_not_take_the_title_by_chance():
    assert scripted(task_with(0.06), [0, 0.06, 0.08]) == 0


def test_small_batches_do_not_let_a_worse_genome_through():
    held = np.array([[-0.9], [-0.3], [0.3], [0.9]])
    task = Classification(X, X > 0, validation=(held, held > 0), batch_size=4)
    assert scripted(task, [0, *[0.6] * 30]) == 0


def test_a_start_is_kept_against_a_clearly_worse_search():
    task = task_with(0.4)
    assert scripted(task, [0.1, 0], start=parting_at(task, 0.4)) == 0.4


def test_a_score_without_noise_still_goes_to_the_highest():
    task = task_with(0)
    exact = es.CustomEvaluator(lambda r: -abs(r.genome["output.bias"][0] - 0.04) / 100, task)
    assert scripted(task, [0.5, 0.02, 0.01, 0], exact) == 0.02


def test_the_highest_score_is_taken_again_when_scoring_changes():
    task = task_with(0.06)
    evaluator = es.CustomEvaluator(lambda rollout: rollout.reward + evaluator.bonus, task)
    evaluator.bonus = 5

    def lower(run):
        evaluator.bonus = 5 * (run.generations < 2)

    assert scripted(task, [0.06, 0.03, 0.02, 0], evaluator, callbacks=lower) == 0


def test_a_resumed_run_chooses_as_an_unbroken_one(tmp_path):
    def evolved(generations, **options):
        evaluator = es.TaskEvaluator(
            Classification(NOISE[:150], NOISE[:150, 0] > NOISE[150:300, 0])
        )
        options |= {"generations": generations, "eval_frequency": 2, "seed": 1, "progress": False}
        return es.evolve(evaluator, es.Network(4, 8, 2), es.ES(16), **options)

    whole, _ = evolved(24), evolved(13, folder=tmp_path)
    for run in (evolved(24, folder=tmp_path, resume=True), es.load(tmp_path)):
        assert (run.best, run.estimate) == (whole.best, whole.estimate)
        assert run.schedule.peak_team == whole.schedule.peak_team


def test_the_estimate_has_wilsons_interval_and_the_trivial_score():
    task = task_with(0.4)
    estimate = task.estimate(parting_at(task, 0.2))
    interval = binomtest(90, 100).proportion_ci(method="wilson")
    assert (estimate.score, estimate.low, estimate.high) == pytest.approx(
        (0.9, *interval), abs=1e-4
    )
    assert (estimate.trivial, estimate.is_trivial) == (0.7, False)
    assert "accuracy 0.900 on 100 validation samples (95% interval 0.826 to" in str(estimate)


def test_the_interval_of_a_regression_mostly_covers_the_true_score():
    genome, covered = Regression(NOISE, NOISE[:, 0]).network().population(1, 0)[0], []
    for rows in np.arange(200, 600).reshape(40, 10):
        task = Regression(NOISE[:200], NOISE[:200, 0], validation=(NOISE[rows], NOISE[rows, 0]))
        covered.append(task.estimate(genome))
    truth = np.mean([estimate.score for estimate in covered])
    assert np.mean([estimate.low < truth < estimate.high for estimate in covered]) >= 0.8
    assert np.median([estimate.high for estimate in covered]) < 0.9


def test_one_long_series_has_an_interval_too():
    task = Regression(NOISE[None], NOISE[:, 0])
    genome = task.network().population(1, 0)[0]
    estimate = task.estimate(genome)
    assert estimate.score == pytest.approx(es.TaskEvaluator(task).rollout(genome).reward)
    assert -np.inf < estimate.low < estimate.score < estimate.high < 1
    assert estimate.samples == "60 validation steps"


@pytest.mark.parametrize(
    ("kind", "y", "answer"),
    [
        (Classification, np.arange(600) % 4 > 0, "the commonest class, which scores 0.750"),
        (Classification, NOISE[::-1] > 1, "each label's commonest value"),
        (Regression, NOISE[::-1, 0], "the training targets' mean"),
    ],
)
def test_a_trivial_result_says_so(kind, y, answer):
    def evolved(y, generations):
        task = kind(NOISE, y)
        options = {"generations": generations, "seed": 0, "progress": False}
        return es.evolve(
            es.TaskEvaluator(task), es.Network(4, 8, task.outputs), es.ES(32), **options
        )

    with pytest.warns(RuntimeWarning, match=f"better than {answer}.*60 validation samples"):
        evolved(y, 30)
    with warnings.catch_warnings(action="error"):
        assert evolved(y, 2).summary()["verdict"].startswith(("no better", "not clearly better"))
        learnable = NOISE[:, 0] if kind is Regression else NOISE[:, 0] > 0
        assert evolved(learnable, 40).summary()["verdict"].startswith("better")
