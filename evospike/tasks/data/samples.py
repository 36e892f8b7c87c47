"""Reads a user's samples, in any usual form, into one compact form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from evospike.checks import Array, Floats, as_array, require_memory

_FINEST_SPAN = 1e-5  # Relative to its size; float32 then tells about 100 values apart.


@dataclass(frozen=True)
class Samples:
    """Sequences of any lengths, end to end. A table's rows are sequences of one frame.

    Attributes:
        frames: (all frames, features).
        lengths: The frames of each sample.
        is_table: Whether the samples came without a time axis.
        columns: The features' names, if they came with any.
        blurred: A column whose variation float32 has lost, if there is one.
    """

    frames: Floats
    lengths: Array
    is_table: bool
    columns: list[str] | None = None
    blurred: str | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum(self.lengths) - self.lengths

    def take(self, rows: Array) -> "Samples":
        lengths = self.lengths[rows]
        shifts = self._starts[rows] - (np.cumsum(lengths) - lengths)
        frames = self.frames[np.arange(lengths.sum()) + shifts.repeat(lengths)]
        return Samples(frames, lengths, self.is_table, self.columns)

    def padded(self, rows: Array) -> Floats:
        """(frames, samples, features), where a short sample repeats its last frame."""
        if len(self.frames) == len(self):
            return self.frames[None, rows]
        lengths = self.lengths[rows]
        return self.frames[
            self._starts[rows] + np.minimum(np.arange(lengths.max())[:, None], lengths - 1)
        ]

    def matching(self, features: int, is_table: bool, columns: list[str] | None) -> "Samples":
        """These samples in the form of the training data: named columns are put in its order."""
        frames = self.frames
        if columns and self.columns and columns != self.columns:
            if odd := sorted(set(columns) ^ set(self.columns)):
                raise ValueError(
                    f"the columns {odd} are in either x or the training data, but not both"
                )
            frames = frames[:, [self.columns.index(name) for name in columns]]
        if (frames.shape[1], self.is_table) != (features, is_table):
            wanted = f"(samples, {features})" if is_table else f"(samples, steps, {features})"
            kind = "a table" if self.is_table else "sequences"
            raise ValueError(
                f"x must have shape {wanted}, but is {kind} of {frames.shape[1]} features"
            )
        return self if frames is self.frames else Samples(frames, self.lengths, is_table, columns)


def split_pairs(data: Any) -> tuple[list[Any], list[Any]]:
    """The samples and the targets of a torch data set, or any collection of (x, y) pairs."""
    if not is_pairs(data) and not isinstance(data, list | tuple):
        raise TypeError("y is missing; only a data set of (x, y) pairs needs none")
    indexed = hasattr(data, "__len__") and not hasattr(data, "__iter__")
    items = [data[row] for row in range(len(data))] if indexed else list(data)
    for row, item in enumerate(items):
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise TypeError(f"without y, each item must be an (x, y) pair, but item {row} is not")
    return [item[0] for item in items], [item[1] for item in items]


def is_pairs(data: Any) -> bool:
    """Whether `data` is a data set object rather than an array, a table or a list."""
    is_plain = hasattr(data, "shape") or isinstance(data, Sequence | Mapping)
    return not is_plain and hasattr(data, "__getitem__")


def read_samples(x: Any, name: str = "x") -> Samples:
    """Takes (samples, features), (samples, steps, ...), or a ragged list of (steps, ...)."""
    if is_pairs(x):
        x = split_pairs(x)[0]
    if isinstance(x, list | tuple) or (getattr(x, "ndim", 0) == 1 and x.dtype == object):
        return _read_each(list(x), name)
    columns, array = _columns(x), _numbers(x, name)
    if array.ndim < 2 or not array.size:
        raise ValueError(
            f"{name} must have shape (samples, features) or (samples, steps, features), "
            f"not {array.shape}"
        )
    steps = 1 if array.ndim == 2 else array.shape[1]
    frames = array.reshape(len(array) * steps, -1)
    return _checked([frames], np.full(len(array), steps), array.ndim == 2, columns, name)


def _read_each(items: list[Any], name: str) -> Samples:
    if not items:
        raise ValueError(f"{name} has no samples")
    columns, parts, dimensions = _columns(items[0]), [], set()
    for row, item in enumerate(items):
        if _columns(item) != columns:
            raise ValueError(f"sample {row} of {name} has other columns than sample 0")
        array = _numbers(item, f"sample {row} of {name}")
        if not array.ndim or not array.size:
            raise ValueError(f"sample {row} of {name} must be a row or a sequence, not {item!r}")
        parts.append(array.reshape(1 if array.ndim == 1 else len(array), -1))
        dimensions.add(array.ndim)
        if len(dimensions) > 1 or parts[-1].shape[1] != parts[0].shape[1]:
            raise ValueError(
                f"sample {row} of {name} has shape {array.shape}, unlike sample 0; only "
                "the steps may differ, in sequences of shape (steps, features)"
            )
    return _checked(
        parts, np.array([len(part) for part in parts]), dimensions == {1}, columns, name
    )


def _columns(x: Any) -> list[str] | None:
    """A DataFrame's columns, or the index of a Series that is one of its rows."""
    names = getattr(x, "columns", x.index) if hasattr(x, "iloc") else None
    return None if names is None else [str(name) for name in names]


def _numbers(x: Any, name: str) -> Array:
    if hasattr(x, "columns"):
        return np.stack(
            [_column(values, f"column {key!r} of {name}") for key, values in x.items()], axis=1
        )
    array = as_array(x.toarray() if hasattr(x, "toarray") else x, name)
    if array.dtype.names:
        raise TypeError(
            f"{name} holds raw events; bin them into frames first, as Tonic's ToFrame does"
        )
    if array.dtype.kind in "biuf":
        return array
    array = np.array(x, object)  # As a text array, one word would have turned every number to text.
    for position, item in np.ndenumerate(array):
        if item is not None and not isinstance(item, Real | np.bool_):
            raise TypeError(f"{name} must hold numbers, but has {item!r} at {position}")
    return array.astype(np.float64)


def _column(values: Any, name: str) -> Array:
    values = values.astype(object).infer_objects() if values.dtype.kind == "O" else values
    if values.dtype.kind not in "biuf" and not all(
        isinstance(item, Real) for item in values.dropna()
    ):
        raise TypeError(
            f"{name} is not numeric ({values.dtype}); drop it, or use pandas.get_dummies"
        )
    return values.to_numpy(np.float64, na_value=np.nan)


def _checked(
    parts: list[Array], lengths: Array, is_table: bool, columns: list[str] | None, name: str
) -> Samples:
    require_memory(8.0 * lengths.sum() * parts[0].shape[1], f"reading {name}", "use fewer samples")
    frames = np.empty((lengths.sum(), parts[0].shape[1]), np.float32)
    with np.errstate(over="ignore"):
        np.concatenate(parts, out=frames)
    if not np.isfinite(frames).all():
        frame, feature = np.argwhere(~np.isfinite(frames))[0].tolist()
        sample = np.cumsum(lengths).searchsorted(frame, "right")
        kind = "a missing value (NaN)" if np.isnan(frames[frame, feature]) else "an infinite value"
        column = repr(columns[feature]) if columns else feature
        raise ValueError(
            f"{name} has {kind} in column {column} of sample {sample}; fill or drop it"
        )
    low = np.min([part.min(axis=0) for part in parts], axis=0).astype(np.float64)
    span = np.max([part.max(axis=0) for part in parts], axis=0) - low
    lost = np.flatnonzero((span > 1e-12 * np.abs(low)) & (span < _FINEST_SPAN * np.abs(low)))
    blurred = None if not len(lost) else repr(columns[lost[0]] if columns else int(lost[0]))
    return Samples(frames, lengths, is_table, columns, blurred)
