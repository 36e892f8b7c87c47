import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

import evospike as es
from evospike.tasks import Classification, Regression
from evospike.tasks.data.guidance import guidance as advise

RNG = np.random.default_rng(0)
Y = np.arange(240) % 2
TABLE = RNG.normal(size=(240, 12)) + Y[:, None]
# The classes have the same values, and differ only in their order.
SERIES = np.where(Y[:, None], 1, -1) * np.linspace(-1, 1, 60) ** 3 + RNG.normal(size=(240, 60)) / 3
SPIKES = np.zeros((240, 30, 10), bool)
SPIKES[np.arange(240), 8, Y] = SPIKES[np.arange(240), 12, 1 - Y] = True
SPIKES[:, :, 2:] = RNG.random((240, 30, 8)) < 0.03


def evolved(task, network=None, generations=200, **options):
    options |= {"generations": generations, "seed": 0, "progress": False}
    return es.evolve(es.TaskEvaluator(task), network, **options)


def guide(task, network=None, founder=None):
    network = task.adapt(network) if network else task.network()
    return network, task.guidance(network, founder, np.random.default_rng(0))


@pytest.mark.parametrize("x", [SERIES[..., None], SPIKES], ids=["series", "spike order"])
def test_the_defaults_learn_what_lies_in_time(x):
    task = Classification(x[:180], Y[:180])
    assert np.mean(task.predict(evolved(task).best, x[180:]) == Y[180:]) > 0.9


@pytest.mark.parametrize("x", [TABLE, SERIES[..., None], SPIKES])
@pytest.mark.parametrize("scale", [0.05, 20])
def test_every_layer_starts_out_firing_whatever_the_inputs_size(x, scale):
    task = Classification(x, Y, validation=0)
    network = es.Network(task.inputs, (20, 10), 2, neuron="synaptic", input_scale=scale)
    network, guidance = guide(task, network)
    spikes = es.TaskEvaluator(task).rollout(es.Genome(network, guidance.start)).spikes
    assert 0.03 < spikes[..., :20].mean() < 0.4
    assert 0.03 < spikes[..., 20:].mean() < 0.4


@pytest.mark.parametrize("inputs", [12, 1100])
def test_steps_are_short_along_what_related_inputs_share(inputs):
    x = 5 * RNG.normal(size=(600, 1)) + RNG.normal(size=(600, inputs))
    _, guidance = guide(Classification(x, np.arange(600) % 2))
    together, apart = guidance.reshaped(np.float32([np.ones(inputs), (-1) ** np.arange(inputs)]))
    assert np.linalg.norm(together) < 0.8 * np.linalg.norm(apart)


@pytest.mark.parametrize("inputs", [100, 1100])
def test_with_fewer_samples_than_inputs_weights_stay_in_their_span(inputs):
    x = np.random.default_rng(0).normal(size=(30, inputs))
    network, guidance = guide(Classification(x, Y[:30], validation=0))
    heard = (x - network.scaling[0]) * network.scaling[1]
    weights = es.Genome(network, guidance.start)["hidden1.weight"]
    spanned = heard.T @ np.linalg.lstsq(heard.T, weights)[0]
    np.testing.assert_allclose(spanned, weights, atol=1e-3 * abs(weights).max())


def test_a_wide_table_with_a_linear_trend_is_learnt_about_as_well_as_by_ridge():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 100))
    y = x @ rng.normal(size=100) + 3 * rng.normal(size=900)
    task = Regression(x[:400], y[:400])
    predicted = task.predict(evolved(task, generations=150).best, x[400:])
    linear = RidgeCV().fit(x[:400], y[:400]).score(x[400:], y[400:])
    assert r2_score(y[400:], predicted) > linear - 0.15


def test_steps_favour_a_trend_but_leave_no_direction_out():
    x = np.random.default_rng(0).normal(size=(600, 300))
    _, guidance = guide(Regression(x, x[:, 0]))
    lengths = np.linalg.norm(guidance.reshaped(np.eye(300, dtype=np.float32)), axis=1)
    assert lengths[0] > 5 * lengths[1:].max()
    assert lengths.min() > 0.1 * np.median(lengths)


def test_weights_decay_more_for_noise_but_not_for_a_pattern_that_ridge_misses():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(240, 8))
    targets = (x[:, 0], x[:, 0] + rng.normal(size=240), np.sign(x).prod(axis=1))
    clean, noisy, parity = (guide(Regression(x, y))[1].weight_decay for y in targets)
    assert noisy > 3 * max(clean, parity)


def test_neurons_add_a_series_up_only_where_a_linear_model_does_well():
    by_spread = np.random.default_rng(0).normal(size=(240, 60)) * (1 + Y[:, None])
    guides = (guide(Classification(x[..., None], Y)) for x in (SERIES, by_spread))
    linear, other = (es.Genome(n, g.start)["hidden1.beta"].max() for n, g in guides)
    assert linear > 0.9 > other


def test_outliers_in_many_rows_do_not_shrink_the_first_weights():
    rng = np.random.default_rng(0)
    clean = rng.normal(size=(240, 30))
    spoiled = np.where(rng.random(clean.shape) < 0.01, -999, clean)
    guides = (guide(Classification(x, Y)) for x in (clean, spoiled))
    usual, found = (es.Genome(n, g.start)["hidden1.weight"].std() for n, g in guides)
    assert found > usual / 2


def test_one_long_series_does_not_make_all_the_others_long():
    x = [*SERIES[1:, :10, None], np.resize(SERIES, (2000, 1))]
    task = Classification(x, Y, validation=0)
    guide(task)  # Compiles the kernels.
    tracemalloc.start()
    guide(task)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**23


def test_a_trained_start_takes_smaller_steps_than_a_fresh_one():
    task = Regression(TABLE, TABLE[:, 0] - TABLE[:, 1], validation=0)
    trained = evolved(task, generations=300).best
    fresh = trained.network.population(1, seed=0)[0]
    slowed, plain = (guide(task, trained.network, g.genes)[1].head_start for g in (trained, fresh))
    assert slowed > 100 * (plain + 1)
    history = evolved(task, start=trained, generations=30).history
    assert history.validation.min() > trained.fitness.values[0] - 0.01


def test_a_large_low_bit_start_varies_its_scales_less_but_moves_them_as_fast():
    task, rng, found = Classification(TABLE, Y), np.random.default_rng(0), []
    for hidden in (20, 2000):
        start = task.adapt(es.Network(12, hidden, 2, weight_bits=2)).population(1, seed=0)[0]
        genes = start.genes.copy()
        guidance = advise(start.network, task.preview(start.network, rng), genes, 0.1, rng)
        scale = start.network.segments["hidden1.weight_scale"]
        step = (scale.of(guidance.scale) / scale.of(genes)).item()
        found.append((step, step / guidance.head_start**0.5))
    (small_step, small_speed), (large_step, large_speed) = found
    assert large_step < small_step / 2
    assert large_speed == pytest.approx(small_speed, rel=0.01)


@pytest.mark.parametrize("x", [np.zeros((240, 12)), np.zeros((240, 5, 1))])
def test_inputs_that_never_change_are_no_error(x):
    run = evolved(Classification(x, Y, validation=0), generations=3)
    assert np.isfinite(run.population.genes).all()


def test_large_data_gets_a_larger_population_and_rarer_checks():
    x = np.random.default_rng(0).integers(255, size=(12_000, 400), dtype=np.uint8)
    small, large = Classification(TABLE, Y), Classification(x, np.arange(12_000) % 2)
    assert len(evolved(small, generations=1).population) == 128
    assert len(evolved(large, generations=1).population) == 256
    assert small.default_eval_frequency() == 10 < large.default_eval_frequency()
