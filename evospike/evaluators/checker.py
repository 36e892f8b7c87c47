"""A test that users run on their own evaluators."""

from collections.abc import Callable

import numpy as np

from evospike.evaluators.base import BaseEvaluator, task_of
from evospike.evaluators.context import CaseSeed
from evospike.evaluators.further import HookError
from evospike.evaluators.scorer import Scorer
from evospike.evaluators.state.snapshots import EvaluatorState, changed
from evospike.genomes.genome import Genome
from evospike.genomes.lineups import Lineup
from evospike.genomes.population import Population
from evospike.model.network import Network
from evospike.support.checks import Array

_GENOMES = 16


def check_evaluator(
    evaluator: BaseEvaluator, network: Network | None = None, *, team_size: int | None = None
) -> None:
    """Tries both hooks on fresh genomes, and raises an error that names the first fault.

    Beyond the keys and types that a run checks, scores must repeat from the same state, and depend
    on the genome. The evaluator is left as it was.

    Args:
        evaluator: The evaluator to test.
        network: That of the genomes. By default it is the task's, or `Network(8, 32, 4)` without a
            task.
        team_size: That of the teams. By default it is the task's players; for a single-player task,
            both 1 and 3 are tried.

    Raises:
        HookError: At the first fault.
    """
    scorer = Scorer(evaluator, CaseSeed("training"))
    task, name = task_of(evaluator), type(evaluator).__name__
    if network is None and evaluator.task is None:
        network = Network(8, 32, 4)
    networks = [role.adapt(network) if network else role.network() for role in task.roles]

    def lineups(size: int) -> list[Lineup]:
        seats = [_read_only_genomes(networks[seat % len(networks)], seat) for seat in range(size)]
        return list(zip(*seats, strict=True))

    def team_scores(teams: list[Lineup]) -> Array:
        team, individual = scorer.teams(teams)
        return np.concatenate([team[:, None], individual], axis=1)

    sizes = [team_size] if team_size else [task.players] if task.players > 1 else [1, 3]
    trials: list[tuple[str, Callable[[list[Lineup]], Array], list[Lineup]]]
    trials = [("evaluate_team", team_scores, lineups(size)) for size in sizes]
    if task.players <= 2:
        trials.append(("evaluate_competitive", scorer.matches, lineups(2)))
    state = EvaluatorState(evaluator)
    for hook, score, trial in trials:
        with state.restored():
            scores, is_stateful = score(trial), changed(state.initial, state.snapshot())
        with state.restored():
            backwards = score(trial[::-1])
        with state.restored():
            again = score(trial) if is_stateful else backwards[::-1]
        if not np.allclose(scores, again, rtol=1e-5, atol=0):
            raise HookError(
                f"{name}.{hook} scores the same genomes differently the second time; draw random "
                "numbers from self.rng, and keep any state as plain data on the evaluator"
            )
        if (scores == scores[0]).all() or np.array_equal(scores, backwards):
            raise HookError(
                f"{name}.{hook} gives {_GENOMES} different line-ups the same scores, so evolution "
                "has nothing to follow; the score must depend on the genome"
            )


def _read_only_genomes(network: Network, seed: int) -> list[Genome]:
    return list(Population.over(network, network.population(_GENOMES, seed).genes))
