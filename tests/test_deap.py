"""DEAP's operators and algorithms either work on genomes, or say why not."""

import inspect
import random
from functools import partial

import numpy as np
import pytest
from deap import algorithms, tools

import evospike as es

NETWORK = es.Network(2, 6, 2)
LOW, UP = NETWORK.bounds
ARGUMENTS = {
    "alpha": 0.3,
    "c": 1,
    "epsilon": 0.1,
    "eta": 20,
    "indpb": 0.5,
    "mu": 0,
    "tournsize": 3,
    "low": LOW,
    "up": UP,
    "sigma": 0.1 * NETWORK.mutation_scale,
    "fitness_size": 2,
    "parsimony_size": 1.5,
    "fitness_first": True,
    "ref_points": np.ones((1, 1)),
}
ROLES = {"cx": "mate", "mut": "mutate", "sel": "select"}
OPERATORS = {
    name: role
    for name in dir(tools)
    for prefix, role in ROLES.items()
    if name.startswith(prefix) and inspect.isfunction(getattr(tools, name))
}
UNFIT = {
    "cxMessyOnePoint": "number of genes",
    "selNSGA3": "several objectives",
    "selTournamentDCD": "crowding",
    **dict.fromkeys(["cxOrdered", "cxPartialyMatched", "cxUniformPartialyMatched"], "permutations"),
    **dict.fromkeys(["cxESBlend", "cxESTwoPoint", "cxESTwoPoints", "mutESLogNormal"], "strategy"),
    "mutUniformInt": "whole numbers",
}


def bred(**operators):
    ga = es.GA(16, crossover_rate=1, **operators).start(NETWORK, seed=0)
    for _ in range(3):
        ga.tell(ga.ask().genes.sum(axis=1).round())
    return NETWORK.check_genes(ga.ask().genes, 2)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", OPERATORS)
def test_every_operator_works_or_is_named_with_the_cause(name):
    function = getattr(tools, name)
    needed = inspect.signature(function).parameters.keys() & ARGUMENTS.keys()
    operator = {OPERATORS[name]: partial(function, **{key: ARGUMENTS[key] for key in needed})}
    if name in UNFIT:
        with pytest.raises(ValueError, match=f"{name}.*{UNFIT[name]}"):
            bred(**operator)
    else:
        assert not np.array_equal(bred(**operator), bred())


def test_bounds_that_leave_genes_out_are_explained():
    narrow, cause = (
        {"eta": 20, "low": -1, "up": 1, "indpb": 1},
        r"PolynomialBounded.*network\.bounds",
    )
    toolbox = es.toolbox(es.DefaultEvaluator(), NETWORK)
    toolbox.register("mutate", tools.mutPolynomialBounded, **narrow)
    genome = toolbox.individual()
    genome["hidden1.weight"] = 9
    random.seed(0)
    ga = es.GA(4, mutate=lambda child: tools.mutPolynomialBounded(child, **narrow))
    with pytest.raises(ValueError, match=cause):
        ga.start(genome.network, 0, [genome]).ask()
    with pytest.raises(ValueError, match=cause):
        toolbox.mutate(genome)


@pytest.mark.parametrize("mutate", [lambda genome: genome, lambda genome: None, list])
def test_an_operator_must_return_its_children_in_a_tuple(mutate):
    with pytest.raises(TypeError, match="mutate must return a tuple"):
        bred(mutate=mutate)


def test_strategies_survive_in_a_population():
    toolbox, population = es.toolbox(es.DefaultEvaluator(), NETWORK), NETWORK.population(6, 0)
    toolbox.register("mate", tools.cxESBlend, alpha=0.1)
    toolbox.register("mutate", tools.mutESLogNormal, c=1, indpb=1)
    for genome in population:
        genome.strategy = [0.1] * len(genome)
    algorithms.eaSimple(population, toolbox, 1, 1, ngen=2, verbose=False)
    assert all(0.1 not in genome.strategy for genome in population)


@pytest.mark.parametrize("cost", [lambda r: 0.0, lambda r: np.inf if r.genome[0] > 0 else 0.0])
def test_two_objectives_are_selected_for_under_easimple(cost):
    both = es.CustomEvaluator(lambda r: (r.genome.genes.sum(), cost(r)), directions=("min", "min"))
    random.seed(0)
    toolbox, population = es.toolbox(both, NETWORK), NETWORK.population(24, seed=0)
    first = population.genes.sum(axis=1).min()
    algorithms.eaSimple(population, toolbox, 0.5, 0.8, ngen=10, verbose=False)
    assert population.genes.sum(axis=1).max() < first
    survivors = toolbox.select(list(population), 12)
    assert len(set(map(id, survivors))) == 12


def test_no_score_is_luckier_than_another_on_a_noisy_task():
    random.seed(0)
    toolbox, hall = es.toolbox(es.TaskEvaluator(es.tasks.Pendulum())), tools.HallOfFame(3)
    population = toolbox.population(n=8)
    algorithms.eaMuPlusLambda(population, toolbox, 8, 8, 0.3, 0.7, 3, None, hall, verbose=False)
    compared = [*population, *hall]
    assert [g.fitness.values for g in compared] == [toolbox.evaluate(g) for g in compared]
