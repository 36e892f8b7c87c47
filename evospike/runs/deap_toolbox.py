"""evospike's genomes and batched scoring, for DEAP's own algorithms."""

import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from deap import base, tools

from evospike.backends import backend_named
from evospike.evaluators import BaseEvaluator
from evospike.evaluators.base import task_of
from evospike.evaluators.context import CaseSeed
from evospike.evaluators.scorer import Scorer, signs_of
from evospike.genomes.genome import Fitness, Genome, checked_genomes
from evospike.genomes.lineups import Lineups
from evospike.genomes.population import Population, gather
from evospike.model.network import Network
from evospike.search import GA
from evospike.search.breeding import tournaments, vary
from evospike.search.operators import explained
from evospike.support.checks import number, whole
from evospike.support.randomness import resolve_seed
from evospike.tasks.probe import Probe

MAX_DRAWS = 10_000
_DRAWS = 4  # With the cases of a single generation, evolution soon fits those and no others.
_INFEASIBLE = -1e30  # DEAP compares scores of any age, so this must lie below all that may come.


class _Toolbox(base.Toolbox):
    """Explains the failure of any DEAP operator that is registered with it."""

    def register(self, alias: str, function: Any, *arguments: Any, **named: Any) -> None:
        is_deaps = (getattr(function, "__module__", None) or "").startswith("deap.tools")
        super().register(alias, explained(function) if is_deaps else function, *arguments, **named)


def toolbox(
    evaluator: BaseEvaluator,
    network: Network | None = None,
    *,
    draws: int | None = None,
    seed: int = 0,
    backend: str = "kernel",
) -> base.Toolbox:
    """Makes a toolbox with which DEAP's own algorithms evolve spiking networks.

    Its `map` scores a whole list of genomes at once. DEAP compares scores of any age, so every
    genome faces the same training cases. As is usual in DEAP, all other chance comes from the
    `random` module: `random.seed` repeats a run. A genome with a `"violation"` above 0 scores
    -1e30 times one more than that, or the opposite where an objective is minimised.

    Args:
        evaluator: Scores the genomes.
        network: The shape of the brains. By default it is the task's suggestion.
        draws: A score is the mean over this many draws of a generation's training cases. By default
            4, or 1 if the evaluator only probes the brain.
        seed: Decides those cases, and the frozen genes that all individuals share.
        backend: What simulates the brains: `"kernel"`, `"snntorch"`, or `"snntorch:"` and a torch
            device.

    Returns:
        A toolbox with `individual`, `population`, `evaluate`, `map`, `mate`, `mutate` and `select`.

    Raises:
        ValueError: If the task has several players.
    """
    signs, task = signs_of(evaluator), task_of(evaluator)
    if task.players != 1:
        raise ValueError(f"DEAP scores genomes one by one, but {task!r} is a game; use evolve")
    fitted = task.network() if network is None else task.adapt(network)
    backend_named(backend)
    if draws is None:
        draws = 1 if isinstance(task, Probe) else _DRAWS
    seed, weights = resolve_seed(seed), tuple(signs.tolist())
    draws = whole(draws, "draws", 1, MAX_DRAWS)
    case_seeds = [CaseSeed("training", seed, n, during=0) for n in range(draws)]

    held = fitted.population(1, seed).genes[0]

    def population(n: int) -> list[Genome]:
        genes = fitted.population(n, random.getrandbits(32)).genes
        genomes = list(Population(fitted, fitted.frozen_as(genes.copy(), held)))
        for genome in genomes:
            genome.fitness = Fitness(weights=weights)
        return genomes

    def score(genomes: list[Genome]) -> list[tuple[float, ...]]:
        lineups = Lineups([checked_genomes(genomes)])
        is_mixed = any(genome.network is not genomes[0].network for genome in genomes)
        teams = list(lineups) if is_mixed else lineups
        drawn = [Scorer(evaluator, each, backend).feasible_teams(teams) for each in case_seeds]
        scores, violations = (np.mean(own, axis=0) for own in zip(*drawn, strict=True))
        scores[violations > 0] = _INFEASIBLE * (1 + violations[violations > 0, None])
        for genome in genomes:  # One that was made elsewhere would maximise a single objective.
            if tuple(np.sign(genome.fitness.weights)) != weights:
                genome.fitness = Fitness(weights=weights)
        return list(map(tuple, (scores * signs).tolist()))

    def evaluate(genome: Genome) -> tuple[float, ...]:
        return score([genome])[0]

    def batched_map(function: Callable[..., Any], *items: Iterable[Any]) -> list[Any]:
        if getattr(function, "func", function) is not evaluate:
            return list(map(function, *items))
        genomes: list[Genome] = list(*items)
        return score(genomes) if genomes else []

    box = _Toolbox()
    box.register("individual", lambda: population(1)[0])
    box.register("population", population)
    box.register("evaluate", evaluate)
    box.register("map", batched_map)
    box.register("mate", _mate)
    box.register("mutate", _mutate)
    if len(signs) == 1:
        box.register("select", tools.selTournament, tournsize=GA.tournament_size)
    else:
        box.register("select", _select_by_fronts)
    return box


def _select_by_fronts(individuals: Sequence[Genome], k: int) -> list[Genome]:
    """NSGA-II's survivors; or, where all would survive, as in `eaSimple`, tournament winners."""
    if k < len(individuals):
        return tools.selNSGA2(individuals, k, nd="log")
    standings = []
    for depth, front in enumerate(tools.sortLogNondominated(list(individuals), len(individuals))):
        tools.emo.assignCrowdingDist(front)
        standings += [(depth, -genome.fitness.crowding_dist, genome) for genome in front]
    standings.sort(key=lambda standing: standing[:2])
    winners = tournaments(-np.arange(len(standings)), k, GA.tournament_size, _rng())
    return [standings[row][2] for row in winners]


def _mate(first: Genome, second: Genome) -> tuple[Genome, Genome]:
    """Swaps half of the neurons."""
    owners = gather([first, second])[0].owners
    swapped = np.flatnonzero((_rng().random(owners.max() + 1) < 0.5)[owners])
    first[swapped], second[swapped] = second[swapped], first[swapped]
    return first, second


def _mutate(genome: Genome, sigma: float = GA.sigma) -> tuple[Genome]:
    network, genes, row = gather([genome])
    genome[:] = vary(network, genes, row, row, number(sigma, "sigma", 0, 1e9), 0, _rng())[0][0]
    return (genome,)


def _rng() -> np.random.Generator:
    return np.random.default_rng(random.getrandbits(64))
