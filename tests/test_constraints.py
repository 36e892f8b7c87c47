"""Whatever searches or trains, genomes keep their masks, signs, ties and frozen genes."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from deap import algorithms, tools
from layouts import brains_of

import evospike as es
from evospike.backends.kernel.low_rank import _can_share
from evospike.model.low_rank import LowRankGenes

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 6, 10))
TASK = es.tasks.Classification(X, X[:, 0, 0] + X[:, 3, 1] > 0)
MASK, SIGNS = RNG.random((10, 8)) < 0.5, np.repeat([1, -1], [6, 2])
NETWORK = es.Network(
    10,
    (8, es.Layer(5, delays=3)),
    2,
    connections=[
        es.Connection("input", "hidden1", mask=MASK),
        es.Connection("hidden1", "hidden2", sign=SIGNS),
        es.Connection("hidden2", "hidden1"),
    ],
    frozen=["hidden1.from_*", "hidden2.beta"],
    tied=["hidden1.beta", "*.threshold", "output.bias"],
)
FROZEN = ["hidden1.from_hidden2", "hidden2.beta"]
QUIET = {"seed": 0, "progress": False}
pytestmark = pytest.mark.filterwarnings("ignore:The result is no")


def assert_obey(genomes, model):
    for genome in genomes:
        assert not genome["hidden1.weight"][~MASK].any()
        assert (genome["hidden2.weight"].T * SIGNS >= 0).all()
        for name in ("hidden1.beta", "hidden1.threshold", "hidden2.threshold", "output.bias"):
            assert np.ptp(genome[name]) == 0
        for name in FROZEN:
            np.testing.assert_array_equal(genome[name], model[name])


@pytest.mark.parametrize("has_start", [False, True])
@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        (es.ES(16, low_rank=False), {}),
        (es.ES(16, low_rank=True), {}),
        (es.ES(16), {"weight_bits": 3}),
        (es.GA(16), {}),
        (es.GA(16), {"sparse": True}),
        (es.GA(16, mate=tools.cxTwoPoint, mutate=lambda g: tools.mutGaussian(g, 0, 1, 0.3)), {}),
        (es.CMAES(16), {}),
        (es.NSGA2(16), {}),
        (es.RandomSearch(16), {}),
    ],
    ids=lambda value: f"{value}"[:12],
)
def test_every_search_obeys_and_moves_the_rest(algorithm, options, has_start):
    network, seen = TASK.adapt(replace(NETWORK, **options)), []
    start = network.population(1, 5)[0] if has_start else None

    def score(rollout):
        seen.append(rollout.genome.copy())
        return rollout.reward

    evaluator = es.CustomEvaluator(score, TASK)
    run = es.evolve(evaluator, network, algorithm, start=start, generations=5, **QUIET)
    assert_obey([*seen, *run.population, run.best], start or seen[0])
    for name in ("hidden1.beta", "hidden2.weight", "hidden2.weight_delay"):
        assert np.ptp([genome[name] for genome in seen], axis=0).any()


def test_a_resumed_run_keeps_its_frozen_genes_and_its_course(tmp_path):
    def evolve(generations, **options):
        algorithm = es.ES(8, low_rank=True)
        return es.evolve(
            es.TaskEvaluator(TASK), NETWORK, algorithm, generations=generations, **QUIET, **options
        )

    evolve(3, folder=tmp_path)
    resumed, whole = evolve(6, folder=tmp_path, resume=True), evolve(6)
    np.testing.assert_array_equal(resumed.population.genes, whole.population.genes)
    assert es.load(tmp_path).best == whole.best


@pytest.mark.parametrize("schedule", [es.Competitive(), es.Teams()], ids=["rivals", "teams"])
def test_schedules_take_any_graph(schedule):
    evaluator = es.CustomEvaluator(lambda rollout: -rollout.spike_count)
    run = es.evolve(evaluator, NETWORK, es.GA(8), schedule=schedule, generations=3, **QUIET)
    assert_obey([run.best], run.population[0])


def test_deaps_own_loop_obeys():
    random.seed(0)
    box = es.toolbox(es.TaskEvaluator(TASK), NETWORK, draws=1)
    box.register("mutate", tools.mutGaussian, mu=0, sigma=1, indpb=0.2)
    first = [*box.population(5), box.individual()]
    last, _ = algorithms.eaSimple(list(first), box, 0.7, 0.7, 3, verbose=False)
    assert_obey(last, first[-1])
    assert any(genome not in first for genome in last)


@pytest.mark.parametrize("options", [{}, {"sparse": True}, {"weight_bits": 3}], ids=str)
def test_pretraining_obeys(options):
    network = TASK.adapt(replace(NETWORK, **options))
    fresh = es.pretrain(TASK, network, epochs=2, **QUIET)
    trained = es.pretrain(TASK, fresh, epochs=20, learning_rate=0.3, **QUIET)
    assert_obey([fresh, trained], fresh)
    assert trained != fresh


def test_a_brain_obeys_under_a_users_optimiser():
    genome = NETWORK.population(1, 0)[0]
    brain, x = genome.brain(), X[:9].swapaxes(0, 1)
    optimiser = torch.optim.Adam(brain.parameters(), lr=0.2)
    for _ in range(5):
        optimiser.zero_grad()
        (brain(x) - 1).square().mean().backward()
        optimiser.step()
    assert_obey([trained := es.Genome.from_brain(brain)], genome)
    assert trained["hidden1.beta", 0] != genome["hidden1.beta", 0]
    np.testing.assert_allclose(trained.forward(x), brain(x).detach(), atol=1e-4)


def test_writes_by_position_obey_and_by_name_are_checked():
    genome = (model := NETWORK.population(1, 0)[0]).copy()
    genome[:] = RNG.normal(size=len(genome))
    assert_obey([genome], model)
    for name, message in {
        "hidden1.weight": r"mask and sign, hidden1\.weight\[\d, \d\] must be from 0 to 0",
        "hidden2.weight": r"\[6, 0\] must be from -32 to 0",
        "hidden1.beta": "is tied",
    }.items():
        with pytest.raises(ValueError, match=message):
            genome[name] = RNG.random(genome[name].shape)
    genome["hidden2.beta"] = 0.5
    assert (genome["hidden2.beta"] == 0.5).all()


def test_a_genome_can_be_frozen_and_tied_later():
    genome = es.Network(3, 4, 2).population(1, 0)[0]
    other = genome.converted(frozen="hidden1.*", tied="output.beta")
    assert other.network.is_free.sum() == 4 * 2 + 2 + 1
    np.testing.assert_allclose(other["output.beta"], genome["output.beta"].mean())
    np.testing.assert_array_equal(other["hidden1.weight"], genome["hidden1.weight"])


def test_cmaes_counts_only_the_free_genes_of_a_reservoir():
    reservoir = es.Network(4, 100, 2, recurrent=True, frozen="hidden1.*")
    search = es.CMAES(8).start(reservoir, 0)
    for _ in range(3):
        search.tell(search.ask().genes.sum(axis=1))
    assert search.C.shape == (204, 204)


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({"tied": "*.beta", "frozen": "hidden1.weight"}, True),
        (
            {"tied": "hidden1.bias", "connections": es.Connection("hidden1", "output", delays=2)},
            True,
        ),
        ({"connections": es.Connection("input", "hidden1", sign=1)}, False),
        ({"connections": es.Connection("input", "hidden1", delays=2)}, False),
        ({"connections": es.Connection("hidden1", "output", plasticity=es.STDP(gate=5))}, False),
    ],
)
def test_low_rank_samples_run_as_their_stored_genes_do(options, shares):
    samples = es.ES(10, low_rank=True).start(es.Network((2, 20), 30, 3, **options), 0).ask()
    assert isinstance(samples._matrix, LowRankGenes)
    assert _can_share(samples.network) == shares
    x, stored = RNG.normal(size=(5, 3, 40)), es.Population(samples.network, samples.genes)
    ours, theirs = (brains_of(genomes, "kernel") for genomes in (samples, stored))
    np.testing.assert_allclose(ours.forward(x), theirs.forward(x), atol=1e-4)
    np.testing.assert_allclose(ours.synops(), theirs.synops())


@pytest.mark.parametrize("sign", [1, np.repeat([1, -1], [400, 100])], ids=["excites", "Dale"])
def test_signed_networks_begin_neither_silent_nor_saturated(sign):
    connections = [es.Connection("hidden1", name, sign=sign) for name in ("hidden1", "hidden2")]
    brains = brains_of(
        es.Network(10, (500, 50), 2, connections=connections).population(3, 0), "kernel"
    )
    brains.forward(RNG.normal(size=(40, 4, 10)))
    for rates in np.split(brains.spike_rates(), [500], axis=1):
        assert 0.01 < rates.mean() < 0.7


def test_a_start_takes_the_constraints_of_the_network_beside_it():
    start, network = es.Network(10, 8, 2).population(1, 0)[0], es.Network(10, 8, 2, frozen="hid*")
    run = es.evolve(es.TaskEvaluator(TASK), network, es.ES(8), start=start, generations=3, **QUIET)
    np.testing.assert_array_equal(run.population[0]["hidden1.weight"], start["hidden1.weight"])


@pytest.mark.parametrize(
    "task", [TASK, es.tasks.Spread(episodes=1, validation_episodes=1)], ids=str
)
def test_guidance_leaves_a_frozen_readout_something_to_say(task):
    network = es.Network(task.inputs, 8, task.outputs, frozen="output.*")
    run = es.evolve(es.TaskEvaluator(task), network, es.ES(8), generations=2, **QUIET)
    assert abs(run.best["output.weight"]).mean() > network.segment("output.weight").scale / 3
