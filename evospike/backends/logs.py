"""What one seat's brains saw and did in their episodes."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from evospike.support.checks import Array, Floats, require_memory

_ROOM = 2**28  # Bytes, for one seat of a batch.
_INFO_BYTES = 500  # About those of a dict with a few numbers.


class Detail(IntEnum):
    """How much a log holds. Each level includes those before it."""

    NONE = 0
    ENDS = 1
    STEPS = 2
    INFOS = 3


class Request(NamedTuple):
    """What whoever plays a seat is to log, and the steps that must find room."""

    detail: Detail = Detail.NONE
    least_steps: int = 0

    def steps(self, episodes: int, values: int) -> int:
        """How many to keep of each episode, at so many values a step.

        Raises:
            MemoryError: If the least would not fit.
        """
        size = episodes * (4 * values + _INFO_BYTES * (self.detail == Detail.INFOS))
        remedy = "play fewer or shorter episodes, or read only final_observations"
        require_memory(size * self.least_steps, "the trace of these episodes", remedy)
        return self.least_steps or _ROOM // size * (self.detail >= Detail.STEPS)


class Log(NamedTuple):
    """Each array begins with (line-ups, cases). Steps that found no room are left out.

    Attributes:
        counts: The steps of each episode, or in a game the player's moves.
        ends: (..., inputs): the observation after the last.
        observations: (..., steps, inputs).
        actions: (..., steps, heads).
        infos: (..., steps), of objects. It has no steps where there are no infos.
    """

    counts: Array
    ends: Floats
    observations: Floats
    actions: Floats
    infos: Array

    @classmethod
    def joined(cls, parts: Sequence["Log"], axis: int) -> "Log":
        if len(parts) == 1:
            return parts[0]
        counts, ends, *traces = zip(*parts, strict=True)
        most = min((p.room for p in parts if p.counts.max() > p.room), default=2**31)
        padded = []
        for own in traces:
            steps = min(max(trace.shape[2] for trace in own), most)
            padded.append([resized(trace, steps, axis=2) for trace in own])
        return cls(*(np.concatenate(each, axis) for each in (counts, ends, *padded)))

    @property
    def room(self) -> int:
        """The most steps of an episode that it holds."""
        return self.observations.shape[2]


def resized(trace: Array, steps: int, axis: int) -> Array:
    """A trace that is cut to so many steps along an axis, or filled up with zeros."""
    shared = (*[slice(None)] * axis, slice(min(steps, trace.shape[axis])))
    if steps <= trace.shape[axis]:
        return trace[shared]
    shape = (*trace.shape[:axis], steps, *trace.shape[axis + 1 :])
    require_memory(
        float(np.prod(shape)) * trace.itemsize, "this trace", "use fewer or shorter cases"
    )
    longer = np.zeros(shape, trace.dtype)
    longer[shared] = trace
    return longer
