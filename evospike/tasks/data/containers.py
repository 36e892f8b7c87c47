"""Goes through large containers a part at a time, so that none is ever copied dense as a whole."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from evospike.support.checks import Array, as_array
from evospike.tasks.tables import columns_of

MAX_SPARSE_VALUES = 10**11  # Zeros included. Brains get dense batches, so each one takes time.


def is_data_set(data: Any) -> bool:
    """Whether `data` is an object that gives (x, y) pairs, and no array, table or list."""
    if hasattr(data, "collect"):
        raise TypeError("a lazy frame holds no data yet; pass frame.collect()")
    is_plain = hasattr(data, "shape") or isinstance(data, Sequence | Mapping)
    return not is_plain and hasattr(data, "__getitem__")


def unzipped(data: Any, targets: list[Any]) -> Iterator[Any]:
    """The samples of a torch data set or any (x, y) pairs. Each one's target joins `targets`."""
    if not is_data_set(data) and not isinstance(data, list | tuple | Iterator):
        raise TypeError("y is missing; only a data set of (x, y) pairs needs none")
    indexed = hasattr(data, "__len__") and not hasattr(data, "__iter__")
    for row, item in enumerate(map(data.__getitem__, range(len(data))) if indexed else data):
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise TypeError(f"without y, each item must be an (x, y) pair, but item {row} is not")
        targets.append(item[1])
        yield item[0]


def slices(x: Any, most_values: int) -> Iterator[tuple[int, Any]]:
    """An array or a tensor, dense or sparse, in runs of samples, each with its first's number.

    Anything else comes whole.
    """
    shape = tuple(getattr(x, "shape", ()))
    if len(shape) < 2 or math.prod(shape) <= most_values or columns_of(x):
        yield 0, x
        return
    size, rows = max(1, most_values // math.prod(shape[1:])), _sparse_rows(x, shape)
    for first in range(0, shape[0], size):
        part = slice(first, first + size)
        yield first, x[part] if rows is None else rows[part].toarray().reshape(-1, *shape[1:])


def _sparse_rows(x: Any, shape: tuple[int, ...]) -> Any:
    """A sparse array or tensor as SciPy's, with a row for each sample; `None` for a dense one."""
    is_tensor = "sparse" in str(getattr(x, "layout", ""))
    if not is_tensor and not hasattr(x, "toarray"):
        return None
    if math.prod(shape) > MAX_SPARSE_VALUES:
        raise MemoryError(
            f"x of shape {shape} is too large: with its zeros it may have {MAX_SPARSE_VALUES:,} "
            "values; use fewer samples, steps or features"
        )
    from scipy.sparse import coo_array

    if is_tensor:
        listed = x.detach().cpu().to_sparse_coo().coalesce()
        if listed.dense_dim():
            return _sparse_rows(_without_dense_axes(listed), shape)
        x = coo_array((as_array(listed.values(), "x"), tuple(listed.indices().numpy())), shape)
    return x.reshape(shape[0], -1).tocsr()


def _without_dense_axes(tensor: Any) -> Any:
    """A torch tensor that is sparse along only its first axes, as SciPy's sparse array."""
    from scipy.sparse import coo_array

    values: Array = as_array(tensor.values(), "x")
    blocks, *inner = np.nonzero(values)
    places = (*tensor.indices().numpy()[:, blocks], *inner)
    return coo_array((values[blocks, *inner], places), tuple(tensor.shape))
