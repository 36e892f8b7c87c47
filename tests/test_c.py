# ruff: noqa: RUF012

import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from c_programs import COMPILER, STRICT, Job, run, with_kernel

import evospike as es
from evospike.exchange.c.text import comment
from evospike.tasks import Actions, Classification, Regression

LABELS = ['say "hi"', "what??/", "*/ /* ??)", "naïve 猫7", "back\\", "two\nlines", "100%s"]


class Wavy(es.Neuron):
    """Has every operation, and names that C has a use for."""

    genes = {
        "float": es.Gene(0, 1, start=(0.3, 0.9)),
        "β": es.Gene(0.5, 2),
        "n": es.Gene(0, 1),
        "unused": es.Gene(0, 1),
    }
    state = {"current": 0.25, "state": 0.0, "NULL": 1.0}

    def step(self, genes, state, current):
        ops, level = es.ops, genes.float * state.current + es.ops.tanh(current) * genes.β
        spike = ops.fire(level - ops.sqrt(abs(state.NULL)) * ops.exp(-state.state))
        flags = ((level < 0) | (level >= 1)) / (1 + (current != 0)) - (spike == 0) * (level <= 2)
        rest = (ops.floor(3 * current) - (flags - genes.n)) / (2 * (4 / genes.β))
        return spike, {"current": level * (1 - spike), "state": rest, "NULL": state.current}


class Oja(es.Plasticity):
    genes = {"rate": es.Gene(0, 0.5, start=0.05)}

    def step(self, genes, state, weight, pre, post, gate):
        return weight + genes.rate * gate * post * (pre - post * weight), {}


def fresh(network, seed=0):
    return network.population(1, seed=seed)[0]


def thinned(genome, share=0.85):
    is_cut = np.random.default_rng(0).random(len(genome)) < share
    return es.Genome(genome.network, genome.genes * ~(is_cut & genome.network.is_weight))


def test_spikes_are_the_kernels(tmp_path):
    back = es.Connection("output", "hidden1", sign=-1)
    mask = np.random.default_rng(0).random((3, 12)) < 0.3
    masked = es.Connection("input", "hidden1", mask=mask, plasticity="hebbian", delays=2)
    convolutions = es.Conv(3, (3, 2), stride=2, padding=1), es.Conv(4, 2), 5
    genomes = [
        fresh(es.Network(3, 9, 2, window=40, input_offset=[0, 1, 2], input_scale=0.5)),
        fresh(es.Network(3, (9, 7), 2, neuron="izhikevich", recurrent=True, readout="spikes")),
        fresh(es.Network(3, 9, 2, neuron=Wavy(), connections=back)),
        fresh(es.Network(3, es.Layer(9, recurrent=True, plasticity="stdp"), 2)),
        fresh(es.Network(3, 12, 2, connections=masked)),
        fresh(es.Network((2, 5, 6), convolutions, 2, weight_bits=3)),
        thinned(fresh(es.Network(9, es.Layer(20, delays=5), 2, weight_bits=7, direct=True))),
    ]
    results = with_kernel(genomes, np.random.default_rng(0), tmp_path)
    for genome, ((spikes, output), (expected, wanted)) in zip(genomes, results, strict=True):
        assert 0 < expected.mean() < 1
        assert (spikes != expected).sum() <= 0.001 * expected.sum(), genome
        np.testing.assert_allclose(output, wanted, atol=1e-4)


def test_raw_samples_get_the_tasks_predictions(tmp_path):
    rng = np.random.default_rng(0)
    table, series = rng.integers(33, size=(40, 3)) / 8, rng.standard_normal((40, 6, 3)).cumsum(1)
    stamps, y = table + np.array([1.7e9, 0, 0]), np.arange(40) % 3
    label = "emit(@_predict(&state, input));"
    several = "uint8_t flags[3]; @_predict(&state, input, flags); EMIT_ALL(flags)"
    values = "double values[2]; @_predict(&state, input, values); EMIT_ALL(values)"
    cases = [
        (Classification(stamps, y), stamps, label),
        (Classification(series, y), series, label),
        (Classification(table, rng.integers(2, size=(40, 3)), answer="max"), table, several),
        (Regression(table, 1e9 + table[:, :2], answer="last"), table, values),
        (Regression(stamps, y, encoder="population"), stamps, label),
        (Regression(table, y, encoder="latency"), table, label),
        (Regression(series, y, encoder="rate", steps=3, answer="max"), series, label),
        (Regression(series, y, encoder="delta", steps=2), series, label),
        (Regression(series, series[..., 0], answer="each", steps=2), series, label),
    ]
    jobs = [Job(fresh(t.network()), x.reshape(40, -1, 3), code) for t, x, code in cases]
    for (task, x, _), job, emitted in zip(cases, jobs, run(jobs, tmp_path), strict=True):
        expected, emitted = task.predict(job.genome, x), emitted.reshape(40, -1, emitted.shape[1])
        assert np.ptp(expected, axis=0).any()
        found = emitted if task.answer == "each" else emitted[:, -1]
        np.testing.assert_allclose(found.reshape(expected.shape), expected, rtol=0, atol=1e-3)


def test_observations_get_the_policys_actions_and_labels_stay_text(tmp_path):
    x = np.random.default_rng(0).standard_normal((30, 4)).astype(np.float32)
    pole, pendulum = es.tasks.CartPole(ticks=3), es.tasks.Pendulum(ticks=2)
    heads = Actions.discrete(2) + Actions.discrete(3, -1) + Actions.binary(1)
    heads += Actions.continuous([0, -np.inf], [5, np.inf])
    legal = np.array([1, 1, 0, 1, 1, 1, 1, 1], bool)
    act = "float action[5]; @_act(&state, input, (uint8_t[]){1, 1, 0, 1, 1, 1, 1, 1}, action);"
    spell = "for (int n = 0; n < 7; n++) for (int i = 0; !i || @_labels[n][i - 1]; i++)"
    naming = Classification(pd.DataFrame(x, columns=LABELS[1:5]), np.resize(LABELS, 30))
    mixed = fresh(es.Network(4, 9, 8))
    jobs = [
        Job(fresh(pole.network(), 1), [x], "emit(@_act(&state, input, NULL));"),
        Job(fresh(es.Network(3, 9, 1)), [x[:, :3]], "emit(@_act(&state, input));", pendulum),
        Job(mixed, [x], f"{act} EMIT_ALL(action)", heads),
        Job(fresh(naming.network()), [x[:1]], f"{spell} emit((uint8_t)@_labels[n][i]);"),
    ]
    *chosen, actions, text = run(jobs, tmp_path)
    for task, job, found in zip([pole, pendulum], jobs, chosen, strict=False):
        expected = np.ravel([*map(task.policy(job.genome), job.samples[0])])
        assert np.ptp(expected)
        np.testing.assert_allclose(found.ravel(), expected, atol=1e-5)
    expected = heads.decode(mixed.forward(x[:, None])[:, 0], "membrane", np.tile(legal, (30, 1)))
    np.testing.assert_allclose(actions, expected, atol=1e-5)
    assert text.astype(np.uint8).tobytes().decode().split("\0")[:-1] == sorted(LABELS)


def test_a_file_is_its_own_header_and_needs_no_library(tmp_path):
    (tmp_path / "brain.c").write_text(es.to_c(fresh(es.Network(3, 4, 2, neuron=Wavy()))))
    (tmp_path / "main.c").write_text(
        '#define BRAIN_DECLARATIONS_ONLY\n#include "brain.c"\n'
        "static brain_state state;\n"
        "int main(void) { brain_reset(&state); return 0; }\n"
    )
    subprocess.run([COMPILER, *STRICT, "main.c", "brain.c"], cwd=tmp_path, check=True)


def table_bytes(genome):
    tables = re.findall(r"static const (\w+) \w+\[(\d+)\]", es.to_c(genome))
    return sum({"uint8_t": 1, "uint16_t": 2, "float": 4}[kind] * int(n) for kind, n in tables)


def test_fewer_bits_and_fewer_synapses_take_less_room():
    dense = fresh(es.Network(100, 50, 2))
    weights = dense.network.is_weight.sum()
    rest = table_bytes(dense) - 4 * weights
    for bits in (2, 3, 8):
        assert table_bytes(dense.converted(weight_bits=bits)) - rest <= weights * bits / 8 + 4
    sparse = thinned(dense, 0.9)
    assert table_bytes(sparse.pruned()) < table_bytes(sparse) < table_bytes(dense) / 5


def test_no_text_ends_a_comment():
    text = "\n".join(comment("*/ /*/ ??/", "    é\r*/ ???/"))
    assert text.isascii()
    assert not re.search(r"\*/|/\*|\?\?|\r", text[2:-2])


def test_the_longest_step_is_written():
    class Chain(es.Neuron):
        def step(self, genes, state, current):
            for n in range(998):
                current = current + n
            return es.ops.fire(current), {}

    assert "+ 997.0f" in es.to_c(fresh(es.Network(1, 1, 1, neuron=Chain())))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"name": "my brain"}, ValueError, "name must be"),
        ({"task": "champion.c"}, TypeError, "task must be"),
        ({"task": es.tasks.Pendulum()}, ValueError, "3 inputs and 1 outputs"),
        ({"task": Actions.discrete(3)}, ValueError, "3 outputs"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        es.to_c(fresh(es.Network(4, 2, 2)), **arguments)
