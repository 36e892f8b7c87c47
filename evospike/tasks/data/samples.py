"""Samples in one compact form, at the precision in which they came."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from evospike.support.checks import Array, read_only, require_memory
from evospike.tasks.data.events import Events, narrowest

VALUES_AT_ONCE = 2**22  # The most that one block of work holds.

_SPARSE = 0.15  # With a larger share of non-zero values, events save too little to pay.


class Samples:
    """Sequences of any lengths. A table's rows are sequences of one frame.

    Samples never change, so a selection shares its memory with the whole.

    Attributes:
        store: (frames, features), of these samples and perhaps of others. Its numbers are of any
            type, or the pairs that `precision.exact` makes. Large sparse data are `Events`.
        starts: Each sample's first frame in `store`.
        lengths: The frames of each sample.
        is_table: Whether the samples came without a time axis.
        columns: The features' names, if they came with any.
        largest: No value in `store` is further from zero.
    """

    def __init__(
        self,
        store: Array | Events,
        lengths: Array,
        is_table: bool,
        columns: list[str] | None,
        largest: float,
    ) -> None:
        self.store, self.lengths = store, lengths
        self.starts = np.arange(len(store)) if is_table else lengths.cumsum() - lengths
        self.is_table, self.columns, self.largest = is_table, columns, largest

    def __len__(self) -> int:
        return len(self.lengths)

    def __deepcopy__(self, memo: Any) -> "Samples":
        return self

    @property
    def features(self) -> int:
        return self.store.shape[1]

    @property
    def frames(self) -> Array:
        """The samples end to end, as a new read-only array: (all frames, features)."""
        return read_only(self.joined(slice(None)).real)

    def take(self, rows: Array) -> "Samples":
        some = copy(self)
        some.starts, some.lengths = read_only(self.starts[rows]), read_only(self.lengths[rows])
        return some

    def cut(self, rows: Array, firsts: Array, stops: Array) -> "Samples":
        """A part of each of these sequences: its frames from `firsts` up to `stops`."""
        parts = copy(self)
        parts.starts = read_only(self.starts[rows] + firsts)
        parts.lengths = read_only(stops - firsts)
        return parts

    def joined(self, rows: Array | slice) -> Array:
        """Some samples end to end: (their frames, features)."""
        starts, lengths = self.starts[rows], self.lengths[rows]
        shifts = starts - (lengths.cumsum() - lengths)
        return self.store[np.arange(lengths.sum()) + shifts.repeat(lengths)]

    def padded(self, rows: Array | slice) -> Array:
        """(frames, samples, features), where a short sample repeats its last frame."""
        if self.is_table:
            return self.store.take(self.starts[rows], axis=0)[None]
        lengths = self.lengths[rows]
        steps = np.minimum(np.arange(lengths.max())[:, None], lengths - 1)
        return self.store.take(self.starts[rows] + steps, axis=0)

    def blocks(self) -> Iterator[slice]:
        """All rows, in runs that are small enough to copy."""
        size = max(1, VALUES_AT_ONCE // (int(self.lengths.max()) * self.features))
        return (slice(first, first + size) for first in range(0, len(self), size))

    def matching(self, features: int, is_table: bool, columns: list[str] | None) -> "Samples":
        """These samples in the form of the training data: named columns are put in its order."""
        samples = self
        if columns and self.columns and columns != self.columns:
            samples = copy(self)
            samples.store = self.store.take(column_order(self.columns, columns, "x"), axis=1)
            samples.columns = columns
        if (samples.features, self.is_table) != (features, is_table):
            wanted = f"(samples, {features})" if is_table else f"(samples, steps, {features})"
            kind = "a table" if self.is_table else "sequences"
            raise ValueError(
                f"x must have shape {wanted}, but is {kind} of {self.features} features"
            )
        return samples


def stored(parts: Iterable[Samples]) -> Samples:
    """The parts as one read-only copy, which no edit of the user's array reaches.

    It takes the narrowest type that holds the values exactly, and is kept as events if it is large
    and mostly zero. So equal data are stored alike, however they came.
    """
    blocks: list[Any] = []
    lengths, non_zero, size, largest = [], 0, 0, 0.0
    for part in parts:
        frames: Any = part.store
        count = int(np.count_nonzero(frames != 0))
        blocks.append(Events.of(frames) if count <= _SPARSE * frames.size else narrowest(frames))
        lengths.append(part.lengths)
        non_zero, size, largest = non_zero + count, size + frames.size, max(largest, part.largest)
    if size > VALUES_AT_ONCE and non_zero <= _SPARSE * size:
        store: Any = Events.joined([b if isinstance(b, Events) else Events.of(b) for b in blocks])
    else:
        store = _dense(blocks)
    samples = Samples(store, np.concatenate(lengths), part.is_table, part.columns, largest)
    return samples.take(np.arange(len(samples)))


def _dense(blocks: list[Any]) -> Array:
    """Joins the blocks, and frees each once it is copied."""
    shape, kind = (
        (sum(map(len, blocks)), blocks[0].shape[1]),
        np.result_type(*{b.dtype for b in blocks}),
    )
    require_memory(kind.itemsize * shape[0] * shape[1], "a copy of x", "use fewer samples")
    store, stop = np.empty(shape, kind), shape[0]
    while blocks:
        block = blocks.pop()
        frames = block[np.arange(len(block))] if isinstance(block, Events) else block
        store[stop - len(block) : stop], stop = frames, stop - len(block)
    return read_only(store)


class Split(NamedTuple):
    samples: Samples
    targets: Array  # Class numbers, rows of 0 and 1, or rows of values; see `series` for steps.

    def take(self, rows: Array) -> "Split":
        return Split(self.samples.take(rows), read_only(self.targets[rows]))

    def __deepcopy__(self, memo: object) -> "Split":
        return self  # It never changes.


def column_order(given: Sequence[str], wanted: Sequence[str], name: str) -> list[int]:
    """Where each of the training data's columns is among those given."""
    if odd := sorted(set(given) ^ set(wanted)):
        raise ValueError(
            f"the columns {odd!s:.200} are in either {name} or the training data, not both"
        )
    if repeated := [c for c, count in (Counter(given) | Counter(wanted)).items() if count > 1]:
        raise ValueError(
            f"the columns of {name} are ambiguous: {repeated[0]!r} names more than one, and they "
            "are not in the order of the training data; give each column its own name"
        )
    places = {column: place for place, column in enumerate(given)}
    return [places[column] for column in wanted]
