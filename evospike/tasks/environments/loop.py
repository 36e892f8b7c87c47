"""The one loop that plays episodes in Python, and the players that act in it.

A batch numbers its episodes by line-up and then by case. A seat's agents are numbered by episode
and then by their rank in the side; such a number is a slot.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from evospike.backends import Actions, Brains
from evospike.backends.logs import Log
from evospike.support.checks import Array, Floats
from evospike.tasks.environments.dice import Dice
from evospike.tasks.environments.logbook import Logbook
from evospike.tasks.environments.spaces import Spaces


class Turn(NamedTuple):
    """The agents of one seat that are to act, with a row for each."""

    slots: Array
    inputs: Floats
    legal: Array | None
    observations: Sequence[Any] = ()  # These two as the environment gave them.
    infos: Sequence[Any] = ()


def last_turn(spaces: Spaces, views: Mapping[int, tuple[Any, Any]]) -> Turn:
    """From each slot's last observation and info. No brain reads those, so a misfit is only NaN."""
    inputs = np.full((len(views), spaces.inputs), np.nan, np.float32)
    for row, (observation, _) in zip(inputs, views.values(), strict=True):
        with suppress(ValueError, AttributeError):
            row[:] = spaces.flatten([observation], [None])[0]
    return Turn(
        np.fromiter(views, np.int64), inputs, None, (), [info for _, info in views.values()]
    )


Player = Callable[[int, int, Turn], Array]  # From the step, the seat and its turn, to actions.


class Episodes(ABC):
    """Some episodes that run side by side.

    Attributes:
        running: The numbers of those that have not ended.
    """

    running: Array

    @abstractmethod
    def turns(self) -> Sequence[Turn | None]:
        """For each seat, who is to act, if anybody."""

    @abstractmethod
    def step(self, actions: Sequence[Any]) -> None:
        """Takes decoded actions for each seat's last turn, or `None` where it had none."""

    def ends(self) -> Sequence[Turn]:
        """For each seat, what its agents were shown last, once play is over."""
        raise NotImplementedError

    @abstractmethod
    def returns(self) -> Array:
        """Each seat's rewards so far: (episodes, seats)."""


def steps(episodes: Episodes, player: Player, limit: int) -> Iterator[int]:
    """Plays until all episodes end, or for `limit` steps. It yields after each step."""
    for step in range(limit):
        if not len(episodes.running):
            return
        turns = enumerate(episodes.turns())
        episodes.step([turn and player(step, seat, turn) for seat, turn in turns])
        yield step


def play_out(episodes: Episodes, player: Player, limit: int) -> Episodes:
    """`episodes`, after all their `steps`."""
    for _ in steps(episodes, player, limit):
        pass
    return episodes


class BrainPlayer:
    """Lets each seat's brains act. A brain runs only when its agent is to act.

    Args:
        seats: Each seat's brains, which are started afresh.
        cases: How many episodes each line-up plays.
        sizes, ticks, actions: For each seat, its count of agents, its ticks and its actions.
        dice: Replaces some outputs with random ones, unless a random opponent varies the games.
        all_cases: Those of the whole batch, which share the room for logs.
    """

    def __init__(
        self,
        seats: Sequence[Brains],
        cases: int,
        sizes: Sequence[int],
        ticks: Sequence[int],
        actions: Sequence[Actions],
        dice: Dice | None,
        all_cases: int,
    ) -> None:
        meets_chance = any(brains.script and not brains.script.function for brains in seats)
        self._dice = None if meets_chance else dice
        self._seats: list[Any] = []
        # For each seat and slot, the steps of its episode up to its last move.
        self._moved = [np.zeros((len(seats[0]), cases, size), np.int64) for size in sizes]
        for brains, size, *rest in zip(seats, sizes, ticks, actions, strict=True):
            brains.start(cases * size)
            x = np.zeros((len(brains), cases * size, brains.network.inputs), np.float32)
            self._seats.append((brains, x, x.reshape(-1, x.shape[2]), *rest))

        self._logbooks = []
        for (brains, x, *_, own), size in zip(self._seats, sizes, strict=True):
            if (request := brains.request).detail:
                widths = x.shape[2], len(own.heads)
                room = partial(request.steps, len(x) * all_cases * size)
                self._logbooks.append(Logbook(request.detail, x.shape[:2], *widths, room))

    @property
    def needs_observations(self) -> bool:
        """Whether a log or a function that plays must be shown what the environment gives."""
        scripts = (brains.script for brains, *_ in self._seats)
        return bool(self._logbooks) or any(script and script.function for script in scripts)

    def see_ends(self, episodes: Episodes) -> None:
        for logbook, turn in (
            zip(self._logbooks, episodes.ends(), strict=True) if self._logbooks else ()
        ):
            logbook.note_ends(turn.slots, turn.inputs, turn.infos)

    def logs(self) -> list[Log]:
        """Each seat's, if they were asked for."""
        return [logbook.log() for logbook in self._logbooks]

    def steps(self) -> Array:
        """For each line-up, the steps that its environments have taken."""
        return np.concatenate(self._moved, axis=2).max(axis=2).sum(axis=1)

    def __call__(self, step: int, seat: int, turn: Turn) -> Array:
        self._moved[seat].put(turn.slots, step + 1)
        moves = (self._scripted if self._seats[seat][0].script else self._thought)(step, seat, turn)
        if self._logbooks:
            self._logbooks[seat].note_moves(turn.slots, turn.inputs, turn.infos, moves)
        return moves

    def _thought(self, step: int, seat: int, turn: Turn) -> Array:
        brains, x, rows, ticks, actions = self._seats[seat]
        slots, readout, live = turn.slots, brains.network.readout, np.zeros(len(rows), bool)
        rows[slots], live[slots] = turn.inputs, True
        # The spaces have checked the new rows; `step` would check all, ended episodes too.
        outputs = brains._step(brains.with_noise(x), live.reshape(x.shape[:2]), ticks)
        if self._dice:
            self._dice.overrule(step, seat, outputs, readout)
        return actions.decode(outputs.reshape(len(rows), -1).take(slots, 0), readout, turn.legal)

    def _scripted(self, step: int, seat: int, turn: Turn) -> Array:
        brains, x, rows, _, actions = self._seats[seat]
        seen = turn.observations, turn.infos, turn.legal
        moves = brains.script.act(step, turn.slots, actions, *seen)
        if not self._dice:
            return moves
        outputs = np.full((*x.shape[:2], actions.outputs), np.nan, np.float32)
        self._dice.overrule(step, seat, outputs, "membrane")
        outputs = outputs.reshape(len(rows), -1).take(turn.slots, 0)
        random = actions.decode(np.nan_to_num(outputs), "membrane", turn.legal)
        return np.where(np.isnan(outputs[:, :1]), moves, random)


class RandomPlayer:
    """Makes legal moves at random, and notes all that it is shown.

    Args:
        actions: Each seat's.
        generator: Gives the generator that a slot of a seat draws from.

    Attributes:
        seen: The inputs and the mask of each turn, by seat and slot.
    """

    def __init__(
        self, actions: Sequence[Actions], generator: Callable[[int, int], np.random.Generator]
    ) -> None:
        self._actions, self._generator = actions, generator
        self.seen: dict[tuple[int, int], list[bytes]] = {}

    def __call__(self, step: int, seat: int, turn: Turn) -> Array:
        actions, slots = self._actions[seat], turn.slots.tolist()
        legal = np.ones((len(slots), actions.outputs), bool) if turn.legal is None else turn.legal
        for slot, inputs, flags in zip(slots, turn.inputs, legal, strict=True):
            self.seen.setdefault((seat, slot), []).append(inputs.tobytes() + flags.tobytes())
        outputs = [self._generator(seat, slot).uniform(-1, 1, actions.outputs) for slot in slots]
        return actions.decode(np.array(outputs), "membrane", legal)


class Repeater:
    """Asks `player` once for each move, so that an episode can start again without its brains."""

    def __init__(self, player: Player) -> None:
        self.player = player
        self._moves: dict[tuple[int, int], Any] = {}

    def see_ends(self, episodes: Episodes) -> None:
        if isinstance(self.player, BrainPlayer):
            self.player.see_ends(episodes)

    def __call__(self, step: int, seat: int, turn: Turn) -> Array:
        known = self._moves.get((step, seat))
        if known is None:  # Most moves are never asked for again, and so are not sorted by slot.
            actions = self.player(step, seat, turn)
            self._moves[step, seat] = turn.slots, actions
            return actions
        if isinstance(known, tuple):
            known = self._moves[step, seat] = dict(zip(known[0].tolist(), known[1], strict=True))
        slots = turn.slots.tolist()
        if not all(slot in known for slot in slots):
            known.update(zip(slots, self.player(step, seat, turn), strict=True))
        return np.array([known[slot] for slot in slots])
