"""Answers, targets for every step, class weights, and several labels a sample."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.metrics import accuracy_score, balanced_accuracy_score

import evospike as es
from evospike.runs.storage.description import describe
from evospike.tasks import Classification, Regression

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(24, 12, 2)))
SUMS = X[:, :, 0].astype(float) + 0.5 * np.roll(X[:, :, 0], 1, axis=1) + 100
SUMS[:, 0] = np.nan
RAGGED_X, RAGGED_Y = ([a[: 4 + row % 9] for row, a in enumerate(each)] for each in (X, SUMS))
TABLE = RNG.normal(size=(200, 3))
FLAGS, NAMES = TABLE > [0, 0.5, -0.5], np.array(["a", "b", "c"])
RARE = np.where(TABLE[:, 0] + RNG.normal(size=200) > 1.6, "rare", "usual")


def fresh(task, **options):
    return task.adapt(es.Network(task.inputs, 9, task.outputs, **options)).population(1, 0)[0]


def evolved(task, generations=40, **options):
    network, search = es.Network(task.inputs, 16, task.outputs), es.ES(64)
    options |= {"generations": generations, "seed": 0, "progress": False}
    return es.evolve(es.TaskEvaluator(task), network, search, **options)


def reward(task, genome):
    return es.TaskEvaluator(task).rollout(genome).reward


@pytest.mark.parametrize("answer", ["mean", "last", "max"])
def test_a_genome_carries_its_answer(answer, tmp_path):
    task = Regression(RAGGED_X, X[:, 0, 0], answer=answer, test=0.25)
    fresh(task).save(tmp_path / "genome")
    genome, other = es.Genome.load(tmp_path / "genome"), Regression(RAGGED_X, X[:, 0, 0])
    (mean,), (deviation,) = genome.network.interface["target_moments"]
    reduce = {"mean": np.mean, "last": lambda trace: trace[-1], "max": np.max}[answer]
    expected = [mean + deviation * reduce(genome.forward(x[:, None]).ravel()) for x in RAGGED_X]
    for backend in ("kernel", "snntorch"):
        np.testing.assert_allclose(other.predict(genome, RAGGED_X, backend), expected, atol=1e-5)


def test_a_genome_that_names_no_answer_gives_the_mean():
    task, late = (Regression(X, X[:, 0, 0], answer=answer) for answer in ("mean", "last"))
    genome = fresh(task)
    interface = {k: v for k, v in genome.network.interface.items() if k != "answer"}
    old = es.Genome(replace(genome.network, interface=interface), genome.genes)
    np.testing.assert_array_equal(late.predict(old, X), task.predict(genome, X))


@pytest.mark.parametrize("options", [{}, {"steps": 3, "encoder": "population"}])
def test_the_reward_for_steps_is_the_fit_of_predict_over_the_scored_ones(options):
    y = [
        np.c_[own, np.where(x[:, 1] > 0, x[:, 1], np.nan)]
        for x, own in zip(RAGGED_X, RAGGED_Y, strict=True)
    ]
    y[20][:] = np.nan
    task = Regression(RAGGED_X[:16], y[:16], validation=0, test=(RAGGED_X[16:], y[16:]), **options)
    genome = fresh(task, recurrent=True)
    predicted = task.predict(genome, RAGGED_X[16:])
    assert [own.shape for own in predicted] == [own.shape for own in y[16:]]
    errors = np.concatenate(predicted) - np.concatenate(y[16:])
    errors = errors[~np.isnan(errors).all(axis=1)]
    losses = np.nanmean(errors**2 / np.nanvar(np.concatenate(y[:16]), axis=0), axis=1)
    assert reward(task, genome) == pytest.approx(1 - losses.mean())
    measured = es.measure(
        es.TaskEvaluator(task), genome, metrics=[es.metrics.Errors(), es.metrics.Spikes()]
    )
    assert measured.results["mae"] == pytest.approx(np.nanmean(abs(errors)))
    np.testing.assert_allclose(
        task.predict(genome, RAGGED_X[16:], "snntorch")[3], predicted[3], 1e-4
    )


def test_step_targets_are_learnt():
    task = Regression(X, SUMS, validation=0.25)
    run = evolved(task)
    assert run.best_score > 0.7
    assert np.nanmean((task.predict(run.best, X) - SUMS) ** 2) < 0.3 * np.nanvar(SUMS)


@pytest.mark.parametrize(
    "y",
    [
        SUMS[..., None],
        SUMS.tolist(),
        list(SUMS),
        torch.tensor(SUMS),
        pd.DataFrame(SUMS),
        [pd.Series(own) for own in SUMS],
        [pd.DataFrame({"sum": own}) for own in SUMS],
        [[None, *own[1:]] for own in SUMS],
    ],
)
def test_every_usual_form_of_step_targets_is_the_same_data(y):
    assert describe(Regression(X, y)) == describe(Regression(X, SUMS))


def test_as_many_columns_as_steps_are_settled_by_the_answer():
    y = X[:, :, 0]
    with pytest.raises(ValueError, match=r'ambiguous.*answer="each"'):
        Regression(X, y)
    assert [Regression(X, y, answer=answer).outputs for answer in ("each", "mean")] == [1, 12]


def test_a_long_series_is_split_in_time_and_trains_on_excerpts():
    x = np.sin(np.arange(2000) / 7)[None, :, None] + RNG.normal(0, 0.1, (1, 2000, 1))
    y = np.arange(2000.0)
    task = Regression(x, y, test=0.2)
    scored = {
        phase: np.concatenate([own[~np.isnan(own)] for own in split.targets]).tolist()
        for phase, split in task.splits.items()
    }
    assert scored == {"training": [*y[:1400]], "validation": [*y[1400:1600]], "test": [*y[1600:]]}
    samples, targets = task.splits["training"]
    assert samples.lengths.max() == 192
    np.testing.assert_array_equal(samples.take([3]).frames[-1], x[0, int(targets[3][-1, 0])])
    assert np.isnan(targets[3][:64]).all()
    genome = fresh(task, recurrent=True)
    errors = task.predict(genome, x)[0, 1600:] - y[1600:]
    assert reward(task, genome) == pytest.approx(1 - np.mean(errors**2) / y[:1400].var())
    assert Regression(x, y, excerpt=30).splits["training"].samples.lengths.max() == 30
    assert Regression(x, np.where(y % 100, np.nan, y)).excerpt is None


def test_rewards_of_steps_do_not_depend_on_the_other_genomes():
    task = Regression(RAGGED_X, RAGGED_Y, steps=9)
    network, cases = fresh(task).network, task.cases("training", RNG)
    genes = network.population(40, 0).genes
    together, alone = (
        task.play([es.backends.KernelBrains(network, genes, rows)], cases)
        for rows in (np.arange(40), np.array([39]))
    )
    np.testing.assert_array_equal(together[39:], alone)


def test_labels_for_each_step_are_learnt_and_gaps_are_not_scored():
    y = [[None, *np.where(x[1:, 0] > 0, "up", "down").tolist()] for x in RAGGED_X]
    task = Classification(RAGGED_X[:16], y[:16], validation=0, test=(RAGGED_X[16:], y[16:]))
    genome = evolved(task).best
    predicted = np.concatenate([own[1:] for own in task.predict(genome, RAGGED_X[16:])])
    accuracy = np.mean(predicted == np.concatenate([own[1:] for own in y[16:]]))
    assert 0.8 < accuracy == pytest.approx(reward(task, genome))
    measured = es.measure(task, genome, [es.metrics.Accuracy()])
    assert measured.results["accuracy"] == accuracy
    assert task.predict_proba(genome, X).shape == (24, 12, 2)


def test_probabilities_are_those_that_training_rewards():
    task = Classification(TABLE, RARE, validation=0, batch_size=200)
    genome = fresh(task)
    chances = task.predict_proba(genome, TABLE)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_array_equal(task.classes[chances.argmax(axis=1)], task.predict(genome, TABLE))
    brains = es.backends.KernelBrains(genome.network, genome.genes[None], np.array([0]))
    right = chances[np.arange(200), (RARE == "usual") * 1]
    np.testing.assert_allclose(
        task.play([brains], task.cases("training", RNG))[0], np.log(right), atol=1e-5
    )


@pytest.mark.filterwarnings("ignore:The result is no")
def test_class_weights_move_the_answers_and_the_score():
    def fitted(class_weight):
        held = (TABLE[120:], RARE[120:])
        task = Classification(TABLE[:120], RARE[:120], validation=held, class_weight=class_weight)
        run = evolved(task, eval_frequency=40)
        return run.best_score, task.predict(run.best, TABLE[120:])

    (_, plain), (balanced_score, balanced), (score, heavy) = map(
        fitted, (None, "balanced", {"rare": 30})
    )
    assert (plain == "rare").sum() < min((balanced == "rare").sum(), (heavy == "rare").sum())
    assert balanced_score == pytest.approx(balanced_accuracy_score(RARE[120:], balanced))
    weights = np.where(RARE[120:] == "rare", 30, 1)
    assert score == pytest.approx(accuracy_score(RARE[120:], heavy, sample_weight=weights))


@pytest.mark.parametrize("readout", ["membrane", "spikes"])
def test_several_labels_are_learnt(readout):
    task = Classification(TABLE[:150], FLAGS[:150], validation=(TABLE[150:], FLAGS[150:]))
    network = es.Network(3, 16, 3, readout=readout)
    run = es.evolve(es.TaskEvaluator(task), network, generations=40, seed=0, progress=False)
    predicted = task.predict(run.best, TABLE[150:])
    assert 0.8 < np.mean(predicted == FLAGS[150:]) >= run.best_score - 1e-9
    np.testing.assert_array_equal(task.predict_proba(run.best, TABLE[150:]) > 0.5, predicted)


def test_several_labels_come_back_in_the_form_that_they_had():
    def predicted(y):
        task = Classification(TABLE, y, class_weight="balanced")
        return task.predict(evolved(task, 2).best, TABLE)

    matrix = predicted(FLAGS)
    for y in (FLAGS.tolist(), pd.DataFrame(FLAGS * 1.0, columns=NAMES), sparse.csr_array(FLAGS)):
        np.testing.assert_array_equal(predicted(y), matrix)
    for kind in (set, list):
        given, expected = ([kind(NAMES[row > 0].tolist()) for row in y] for y in (FLAGS, matrix))
        assert predicted(given) == predicted(pd.Series(given)) == expected


def test_held_out_labels_are_matched_by_name():
    frame = pd.DataFrame(FLAGS, columns=NAMES)
    for held in (frame[150:][["c", "a", "b"]], [set(NAMES[row]) for row in FLAGS[150:]]):
        task = Classification(TABLE[:150], frame[:150], validation=(TABLE[150:], held))
        np.testing.assert_array_equal(task.splits["validation"].targets, FLAGS[150:])


def test_one_hot_rows_are_single_labels():
    numbers = TABLE.argmax(axis=1)
    plain, one_hot = Classification(TABLE, numbers), Classification(TABLE, np.eye(3)[numbers])
    first, second = evolved(plain, 3).best, evolved(one_hot, 3).best
    np.testing.assert_array_equal(first.genes, second.genes)
    np.testing.assert_array_equal(
        one_hot.predict(second, TABLE), np.eye(3)[plain.predict(first, TABLE)]
    )


def test_a_resumed_task_keeps_its_answer_and_excerpt():
    for y, options in [(X[:, 0, 0], {"answer": "max"}), (SUMS, {"excerpt": 6})]:
        stored, task = describe(Regression(X, y, **options)), Regression(X, y)
        task.resume_with(json.loads(json.dumps(stored)))
        assert describe(task) == stored


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Regression(X, SUMS, answer="first"), "'mean', 'last', 'max', 'each'"),
        (lambda: Regression(X, SUMS[:, 1:, None]), "12 steps in x, but 11 in y"),
        (lambda: Regression(X, X[:, 0, 0], answer="each"), "12 steps in x, but one target"),
        (lambda: Regression(RAGGED_X, [y[1:] for y in RAGGED_Y]), "4 steps in x, but 3 in y"),
        (lambda: Regression(TABLE, TABLE, answer="each"), r"x\[None\]"),
        (lambda: Regression(X, SUMS, answer="mean"), "missing value"),
        (lambda: Regression(X, SUMS * np.inf), "infinite"),
        (lambda: Regression(X, SUMS * np.nan), "no step of the .* is scored"),
        (lambda: Regression(X, X[:, 0, 0], excerpt=5), "no effect"),
        (lambda: fresh(Regression(X, SUMS), readout="spikes"), "two values"),
        (lambda: reward(Regression(X, SUMS), fresh(Regression(X, X[:, 0, 0]))), 'answer="mean"'),
        (lambda: Classification(X, X[:, :, 0] > 0), "ambiguous"),
        (lambda: Classification(TABLE, FLAGS * 2), "must each hold 0 or 1"),
        (lambda: Classification(TABLE[:3], [[0, 1, 1], [1, 0], [1, 1, 0]]), "repeats a label"),
        (lambda: Classification(TABLE, RARE, class_weight={"odd": 2}), "'odd' in class_weight"),
        (lambda: Classification(TABLE, RARE, class_weight={"rare": -1}), "class_weight of 'rare'"),
        (lambda: Classification(TABLE, RARE, class_weight=[1, 2]), "dict by label"),
    ],
)
def test_bad_targets_are_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
