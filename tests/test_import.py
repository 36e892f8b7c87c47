"""Genomes from snntorch modules and NIR graphs must give their sources' spikes."""

from itertools import product

import nir
import numpy as np
import pytest
import snntorch as snn
import torch
from graphs import networks, population
from hypothesis import given, settings
from test_export import traces_of
from torch import nn

import evospike as es


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    yield
    snn.SpikingNeuron.instances.clear()


def leaky(**options):
    return snn.Leaky(0.75, init_hidden=True, **options)


def assert_same(module, shape, part=0, **options):
    """`part` picks from what a last layer with `output=True` gives."""
    x = torch.randint(-8, 24, (25, 3, *shape)) / 4
    for parameter in module.parameters():  # In 32nds, whose sums are exact.
        parameter.data = (parameter.data * 64).round() / 32
    genome, outputs = es.Genome.from_module(module.eval(), **options), map(module, x)
    expected = torch.stack([o[part] if isinstance(o, tuple) else o for o in outputs]).detach()
    assert expected.std() > 0
    np.testing.assert_allclose(genome.forward(x), expected.flatten(2), atol=1e-4)
    return genome


@pytest.mark.parametrize(
    ("kind", "reset", "delay"),
    [
        case
        for case in product(
            ["Leaky", "Synaptic", "RLeaky", "RSynaptic"],
            ["subtract", "zero", "none"],
            [True, False],
        )
        if case[::2] != ("RSynaptic", False)
    ],
)
def test_each_neuron_and_reset_of_snntorch_keeps_its_spikes(kind, reset, delay):
    def neurons(size):
        options = {"alpha": 0.5} if "Synaptic" in kind else {}
        options |= {"linear_features": size} if kind[0] == "R" else {}
        options |= {"reset_mechanism": reset, "reset_delay": delay, "init_hidden": True}
        return getattr(snn, kind)(beta=torch.rand(size), threshold=0.75, **options)

    assert_same(nn.Sequential(nn.Linear(4, 9), neurons(9), nn.Linear(9, 5), neurons(5)), [4])


def test_layers_may_differ_be_nested_and_end_in_any_way():
    one_to_one = snn.RLeaky(0.5, V=-0.5, all_to_all=False, init_hidden=True)
    first = [nn.Flatten(), nn.Linear(6, 8, bias=False), nn.Dropout(), leaky(reset_mechanism="zero")]
    module = nn.Sequential(nn.Sequential(*first), nn.Linear(8, 7), one_to_one, nn.Linear(7, 2))
    assert assert_same(module, [2, 3], inputs=(2, 3)).network.sizes == (6, 8, 7, 2)
    readout = leaky(reset_mechanism="none", output=True)
    module = nn.Sequential(nn.Linear(3, 8), leaky(), nn.Linear(8, 2), readout)
    assert assert_same(module, [3], part=1).network == es.Network(3, 8, 2, reset="subtract")


def test_convolutions_and_batch_norms_are_taken():
    norm = nn.BatchNorm2d(3, eps=0.25)
    norm.running_mean[:], norm.running_var[:] = torch.tensor([1, 0, -1]), 3.75
    by_channel = snn.Leaky(torch.rand(3, 1, 1), init_hidden=True)
    first = nn.Conv2d(2, 3, 3, stride=2), norm, by_channel, nn.Conv2d(3, 4, (1, 3), padding="same")
    module = nn.Sequential(*first, leaky(), nn.Flatten(), nn.Linear(48, 5))
    assert_same(module, [2, 7, 9], inputs=(2, 7, 9))
    assert_same(nn.Sequential(nn.Conv1d(2, 3, 2), leaky()), [2, 5], inputs=(2, 5))


def test_weights_and_thresholds_beyond_the_bounds_are_rescaled():
    module = nn.Sequential(nn.Linear(3, 8), leaky(threshold=200), nn.Linear(8, 2))
    module[0].weight.data *= 300
    assert_same(module, [3])


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (lambda: nn.MaxPool1d(2), r"layer 1 \(MaxPool1d\).*stride"),
        (nn.ReLU, r"layer 1 \(ReLU\)"),
        (lambda: snn.Lapicque(0.5, init_hidden=True), "Lapicque"),
        (lambda: leaky(graded_spikes_factor=2.0), "graded_spikes_factor"),
        (lambda: leaky(threshold=-1), r"layer 1 \(Leaky\).*above 0"),
        (lambda: nn.Linear(5, 4), r"layer 1.*do not fit"),
    ],
)
def test_a_part_that_a_genome_cannot_hold_is_named(part, message):
    with pytest.raises(ValueError, match=message):
        es.Genome.from_module(nn.Sequential(nn.Linear(3, 4), part(), nn.Linear(4, 2)))


def test_what_is_no_sequential_is_refused_but_a_brain_is_taken():
    with pytest.raises(TypeError, match=r"torch\.nn\.Sequential"):
        es.Genome.from_module(nn.Linear(2, 2))
    with pytest.raises(ValueError, match=r"inputs=\(1, 28, 28\)"):
        es.Genome.from_module(nn.Sequential(nn.Conv2d(1, 2, 3), leaky()))
    genome = es.Network(2, 3, 1).population(1, 0)[0]
    assert es.Genome.from_module(genome.brain()) == genome


@settings(max_examples=25)
@given(network=networks(rules=(), neurons=("leaky", "synaptic"), into_conv=False))
def test_an_export_comes_back_with_its_spikes(network, tmp_path_factory):
    genome, path = population(network, 1, 0)[0], tmp_path_factory.mktemp("nir") / "a.nir"
    nir.write(path, es.to_nir(genome, dt=0.002))
    x = np.random.default_rng(0).integers(-2, 4, (12, 3, network.inputs)) / 4
    back = es.from_nir(path)
    assert back.network.sizes == network.sizes
    np.testing.assert_allclose(back.forward(x), genome.forward(x), rtol=1e-4, atol=1e-4)


def lif(size, **options):
    values = {"tau": 4e-4, "r": 3.0, "v_leak": 0.25, "v_threshold": 1.0} | options
    return nir.LIF(**{name: np.full(size, value) for name, value in values.items()})


def test_a_foreign_graph_gives_what_stepping_it_gives_and_evolves_on():
    rng, ones = np.random.default_rng(0), np.ones(6)
    cuba = nir.CubaLIF(ones * 2e-4, ones * 1e-3, 7 * ones, 0 * ones, ones, w_in=1.5 * ones)
    nodes = {"in": nir.Input([6]), "cells": cuba, "out": nir.Output([6])}
    nodes["back"] = nir.Linear(rng.normal(size=(6, 6)))
    edges = [("back", "cells"), ("in", "cells"), ("cells", "back"), ("cells", "out")]
    first, last = nir.Affine(rng.normal(size=(6, 4)), ones), nir.Linear(rng.normal(size=(2, 6)))
    nested = nir.NIRGraph.from_list(first, nir.NIRGraph(nodes, edges), last, lif(2))
    flat = nodes | {"input": nir.Input([4]), "in": first, "out": last, "lif": lif(2)}
    edges = [*edges, ("input", "in"), ("out", "lif"), ("lif", "output")]
    flat = nir.NIRGraph(flat | {"output": nir.Output([2])}, edges, metadata={"dt": 1e-4})
    x, genome = rng.normal(size=(40, 5, 4)), es.Genome.from_nir(nested)
    expected = traces_of(flat, x)["output"]
    assert 0 < expected.mean() < 1
    np.testing.assert_array_equal(genome.forward(x), expected)
    evaluator = es.CustomEvaluator(lambda rollout: -rollout.spike_count)
    run = es.evolve(evaluator, start=genome, generations=3, seed=0, progress=False)
    assert run.best.network.sizes == (4, 6, 2)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (nir.Threshold(np.ones(2)), r"'threshold' \(Threshold\)"),
        (lif(2, v_reset=-0.5), "v_reset must be 0"),
        (lif(2, tau=1e-6), "pass the dt="),
        (nir.Delay(np.full(2, 1.5e-4)), "whole steps"),
        (nir.LI(np.ones(2), np.ones(2), np.ones(2)), r"'li' \(LI\).*does not fire"),
    ],
)
def test_a_node_that_a_genome_cannot_hold_is_named(node, message):
    with pytest.raises(ValueError, match=message):
        es.from_nir(nir.NIRGraph.from_list(nir.Linear(np.eye(2)), node, lif(2)))


def test_bad_files_and_loops_without_neurons_are_refused(tmp_path):
    (tmp_path / "text.nir").write_text("no graph")
    with pytest.raises(ValueError, match="no NIR file"):
        es.from_nir(tmp_path / "text.nir")
    with pytest.raises(FileNotFoundError):
        es.from_nir(tmp_path / "absent.nir")
    with pytest.raises(ValueError, match="loop without neurons"):
        es.from_nir(es.to_nir(es.Network(2, 3, 1, window=3).population(1, 0)[0]))
