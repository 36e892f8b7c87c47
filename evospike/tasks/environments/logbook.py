"""Keeps what a seat's agents see and do in Python environments."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evospike.backends.logs import Detail, Log
from evospike.support.checks import Array, Floats

_PLAIN = {float, int, bool, str, np.float64, np.float32}


class Logbook:
    """Takes turns in any order of slots, and gives a `Log`.

    Args:
        shape: (line-ups, slots of each).
        room: Gives the most moves to keep of a slot, at so many values a move.
    """

    def __init__(
        self,
        detail: Detail,
        shape: tuple[int, int],
        inputs: int,
        heads: int,
        room: Callable[[int], int],
    ) -> None:
        self._shape, self._has_infos = shape, detail == Detail.INFOS
        self._room_for, self._values, self._room = room, inputs + heads, room(inputs + heads)
        self._info_bytes = 0  # Those of the arrays in an info, as far as they have been seen.
        self._counts = np.zeros(shape[0] * shape[1], np.int64)
        self._ends = np.zeros((len(self._counts), inputs), np.float32)
        none = self._counts[:0]
        self._moves: list[tuple[Array, ...]] = [(none, none, self._ends[:0], np.zeros((0, heads)))]
        self._infos: dict[tuple[int, int], Any] = {}

    def note_moves(
        self, slots: Array, inputs: Floats, infos: Sequence[Any], actions: Array
    ) -> None:
        """The `infos` came with the inputs, and so belong to the moves before."""
        steps = self._counts[slots]
        if self._room and steps.min() <= self._room:
            self._moves.append((slots, steps, inputs, actions))
            self._note_infos(slots, infos)
        self._counts[slots] = steps + 1

    def note_ends(self, slots: Array, inputs: Floats, infos: Sequence[Any]) -> None:
        self._ends[slots] = inputs
        self._note_infos(slots, infos)

    def log(self) -> Log:
        room = min(self._room, int(self._counts.max()))
        slots, steps, *values = map(np.concatenate, zip(*self._moves, strict=True))
        kept = steps < room
        traces = [np.zeros((len(self._counts), room, v.shape[1]), np.float32) for v in values]
        for trace, rows in zip(traces, values, strict=True):
            trace[slots[kept], steps[kept]] = rows[kept]
        infos = np.zeros((len(self._counts), room * self._has_infos), object)
        for (slot, step), info in self._infos.items():
            if 0 <= step < room:
                infos[slot, step] = info
        arrays: list[Array] = [self._counts, self._ends, *traces, infos]
        return Log(*(each.reshape(*self._shape, *each.shape[1:]) for each in arrays))

    def _note_infos(self, slots: Array, infos: Sequence[Any]) -> None:
        if self._has_infos:
            if (size := _array_bytes(infos[0])) > 1.25 * self._info_bytes:
                self._info_bytes, self._room = size, self._room_for(self._values + size // 4)
            places = zip(slots.tolist(), (self._counts[slots] - 1).tolist(), strict=True)
            self._infos.update(zip(places, map(_copied, infos), strict=True))


def _array_bytes(value: Any) -> int:
    if isinstance(value, dict | list | tuple):
        return sum(map(_array_bytes, value.values() if isinstance(value, dict) else value))
    return value.nbytes if isinstance(value, np.ndarray) else 0


def _copied(value: Any) -> Any:
    """An environment may go on to change the dicts, lists and arrays that it has handed out."""
    if isinstance(value, dict):
        return {key: item if type(item) in _PLAIN else _copied(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return value.copy()
    return type(value)(map(_copied, value)) if type(value) in (list, tuple) else value
