import datetime
import enum
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import evospike as es
from evospike.tasks import Classification, Regression, encoders

RNG = np.random.default_rng(0)
Y = np.arange(90) % 3
X = np.float32(RNG.normal(np.eye(3)[Y] * 5, 1) * [1, 100, 0.01] - [50, 0, 1])
RAMPS = [
    np.float32(np.linspace(0, 1, 5 + i % 7)[:: 1 - 2 * (i % 2), None] * [1, 2]) for i in range(40)
]
Colour = enum.Enum("Colour", "RED GREEN BLUE")


def evolved(task, generations=30, **options):
    network = es.Network(task.inputs, 16, task.outputs, **options)
    return es.evolve(
        es.TaskEvaluator(task), network, es.ES(64), generations=generations, seed=0, progress=False
    )


class Pairs(torch.utils.data.Dataset):
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __len__(self):
        return len(self.y)

    def __getitem__(self, row):
        return self.x[row], self.y[row]


@pytest.mark.parametrize(
    ("encoder", "readout"),
    [*product(["direct", "rate", "population"], ["membrane", "spikes"]), ("latency", "membrane")],
)
def test_every_encoder_learns_a_table(encoder, readout):
    task = Classification(X, Y, encoder=encoder, validation=0.3)
    assert (task.predict(evolved(task, 60, readout=readout).best, X) == Y).mean() > 0.85


@pytest.mark.parametrize("encoder", ["direct", "rate", "delta", "population"])
def test_ragged_sequences_are_learnt_and_padding_changes_nothing(encoder):
    labels = np.arange(40) % 2
    task = Classification(RAMPS, labels, encoder=encoder, validation=0.3)
    genome = evolved(task, recurrent=True).best
    together = task.predict(genome, RAMPS)
    assert (together == labels).mean() > 0.9
    assert together.tolist() == [task.predict(genome, [ramp])[0] for ramp in RAMPS]
    assert together.tolist() == task.predict(genome, RAMPS, backend="snntorch").tolist()


@pytest.mark.parametrize("readout", ["membrane", "spikes"])
def test_regression_answers_in_the_users_units(readout):
    y = 1e9 + 30 * np.float64(X[:, 0])
    task = Regression(X[30:], y[30:], validation=(X[:30], y[:30]), steps=16)
    run = evolved(task, 100, readout=readout)
    errors = task.predict(run.best, X[:30]) - y[:30]
    assert errors.shape == (30,)
    assert 0.8 < run.best_score == pytest.approx(1 - np.mean(errors**2) / y[30:].var())
    both = Regression(X, np.stack([y, -y], axis=1))
    assert both.predict(evolved(both, 1).best, X).shape == (90, 2)


def test_the_best_score_is_the_accuracy_of_the_plain_brain_on_raw_inputs():
    task = Classification(X[30:], Y[30:], validation=(X[:30], Y[:30]))
    run = evolved(task, 2)
    answers = run.best.brain()(X[:30], steps=task.steps).mean(0).argmax(1).numpy()
    assert run.best_score == pytest.approx((answers == Y[:30]).mean())


@pytest.mark.parametrize(
    "data",
    [
        (X.tolist(), Y.tolist()),
        (np.asfortranarray(X, np.float64), Y[:, None]),
        (torch.tensor(X), torch.tensor(Y)),
        (pd.DataFrame(X).convert_dtypes(), pd.Series(Y, dtype="category")),
        (pd.DataFrame(X).astype(object), pd.DataFrame(Y)),
        (torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y)),),
        (Pairs(X, Y),),
        (list(zip(X, Y, strict=True)),),
    ],
)
def test_every_usual_form_gives_the_same_run(data):
    expected = evolved(Classification(X, Y), 2).best
    np.testing.assert_array_equal(evolved(Classification(*data), 2).best.genes, expected.genes)


def test_spike_trains_stay_sparse():
    frames = [RNG.random((6 + i % 3, 2, 4, 4)) < 0.1 for i in range(20)]
    task = Classification(Pairs(frames, Y[:20]))
    assert task.inputs == 32
    assert not task.network().scaling[0].any()
    assert task.predict(task.network().population(1, 0)[0], Pairs(frames, Y[:20])).shape == (20,)


@pytest.mark.parametrize(
    "classes",
    [
        ["cat", "<dog>", "é"],
        [-7, 10**12, 3],
        [0.5, 1.5, 2.5],
        [b"a", b"\xff", b"c"],
        [1, "1", 2.5],
        [("a", 1), ("a", 2), ("b", 1)],
        list(Colour),
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        np.array(["2020", "2021", "2022"], "datetime64[D]"),
    ],
)
def test_labels_of_any_type_come_back(classes, tmp_path):
    labels = classes[Y] if isinstance(classes, np.ndarray) else [classes[i] for i in Y]
    task = Classification(X, labels)
    evolved(task, 10).best.save(tmp_path / "genome")
    predicted = task.predict(es.Genome.load(tmp_path / "genome"), X)
    assert np.mean([a == b for a, b in zip(predicted, labels, strict=True)]) > 0.8


def test_a_genome_keeps_its_own_encoder_scaling_labels_and_columns():
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    task = Classification(table, np.array(["x", "y", "z"])[Y], encoder="population")
    genome, stranger = evolved(task, 5).best, Classification(X[:, :2] * 7, Y % 2, encoder="rate")
    assert (
        stranger.predict(genome, table[["c", "a", "b"]]).tolist()
        == task.predict(genome, X).tolist()
    )
    with pytest.raises(ValueError, match=r"\['c', 'd'\]"):
        task.predict(genome, table.rename(columns={"c": "d"}))


def test_a_silent_output_earns_nothing():
    task = Classification(X, Y)
    genome = task.adapt(es.Network(3, 4, 3, readout="spikes")).population(1, 0)[0]
    genome["output.threshold"] = 1e6
    assert es.TaskEvaluator(task).rollout(genome).reward == 0


def test_negative_inputs_can_be_told_apart():
    for encoder in ("direct", "rate"):
        task = Classification([[-0.5], [-0.1]] * 5, [0, 1] * 5, encoder=encoder)
        assert task.predict(evolved(task, 10).best, [[-0.5], [-0.1]]).tolist() == [0, 1]


@given(st.lists(st.integers(1, 30), min_size=2, max_size=5), st.integers(0, 99))
def test_splits_are_apart_stratified_and_leave_every_class_in_training(sizes, seed):
    labels = np.repeat(range(len(sizes) + 1), [20, *sizes])
    task = Classification(
        np.arange(len(labels))[:, None], labels, validation=0.25, test=0.25, seed=seed
    )
    rows = np.concatenate([split.samples.frames.ravel() for split in task.splits.values()])
    assert sorted(rows) == list(range(len(labels)))
    assert set(task.splits["training"].targets) == set(labels)
    counts = np.bincount(task.splits["test"].targets, minlength=len(sizes) + 1)
    assert np.abs(counts - np.bincount(labels) / 4).max() <= 1.5


def test_each_generation_shares_one_fresh_mini_batch():
    batches = []
    evaluator = es.CustomEvaluator(
        lambda r: batches.append(r.cases) or r.reward, Classification(X, Y, batch_size=8)
    )
    es.evolve(evaluator, None, es.GA(4), generations=3, seed=0, progress=False)
    drawn = [tuple(batch.rows) for batch in batches if batch.phase == "training"]
    assert (len(drawn), len(set(drawn)), len(drawn[0])) == (12, 3, 8)


def test_encoders_follow_their_definitions():
    values = np.float32([[[0, 0.5, 1]]])
    assert encoders.Rate().encode(values, 4).sum(axis=0).tolist() == [[0, 2, 4]]
    assert np.argwhere(encoders.Latency().encode(values, 4)[:, 0]).tolist() == [[0, 2], [2, 1]]
    assert encoders.PopulationCode(3).encode(values, 4).reshape(3, 3).argmax(axis=1).tolist() == [
        0,
        1,
        2,
    ]
    wave = np.float32([0, 0.1, 0.3, 0.3, 0]).reshape(5, 1, 1)
    assert encoders.Delta(0.25).encode(wave, 1)[:, 0].T.tolist() == [
        [0, 0, 1, 0, 0],
        [0, 0, 0, 0, 1],
    ]


def spoiled(value):
    table = pd.DataFrame(X, columns=["age", "mass", "size"]).astype(object)
    table.loc[4, "mass"] = value
    return table


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Classification(spoiled(np.nan), Y), "missing value.*'mass' of sample 4"),
        (lambda: Classification(spoiled(pd.NA), Y), "missing value.*'mass' of sample 4"),
        (
            lambda: Classification(spoiled(None).to_numpy(), Y),
            "missing value.*column 1 of sample 4",
        ),
        (lambda: Classification(spoiled("heavy"), Y), "column 'mass' of x is not numeric"),
        (lambda: Classification(spoiled("heavy").to_numpy().tolist(), Y), "sample 4 .*'heavy'"),
        (lambda: Classification([*RAMPS[:2], RAMPS[2] + np.inf], Y[:3]), "of sample 2"),
        (lambda: Classification([[1, 2], [1, 2, 3]], [0, 1]), "sample 1 of x has shape"),
        (lambda: Classification(X[:, 0], Y), r"\(samples, features\)"),
        (lambda: Classification(X, Y[1:]), "90 samples, but y has 89"),
        (lambda: Classification(X, Y * 0), "two classes"),
        (lambda: Classification(X, ["a", None, "b"] * 30), "label of sample 1 is missing"),
        (lambda: Classification(X, X[:, 0]), "Regression"),
        (lambda: Classification(X), "y is missing"),
        (lambda: Classification(X, Y, validation=(X, Y + 1)), "label 3"),
        (lambda: Classification(X, Y, validation=(X[:, :2], Y)), r"\(samples, 3\)"),
        (lambda: Classification(X, Y, encoder="delta"), "needs sequences"),
        (lambda: Classification(X, Y, encoder="morse"), "'direct', 'rate'"),
        (lambda: Classification(Pairs([np.zeros(4, "i4,i4")] * 2, [0, 1])), "ToFrame"),
        (lambda: Regression(X, spoiled(np.nan)["mass"]), "y has a missing value.*sample 4"),
        (lambda: Classification(X, Y, encoder=type("Own", (encoders.Rate,), {})()), "own encoder"),
        (lambda: Regression(X, np.ones(90)), "constant"),
    ],
)
def test_bad_data_is_refused_with_its_place(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@pytest.mark.parametrize(
    "distort", [lambda z: np.exp(2 * z), lambda z: np.where(z == z.max(), 1e5, z)]
)
def test_outliers_do_not_squeeze_a_column(distort):
    z = np.random.default_rng(0).standard_normal((2000, 2))
    assert evolved(Classification(distort(z), z[:, 0] > 0), 60).best_score > 0.9


def test_a_reused_network_takes_the_new_tasks_settings():
    network = Regression(X, X[:, 0]).network()
    task = Regression(X, 1000 + X[:, 0], steps=7)
    assert task.adapt(network).interface == task.network().interface != network.interface


def test_named_rows_and_targets_are_matched_by_name():
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    main, held = table[:60], table[60:]
    task = Regression(main, main[["a", "c"]], validation=[held, held[["c", "a"]]])
    np.testing.assert_array_equal(task.splits["validation"].targets, X[60:, [0, 2]])
    genome, rows = task.network().population(1, 0)[0], [row[::-1] for _, row in table.iterrows()]
    np.testing.assert_array_equal(task.predict(genome, rows), task.predict(genome, X))


def test_a_sequence_of_one_frame_earns_the_same_in_any_company():
    sequences = [X[:1], X[1:2], X[2:5]]
    task = es.tasks.Regression(sequences, [0, 1, 2], steps=6, validation=0)
    genome = task.adapt(es.Network(3, 20, 1)).population(1, 0)[0]
    assert (
        task.predict(genome, sequences[:2]).tolist() == task.predict(genome, sequences)[:2].tolist()
    )
