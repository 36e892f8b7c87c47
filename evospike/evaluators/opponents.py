"""The fixed opponent that champions meet: genomes, random play, or a function."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from evospike.backends import Brains, backend_named
from evospike.backends.scripted import Script, Scripted
from evospike.evaluators.context import CaseSeed
from evospike.evaluators.rollout import Batch
from evospike.genomes.genome import Genome, checked_genomes
from evospike.genomes.lineups import Lineup, Lineups
from evospike.model.network import Network
from evospike.support.checks import Array
from evospike.tasks import Task
from evospike.tasks.control import Policy

Player = Genome | Literal["random"] | Callable[..., Any]
Players = Player | Iterable[Player]

TEST = CaseSeed("test")  # No run's seed is in it, so all champions meet the same cases.
_SEAT = "scripted seat"  # In the interface of a network that only holds a seat for a script.


class Opponent:
    """Whom a champion meets in each seat of a game of rivals.

    Args:
        given: One player for both seats, or one for each.

    Attributes:
        genomes: Each seat's. That of a script only holds its place, for `brains` to fill.
    """

    def __init__(self, given: Players, task: Task | None, backend: str) -> None:
        is_one = isinstance(given, Genome | str) or not isinstance(given, Iterable)
        players: list[Any] = [given] if is_one else list(given)  # type: ignore[arg-type]
        if not players:
            raise ValueError("the list of opponents is empty; give one, or one for each seat")
        self._players, self._backend = [players[0], players[-1]], backend_named(backend)
        self.genomes = [self._genome(seat, task) for seat in range(2)]

    def lineups(self, team: Lineup) -> list[Lineup]:
        """The champion in the first seat, and in the second."""
        return [(team[0], self.genomes[1]), (self.genomes[0], team[-1])]

    def brains(self, network: Network, genes: Any, members: Array) -> Brains:
        """The back end for `lineups`."""
        if _SEAT not in network.interface:
            return self._backend(network, genes, members)
        player = self._players[network.interface[_SEAT]]
        return Scripted(network, genes, members, Script(player if callable(player) else None))

    def _genome(self, seat: int, task: Task | None) -> Genome:
        player = self._players[seat]
        if isinstance(player, Genome):
            if task:
                task.roles[seat].check(player.network)
            return checked_genomes([player])[0]
        if isinstance(player, Policy):
            raise TypeError("a policy plays one game at a time; pass its genome as the opponent")
        if not callable(player) and not (isinstance(player, str) and player == "random"):
            raise (ValueError if isinstance(player, str) else TypeError)(
                'an opponent must be a genome, "random" or a function of the observation, not '
                f"{player!r}"
            )
        if task is None:
            raise ValueError("an evaluator without a task has no moves to make; pass a genome")
        role = task.roles[seat]
        network = Network(role.inputs, 1, role.outputs, interface={_SEAT: seat})
        return network.population(1, seed=0)[0]


class Showing(NamedTuple):
    """How a champion did against random play, from both seats of the test cases.

    Attributes:
        reward: Its mean in a game.
        wins, draws, losses: The games in which it got more reward than its rival, as much, or less.
    """

    reward: float
    wins: int
    draws: int
    losses: int

    def __str__(self) -> str:
        return (
            f"{self.wins:,} won, {self.draws:,} drawn and {self.losses:,} lost, with a mean reward "
            f"of {self.reward:.4g}"
        )


def against_random(task: Task, team: Lineup, backend: str) -> Showing:
    """Plays the games of `measure(task, team, opponent="random")`."""
    opponent, cases = Opponent("random", task, backend), task.cases("test", TEST.stream("cases"))
    first, second = (
        Batch(task, cases, opponent.brains, Lineups.of([lineup])).outcome[1][0]
        for lineup in opponent.lineups(team)
    )
    ours, theirs = np.hstack([first, second[::-1]])
    counts = (int(games.sum()) for games in (ours > theirs, ours == theirs, ours < theirs))
    return Showing(float(ours.mean()), *counts)
