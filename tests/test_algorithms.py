"""One contract for every algorithm, and then what is particular to each."""

import random
from functools import partial
from zlib import crc32

import numpy as np
import pytest
from deap import algorithms as deap_algorithms
from deap import cma, tools
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from small_runs import exported, sized

import evospike as es
from evospike.search import Algorithm
from evospike.search.algorithm import mid_ranks
from evospike.search.variation import Noise
from evospike.support.randomness import generation_stream, quick_normals

NETWORK = es.Network(2, 3, 1)
GOAL = NETWORK.population(1, seed=9).genes[0]
STOCK = partial(
    es.GA,
    select=tools.selRoulette,
    mate=tools.cxTwoPoint,
    mutate=partial(tools.mutGaussian, mu=0, sigma=0.1, indpb=0.2),
)
ALGORITHMS = exported(Algorithm) | {"GA with DEAP's operators": STOCK}
every_algorithm = pytest.mark.parametrize("make", ALGORITHMS.values(), ids=ALGORITHMS)


def closeness(population):
    return -np.square(population.genes - GOAL).sum(axis=1)


def search(algorithm, generations, score=closeness):
    for _ in range(generations):
        population = algorithm.ask()
        measures = np.sin(population.genes[:, 0]) if algorithm.needs_measures else None
        algorithm.tell(score(population), measures)
    return algorithm


@every_algorithm
@pytest.mark.parametrize("size", [24, 25])
def test_a_negated_loss_is_climbed(make, size):
    algorithm = sized(make, size).start(NETWORK, seed=0)
    first = closeness(algorithm.ask()).max()
    gain = 1 if make in (es.RandomSearch, es.NoveltySearch) else 4
    assert closeness(search(algorithm, 80).champions()).max() > first / gain
    assert len(algorithm.ask()) == size


@every_algorithm
def test_a_seed_decides_everything_and_start_forgets_everything(make):
    algorithm = sized(make, 8)
    first = search(algorithm.start(NETWORK, seed=1), 4).ask()
    random.seed(5)
    np.random.seed(5)
    before = random.getstate()
    assert list(search(algorithm.start(NETWORK, seed=1), 4).ask()) == list(first)
    assert random.getstate() == before
    assert list(search(algorithm.start(NETWORK, seed=2), 4).ask()) != list(first)


@pytest.mark.parametrize("make", [make for make in ALGORITHMS.values() if hasattr(make, "sigma")])
def test_huge_steps_stay_in_bounds(make):
    algorithm = sized(make, 4, sigma=1e9).start(NETWORK, seed=0)
    for _ in range(1000):
        NETWORK.check_genes(algorithm.ask().genes, 2)
        search(algorithm, 1)


@every_algorithm
@pytest.mark.parametrize("scores", [[0] * 6, [-np.inf] * 6, [-np.inf, -1, -1, -np.inf, -3, -2]])
def test_ties_and_minus_infinity_are_legal(make, scores):
    algorithm = search(sized(make, 6).start(NETWORK, seed=0), 5, lambda _: scores)
    assert NETWORK.check_genes(algorithm.ask().genes, 2).shape == (6, NETWORK.gene_count)


@every_algorithm
def test_founders_are_scored_first(make):
    founders = NETWORK.population(2, seed=3)
    population = sized(make, 5).start(NETWORK, 0, founders).ask()
    assert (len(population), population[:2]) == (5, list(founders))


@every_algorithm
def test_misuse_is_refused(make):
    with pytest.raises(ValueError, match="population_size must be at least 2"):
        sized(make, 1)
    with pytest.raises(MemoryError, match="smaller population"):
        sized(make, 10**6).start(es.Network(2, 10**6, 1))
    with pytest.raises(RuntimeError, match="start"):
        sized(make, 3).ask()
    algorithm = sized(make, 3).start(NETWORK)
    with pytest.raises(RuntimeError, match="ask before tell"):
        algorithm.tell([1, 2, 3])
    algorithm.ask()
    for scores, message in [
        ([1, 2], "3 scores"),
        ([5, np.nan, 1], "genome 1 is NaN"),
        *[(np.eye(3), "one objective")] * (make is not es.NSGA2),
    ]:
        with pytest.raises(ValueError, match=message):
            algorithm.tell(scores)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=12))
def test_equal_scores_share_their_mean_rank(scores):
    expected = [
        sum(other < score for other in scores) + (scores.count(score) - 1) / 2 for score in scores
    ]
    assert mid_ranks(np.array(scores)).tolist() == expected


def test_pooled_noise_is_standard_and_uncorrelated():
    pool, stride = Noise.draw(64, 20_000, np.random.default_rng(0))
    vectors = np.array([pool[row * stride :][:20_000] for row in range(64)])
    np.testing.assert_allclose(np.cov(vectors), np.eye(64), atol=0.04)


def test_es_samples_are_mirrored():
    weights = NETWORK.segments["hidden1.weight"].of(
        search(es.ES(7).start(NETWORK, 0), 2).ask().genes
    )
    np.testing.assert_allclose((weights[0:6:2] + weights[1:6:2]) / 2, [weights[6]] * 3, atol=1e-6)


def test_es_narrows_on_a_peak_and_widens_on_a_plain():
    peak = search(es.ES(32).start(NETWORK, 0), 300)
    plain = search(es.ES(32).start(NETWORK, 0), 10, lambda population: np.zeros(32))
    assert np.median(peak.spread) < 0.15 < 0.6 < np.median(plain.spread)


def test_es_restarts_only_when_stuck():
    def ages(score):
        algorithm, seen = es.ES(8, restart_after=20).start(NETWORK, 0), []
        for generation in range(70):
            search(algorithm, 1, partial(lambda level, _: np.full(8, level), score(generation)))
            algorithm.review(1.0)
            seen.append(algorithm.age)
        return seen

    assert ages(lambda _: 1.0).count(0) == 2
    assert 0 not in ages(float)


def test_es_gives_up_on_a_search_that_only_creeps():
    algorithm = es.ES(8, restart_after=20).start(NETWORK, 0)
    while not algorithm.restarts and algorithm.generation < 200:
        search(algorithm, 1, lambda _: np.ones(8)).review(1.002**algorithm.generation)
    assert 60 < algorithm.generation <= 80


def test_ga_children_take_whole_neurons_from_one_parent():
    founders = es.Population(NETWORK, np.full((2, NETWORK.gene_count), [[0.25], [0.75]]))
    algorithm = es.GA(16, sigma=0, crossover_rate=1, tournament_size=1).start(NETWORK, 0, founders)
    children = search(algorithm, 1, lambda _: np.zeros(16)).ask()
    assert any(len(set(child)) == 2 for child in children)
    for child in children:
        assert (child["hidden1.weight"] == child["hidden1.beta"]).all()
        assert (child["output.weight"][:, 0] == child["hidden1.beta"]).all()


def test_a_selection_of_the_wrong_size_is_refused():
    with pytest.raises(ValueError, match="asked for 4 genomes, but gave 3"):
        search(es.GA(4, select=lambda genomes, k: genomes[1:]).start(NETWORK), 2)


def test_cmaes_takes_the_steps_of_deaps_strategy():
    class Sample(np.ndarray):
        fitness = None

    ours = search(es.CMAES(64, sigma=0.01).start(NETWORK, 0, [es.Genome(NETWORK, GOAL)]), 1)
    theirs, slope = cma.Strategy(ours.centroid, 0.01, lambda_=64), np.sin(range(len(GOAL)))
    for _ in range(6):
        samples = [
            row.view(Sample) for row in np.float64(ours.ask().genes) / NETWORK.mutation_scale
        ]
        for sample in samples:
            sample.fitness = float(sample @ slope)
        ours.tell([sample.fitness for sample in samples])
        theirs.update(samples)
    # The step size follows a path in the axes of a Cholesky factor, and DEAP uses slightly others.
    assert ours.step_size == pytest.approx(theirs.sigma, rel=1e-2)
    np.testing.assert_allclose(ours.C, theirs.C, atol=5e-3)
    np.testing.assert_allclose(ours.centroid, theirs.centroid, atol=1e-5)


def test_cmaes_refuses_a_large_network_with_its_need_and_an_alternative():
    with pytest.raises(ValueError, match=r"would need 1\d\d\.\d GiB.*use ES"):
        es.CMAES().start(es.Network(100, 450, 10))


@pytest.mark.parametrize(
    "stock",
    [
        partial(deap_algorithms.eaSimple, cxpb=0.5, mutpb=0.8),
        partial(deap_algorithms.eaMuPlusLambda, mu=16, lambda_=32, cxpb=0.3, mutpb=0.7),
    ],
)
@pytest.mark.parametrize("as_population", [False, True])
def test_deaps_own_algorithms_run_on_the_toolbox(stock, as_population):
    def champion():
        random.seed(0)
        toolbox, hall = es.toolbox(es.DefaultEvaluator(), NETWORK), tools.HallOfFame(1)
        population = NETWORK.population(16, seed=0) if as_population else toolbox.population(n=16)
        first = max(toolbox.map(toolbox.evaluate, population))
        population, _ = stock(population, toolbox, ngen=15, halloffame=hall, verbose=False)
        assert all(genome.fitness.values == toolbox.evaluate(genome) for genome in population)
        assert hall[0].fitness.values[0] > 2 * first[0]
        return hall[0]

    assert champion() == champion()


def test_a_selection_may_return_copies():
    def copying(genomes, k):
        return [genome.copy() for genome in tools.selBest(genomes, k)]

    plain, copied = (
        search(es.GA(8, select=select).start(NETWORK, 0), 3).ask()
        for select in (tools.selBest, copying)
    )
    assert list(plain) == list(copied)


def test_quick_normals_are_standard_normal_and_independent():
    numbers = quick_normals(np.random.default_rng(0), 200_001)
    assert (numbers.shape, numbers.dtype) == ((200_001,), np.float32)
    assert stats.kstest(numbers, "norm").pvalue > 0.01
    assert abs(np.corrcoef(numbers[1:], numbers[:-1])[0, 1]) < 0.01


@pytest.mark.parametrize("seed", [0, 2**32 - 1, 2**32, 2**130])
def test_a_generations_stream_depends_on_its_arguments_alone(seed):
    for generation in (3, 3, 17, 2**32):
        sequence = np.random.SeedSequence(seed, spawn_key=(crc32(b"cases"), generation))
        wanted = np.random.default_rng(sequence).random()
        assert generation_stream(seed, "cases", generation).random() == wanted
