"""Sparse structure, low-bit weights and Pareto fronts."""

import numpy as np
import pytest
import torch
from deap import tools
from hypothesis import given
from hypothesis import strategies as st

import evospike as es
from evospike.model.stock import MODELS
from evospike.search.nsga2 import select
from evospike.support import pareto

X = np.random.default_rng(0).standard_normal((20, 6, 3))
SPARSE = es.Network(3, 8, 2, sparse=True, recurrent=True)


def evolved(evaluator, network, algorithm=None, **settings):
    return es.evolve(evaluator, network, algorithm, seed=0, progress=False, **settings)


def thinned(network, seed, share):
    """A dense genome in 64ths with only a share of its weights left."""
    rng, dense = np.random.default_rng(seed), network.population(1, seed)[0]
    genome = es.Genome(network, np.round(dense.genes * 64) / 64).converted(sparse=True, direct=True)
    for name, segment in genome.network.segments.items():
        if len(segment.shape) == 2:
            genome[name] = (
                rng.integers(-96, 97, segment.shape) / 64 * (rng.random(segment.shape) < share)
            )
    return genome


@given(
    hidden=st.lists(st.integers(1, 9), min_size=1, max_size=3),
    neuron=st.sampled_from([*MODELS]),
    recurrent=st.booleans(),
    bits=st.sampled_from([None, 3]),
    share=st.sampled_from([0, 0.1, 0.3]),
    seed=st.integers(0, 999),
)
def test_pruning_keeps_the_behaviour_and_leaves_only_live_parts(
    hidden, neuron, recurrent, bits, share, seed
):
    genome = thinned(es.Network(3, hidden, 2, neuron=neuron, recurrent=recurrent), seed, share)
    genome = genome.converted(weight_bits=bits)
    pruned = genome.pruned()
    np.testing.assert_allclose(pruned.forward(X), genome.forward(X), atol=1e-5)
    np.testing.assert_allclose(pruned.brain()(X).detach(), genome.forward(X), atol=1e-5)
    weights = sum(np.count_nonzero(link.segment.of(pruned.genes)) for link in pruned.network.links)
    assert weights == pruned.live_synapses == genome.live_synapses
    assert genome.live_neurons <= sum(pruned.network.hidden) <= genome.live_neurons + len(hidden)


def test_a_neuron_without_inputs_is_live_only_if_it_fires_by_itself():
    genome = thinned(es.Network(3, 4, 2), 0, share=0)
    genome["hidden1.weight"] = [[1, 1, 0, 0], [0] * 4, [0] * 4]
    genome["output.weight"] = [[1, 0], [0, 0], [1, 0], [1, 0]]
    genome["hidden1.beta"], genome["hidden1.bias"] = 0.5, [0, 0, 0.4, 0.6]
    assert (genome.live_neurons, genome.live_synapses) == (2, 3)


@pytest.mark.parametrize("algorithm", [es.GA(32), es.NSGA2(32)], ids=["GA", "NSGA2"])
def test_structure_grows_from_a_minimal_start_and_a_dense_champion_shrinks(algorithm):
    assert {genome.live_synapses for genome in SPARSE.population(20, 0)} <= {3, 4}
    grown = evolved(
        es.CustomEvaluator(lambda r: r.genome.live_synapses), SPARSE, algorithm, generations=60
    ).best
    assert grown.live_neurons > 3
    assert grown["hidden1.recurrent"].any()
    assert grown["output.direct"].any()
    dense = es.Network(3, 8, 2, recurrent=True).population(1, 0)[0]
    few = es.CustomEvaluator(lambda r: -abs(r.genome.live_synapses - 5))
    assert evolved(few, SPARSE, algorithm, start=dense, generations=30).best.live_synapses == 5


def test_new_structure_breeds_on_although_it_scores_worst():
    algorithm, older = es.GA(64, tournament_size=50).start(SPARSE, seed=0), []
    for _ in range(12):
        algorithm.tell([-np.count_nonzero(genome.genes) for genome in algorithm.ask()])
        older.append(np.count_nonzero((algorithm.grace > 0) & (algorithm.grace < 7)))
    assert sum(older) > 10


@pytest.mark.parametrize("bits", [2, 3, 8])
@pytest.mark.parametrize("sparse", [False, True])
def test_low_bit_weights_are_the_same_few_levels_everywhere(bits, sparse):
    network = es.Network(
        3, (9, 20), 2, recurrent=True, direct=True, sparse=sparse, weight_bits=bits
    )
    run = evolved(es.DefaultEvaluator(X), network, es.GA(8), generations=5)
    brain = run.best.brain()
    for name, linear in [
        ("hidden2.weight", brain.layers[1].synapses),
        ("output.direct", brain.layers[2].direct),
    ]:
        levels = linear.weight.detach().numpy() / run.best[f"{name}_scale"]
        np.testing.assert_allclose(levels, np.rint(levels), atol=1e-4)
        assert np.abs(levels).max() < 2 ** (bits - 1) - 0.5
    by_kernel = es.simulate(run.population, X)
    np.testing.assert_allclose(
        es.simulate(run.population, X, backend="snntorch"), by_kernel, atol=1e-4
    )
    np.testing.assert_allclose(brain(X).detach(), run.best.forward(X), atol=1e-4)
    np.testing.assert_allclose(brain(X[0], 5).detach(), run.best.forward(X[0], 5), atol=1e-4)


def test_low_bit_genomes_play_games_as_their_dense_twins_do():
    evaluator = es.TaskEvaluator(es.tasks.Spread(validation_episodes=2))
    network = evaluator.task.network()
    team = list(es.Network(network.inputs, 8, network.outputs, weight_bits=2).population(3, 0))
    twins = [genome.converted(weight_bits=None) for genome in team]
    assert evaluator.evaluate_team(team) == evaluator.evaluate_team(twins)


@pytest.mark.parametrize("options", [{"sparse": True}, {"weight_bits": 2}])
def test_gradient_training_respects_sparsity_and_bits(options):
    genome = es.Network(3, 8, 2, **options).population(1, 0)[0]
    brain = genome.brain()
    optimiser = torch.optim.Adam(brain.parameters(), 0.1)
    for _ in range(5):
        optimiser.zero_grad()
        (brain(X) - 1).square().mean().backward()
        optimiser.step()
    trained = es.Genome.from_brain(brain)
    np.testing.assert_allclose(trained.forward(X), brain(X).detach(), atol=1e-5)
    assert not np.allclose(trained.forward(X), genome.forward(X))
    assert "weight_bits" in options or trained.live_synapses <= 4


def test_eight_bits_round_a_dense_genome_only_slightly():
    genome = es.Network(3, 8, 2).population(1, 0)[0]
    rounded = genome.converted(weight_bits=8).converted(weight_bits=None)
    np.testing.assert_allclose(rounded.genes, genome.genes, atol=0.01)


def test_the_front_is_validated_undominated_and_in_the_users_signs():
    evaluator = es.CustomEvaluator(lambda r: (r.synops, r.reward), directions=("min", "max"))
    run = evolved(evaluator, SPARSE, stop=es.EarlyStop(rounds=2, min_improvement=0.3))
    values = np.array([genome.fitness.values for genome in run.front])
    assert (run.stop_reason, run.best, run.best_score) == ("early_stop", run.front[0], values[0, 0])
    assert len(values) > 3
    assert (np.diff(values, axis=0) > 0).all()
    assert all(g.fitness.values == evaluator.evaluate_team([g])["team_score"] for g in run.front)
    hypervolume = run.history.validation.dropna()
    assert hypervolume.is_monotonic_increasing
    assert hypervolume.iloc[0] > 0


def test_a_target_reads_the_first_objective_and_a_folder_keeps_the_front(tmp_path):
    evaluator = es.CustomEvaluator(lambda r: (r.reward, r.synops), directions=("max", "min"))
    run = evolved(evaluator, SPARSE, es.NSGA2(16), stop=es.Target(60), folder=tmp_path)
    assert run.stop_reason == "target"
    assert 60 <= run.best_score < 600
    assert es.load(tmp_path).front == run.front


@given(st.lists(st.tuples(*[st.sampled_from([-np.inf, 0, 1, 2, 3])] * 2), min_size=2, max_size=20))
def test_selection_gives_exactly_k_and_keeps_the_front(points):
    scores, count = np.array(points, float), len(points) // 2
    rows, front = select(scores, count), pareto.non_dominated(scores)
    assert len(set(rows)) == count
    assert len(front) > count or {points[row] for row in front} <= {points[row] for row in rows}


def test_hypervolume_counts_overlaps_once():
    assert pareto.hypervolume(np.array([[1.0, 3], [2, 2], [-np.inf, 9]]), np.zeros(2)) == 5


TWO = es.CustomEvaluator(lambda r: (r.reward, r.synops), directions=("max", "min"))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: evolved(es.DefaultEvaluator(), SPARSE, es.ES()), "ES cannot evolve the structure"),
        (lambda: evolved(es.DefaultEvaluator(), SPARSE, es.CMAES()), "use GA or NSGA2"),
        (lambda: evolved(TWO, SPARSE, es.GA()), "one objective, not 2; use NSGA2"),
        (
            lambda: evolved(
                es.CustomEvaluator(lambda r: (1, 2, 3), directions=("max", "min")), SPARSE
            ),
            "2 objectives",
        ),
        (lambda: es.CustomEvaluator(print, directions=("up",)), "'max', 'min'"),
        (lambda: es.Network(3, 4, 2, weight_bits=1), "weight_bits must be one of None, 2"),
        (lambda: es.Network(3, 4, 2, weight_bits=9), "weight_bits"),
        (lambda: thinned(es.Network(3, 4, 2), 0, 1).converted(direct=False), "direct synapses"),
    ],
)
def test_bad_input_is_refused(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_es_can_tune_a_fixed_structure():
    start = thinned(es.Network(3, 8, 2), 0, share=0.3)
    run = evolved(
        es.DefaultEvaluator(X), None, es.ES(16, keep_structure=True), start=start, generations=20
    )
    assert run.best_score > 2 * es.DefaultEvaluator(X).rollout(start).reward
    for name in ("hidden1.weight", "output.weight", "output.direct"):
        np.testing.assert_array_equal(run.best[name] != 0, start[name] != 0)


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(1, 40))
def test_selection_keeps_the_genomes_that_deaps_would(seed, objectives, count):
    scores = np.random.default_rng(seed).normal(size=(40, objectives))
    genomes = list(es.Network(1, 1, 1).population(40, seed).with_fitness(scores, [1] * objectives))
    ours, theirs = select(scores, count), tools.selNSGA2(genomes, count)
    # The ends of a front are equally far from a crowd, so either may be the one that is left out.
    crowding = [
        sorted(g.fitness.crowding_dist for g in x) for x in ([genomes[n] for n in ours], theirs)
    ]
    assert crowding[0] == crowding[1]
    assert {
        genomes[n].fitness.values for n in ours if genomes[n].fitness.crowding_dist < np.inf
    } == {genome.fitness.values for genome in theirs if genome.fitness.crowding_dist < np.inf}


def test_a_coarser_grid_keeps_the_weights_and_rounds_more_of_them_to_zero():
    network = es.Network(30, 20, 2, weight_bits=2)
    before = network.population(1, seed=0)[0].genes
    weights, scale = (network.segments[f"hidden1.{name}"] for name in ("weight", "weight_scale"))
    after = before.copy()
    scale.of(after)[:] *= 2
    network.regridded(after, before)
    np.testing.assert_allclose(*(weights.of(genes) * scale.of(genes) for genes in (before, after)))
    old, new = (np.count_nonzero(weights.of(network.expressed(g))) for g in (before, after))
    assert new < 0.7 * old
