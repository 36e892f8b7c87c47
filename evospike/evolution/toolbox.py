"""evospike's genomes and batched scoring, for DEAP's own algorithms."""

import random
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from deap import base, tools

from evospike.algorithms import GA
from evospike.algorithms.breeding import vary
from evospike.evaluators import BaseEvaluator
from evospike.evaluators.base import task_of
from evospike.evaluators.referee import Referee, signs_of
from evospike.evaluators.session import Occasion
from evospike.genome import Fitness, Genome, checked_genomes
from evospike.lineups import Lineups
from evospike.network import Network
from evospike.population import gather
from evospike.simulation import backend_named


def toolbox(
    evaluator: BaseEvaluator, network: Network | None = None, *, backend: str = "kernel"
) -> base.Toolbox:
    """A DEAP toolbox with `individual`, `population`, `evaluate`, `mate`, `mutate` and `select`.

    Its `map` scores a whole list of genomes at once, on fresh cases at each call. As is usual in
    DEAP, all chance comes from the `random` module: `random.seed` repeats a run.
    """
    signs, task = signs_of(evaluator), task_of(evaluator)
    if task.players != 1:
        raise ValueError(f"DEAP scores genomes one by one, but {task!r} is a game; use evolve")
    fitted = task.network() if network is None else task.adapt(network)
    backend_named(backend)

    def population(n: int) -> list[Genome]:
        genomes = list(fitted.population(n, random.getrandbits(32)))
        for genome in genomes:
            genome.fitness = Fitness(weights=signs.tolist())
        return genomes

    def score(genomes: list[Genome]) -> list[tuple[float, ...]]:
        referee = Referee(evaluator, Occasion("training", random.getrandbits(32)), backend)
        lineups = Lineups([checked_genomes(genomes)])
        is_mixed = any(genome.network is not genomes[0].network for genome in genomes)
        scores, _ = referee.teams(list(lineups) if is_mixed else lineups)
        return list(map(tuple, (scores * signs).tolist()))

    def evaluate(genome: Genome) -> tuple[float, ...]:
        return score([genome])[0]

    def batched_map(function: Callable[..., Any], *items: Iterable[Any]) -> list[Any]:
        if getattr(function, "func", function) is not evaluate:
            return list(map(function, *items))
        genomes: list[Genome] = list(*items)
        return score(genomes) if genomes else []

    box = base.Toolbox()
    box.register("individual", lambda: population(1)[0])
    box.register("population", population)
    box.register("evaluate", evaluate)
    box.register("map", batched_map)
    box.register("mate", _mate)
    box.register("mutate", _mutate)
    if len(signs) == 1:
        box.register("select", tools.selTournament, tournsize=GA.tournament_size)
    else:
        box.register("select", tools.selNSGA2, nd="log")
    return box


def _mate(first: Genome, second: Genome) -> tuple[Genome, Genome]:
    """Swaps half of the neurons."""
    owners = gather([first, second])[0].owners
    swapped = np.flatnonzero((_rng().random(owners.max() + 1) < 0.5)[owners])
    first[swapped], second[swapped] = second[swapped], first[swapped]
    return first, second


def _mutate(genome: Genome, sigma: float = GA.sigma) -> tuple[Genome]:
    network, genes, row = gather([genome])
    genome[:] = vary(network, genes, row, row, sigma, 0, _rng())[0][0]
    return (genome,)


def _rng() -> np.random.Generator:
    return np.random.default_rng(random.getrandbits(64))
