"""How a brain's outputs become actions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from evospike.backends.kernel.code import INT, Value, Variable, loop, when
from evospike.backends.kernel.compiler import compiled
from evospike.backends.kernel.memory import Doubles, Float32s
from evospike.model import ops
from evospike.support.checks import Array, Floats, as_array, whole

_CHOICE, _SWITCH, _DIAL = range(3)
_VAST = 1e300
_UNBOUNDED = 1e18  # A range this wide, such as up to the largest float32, stands for infinity.


@dataclass(frozen=True)
class Actions:
    """How a brain's outputs become a player's action.

    Make one with `discrete`, `binary` or `continuous`, and join two with `+`. An action has one
    number from each head, which is a choice, a switch or a continuous value.

    Attributes:
        heads: Each head's kind, count of outputs, and lowest and highest value.
    """

    heads: tuple[tuple[int, int, float, float], ...]

    @classmethod
    def discrete(cls, options: int, start: int = 0) -> "Actions":
        """Makes a choice among whole numbers, where the first of the highest outputs wins.

        Args:
            options: How many there are. Each takes one output.
            start: The number that the first output stands for.
        """
        options = whole(options, "options")
        return cls(((_CHOICE, options, float(start), float(start + options - 1)),))

    @classmethod
    def binary(cls, count: int) -> "Actions":
        """Makes `count` switches. Each is 1 where its output is in the upper half of its range."""
        return cls(((_SWITCH, 1, 0.0, 1.0),) * whole(count, "count"))

    @classmethod
    def continuous(cls, low: Any, high: Any) -> "Actions":
        """Makes a number for each pair of bounds, over which its output's range is stretched.

        A membrane's range is -1 to 1, and a spike rate's 0 to 1. Bounds that are infinite, or
        1e18 or more apart, only clip: the range then has a width of 2, around the value nearest 0.

        Args:
            low: The lowest value: one number, or an array that broadcasts with `high`.
            high: The highest value, in the same form.

        Raises:
            ValueError: If there are no bounds, or a low one is above its high one.
        """
        lows, highs = np.broadcast_arrays(as_array(low, "low"), as_array(high, "high"))
        if not lows.size or not (lows <= highs).all():
            raise ValueError(f"each low bound must be at most its high bound: {low!r}, {high!r}")
        pairs = zip(lows.flat, highs.flat, strict=True)
        return cls(tuple((_DIAL, 1, float(a), float(b)) for a, b in pairs))

    @classmethod
    def in_interface(cls, interface: Mapping[str, Any]) -> "Actions | None":
        """Gives the actions that a network's `interface` holds, or `None` if it has none."""
        heads = [
            (int(a), int(b), float(c), float(d)) for a, b, c, d in interface.get("actions", ())
        ]
        return cls(tuple(heads)) if heads else None

    def as_interface(self) -> dict[str, Any]:
        """Gives the JSON data that `in_interface` reads. A vast bound stands for infinity."""
        heads = [(a, b, max(c, -_VAST), min(d, _VAST)) for a, b, c, d in self.heads]
        return {"actions": heads}

    def __add__(self, other: "Actions") -> "Actions":
        return Actions(self.heads + other.heads)

    @cached_property
    def outputs(self) -> int:
        """The number of outputs that a brain needs for these actions."""
        return sum(head[1] for head in self.heads)

    @cached_property
    def are_whole(self) -> bool:
        """Whether every head gives a whole number, so that none is continuous."""
        return all(head[0] != _DIAL for head in self.heads)

    def check(self, outputs: int) -> None:
        """Raises `ValueError` unless these actions take this number of `outputs`."""
        if outputs != self.outputs:
            raise ValueError(f"these actions need {self.outputs} outputs, not {outputs}")

    def checked(self, rows: Array, legal: Array | None, who: str) -> Array:
        """Checks actions that no brain chose, and gives them with continuous ones clipped.

        Args:
            rows: The actions, of shape (rows, heads).
            legal: Flags of shape (rows, outputs) for the choices that are allowed, or `None`.
            who: What the error calls the player.

        Raises:
            ValueError: For a choice that does not exist, or that `legal` rules out.
        """
        first = 0
        for (kind, options, low, high), values in zip(self.heads, rows.T, strict=True):
            fits = (kind == _DIAL) | (values == values.round().clip(low, high))
            if not fits.all():
                raise ValueError(
                    f"{who} chose {values[~fits][0]:g}, which is not a whole number from {low:g} "
                    f"to {high:g}"
                )
            if legal is not None:
                flags = legal[:, first : first + options]
                is_barred = ~flags[np.arange(len(rows)), (values - low).astype(int)] & flags.any(1)
                if is_barred.any():
                    raise ValueError(
                        f"{who} chose {values[is_barred][0]:g}, which the action_mask rules out"
                    )
            first += options
        return rows.clip(*np.array(self.heads).T[2:])

    def decode(self, outputs: Array, readout: str, legal: Array | None = None) -> Array:
        """Turns a brain's outputs into actions.

        Args:
            outputs: An array of shape (..., outputs).
            readout: The network's `readout`, which decides the range of the outputs.
            legal: A flag for each output. A choice that is not legal is made only if none is.

        Returns:
            A float64 array of shape (..., heads).

        Raises:
            ValueError: For another number of outputs.
        """
        self.check(outputs.shape[-1])
        rows = np.array(outputs, np.float32, order="C").reshape(-1, outputs.shape[-1])
        if legal is not None:
            np.putmask(rows, ~legal, -np.inf)
        actions = np.empty((len(rows), len(self.heads)))
        _decode_rows().run(head_table(self, readout), len(self.heads), rows, *rows.shape, actions)
        return actions.reshape(*outputs.shape[:-1], len(self.heads))


class Decoder:
    """`Actions.decode` for one brain's steps, without the copies that a batch needs."""

    def __init__(self, actions: Actions, outputs: int, readout: str) -> None:
        actions.check(outputs)
        self._heads = head_table(actions, readout)

    def one(self, output: Floats, legal: Array | None) -> Array:
        """The action for a C-contiguous array of just these float32 outputs."""
        if legal is not None:
            output = np.where(legal, output, np.float32(-np.inf))
        action = np.empty(heads := len(self._heads))
        _decode_rows().run(self._heads, heads, output, 1, 0, action)
        return action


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
    return np.array(rows, np.float64)


def decode(
    heads: Doubles, count: Value, output: Callable[[Value], Value]
) -> Iterator[tuple[Value, Value]]:
    """Writes the code that gives each head's number and action. Outputs may be vectors."""
    first = Variable(0)
    for head in loop(count):
        kind, options, low, high, gain, shift = (heads[6 * head + field] for field in range(6))
        highest = Variable(output(first.value))
        level = gain * highest.value + shift
        clipped = ops.clip(level, low, high)
        action = Variable(ops.where(kind == _SWITCH, level > 0.5, clipped))
        with when(kind == _CHOICE):
            action.value = low
            for option in loop(1, options.to(INT)):
                rival = output(first.value + option)
                action.value = ops.where(rival > highest.value, low + option, action.value)
                highest.value = ops.maximum(highest.value, rival)
        yield head, action.value
        first.value += options.to(INT)


@compiled
def _decode_rows(
    heads: Doubles, count: Value, outputs: Float32s, rows: Value, width: Value, actions: Doubles
) -> None:
    for row in loop(rows):
        for head, action in decode(heads, count, outputs.at(row * width).__getitem__):
            actions[row * count + head] = action
