import copy
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evospike as es
from evospike.backends import backend_named
from evospike.genomes.population import gather
from evospike.model.low_rank import LowRankGenes
from evospike.runs.storage.encoding import Decoder, Encoder
from evospike.search.sampling import Draw
from evospike.search.shaping import by_rank
from evospike.tasks import Classification

RNG = np.random.default_rng(0)
Y = np.arange(120) % 3
X = np.float32(RNG.normal(size=(3, 48))[Y] + RNG.normal(size=(120, 48)))
NETWORK = es.Network(48, 24, 3)


def asked(network, size=9, **options):
    population = es.ES(size, low_rank=True, **options).start(network, seed=1).ask()
    assert isinstance(gather(population)[1], LowRankGenes)
    return population


def both_ways(population):
    """Brains that share their work, and brains over the same genomes' stored genes."""
    stored = es.Population(population.network, population.genes)
    return [backend_named("kernel")(*gather(genomes)) for genomes in (population, stored)]


def evolved(**options):
    evaluator = options.pop("evaluator", None) or es.TaskEvaluator(Classification(X, Y))
    options = {"generations": 12, "seed": 0, "progress": False} | options
    return es.evolve(evaluator, NETWORK, es.ES(16), **options)


def test_samples_are_mirrored_and_of_rank_one_from_the_inputs():
    genes = asked(NETWORK).genes
    changes = genes[:8] - genes[8]
    weights = NETWORK.segments["hidden1.weight"].of(changes)
    np.testing.assert_allclose(weights[::2], -weights[1::2], atol=1e-6)
    assert np.linalg.matrix_rank(weights, tol=1e-5).tolist() == [1] * 8
    assert NETWORK.segments["output.weight"].of(changes).all()


@settings(max_examples=15)
@given(
    st.sampled_from([24, 37, (40, 5)]),
    st.sampled_from(
        [{}, {"neuron": "synaptic", "recurrent": True}, {"direct": True}, {"weight_bits": 3}]
    ),
    st.sampled_from(["held", "held unevenly", "dense", "spikes"]),
    st.integers(1, 21),
)
def test_shared_work_gives_what_the_genomes_themselves_give(hidden, options, kind, batch):
    rng = np.random.default_rng(batch)
    shared, stored = both_ways(asked(es.Network(48, hidden, 3, input_scale=2, **options)))
    x = rng.normal(size=(batch, 48) if "held" in kind else (7, batch, 48))
    x, lengths = x > 1 if kind == "spikes" else x.clip(0), rng.integers(1, 8, batch)
    lengths = None if kind == "held" else lengths
    for call in ("respond", "forward"):
        ours, theirs = (getattr(brains, call)(x, 7, lengths) for brains in (shared, stored))
        assert np.isclose(ours, theirs, atol=1e-4).mean() > 0.99
    np.testing.assert_array_equal(shared.activity()[:, :48], stored.activity()[:, :48])
    np.testing.assert_allclose(shared.synops(), stored.synops(), rtol=0.01)
    np.testing.assert_allclose(shared.firing_rates(), stored.firing_rates(), rtol=0.01)


def test_weights_at_their_bounds_are_clipped_in_every_view():
    population = asked(NETWORK, sigma=1000)
    assert abs(NETWORK.segments["hidden1.weight"].of(population.genes)).max() == 32
    np.testing.assert_array_equal(*(brains.respond(X, 4) for brains in both_ways(population)))


def test_a_closed_loop_plays_the_same_genomes():
    task = es.tasks.CartPole()
    seats = both_ways(asked(task.adapt(es.Network(4, 300, 2))))
    cases = task.cases("training", RNG)
    np.testing.assert_array_equal(*(task.play([brains], cases) for brains in seats))
    np.testing.assert_array_equal(*(brains.activity() for brains in seats))


def test_the_slope_is_that_of_the_genes_that_were_scored():
    rng, centre = np.random.default_rng(0), NETWORK.population(1, 0)[0].genes
    draw, scores = Draw.low_rank(NETWORK, 2, 2, None, rng), np.array([1.0, 0.0])
    first, second = draw.genes(NETWORK, centre, np.full_like(centre, 0.01))[:]
    slope, _ = draw.slopes(NETWORK, *by_rank(scores, 2))
    np.testing.assert_allclose(slope, (first - second) / 0.01, atol=1e-3)


def test_hooks_get_real_genomes_with_the_score_that_they_earned():
    task, seen = Classification(X, Y, validation=0), []

    def score(rollout):
        seen.append((rollout.genome.copy(), rollout.rewards, rollout.cases, rollout.output))
        return rollout.reward

    evolved(evaluator=es.CustomEvaluator(score, task), generations=1)
    genome, rewards, cases, output = seen[5]
    own = backend_named("kernel")(*gather([pickle.loads(pickle.dumps(genome))]))
    np.testing.assert_allclose(task.play([own], cases)[0], rewards, atol=1e-4)
    np.testing.assert_allclose(genome.forward(X, task.steps), output, atol=1e-4)
    assert genome[3] == genome.genes[3] != seen[6][0][3]


def test_resuming_and_workers_give_the_same_run(tmp_path):
    whole = evolved()
    assert isinstance(gather(whole.population)[1], LowRankGenes)
    evolved(generations=5, folder=tmp_path)
    for run in (evolved(folder=tmp_path, resume=True), es.load(tmp_path), evolved(workers=2)):
        assert run.best == whole.best
        np.testing.assert_array_equal(run.population.genes, whole.population.genes)
        np.testing.assert_array_equal(run.history["mean"], whole.history["mean"])
    assert evolved(start=whole.population).generations == 12


def test_a_deep_copy_of_a_population_can_be_changed():
    population = evolved(generations=1).population
    twin = copy.deepcopy(population)
    assert [(g, g.fitness) for g in twin] == [(g, g.fitness) for g in population]
    twin[0][0] = 0.5
    assert twin[0][0] == 0.5 != population[0][0]
    assert population[0].fitness.valid


def test_a_smaller_search_starts_from_the_fittest_of_a_run():
    population = evolved(generations=1).population
    evaluator = es.TaskEvaluator(Classification(X, Y))
    run = es.evolve(evaluator, algorithm=es.GA(4), start=population, generations=1, progress=False)
    assert list(run.population) == sorted(population, key=lambda g: g.fitness, reverse=True)[:4]


def test_a_file_cannot_point_outside_its_noise():
    encoder = Encoder()
    stored = encoder.encode(asked(NETWORK))
    (picks,) = (array for array in encoder.arrays.values() if array.dtype == np.int64)
    picks[0, 1] = 10**6
    with pytest.raises(ValueError, match="do not fit"):
        Decoder(encoder.arrays, encoder.networks).decode(stored)


def test_no_gene_matrix_is_made():
    network, task = es.Network(48, (200, 200), 3), Classification(X, Y, batch_size=2)
    options = {"generations": 2, "seed": 0, "progress": False}
    es.evolve(es.TaskEvaluator(task), network, es.ES(2), **options)  # Compiles.
    tracemalloc.start()
    es.evolve(es.TaskEvaluator(task), network, es.ES(1500), **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 1500 * network.gene_count / 4


def test_low_rank_samples_cannot_keep_a_structure():
    with pytest.raises(ValueError, match="keep_structure"):
        es.ES(low_rank=True, keep_structure=True)
