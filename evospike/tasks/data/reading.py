"""Reads a user's samples from any usual container, and loses none of their precision."""

import datetime
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import chain, islice, pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np

from evospike.support.checks import Array, as_array, require_memory
from evospike.support.precision import EXACT_IN_FLOAT64, exact
from evospike.tasks.data.containers import is_data_set, slices, unzipped
from evospike.tasks.data.samples import VALUES_AT_ONCE, Samples, column_order, stored
from evospike.tasks.tables import as_record, columns_of

TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


def read_pairs(x: Any, y: Any) -> tuple[Samples, Any]:
    """Read-only samples and their unread targets, from `x` and `y` or a data set of pairs."""
    if y is None:
        y = []
        return stored(_read_each(unzipped(x, y), "x")), y
    if is_data_set(x):
        raise TypeError("x is a data set with targets of its own, so y would be ignored; drop y")
    _check_alignment(x, y, "x", "y")
    return stored(read_in_parts(x)), list(y) if isinstance(y, Iterator) else y


def read_in_parts(x: Any, name: str = "x", row_size: int | None = None) -> Iterator[Samples]:
    """Takes (samples, features), (samples, steps, ...), or a ragged list of (steps, ...).

    Each part is small enough to copy, unless `x` is a frame. It may share memory with `x`.

    Args:
        x: The samples.
        name: What errors call them.
        row_size: If given, a single row of so many features may stand for a table.
    """
    if type(x) is np.ndarray and x.dtype.kind in "biuf" and x.size <= VALUES_AT_ONCE:
        return iter([_read_array(x, None, name, row_size)])  # Spares a small `predict` the rest.
    if is_data_set(x):
        return _read_each(unzipped(x, []), name)
    if isinstance(x, Iterator):
        first = list(islice(x, 1))
        if _has_nested_items(first):
            return _read_each(chain(first, x), name)
        x = [*first, *x]
    if _has_nested_items(x):
        return _read_each(x, name)
    return (
        _read_array(*named_numbers(part, name)[::-1], name, row_size, first)
        for first, part in slices(x, VALUES_AT_ONCE)
    )


def _read_array(
    x: Array, names: list[str] | None, name: str, row_size: int | None, first: int = 0
) -> Samples:
    """Errors count the samples from `first`."""
    if x.ndim == 1 and row_size:
        x = x[:, None] if row_size == 1 else x[None]
        names = names if x.shape[1] == len(names or ()) else None
    if x.ndim < 2 or not x.size:
        raise ValueError(
            f"{name} must have shape (samples, features) or (samples, steps, features), "
            f"not {x.shape}"
        )
    lengths = np.empty(len(x), np.int64)
    lengths.fill(steps := 1 if x.ndim == 2 else x.shape[1])
    return _checked(exact(x).reshape(len(x) * steps, -1), lengths, x.ndim == 2, names, name, first)


def _check_alignment(x: Any, y: Any, first: str, second: str) -> None:
    """Refuses pandas objects that would pair one way by position and another way by label."""
    are_labelled = hasattr(x, "iloc") and hasattr(y, "iloc") and len(x) == len(y)
    if are_labelled and not x.index.equals(y.index) and set(x.index) == set(y.index):
        raise ValueError(
            f"pairing {first} with {second} is ambiguous: their indexes hold the same labels in "
            f"another order; pass {second}.loc[{first}.index] to pair by label, or "
            f"{second}.to_numpy() to pair by position"
        )


def _has_nested_items(x: Any) -> bool:
    """Whether `x` is a list, or a row of objects, that holds one container for each sample."""
    if not isinstance(x, list | tuple):
        is_row = len(getattr(x, "shape", ())) == 1 and not hasattr(x, "detach")
        if not is_row or np.asarray(x).dtype != object:
            return False
    first: Any = next(iter(x), [])
    return isinstance(first, Mapping | list | tuple) or bool(getattr(first, "shape", ()))


def _read_each(items: Iterable[Any], name: str) -> Iterator[Samples]:
    """One container for each sample."""
    held: list[Array] = []
    first = size = 0

    def joined() -> Samples:
        lengths = np.array([len(frames) for frames in held])
        return _checked(np.concatenate(held), lengths, dimensions == 1, columns, name, first)

    for row, item in enumerate(items):
        what = f"sample {row} of {name}"
        if getattr(getattr(item, "dtype", None), "names", None) and item.ndim:
            raise TypeError(
                f"{what} holds raw events; bin them into frames first, as Tonic's ToFrame does"
            )
        names, array = named_numbers(item, what)
        if not array.ndim or not array.size:
            raise ValueError(f"{what} must be a row or a sequence, not {item!r}")
        frames = exact(array).reshape(1 if array.ndim == 1 else len(array), -1)
        if not row:
            columns, dimensions, features = names, array.ndim, frames.shape[1]
        elif names != columns:
            if not names or not columns:
                raise ValueError(f"{what} has other columns than sample 0")
            frames = frames[:, column_order(names, columns, what)]
        if (array.ndim, frames.shape[1]) != (dimensions, features):
            raise ValueError(
                f"{what} has shape {array.shape}, unlike sample 0; only "
                "the steps may differ, in sequences of shape (steps, features)"
            )
        if held and size + frames.size > VALUES_AT_ONCE:
            yield joined()
            held, first, size = [], row, 0
        held.append(frames)
        size += frames.size
    if not held:
        raise ValueError(f"{name} has no samples")
    yield joined()


def named_numbers(x: Any, name: str) -> tuple[list[str] | None, Array]:
    """The names along the last axis, if there are any, and the numbers."""
    if hasattr(x, "iloc") and x.ndim == 1:  # A row of a DataFrame.
        return [str(label) for label in x.index], _numbers(x, name)
    if hasattr(x, "iloc") and all(getattr(kind, "char", "O") in "fd" for kind in set(x.dtypes)):
        return [str(label) for label in x.columns], x.to_numpy()  # Far quicker than by column.
    columns = columns_of(as_record(x))
    if not columns:
        return None, _numbers(x, name)
    if isinstance(x, Mapping):  # The columns of a frame share their index.
        for (first, one), (second, other) in pairwise(columns):
            _check_alignment(one, other, f"{name}[{first!r}]", f"{name}[{second!r}]")
    arrays = [_column(values, f"column {label!r} of {name}") for label, values in columns]
    if len({array.shape for array in arrays}) > 1 or arrays[0].ndim > 1:
        raise ValueError(f"the columns of {name} must be single lists of one length")
    return [str(label) for label, _ in columns], np.stack(arrays, axis=-1)


def _column(values: Any, name: str) -> Array:
    try:
        return exact(_numbers(values, name))
    except TypeError as error:
        raise TypeError(
            f"{name} is not numeric; drop it, or use pandas.get_dummies ({error})"
        ) from None


def _numbers(x: Any, name: str) -> Array:
    """Times count in nanoseconds, and what is missing becomes NaN."""
    if hasattr(x, "toarray"):
        require_memory(x.dtype.itemsize * np.prod(x.shape, dtype=float), name, "use fewer samples")
        x = x.toarray()
    array = as_array(x, name)
    if array.dtype.kind in "mM":
        return _nanoseconds(array)
    # In a list, one fraction turns every integer into a float, and one word everything to text.
    is_rounded = isinstance(x, list | tuple) and array.dtype == np.float64
    if array.dtype.kind in "biuf" and not (is_rounded and (abs(array) >= EXACT_IN_FLOAT64).any()):
        return array
    items = array if array.dtype == object else np.array(x, object)
    pairs = np.empty(items.shape, complex)
    for position, item in np.ndenumerate(items):
        pairs[position] = _pair(item, name, position)
    return pairs if pairs.imag.any() else pairs.real


def _pair(item: Any, name: str, position: tuple[int, ...]) -> complex:
    """One value as `precision.exact` would give it."""
    if isinstance(item, float | np.bool_):
        return complex(item)
    if item is None or type(item).__name__ in ("NAType", "NaTType"):
        return np.nan
    if isinstance(item, TIMES):
        return complex(_nanoseconds(np.array([_numpy_time(item)]))[0])
    if not isinstance(item, Real | Decimal):
        raise TypeError(f"{name} must hold numbers, but has {item!r:.80} at {position}")
    item = int(item) if isinstance(item, Integral) else item
    nearest = float(Decimal(item) if isinstance(item, int) else item)  # Infinite if too large.
    is_rounded = EXACT_IN_FLOAT64 <= abs(nearest) < np.inf
    return complex(nearest, float(item - int(nearest)) if is_rounded else 0)


def _numpy_time(item: Any) -> Any:
    if hasattr(item, "to_numpy"):  # Those of pandas hold nanoseconds.
        return item.to_numpy()
    if getattr(item, "tzinfo", None):
        item = item.astimezone(datetime.UTC).replace(tzinfo=None)
    is_span = isinstance(item, datetime.timedelta | np.timedelta64)
    return np.timedelta64(item) if is_span else np.datetime64(item)


def _nanoseconds(times: Array) -> Array:
    """Since 1970, or of a duration. Beyond the years that int64 spans, they are rounded."""
    since = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    rounded = since / np.timedelta64(1, "s") * 1e9
    is_near = abs(rounded) < 9e18
    counts = np.where(is_near, since, 0 * since).astype("m8[ns]").view(np.int64)
    return np.where(is_near, exact(counts), rounded)


def _checked(
    frames: Array,
    lengths: Array,
    is_table: bool,
    columns: list[str] | None,
    name: str,
    first: int = 0,
) -> Samples:
    if frames.dtype == bool:
        frames = frames.view(np.uint8)
    # Two passes that need no memory, and that any NaN spoils.
    low, high = float(frames.real.min()), float(frames.real.max())
    if not -np.inf < low <= high < np.inf:
        frame, feature = np.argwhere(~np.isfinite(frames))[0].tolist()
        sample = first + np.cumsum(lengths).searchsorted(frame, "right")
        kind = "a missing value (NaN)" if np.isnan(frames[frame, feature]) else "an infinite value"
        column = repr(columns[feature]) if columns else feature
        raise ValueError(
            f"{name} has {kind} in column {column} of sample {sample}; fill or drop it"
        )
    return Samples(frames, lengths, is_table, columns, max(-low, high))
