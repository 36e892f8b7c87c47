import copy
import json
import pickle
import random
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from deap import tools
from hypothesis import given
from hypothesis import strategies as st

import evospike as es
from evospike.model.stock import MODELS

NETWORK = es.Network(3, 5, 2, input_scale=[1, 2, 3], interface={"ticks": 2})


@pytest.fixture
def genome():
    return NETWORK.population(2, seed=0)[1]


@pytest.mark.parametrize("hidden", [3, 32, 500, 2000, (64, 64, 64), (300, 8, 300), (16,) * 6])
@pytest.mark.parametrize(
    "options",
    [{}, {"neuron": "synaptic", "readout": "spikes"}, {"recurrent": True, "reset": "subtract"}],
)
@pytest.mark.parametrize("inputs", [1, 300])
def test_fresh_layers_are_neither_silent_nor_saturated(inputs, hidden, options):
    network = es.Network(inputs, hidden, 4, **options)
    spikes = np.array([es.DefaultEvaluator().rollout(g).spikes for g in network.population(3, 0)])
    for layer in np.split(spikes, np.cumsum(network.hidden), axis=-1):
        assert not layer.size or 0.01 < layer.mean() < 0.6


def test_a_population_is_one_matrix_and_repeats_with_its_seed():
    population = NETWORK.population(4, seed=1)
    assert population.genes.dtype == np.float32
    assert all(np.shares_memory(genome.genes, population.genes) for genome in population)
    assert list(population) == list(NETWORK.population(4, seed=1))
    assert population[0] != NETWORK.population(4, seed=2)[0]
    twin = pickle.loads(pickle.dumps(population))
    twin[2][0] = 3.0
    assert twin.genes[2, 0] == 3 != population.genes[2, 0]


@pytest.mark.parametrize(
    "crossover", [tools.cxOnePoint, tools.cxTwoPoint, lambda a, b: tools.cxUniform(a, b, 0.5)]
)
def test_stock_crossover_swaps_genes_without_sharing_them(crossover):
    random.seed(1)
    low, high = (es.Genome(NETWORK, np.full(NETWORK.gene_count, value)) for value in (0.25, 0.75))
    first, second = crossover(low, high)
    assert (first.genes + second.genes == 1).all()
    assert set(first) == {0.25, 0.75}
    assert not np.shares_memory(first.genes, second.genes)


def test_stock_mutation_stays_in_bounds_and_clears_the_fitness(genome):
    random.seed(0)
    genome.fitness.values = (1.0,)
    for _ in range(1000):
        tools.mutGaussian(genome, 0, 1e30, 0.5)
    NETWORK.check_genes(genome.genes, 1)
    assert not genome.fitness.valid


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_copies_are_independent(genome, duplicate):
    genome.fitness.values, genome.nickname = (2.0,), "Ada"
    twin = duplicate(genome)
    assert (twin == genome) is True
    assert (twin.fitness.values, twin.nickname) == ((2.0,), "Ada")
    twin[0] += 1
    assert twin != genome
    assert genome.fitness.valid


@given(hidden=st.lists(st.integers(1, 9), max_size=3), neuron=st.sampled_from([*MODELS]))
def test_segments_cover_every_gene_once(hidden, neuron):
    network = es.Network(2, hidden, 3, neuron=neuron, recurrent=bool(hidden))
    genes = np.arange(network.gene_count)
    covered = np.concatenate([part.of(genes).ravel() for part in network.segments.values()])
    np.testing.assert_array_equal(covered, genes)


def test_a_clone_has_its_own_strategy(genome):
    genome.strategy = [0.1]
    assert copy.deepcopy(genome).strategy is not genome.strategy


def test_a_file_keeps_everything(genome, tmp_path):
    genome.fitness.values = (-np.inf,)
    genome.save(path := tmp_path / "my champion")
    loaded = es.Genome.load(str(path))
    assert (loaded, loaded.network, loaded.fitness.values) == (genome, NETWORK, (-np.inf,))
    assert [file.name for file in tmp_path.iterdir()] == ["my champion"]


def test_damaged_foreign_and_newer_files_are_refused(genome, tmp_path):
    genome.save(path := tmp_path / "genome")
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as zipped:
        header = json.loads(zipped.read("header.json"))
    for content in (whole[: len(whole) // 2], b"", pickle.dumps(genome)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            es.Genome.load(path)
    with zipfile.ZipFile(path, "w") as zipped:
        zipped.writestr("header.json", json.dumps(header | {"version": 99}))
    with pytest.raises(ValueError, match="version 99"):
        es.Genome.load(path)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: es.Network(0, 4, 2), "inputs must be at least 1"),
        (lambda: es.Network(3, 4.5, 2), "hidden layer's size"),
        (lambda: es.Network(3, 4, 2, neuron="lif"), "'leaky', 'synaptic'"),
        (lambda: es.Network(3, 4, 2, input_scale=[1, 2]), "input_scale"),
        (lambda: es.Network(3, 10**5, 2, recurrent=True), "the limit is"),
        (lambda: es.Network(3, 10**6, 2).population(10**6), "GiB"),
        (lambda: NETWORK.population(3, seed=-1), "seed"),
        (lambda: es.Genome(NETWORK, [1, 2]), "genes of shape"),
        (
            lambda: es.Genome(NETWORK, np.full(NETWORK.gene_count, 2)),
            "hidden1.beta must be from 0 to 1",
        ),
        (lambda: es.Genome(NETWORK, np.full(NETWORK.gene_count, np.nan)), "NaN"),
        (lambda: NETWORK.population(1)[0].__setitem__(0, float("nan")), "NaN"),
        (lambda: NETWORK.population(1)[0].__setitem__("output.beta", 2), "output.beta"),
        (lambda: NETWORK.population(1)[0]["weights"], "hidden1.weight"),
    ],
)
def test_bad_values_are_refused(make, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        make()


def test_heavy_libraries_load_on_first_use():
    code = "import sys, evospike; print(*{'torch', 'pandas', 'gymnasium'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
