"""Frames that are mostly zero, such as spike trains, as lists of their other values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evospike.support.checks import Array, read_only


class Events:
    """Stands in for a read-only array (frames, features). Taking some frames gives them dense.

    A spike takes 2 bytes with up to 65,536 features, where SciPy's sparse arrays need 5.

    Attributes:
        starts: Where each frame's events begin, and then where the last frame's end.
        places: Each event's feature.
        values: Each event's value, or `None` if all are 1.
    """

    def __init__(self, starts: Array, places: Array, values: Array | None, features: int) -> None:
        self.starts, self.places = read_only(starts), read_only(places)
        self.values = None if values is None else read_only(values)
        self.shape = (len(starts) - 1, features)
        self.dtype = np.dtype(np.uint8) if values is None else values.dtype

    @classmethod
    def of(cls, frames: Array) -> "Events":
        count, features = frames.shape
        found = np.flatnonzero(frames != 0)
        starts = found.searchsorted(np.arange(count + 1) * features)
        firsts = (np.arange(count) * features).repeat(np.diff(starts))
        places = (found - firsts).astype(np.min_scalar_type(features - 1))
        values = narrowest(frames.ravel()[found])
        return cls(starts, places, None if (values == 1).all() else values, features)

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        """The parts' frames end to end."""
        starts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)]).cumsum()
        values = None
        if any(part.values is not None for part in parts):
            values = np.concatenate([part._all_values() for part in parts])
        places = np.concatenate([part.places for part in parts])
        return cls(starts, places, values, parts[0].shape[1])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, frames: Array) -> Array:
        """(*frames.shape, features)."""
        firsts, features = self.starts[frames.ravel()], self.shape[1]
        counts = self.starts[frames.ravel() + 1] - firsts
        events = np.arange(counts.sum()) + (firsts - (counts.cumsum() - counts)).repeat(counts)
        dense = np.zeros(frames.size * features, self.dtype)
        targets = (np.arange(frames.size) * features).repeat(counts) + self.places[events]
        dense[targets] = 1 if self.values is None else self.values[events]
        return dense.reshape(*frames.shape, features)

    def take(self, numbers: Any, axis: int) -> Any:
        """Some frames, or with an `axis` of 1, all features in another order."""
        if not axis:
            return self[numbers]
        places = np.argsort(numbers).astype(self.places.dtype)[self.places]
        return Events(self.starts, places, self.values, self.shape[1])

    def _all_values(self) -> Array:
        return np.ones(len(self.places), np.uint8) if self.values is None else self.values


def narrowest(values: Array) -> Array:
    """`values` in the narrowest type that holds them exactly. It may share their memory."""
    kinds = (np.uint8, np.float32, np.float64, np.complex128)
    kind = next((kind for kind in kinds if _holds(kind, values)), np.float64)
    return (values if kind is np.complex128 else values.real).astype(kind, copy=False)


def _holds(kind: type, values: Array) -> bool:
    if values.dtype == kind:
        return True
    if kind is np.complex128:
        return values.dtype.kind == "c"
    size = max(1, 2**16 // max(1, values[:1].size))
    blocks = (values[first : first + size] for first in range(0, len(values), size))
    with np.errstate(over="ignore", invalid="ignore"):
        return all((block.real.astype(kind) == block).all() for block in blocks)
