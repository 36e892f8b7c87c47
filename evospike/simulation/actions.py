"""How a brain's outputs become actions."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from evospike.checks import Array, Floats, as_array, whole
from evospike.compiled.jit import index, inlined, kernel

_CHOICE, _SWITCH, _DIAL = range(3)
_UNBOUNDED = 1e18  # A range this wide, such as up to the largest float32, stands for infinity.
_HEAD = np.dtype(
    [("kind", np.int64), ("outputs", np.int64)]
    + [(name, np.float64) for name in ("low", "high", "gain", "shift")]
)


@dataclass(frozen=True)
class Actions:
    """A player's action: one number from each head. Join two with `+`.

    Attributes:
        heads: Each head's kind, count of outputs, and lowest and highest value.
    """

    heads: tuple[tuple[int, int, float, float], ...]

    @classmethod
    def discrete(cls, options: int, start: int = 0) -> "Actions":
        """One of `options` whole numbers from `start`: the first of the highest outputs."""
        options = whole(options, "options")
        return cls(((_CHOICE, options, float(start), float(start + options - 1)),))

    @classmethod
    def binary(cls, count: int) -> "Actions":
        """`count` switches, each 1 where its output is in the upper half of its range."""
        return cls(((_SWITCH, 1, 0.0, 1.0),) * whole(count, "count"))

    @classmethod
    def continuous(cls, low: Any, high: Any) -> "Actions":
        """A number for each pair of bounds, over which its output's range is stretched.

        A membrane's range is -1 to 1, and a spike rate's 0 to 1. Bounds that are infinite, or
        1e18 or more apart, only clip: the range then has a width of 2, around the value nearest 0.
        """
        lows, highs = np.broadcast_arrays(as_array(low, "low"), as_array(high, "high"))
        if not lows.size or not (lows <= highs).all():
            raise ValueError(f"each low bound must be at most its high bound: {low!r}, {high!r}")
        pairs = zip(lows.flat, highs.flat, strict=True)
        return cls(tuple((_DIAL, 1, float(a), float(b)) for a, b in pairs))

    def __add__(self, other: "Actions") -> "Actions":
        return Actions(self.heads + other.heads)

    @cached_property
    def outputs(self) -> int:
        return sum(head[1] for head in self.heads)

    @cached_property
    def are_whole(self) -> bool:
        return all(head[0] != _DIAL for head in self.heads)

    def decode(self, outputs: Array, readout: str, legal: Array | None = None) -> Array:
        """Float64 actions (..., heads) from outputs (..., outputs).

        Args:
            readout: The network's, which decides the range of the outputs.
            legal: A flag for each output. A choice that is not legal is made only if none is.
        """
        if outputs.shape[-1] != self.outputs:
            raise ValueError(f"these actions need {self.outputs} outputs, not {outputs.shape[-1]}")
        rows = np.array(outputs, np.float32, order="C").reshape(-1, outputs.shape[-1])
        if legal is not None:
            np.putmask(rows, ~legal, -np.inf)
        actions = np.empty((len(rows), len(self.heads)))
        _decode_rows(head_table(self, readout), rows, actions)
        return actions.reshape(*outputs.shape[:-1], len(self.heads))


@cache
def head_table(actions: Actions, readout: str) -> Array:
    """The heads as `decode` reads them, where gain * output + shift is in the action's units."""
    rows = []
    for kind, outputs, low, high in actions.heads:
        gain, shift = 1.0, min(max(0.0, low), high)
        if high - low < _UNBOUNDED:
            gain, shift = (high - low) / 2, (high + low) / 2
        if readout == "spikes":
            gain, shift = 2 * gain, shift - gain
        rows.append((kind, outputs, low, high, gain, shift))
    return np.array(rows, _HEAD)


@inlined
def decode(heads: Array, outputs: Floats, actions: Array, column: int) -> None:
    """Fills a row of `actions`, from `column` on, for each row of `outputs`."""
    first = 0
    for position in range(len(heads)):
        head, target = heads[position], index(column + position)
        kind, options, low, high = head["kind"], head["outputs"], head["low"], head["high"]
        gain, shift = head["gain"], head["shift"]
        for row in range(len(outputs)):
            highest = outputs[row, index(first)]
            if kind == _CHOICE:
                for option in range(1, options):
                    highest = max(highest, outputs[row, index(first + option)])
                choice, is_later = 0, True  # Counted, since a branch would be mispredicted.
                for option in range(options - 1):
                    is_later &= outputs[row, index(first + option)] < highest
                    choice += is_later
                actions[row, target] = low + choice
            else:
                value = gain * highest + shift
                actions[row, target] = (
                    value > 0.5 if kind == _SWITCH else min(max(value, low), high)
                )
        first += options


@kernel
def _decode_rows(heads: Array, outputs: Floats, actions: Array) -> None:
    decode(heads, outputs, actions, 0)
