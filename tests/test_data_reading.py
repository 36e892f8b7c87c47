"""Data means the same in any container, at any size of number, and with an outlier in it."""

import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st

import evospike as es
from evospike.runs.storage.description import describe
from evospike.support.precision import exact
from evospike.tasks import Classification, Regression
from evospike.tasks.data import ranges

RNG = np.random.default_rng(0)
Z = RNG.standard_normal((400, 2))
X = np.round(Z[:60] * 1000)
Y = np.arange(60) % 3
TABLE = pd.DataFrame(X, columns=["a", "b"])
NOON = np.datetime64("2024-05-01T12:00:00")


def fresh(task):
    return task.network().population(1, 0)[0]


def answers(x, **options):
    """What one fixed genome makes of `x`. It shows any change in the inputs that the brain gets."""
    task = Regression(x, Z[: len(x), 1], **options)
    return task.predict(fresh(task), x)


def evolved(task, network=None):
    evaluator = es.TaskEvaluator(task)
    return es.evolve(evaluator, network, es.ES(32), generations=30, seed=0, progress=False).best


@pytest.mark.parametrize(
    "x",
    [
        pl.from_numpy(X, ["a", "b"]),
        pl.from_numpy(X, ["a", "b"]).cast(pl.Decimal(12, 2)),
        TABLE.map(lambda value: Decimal(int(value))),
        TABLE.astype({"a": "Int32", "b": "category"}),
        TABLE.to_dict("list"),
        TABLE.to_dict("records"),
        TABLE.to_records(index=False),
        pd.Series(list(X)),
        pl.Series(X.tolist()),
        scipy.sparse.csr_array(X),
        X.astype(">i2"),
        X.astype(np.longdouble),
    ],
)
def test_every_container_gives_the_same_task(x):
    task, clean = Regression(x, Y), Regression(X, Y)
    assert task.network().scaling.tolist() == clean.network().scaling.tolist()
    assert task.predict(fresh(task), x).tolist() == clean.predict(fresh(clean), X).tolist()


def test_sequences_of_polars_frames_are_matched_by_name():
    sequences = [pl.from_numpy(X[row : row + 2 + row % 3], ["a", "b"]) for row in range(50)]
    task = Classification(sequences, pl.Series(Y[:50]))
    swapped = [frame.select("b", "a") if row % 2 else frame for row, frame in enumerate(sequences)]
    wanted = task.predict(fresh(task), [frame.to_numpy() for frame in sequences])
    assert task.predict(fresh(task), swapped).tolist() == wanted.tolist()


@pytest.mark.parametrize("form", [lambda y: y.astype("T"), pl.Series, pd.Series, iter])
def test_text_labels_in_any_container_come_back_from_a_file(form, tmp_path):
    names = np.array(["cat", "dog", "émeu"])[Y]
    task, clean = Classification(X, form(names)), Classification(X, names)
    fresh(task).save(tmp_path / "genome")
    predicted = task.predict(es.Genome.load(tmp_path / "genome"), X)
    assert predicted.tolist() == clean.predict(fresh(clean), X).tolist()


@pytest.mark.parametrize(
    "row", [TABLE.iloc[0], TABLE.iloc[0][::-1], X[0], list(X[0]), TABLE.iloc[0][::-1].to_dict()]
)
def test_a_single_row_is_a_table_of_one(row):
    task = Regression(TABLE, Y)
    assert task.predict(fresh(task), row).tolist() == task.predict(fresh(task), X[:1]).tolist()


def test_columns_that_share_a_name_must_keep_their_order():
    table = pd.DataFrame(np.c_[X, Y], columns=["v", "v", "c"])
    task = Regression(table, table)
    assert task.predict(fresh(task), table).shape == (60, 3)
    with pytest.raises(ValueError, match="ambiguous: 'v'"):
        task.predict(fresh(task), table.iloc[:, [2, 0, 1]])
    with pytest.raises(ValueError, match="of y are ambiguous"):
        Regression(table[:40], table[:40], test=(table[40:], table.iloc[40:, [2, 0, 1]]))


def test_named_tuples_are_matched_by_name():
    task = Regression(TABLE, Y)
    rows, wanted = list(TABLE[["b", "a"]].itertuples(index=False)), task.predict(fresh(task), X)
    assert task.predict(fresh(task), rows).tolist() == wanted.tolist()


def test_indexes_that_pair_in_two_ways_are_refused():
    shuffled, y = TABLE.sample(frac=1, random_state=0), pd.Series(Y)
    with pytest.raises(ValueError, match=r"ambiguous.*y\.loc\[x\.index\]"):
        Classification(shuffled, y)
    with pytest.raises(ValueError, match="ambiguous"):
        Regression(Z[60:90], Y[:30], test=(shuffled, y))
    with pytest.raises(ValueError, match=r"x\['a'\] with x\['b'\] is ambiguous"):
        Classification({"a": TABLE["a"], "b": shuffled["b"]}, Y)
    for paired in (y.loc[shuffled.index], Y[shuffled.index]):
        task = Classification(shuffled, paired, validation=0)
        assert task.splits["training"].targets.tolist() == Y[shuffled.index].tolist()


def with_column(column):
    return pd.DataFrame({"a": column, "b": X[:, 1]})


WHOLE = X[:, 0].astype(np.int64)
SECONDS = NOON + WHOLE.astype("m8[s]")


@pytest.mark.parametrize("encoder", ["direct", "population"])
@pytest.mark.parametrize(
    "x",
    [
        X + np.array([1e12, 0]),
        X * [1e-60, 1e200],
        with_column(WHOLE + 10**18),
        with_column(WHOLE - 9 * 10**18),
        with_column((WHOLE + 5000).astype(np.uint64) + np.uint64(2**63)),
        [[10**30 + int(a), b] for a, b in X],
        [[10**18 + int(a), b] for a, b in X],
        with_column([Decimal(10**20) + int(a) for a in WHOLE]),
        with_column(NOON + WHOLE.astype("m8[ns]")),
        with_column(np.datetime64("1500-01-01") + WHOLE.astype("m8[D]")),
        with_column(WHOLE.astype("m8[ms]")),
        with_column(pd.Series(SECONDS).dt.tz_localize("UTC")),
        with_column([datetime.date(2024, 1, 1) + datetime.timedelta(int(a)) for a in WHOLE]),
        pl.DataFrame({"a": SECONDS.astype("M8[us]"), "b": X[:, 1]}),
    ],
)
def test_a_column_keeps_its_detail_at_any_size(x, encoder):
    np.testing.assert_allclose(answers(x, encoder=encoder), answers(X, encoder=encoder), atol=1e-4)


def test_a_time_is_the_same_in_any_unit_zone_or_container():
    table = with_column(SECONDS)
    task = Regression(table, Y)
    zoned = table["a"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for times in (SECONDS.astype("M8[ns]"), zoned, [t.to_pydatetime() for t in zoned]):
        rows = [[time, b] for time, b in zip(times, X[:, 1], strict=True)]
        assert task.predict(fresh(task), rows).tolist() == task.predict(fresh(task), table).tolist()


@given(st.integers(-(2**63), 2**63 - 1))
def test_pairs_hold_every_integer_exactly(value):
    pair = exact(np.array([value]))[0]
    assert int(pair.real) + int(pair.imag) == value


@pytest.mark.parametrize("x", [Z * 0.1 + 1e12, (Z * 50).astype(int) + 10**18])
def test_a_saved_genome_and_its_brain_take_large_raw_values(x, tmp_path):
    task = Classification(x, Z[:, 0] > 0)
    evolved(task).save(tmp_path / "genome")
    genome = es.Genome.load(tmp_path / "genome")
    predicted = Classification(X, Y).predict(genome, x)
    assert (predicted == (Z[:, 0] > 0)).mean() > 0.95
    tensor = torch.tensor(x, requires_grad=x.dtype == float)
    traces = [genome.brain()(raw, 4).detach().numpy() for raw in (x, tensor)]
    for trace in [*traces, genome.forward(x, 4), es.simulate([genome], x, steps=4)[0]]:
        assert (trace.mean(0).argmax(1) == predicted).all()


def test_an_exported_graph_scales_large_raw_values():
    x = X + np.array([1e9, 0])
    node = es.to_nir(fresh(Regression(x, Y))).nodes["input_scaling"]
    offset, scale = Regression(X, Y).network().scaling
    np.testing.assert_allclose(x @ node.weight + node.bias, (X - offset) * scale, atol=1e-5)


def test_a_scaling_of_the_users_own_stays_in_raw_units():
    task = Regression(X / 1e4 + 5000, Y)
    own = task.adapt(es.Network(2, 4, 1, input_offset=5000, input_scale=10))
    assert task.interface()["input_units"]
    assert not own.interface["input_units"]
    other = Regression(X / 1e3 + 1e12, Y)
    assert other.adapt(task.network()).interface["input_units"] == task.interface()["input_units"]
    with pytest.raises(ValueError, match="leave out input_offset"):
        other.adapt(es.Network(2, 4, 1, input_offset=1e12))


@pytest.mark.parametrize("outlier", [9999, -1e300])
@pytest.mark.parametrize("encoder", ["direct", "rate", "latency", "population", "delta"])
def test_an_outlier_leaves_the_other_samples_as_they_were(encoder, outlier):
    clean = Z if encoder != "delta" else RNG.standard_normal((400, 6, 2)).cumsum(axis=1)
    spoiled = clean.copy()
    spoiled.flat[6] = outlier

    def inputs(x):
        task = Classification(x, Z[:, 0] > 0, encoder=encoder, validation=0)
        assert task.predict(fresh(task), x).shape == (400,)
        low, span = np.array(task.interface()["range"] or task.network().scaling)
        return (clean - low) * (span if encoder == "direct" else 1 / span)

    np.testing.assert_allclose(inputs(spoiled), inputs(clean), atol=0.02)


def test_many_columns_keep_their_scale_beside_a_wild_row_and_a_narrow_column():
    x = np.random.default_rng(0).random((400, 20)) * [0.1, *[1] * 19]
    spoiled = np.vstack([x, np.full(20, -9999)])
    for table in (x, spoiled):
        _, scale = Classification(table, np.arange(len(table)) % 2, validation=0).scaling()
        np.testing.assert_allclose(x.std(axis=0) * scale, 1, atol=0.1)


def test_a_population_code_learns_beside_an_outlier():
    x = Z.copy()
    x[3, 0] = 9999
    task = Classification(x, Z[:, 0] > 0, encoder="population")
    assert (task.predict(evolved(task), Z) == (Z[:, 0] > 0)).mean() > 0.95


def test_a_rare_class_far_out_is_still_told_from_the_rest():
    x = np.where(np.arange(400)[:, None] < 20, 100, Z)
    (low, _), (span, _) = Classification(x, x[:, 0] > 50, encoder="rate").interface()["range"]
    assert 0.7 < (Z[:, 0].max() - low) / span < 0.9


def test_an_outlier_leaves_spike_trains_sparse_and_loud():
    clean = 1.0 * (RNG.random((60, 10, 8)) < 0.1)
    for outlier in (9999, -9999):
        spoiled = clean.copy()
        spoiled[0, 0, 0] = outlier
        scalings = [Classification(x, Y, validation=0).scaling() for x in (spoiled, clean)]
        assert scalings[0] == pytest.approx(scalings[1], rel=0.01)


@pytest.mark.parametrize("phase", ["training", "validation"])
@pytest.mark.parametrize("where", ["x", "y"])
@pytest.mark.filterwarnings("ignore:The result is no")  # By the validation that has the outlier.
def test_regression_learns_beside_an_outlier(where, phase):
    data = {"x": Z.copy(), "y": Z[:, 0].copy()}
    data[where][Regression(**data).splits[phase].samples.starts[0]] = 9999
    task = Regression(**data)
    genome = evolved(task, es.Network(2, (), 1))
    assert np.mean((task.predict(genome, Z) - Z[:, 0]) ** 2) < 0.03


def test_a_test_and_a_shifted_validation_count_every_error_in_full():
    y = Z[:, 0] + 100 * (np.arange(400) >= 300)
    y[-1] = 1e6
    task = Regression(
        Z[:300], y[:300], validation=(Z[300:350], y[300:350]), test=(Z[350:], y[350:])
    )
    genome = fresh(task)
    brains = es.backends.KernelBrains(genome.network, genome.genes[None], np.array([0]))
    losses = (task.predict(genome, Z) - y) ** 2 / y[:300].var()
    assert task.play([brains], task.cases("test", RNG))[0] == pytest.approx(1 - losses[350:])
    rewards = task.play([brains], task.cases("validation", RNG))[0]
    assert rewards == pytest.approx(1 - losses[300:350].clip(max=1e4))


@pytest.mark.parametrize(
    ("x", "told"),
    [
        (np.zeros((60, 1, 150)), "1 step of 150 features"),
        (np.zeros((60, 150, 1)), "150 steps of 1 feature"),
        ([X[: 2 + row % 4] for row in range(60)], "2 to 5 steps of 2 features"),
        (X, "2 features"),
    ],
)
def test_a_task_says_what_it_read(x, told):
    assert (
        repr(Classification(x, Y)) == f"Classification(54 training, 6 validation samples; {told})"
    )


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("form", [np.asarray, list])
def test_spike_trains_take_little_more_than_one_copy(form):
    x = (RNG.random((4000, 10, 100), np.float32) < 0.05).view(np.uint8)
    genome = fresh(task := Classification(x[:9], Y[:9]))
    task.predict(genome, x[:9])  # Compiles.
    given = form(x)
    tracemalloc.start()
    task = Classification(given, np.arange(4000) % 3, test=0.1)
    task.predict(genome, given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * x.nbytes


def test_a_rare_feature_is_scaled_though_only_some_samples_are_surveyed(monkeypatch):
    monkeypatch.setattr(ranges, "VALUES_AT_ONCE", 64)
    x = np.c_[Z[:, 0], 255 * (np.arange(400) == 7)]
    offset, scale = Regression(x, Z[:, 0], validation=0).scaling()
    assert ((x - offset) * scale)[7, 1] == pytest.approx(3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Regression(with_column([pd.NaT, *SECONDS[1:]]), Y), "missing.*'a' of sample 0"),
        (lambda: Regression(pl.DataFrame({"a": [1, None]}), [0, 1]), "missing.*'a' of sample 1"),
        (lambda: Regression(pl.DataFrame({"a": ["x", "y"]}), [0, 1]), "'a' of x is not numeric"),
        (lambda: Regression({"a": [1, 2], "b": [1]}, [0, 1]), "of one length"),
        (lambda: Regression(X * 1j, Y), "must hold numbers"),
        (lambda: Regression(X, SECONDS), "y holds times"),
        (lambda: Regression(X, pd.Series(SECONDS).dt.tz_localize("UTC")), "y holds times"),
        (lambda: Regression(pl.from_numpy(X).lazy(), Y), r"frame\.collect"),
        (lambda: Regression(X, Y, test=X), "test lacks its targets"),
        (lambda: Regression(X, Y + 10**18), "subtract its mean"),
        (lambda: Regression(X, Y * 1e200), "other units"),
    ],
)
def test_what_cannot_be_read_is_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


class Frames(torch.utils.data.Dataset):
    """Makes each sample anew, as Tonic's data sets do."""

    def __init__(self, x):
        self.x = x

    def __len__(self):
        return len(self.x)

    def __getitem__(self, row):
        return self.x[row].astype(np.float32), row % 3


@pytest.fixture
def small_parts(monkeypatch):
    for module in ("answers", "ranges", "reading", "samples"):
        monkeypatch.setattr(f"evospike.tasks.data.{module}.VALUES_AT_ONCE", 2**14)


SPIKES = np.random.default_rng(0).random((300, 20, 2, 200)) < 0.02
SPARSE_FORMS = {
    "bool": lambda x: x > 0 if x.max() == 1 else x,
    "float": lambda x: x.astype(float),
    "transposed": lambda x: np.ascontiguousarray(x.T).T,
    "tensor": torch.tensor,
    "sparse tensor": lambda x: torch.tensor(x).to_sparse(),
    "partly sparse tensor": lambda x: torch.tensor(x).to_sparse(3),
    "scipy": scipy.sparse.coo_array,
    "scipy list": lambda x: [scipy.sparse.csr_array(own.reshape(20, -1)) for own in x],
    "generator": iter,
    "data set": Frames,
}


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("form", SPARSE_FORMS)
def test_sparse_spike_trains_are_read_in_parts_and_kept_as_events(form):
    x, y = SPIKES.view(np.uint8), np.arange(300) % 3
    expected, given = describe(Classification(x, y)), SPARSE_FORMS[form](x)
    tracemalloc.start()
    task = Classification(given, None if form == "data set" else y)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert describe(task) == expected
    assert kept < 0.15 * x.nbytes
    assert peak < 2 * x.nbytes  # Most of that is the survey of 32 samples.


@given(st.integers(0, 99), st.sampled_from([1, 3, 0.1]), st.sampled_from([0.01, 0.1, 0.6]))
def test_the_stored_samples_are_the_given_ones_at_any_density(seed, value, density):
    rng = np.random.default_rng(seed)
    x = [(rng.random((rng.integers(1, 9), 30)) < density) * 1.0 for _ in range(20)]
    x[3][:], x[9][:], x[12] = 0, 1, x[12] * value
    with pytest.MonkeyPatch.context() as patch:
        for module in ("reading", "samples"):
            patch.setattr(f"evospike.tasks.data.{module}.VALUES_AT_ONCE", 200)
        samples = Classification(x, np.arange(20) % 2, validation=0).splits["training"].samples
    np.testing.assert_array_equal(samples.frames, np.concatenate(x))
    np.testing.assert_array_equal(samples.padded(np.array([9, 12]))[: len(x[12]), 1], x[12])


@pytest.mark.usefixtures("small_parts")
def test_a_large_sparse_table_is_matched_by_name_and_its_faults_are_placed():
    table, y = pd.DataFrame(SPIKES[:, 0, 0] * np.arange(200.0)), np.arange(300) % 3
    task = Classification(table[:100], y[:100], test=(table.iloc[100:, ::-1], y[100:]))
    np.testing.assert_array_equal(task.splits["test"].samples.frames, table[100:])
    table.iloc[250, 7] = np.nan
    with pytest.raises(ValueError, match="column 7 of sample 250"):
        Classification(scipy.sparse.csr_array(table), y)
    with pytest.raises(MemoryError, match="too large"):
        Classification(scipy.sparse.coo_array((10**6, 10**6)), y)
