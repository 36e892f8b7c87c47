"""Held-out data is held out, every option counts, and a resumed run keeps its split."""

import copy
import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from format1 import scripts
from sklearn.datasets import load_digits, load_iris
from sklearn.model_selection import train_test_split

import evospike as es
from evospike.runs.storage.description import describe
from evospike.tasks import Classification, LinkPrediction, Regression
from evospike.tasks.data.encoders import PopulationCode

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((200, 3)), RNG.integers(0, 2, 200)
TRIPLES = [(f"e{n % 40}", f"r{n % 3}", f"e{n * n % 37}") for n in range(200)]
MAKERS = [
    partial(Classification, X, Y),
    partial(Regression, X, Y),
    partial(LinkPrediction, TRIPLES),
]
every_task = pytest.mark.parametrize("make", MAKERS)


def rewards(task, phase, genome=None):
    genome = genome or task.network().population(1, 0)[0]
    brains = es.backends.KernelBrains(genome.network, genome.genes[None], np.array([0]))
    return task.play([brains], task.cases(phase, np.random.default_rng(0)))[0]


def test_ties_between_classes_are_broken_at_random():
    task = Classification(np.arange(1000)[:, None], np.arange(1000) % 200, test=0.1)
    test, validation = (set(task.splits[phase].targets) for phase in ("test", "validation"))
    for classes in (test, validation):
        assert len(classes) == 100
        assert 35 < len(classes & set(range(100))) < 65
    assert 35 < len(test & validation) < 65


@every_task
def test_nothing_stands_in_for_a_test(make):
    with pytest.raises(ValueError, match="has no test split"):
        make().cases("test", RNG)
    assert make(test=0.2).cases("test", RNG).phase == "test"


@every_task
def test_training_data_that_validate_are_called_training_data(make):
    task = make(validation=0, batch_size=8)
    assert task.cases("validation", RNG).phase == "training"
    assert len(rewards(task, "validation")) > 190
    if not isinstance(task, Regression):  # They are scored by accuracy or rank all the same.
        assert rewards(task, "validation").min() >= 0 > rewards(task, "training").mean()


BITS = RNG.integers(0, 2, (200, 12))


@pytest.mark.parametrize(
    ("x", "held"),
    [
        (X, {"test": (X, Y)}),
        (X, {"validation": (X[::-1], Y[::-1])}),
        (X, {"test": (torch.tensor(X[:20]).float(), Y[:20])}),
        (X, {"test": (np.r_[X[:1], X[1:30] + 1], Y[:30])}),
        (X, {"test": (X[:30] + 1, Y[:30]), "validation": (X[20:50] + 1, Y[20:50])}),
        (X + 1e12, {"test": (X[:20] + 1e12, Y[:20])}),
        (X[:, :1], {"test": (X[:50, :1], Y[:50])}),
        (X[:, :, None], {"test": ([row[:, None] for row in X[:20]], Y[:20])}),
        (BITS, {"test": (BITS[:60], Y[:60])}),
        (BITS[:, :2], {"test": (BITS[:, :2], Y)}),
    ],
)
def test_splits_that_overlap_are_refused(x, held):
    with pytest.raises(ValueError, match="samples overlap"):
        Classification(x, Y, **held)


def discrete(columns, rows):
    x = np.random.default_rng(columns).integers(0, 2, (rows, columns))
    return x, x[:, 0]


@pytest.mark.parametrize(
    "data",
    [
        load_iris(return_X_y=True),
        load_digits(return_X_y=True),
        (np.where(np.arange(200)[:, None] < 4, 0, X), Y * (np.arange(200) >= 4)),
        (np.where(X[:, :1] > 0.5, 1, X), X[:, 0] > 0),
        *((np.r_[X, X[:twins]], np.r_[Y, Y[:twins]]) for twins in (12, 35)),
        *(discrete(columns, rows) for columns in (2, 6, 10, 14) for rows in (40, 600)),
    ],
)
def test_rows_that_repeat_by_chance_are_fine(data):
    for seed in range(5):
        x, x_test, y, y_test = train_test_split(*data, test_size=0.4, random_state=seed)
        task = Classification(x, y, test=(x_test, y_test))
        assert len(task.splits["test"].targets) == len(y_test)


def test_oversampling_before_a_split_is_refused():
    rows = np.r_[np.arange(200), np.arange(20).repeat(9)]
    x, x_test, y, y_test = train_test_split(X[rows], Y[rows], random_state=0)
    with pytest.raises(ValueError, match="samples overlap"):
        Classification(x, y, test=(x_test, y_test))


def test_copies_of_a_sample_stay_in_one_split():
    task = Classification(np.tile(X, (2, 1)), np.tile(Y, 2), test=0.25)
    values = [split.samples.frames[:, 0].tolist() for split in task.splits.values()]
    assert sorted(map(len, values)) == [40, 100, 260]
    assert sum(len(set(some)) for some in values) == 200


@every_task
@pytest.mark.parametrize(
    "option", [{"steps": 9}, {"batch_size": 5}, {"validation": 0.3}, {"test": 0.2}, {"seed": 1}]
)
def test_every_option_takes_effect(make, option):
    assert rewards(make(**option), "training").tolist() != rewards(make(), "training").tolist()


@every_task
def test_an_assignment_takes_effect_or_is_refused(make):
    task = make()
    task.batch_size = 5
    assert len(rewards(task, "training")) == 5
    with pytest.raises(ValueError, match="batch_size"):
        task.batch_size = 0
    public = {name for name in vars(task) if not name.startswith("_")} - {"batch_size"}
    for name in [*public, "validation", "test", "seed"]:
        with pytest.raises(AttributeError, match=f"{name} is fixed"):
            setattr(task, name, 7)


def test_a_subclass_cannot_set_an_option_in_vain():
    with pytest.raises(TypeError, match="must pass steps="):
        type("Slow", (Classification,), {"steps": 30})(X, Y)


@every_task
@pytest.mark.parametrize(
    ("option", "message"),
    [
        *(
            ({name: size}, f"{name} must be at most")
            for name in ("steps", "batch_size")
            for size in (10**9, 10**20)
        ),
        ({"validation": True}, "not True"),
        ({"test": np.True_}, "not True"),
        ({"test": 50}, "from 0 to 0.9"),
        ({"validation": 0.5, "test": 0.5}, "none for training"),
    ],
)
def test_options_out_of_range_are_refused(make, option, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(**option)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PopulationCode(10**9), "neurons must be at most 1,024"),
        (lambda: LinkPrediction(TRIPLES, dimensions=10**20), "at most 4,096"),
        (lambda: LinkPrediction(TRIPLES, dimensions=41), "at most the 40 entities"),
        (lambda: Classification(X[:, :, None], Y, steps=10**6), "frames times steps"),
        (lambda: Classification(torch.utils.data.TensorDataset(torch.tensor(X)), Y), "drop y"),
    ],
)
def test_other_arguments_are_refused_rather_than_ignored(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize("kind", [np.uint8, np.float32, np.float64])
def test_a_task_has_its_own_read_only_data(kind):
    x, y = np.array(abs(X) * 50, kind), X[:, 0].copy()
    task = Regression(x[:150], y[:150], validation=0, test=(x[150:], y[150:]))
    before = describe(task)
    x[:], y[:] = 0, 0  # They are still writable.
    assert describe(task) == before
    for samples, targets in copy.deepcopy(task).splits.values():
        arrays = (samples.store, samples.starts, samples.lengths, samples.frames, targets)
        assert not any(array.flags.writeable for array in arrays)


@pytest.mark.parametrize("row", [0, 160, 190])
def test_a_change_to_any_split_shows_in_the_description(row):
    def described(x):
        held = {"validation": (x[150:180], Y[150:180]), "test": (x[180:], Y[180:])}
        return describe(Classification(x[:150], Y[:150], **held))

    changed = X.copy()
    changed[row, 0] += 1e-9
    assert described(changed) != described(X) == described(X.tolist())


def resumed(task, stored):
    task.resume_with(json.loads(json.dumps(stored)))
    return task


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (MAKERS[0], {"encoder": PopulationCode(3)}),
        (MAKERS[1], {"encoder": "latency"}),
        (MAKERS[2], {"dimensions": 5}),
    ],
)
def test_options_left_to_their_defaults_become_the_stored_ones(make, options):
    stored = make(steps=3, batch_size=9, validation=0.3, test=0.2, seed=4, **options)
    task = resumed(make(), describe(stored))
    assert describe(task) == describe(stored)
    assert task.network() == stored.network()
    chosen = resumed(make(steps=2, batch_size=7, test=0.1), describe(stored))
    assert (chosen.steps, chosen.batch_size, chosen.shares["test"]) == (2, 7, 0.1)


def test_an_encoder_that_is_only_named_takes_its_stored_settings():
    stored = describe(Classification(X, Y, encoder=PopulationCode(3)))
    assert resumed(Classification(X, Y, encoder="population"), stored).inputs == 9
    assert resumed(Classification(X, Y, encoder=PopulationCode(5)), stored).inputs == 15


@pytest.mark.parametrize("name", ["table", "sequences"])
def test_a_folder_of_the_first_version_gets_its_split_and_its_score_back(name):
    expected = json.loads(Path(scripts.FOLDERS, "expected.json").read_text())[name]
    stored = json.loads(Path(scripts.FOLDERS, name, "run.json").read_text())
    script, genome = scripts.RUNS[name], es.Genome.load(scripts.FOLDERS / name / "best.genome")
    first = resumed(script()["evaluator"].task, stored["settings"]["evaluator"]["task"])
    for task in (first, resumed(script()["evaluator"].task, describe(first))):
        targets = {phase: split.targets.ravel().tolist() for phase, split in task.splits.items()}
        assert targets == expected["targets"]
        assert rewards(task, "validation", genome).mean() == pytest.approx(expected["best_score"])
