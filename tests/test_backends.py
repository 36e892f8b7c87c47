"""The kernel and snntorch must be two ways to the same spikes."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import LAYOUTS, brains_of, in_layout

import evospike as es
from evospike.backends.kernel.code import Value
from evospike.backends.kernel.compiler import WIDTH, compiled
from evospike.backends.kernel.memory import Float32s
from evospike.backends.kernel.periodic import is_periodic
from evospike.backends.recorder import Recorder
from evospike.model.stock import MODELS
from evospike.support.compiled.threads import single_threaded

BACKENDS = ["kernel", "snntorch"]
if torch.cuda.is_available():
    BACKENDS.append("snntorch:cuda")
OPTIONS = [
    {"neuron": neuron, "recurrent": recurrent, "reset": reset, "readout": readout}
    for neuron, recurrent, reset, readout in product(
        MODELS, [False, True], ["zero", "subtract"], ["membrane", "spikes"]
    )
    if (neuron, reset) != ("izhikevich", "subtract")
]
# Around every width at which the kernel changes its vectors or panels.
sizes = st.sampled_from([1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 31, 33, 63, 64, 65, 120, 129, 257, 330])
shapes = st.tuples(sizes, st.lists(sizes, min_size=1, max_size=3), sizes)
seeds = st.integers(0, 2**16)


def exact_population(network, seed):
    """Genes in 64ths, whose sums are exact in any order of addition."""
    return es.Population(network, np.round(network.population(3, seed).genes * 64) / 64)


def rollout_on(backend, genome, x):
    """The spikes and membranes at every step."""
    brains, frames = brains_of([genome], backend), []
    brains.start(x.shape[1])
    for frame in x:
        brains.step(frame[None])
        frames.append([part[0].copy() for part in brains.neurons()])
    return [np.array(trace) for trace in zip(*frames, strict=True)]


@pytest.mark.parametrize(
    "options", OPTIONS, ids=lambda options: "-".join(map(str, options.values()))
)
@settings(max_examples=5)
@given(shape=shapes, batch=st.sampled_from([1, 5, 16, 19]), held=st.booleans(), seed=seeds)
def test_exact_arithmetic_gives_equal_results(options, shape, batch, held, seed):
    network = es.Network(*shape, **options, input_offset=0.25, input_scale=2)
    genomes, rng = exact_population(network, seed), np.random.default_rng(seed)
    x = rng.integers(-2, 4, (batch, network.inputs) if held else (9, batch, network.inputs)) / 4
    lengths = rng.integers(1, 10, batch)
    reference = brains_of(genomes, "snntorch")
    expected = reference.forward(x, 9, lengths)
    for backend, layout in product({*BACKENDS} - {"snntorch"}, LAYOUTS):
        brains, mean = brains_of(genomes, backend), expected.sum(axis=1) / lengths[:, None]
        with in_layout(layout):
            np.testing.assert_array_equal(brains.forward(x, 9, lengths), expected)
            np.testing.assert_array_equal(brains.activity(), reference.activity())
            np.testing.assert_allclose(brains.respond(x, 9, lengths), mean, rtol=1e-4, atol=1e-5)
    own_steps = [expected[:, :length, sample] for sample, length in enumerate(lengths)]
    answers = {"last": [own[:, -1] for own in own_steps], "max": [o.max(axis=1) for o in own_steps]}
    for answer, wanted in answers.items():
        plain = brains_of(genomes, "kernel")
        for brains, layout in [
            *((plain, layout) for layout in LAYOUTS),
            *product([reference, Recorder(plain, False), Recorder(plain, True)], [*LAYOUTS][:1]),
        ]:
            with in_layout(layout):
                given = brains.respond(x, 9, lengths, answer)
            np.testing.assert_array_equal(given, np.stack(wanted, axis=1))
    np.testing.assert_array_equal(genomes[1].forward(x, 9), genomes[1].brain()(x, 9).detach())
    sequence = np.broadcast_to(x, (9, batch, network.inputs))
    for ours, theirs in zip(
        *(rollout_on(b, genomes[0], sequence) for b in BACKENDS[:2]), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


@given(
    shape=st.tuples(sizes, sizes, sizes),
    batch=st.sampled_from([1, 3, 16, 21]),
    steps=st.sampled_from([2, 3, 4, 25, 300]),
    seed=seeds,
)
def test_periods_give_the_answer_that_stepping_gives(shape, batch, steps, seed):
    genomes, rng = es.Network(*shape).population(3, seed), np.random.default_rng(seed)
    genomes[0]["hidden1.beta"] = genomes[1]["output.beta"] = 1
    genomes[1]["hidden1.beta"] = genomes[0]["output.beta"] = 0
    x, stepped, by_periods = (
        rng.normal(size=(batch, shape[0])),
        *(brains_of(genomes, "kernel") for _ in "ab"),
    )
    assert is_periodic(genomes.network, steps)
    expected = stepped.forward(x, steps).mean(axis=1, dtype=np.float64)
    np.testing.assert_allclose(
        by_periods.respond(x, steps), expected, atol=2e-5 * abs(expected).max()
    )
    np.testing.assert_array_equal(by_periods.activity(), stepped.activity())


@settings(max_examples=12)
@given(shape=shapes, options=st.sampled_from(OPTIONS), share=st.sampled_from([0.1, 1]), seed=seeds)
def test_all_layouts_agree_bit_for_bit_on_ordinary_weights(shape, options, share, seed):
    """So the kernel may choose by how many genomes a thread or a worker happens to have."""
    genomes, rng = (
        es.Network(*shape, **options, direct=True).population(19, seed),
        np.random.default_rng(seed),
    )
    x = rng.normal(size=(6, 11, shape[0])) * (rng.random((6, 11, shape[0])) < share)
    stepper = genomes[17].stepper()
    stepped = [stepper(frame[3]) for frame in x]
    for layout in LAYOUTS:
        with in_layout(layout):
            np.testing.assert_array_equal(es.simulate(genomes, x)[17, :, 3], stepped)


def test_a_stepper_steps_as_a_brain_does_and_keeps_to_itself():
    genome = exact_population(es.Network(3, 20, 2, recurrent=True, input_offset=0.5), 0)[0]
    x = np.random.default_rng(0).integers(0, 4, (8, 5, 3))
    expected, held = genome.brain()(x).detach().numpy(), genome.forward(x[0], 4).mean(axis=0)
    stepper, other, slow = genome.stepper(), genome.stepper(), genome.stepper(ticks=4)
    genome["output.bias"] = 9
    for index in (slice(None), 2, 2):
        stepper.reset()
        outputs = [(stepper(frame[index].tolist()), other(frame))[0] for frame in x[:4]]
        stepper = pickle.loads(pickle.dumps(stepper))
        outputs += [stepper(frame[index]) for frame in x[4:]]
        np.testing.assert_array_equal(outputs, expected[:, index])
    np.testing.assert_allclose(slow(x[0]), held, rtol=1e-5)
    for bad, message in ((x[0], "reset"), ([1, 2], r"\(3,\)"), ([1, np.nan, 3], "NaN at")):
        with pytest.raises(ValueError, match=message):
            stepper(bad)


def test_events_that_are_added_in_parts_give_the_same_sums():
    """A sample alone is never split."""
    genome = es.Network(300, (330, 100), 40, recurrent=True, direct=True).population(1, 0)[0]
    genome["hidden1.bias"] += 0.8
    x = np.random.default_rng(0).normal(size=(6, 19, 300))
    alone = [genome.forward(x[:, [sample]]) for sample in range(19)]
    np.testing.assert_array_equal(genome.forward(x), np.concatenate(alone, axis=1))


def test_ordinary_weights_agree_on_nearly_every_spike():
    """Over all examples together, since one rounding can flip several spikes of a small network."""
    totals = np.zeros(2)

    @settings(max_examples=2)
    @given(shape=shapes, seed=seeds)
    def compare(options, shape, seed):
        genome = es.Network(*shape, **options).population(1, seed)[0]
        x = np.random.default_rng(seed).standard_normal((25, 9, shape[0]))
        ours, theirs = (rollout_on(backend, genome, x)[0] for backend in BACKENDS[:2])
        totals[:] += np.count_nonzero(ours != theirs), theirs.sum()

    for options in OPTIONS:
        compare(options)
    differing, spikes = totals
    assert spikes > 50_000
    assert differing <= 0.001 * spikes


@pytest.mark.parametrize("backend", BACKENDS[1:])
@given(seed=seeds, ticks=st.integers(1, 3))
def test_cases_that_are_not_live_stand_still(backend, seed, ticks):
    genomes = exact_population(es.Network(3, 20, 2, recurrent=True, neuron="synaptic"), seed)
    rng, both = (
        np.random.default_rng(seed),
        [brains_of(genomes, name) for name in ("kernel", backend)],
    )
    for brains in both:
        brains.start(21)
    for _ in range(4):
        x, live = rng.integers(0, 4, (3, 21, 3)) / 2, rng.random((3, 21)) < 0.8
        ours, theirs = (brains.step(x, live, ticks) for brains in both)
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)
        assert not ours[~live].any()
    np.testing.assert_array_equal(both[0].activity(), both[1].activity())
    np.testing.assert_array_equal(both[0].lengths, both[1].lengths)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_subtracting_reset_comes_one_step_late(backend):
    genome = es.Network(1, 1, 1, reset="subtract").population(1, 0)[0]
    genome["hidden1.weight"], genome["hidden1.bias"], genome["hidden1.beta"] = 1, 0, 0.5
    spikes, membrane = rollout_on(backend, genome, np.array([1.5, 0, 0]).reshape(3, 1, 1))
    assert membrane[:, 0, 0].tolist() == [1.5, -0.25, -0.125]
    assert spikes[:, 0, 0].tolist() == [1, 0, 0]


@pytest.mark.parametrize("backend", BACKENDS)
def test_operations_are_counted_over_non_zero_weights(backend):
    genome = es.Network(2, 3, 2, recurrent=True).population(1, 0)[0]
    genome["hidden1.weight"], genome["hidden1.bias"] = [[9, 9, 0], [1, 1, 1]], 0
    genome["hidden1.recurrent"] = [[0.1, 0, 0], [0.1, 0.1, 0], [1, 1, 1]]
    brains = brains_of([genome], backend)
    brains.forward([[1, 0]], steps=5)
    assert brains.spike_rates().tolist() == [[1, 1, 0]]
    assert brains.synops().tolist() == [2 + (1 + 2) + 2 * 2]


def test_a_network_without_hidden_layers_is_a_leaky_linear_map():
    genome = es.Network(2, (), 1).population(1, 0)[0]
    genome["output.weight"], genome["output.beta"] = [[1], [2]], 0.5
    assert genome.forward([[1, 1]], steps=3).ravel().tolist() == [3, 4.5, 5.25]


def test_callers_on_many_threads_share_the_helpers(monkeypatch):
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 3)
    genomes = es.Network(6, 40, 2).population(100, seed=0)
    batches = np.random.default_rng(0).random((40, 10, 8, 6), np.float32)
    with single_threaded():
        wanted = [es.simulate(genomes, x) for x in batches]
    with ThreadPoolExecutor(3) as callers:
        found = list(callers.map(lambda x: es.simulate(genomes, x), batches))
    np.testing.assert_array_equal(found, wanted)


def test_splitting_among_threads_changes_nothing():
    genomes = es.Network(30, 70, 5).population(40, 0)
    x = np.random.default_rng(0).random((500, 30))
    together = es.simulate(genomes, x, steps=6)
    np.testing.assert_array_equal(together[7], genomes[7].forward(x, 6))
    np.testing.assert_array_equal(together[7, :, 333:334], genomes[7].forward(x[333:334], 6))


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda x: x.astype(np.int8),
        lambda x: x.astype(">f8"),
        lambda x: x.repeat(2, axis=1)[:, ::2],
        lambda x: torch.tensor(x, dtype=torch.bfloat16, requires_grad=True),
        lambda x: list(torch.tensor(x)),
        lambda x: pytest.importorskip("pandas").DataFrame(x),
    ],
)
def test_every_usual_form_of_input_gives_the_same(convert):
    genome, x = es.Network(3, 9, 2).population(1, 0)[0], np.arange(12.0).reshape(4, 3) - 4
    expected = genome.forward(x, steps=5)
    np.testing.assert_array_equal(genome.forward(convert(x), steps=5), expected)
    np.testing.assert_allclose(genome.brain()(convert(x), steps=5).detach(), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.ones((2, 4)), {"steps": 3}, r"\(steps, batch, 3\)"),
        (np.ones((2, 3)), {}, "steps="),
        (np.ones((5, 2, 3)), {"steps": 4}, "5 steps"),
        (np.ones((0, 3)), {"steps": 4}, "batch size"),
        ([[1, np.nan, 1]], {"steps": 1}, r"NaN at \(0, 1\)"),
        ([[1, 1e39, 1]], {"steps": 1}, "infinite in float32"),
        ([[1, 2, 3], [1]], {"steps": 1}, "unequal lengths"),
        ([["a", "b", "c"]], {"steps": 1}, "real numbers"),
        (np.ones((10**5, 3)), {"steps": 10**6}, "GiB"),
        (np.ones((1, 3)), {"steps": 1, "backend": "jax"}, "backend must be"),
        (np.ones((1, 3)), {"steps": 1, "backend": "snntorch:abacus"}, "abacus"),
    ],
)
def test_bad_input_is_refused(x, options, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        es.simulate(es.Network(3, 4, 2).population(2, 0), x, **options)


def test_genomes_of_different_networks_are_refused():
    genomes = [es.Network(3, size, 2).population(1, 0)[0] for size in (4, 5)]
    with pytest.raises(ValueError, match=r"hidden is \(4,\) in one and \(5,\)"):
        es.simulate(genomes, np.ones((1, 3)), steps=1)


@pytest.mark.skipif(not os.environ.get("NUMBA_BOUNDSCHECK"), reason="needs NUMBA_BOUNDSCHECK=1")
@pytest.mark.parametrize(("offset", "fits"), [(0, True), (12, True), (13, False), (-1, False)])
def test_bounds_checks_see_inside_vector_loads(offset, fits):
    @compiled
    def move(array: Float32s, offset: Value):
        array[0] = array.load(offset, 8)

    with nullcontext() if fits else pytest.raises(IndexError):
        move().run(np.zeros(20, np.float32), offset)


@pytest.mark.skipif(bool(os.environ.get("NUMBA_BOUNDSCHECK")), reason="this is that run")
def test_the_kernels_pass_with_bounds_checks_on():
    """At this processor's own vector width, and beside that at AVX2's if it is another."""
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}
    here = Path(__file__).parent
    tests = [
        f"{__file__}::test_exact_arithmetic_gives_equal_results[leaky-False-zero-membrane]",
        f"{__file__}::test_exact_arithmetic_gives_equal_results[synaptic-True-subtract-spikes]",
        f"{__file__}::test_periods_give_the_answer_that_stepping_gives",
        f"{__file__}::test_events_that_are_added_in_parts_give_the_same_sums",
        f"{__file__}::test_cases_that_are_not_live_stand_still",
        f"{__file__}::test_bounds_checks_see_inside_vector_loads",
        f"{here / 'test_control.py'}::test_every_layout_plays_as_brains_do_step_by_step",
        f"{here / 'test_structures.py'}::test_a_graph_with_every_stage_does_what_the_brain_does",
    ]
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *tests]

    def run_on(processor):
        environment = os.environ | processor | {"NUMBA_BOUNDSCHECK": "1"}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    with ThreadPoolExecutor() as threads:
        for result in threads.map(run_on, [{}] if WIDTH == 8 else [{}, avx2]):
            assert result.returncode == 0, result.stdout
            assert "skipped" not in result.stdout
