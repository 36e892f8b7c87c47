"""The fixed opponent that champions meet: genomes, random play, or a function."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from evospike.backends import Brains, backend_named
from evospike.backends.scripted import Script, Scripted
from evospike.evaluators.base import checked_task
from evospike.evaluators.batch import Batch
from evospike.evaluators.context import CaseSeed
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


class Seating:
    """A genome, random play or a function in each seat of a game.

    Attributes:
        genomes: Each seat's. That of a script only holds its place, for `brains` to fill.
    """

    def __init__(self, players: Sequence[Any], task: Task | None, backend: str) -> None:
        self._players, self._backend = players, backend_named(backend)
        self.genomes = [self._genome(seat, task) for seat in range(len(players))]

    def brains(self, network: Network, genes: Any, members: Array) -> Brains:
        """The back end for line-ups with these `genomes`."""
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


class Opponent(Seating):
    """Whom a champion meets in each seat of a game of two rivals.

    Args:
        given: One player for both seats, or one for each.
    """

    def __init__(self, given: Players, task: Task | None, backend: str) -> None:
        players = _listed(given)
        if not players:
            raise ValueError("the list of opponents is empty; give one, or one for each seat")
        if task and task.players > 2:
            raise ValueError(f"{task!r} has {task.players} players; test its teams with es.play")
        super().__init__([players[0], players[-1]], task, backend)

    def lineups(self, team: Lineup) -> list[Lineup]:
        """The champion in the first seat, and in the second."""
        return [(team[0], self.genomes[1]), (self.genomes[0], team[-1])]


def _listed(given: Any) -> list[Any]:
    is_one = isinstance(given, Genome | str) or not isinstance(given, Iterable)
    return [given] if is_one else list(given)


def play(task: Task, players: Players, *, backend: str = "kernel") -> Array:
    """Plays a game's test cases, which are the same for any players.

    Args:
        task: The game.
        players: For each seat a genome, `"random"`, or a function from the observation to an
            action. Random play has the same luck in the same seat and case.
        backend: What simulates the brains: `"kernel"`, `"snntorch"`, or `"snntorch:"` and a torch
            device.

    Returns:
        The rewards, of shape (players, cases).

    Raises:
        ValueError: If the players do not fit the seats.
        TypeError: If a player is not a genome, a string or a function.
    """
    listed = _listed(players)
    if len(listed) != checked_task(task).players:
        raise ValueError(f"{task!r} has {task.players} players, not {len(listed)}")
    seated, cases = Seating(listed, task, backend), task.cases("test", TEST.stream("cases"))
    return Batch(task, cases, seated.brains, Lineups.of([seated.genomes])).outcome[1][0]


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


def against_random(task: Task, team: Lineup, sides: Sequence[int], backend: str) -> Showing:
    """Each side plays in turn, as in `measure(task, team, opponent="random")`.

    Args:
        team: A genome for each seat, or one for all.
        sides: Each seat's, 0 or 1.
    """
    games = []
    for is_ours in np.equal.outer([0, 1], sides):
        players: Any = [team[n % len(team)] if own else "random" for n, own in enumerate(is_ours)]
        rewards = play(task, players, backend=backend)
        games.append([rewards[is_ours].mean(axis=0), rewards[~is_ours].mean(axis=0)])
    ours, theirs = np.hstack(games)
    counts = (int(games.sum()) for games in (ours > theirs, ours == theirs, ours < theirs))
    return Showing(float(ours.mean()), *counts)
