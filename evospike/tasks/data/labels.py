"""Class labels of any type, and their form in a genome's JSON."""

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from evospike.support.checks import Array, as_array


def read_labels(y: Any) -> Array:
    """A row of hashable labels, none missing."""
    if isinstance(y, dict) and len(y) == 1:  # A single column.
        (y,) = y.values()
    if isinstance(y, list | tuple):
        items = [item.item() if getattr(item, "shape", None) in ((), (1,)) else item for item in y]
        is_uniform = len(set(map(type, items))) == 1 and type(items[0]) in (
            bool,
            int,
            float,
            str,
            list,
        )
        labels = as_array(items, "y") if is_uniform else _objects(items)
        if labels.dtype.kind == "f" and type(items[0]) is int:  # No integer type holds them all.
            labels = _objects(items)
    else:
        labels = as_array(y, "y")
    if labels.dtype.kind == "T":  # NumPy's strings of any length, which may be missing.
        return read_labels(labels.tolist())
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1 or (
        labels.dtype == object and not all(isinstance(i, Hashable) for i in labels)
    ):
        raise ValueError(
            f"y of shape {labels.shape} must have one hashable label for each sample, or else a "
            "set, a list or a row of 0 and 1 for each"
        )
    if (missing := is_missing(labels)).any():
        raise ValueError(f"the label of sample {missing.argmax()} is missing")
    return labels


def is_missing(values: Array) -> Array:
    """Where values are NaN, `None` or the like."""
    if values.dtype.kind not in "OT":
        return values != values
    from pandas import isna

    return isna(values.astype(object))


def without_gaps(y: Any) -> tuple[Any, Array]:
    """An array, a list or a dict of columns without its missing rows, and which rows are left."""
    if isinstance(y, dict):
        is_given = ~np.all([is_missing(column) for column in y.values()], axis=0)
        y = {name: column[is_given] for name, column in y.items()}
    elif isinstance(y, list):
        is_given = ~is_missing(_objects(y))
        y = list(compress(y, is_given))
    else:
        is_given = ~is_missing(y).reshape(len(y), -1).all(axis=1)
        y = y[is_given]
    if not is_given.any():
        raise ValueError("no step of y has a label")
    return y, is_given


def numbers_of(labels: Array, classes: Array, where: str = "of y") -> Array:
    """Each label's place among the classes."""
    numbers, given = {label: n for n, label in enumerate(classes.tolist())}, labels.tolist()
    if unknown := [label for label in given if label not in numbers]:
        raise ValueError(f"the label {unknown[0]!r} {where} is not among the training labels")
    return np.array([numbers[label] for label in given], np.int64)


def distinct(labels: Array) -> Array:
    """The classes, in an order that does not depend on the samples'."""
    if labels.dtype != object:
        return np.unique(labels)
    classes = _objects([*set(labels)])
    return classes[sorting_order(classes)]


def sorting_order(labels: Array) -> list[int]:
    """The places of objects in sorted order, even if they cannot be compared."""
    items = labels.tolist()
    try:
        return sorted(range(len(items)), key=items.__getitem__)
    except TypeError:
        return sorted(range(len(items)), key=lambda place: repr(items[place]))


def to_json(classes: Array) -> list[Any]:
    if classes.dtype.kind in "mM":
        return classes.astype(np.int64).tolist()
    if classes.dtype.kind == "S":
        return [label.decode("latin-1") for label in classes.tolist()]
    return [_item_to_json(label) for label in classes.tolist()]


def from_json(stored: list[Any], dtype: str, known: Array) -> Array:
    """Objects that JSON cannot hold come back if they are among `known`, and else as text."""
    if np.dtype(dtype).kind == "S":
        stored = [label.encode("latin-1") for label in stored]
    if np.dtype(dtype).kind != "O":
        return np.array(stored, dtype)
    by_text = {repr(_item_to_json(label)): label for label in known}
    return _objects([by_text.get(repr(item), _item_from_json(item)) for item in stored])


def _item_to_json(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if type(label) is tuple:
        return [_item_to_json(part) for part in label]
    return label if type(label) in (bool, int, float, str) else {"text": str(label)}


def _item_from_json(item: Any) -> Any:
    if isinstance(item, list):
        return tuple(map(_item_from_json, item))
    return item["text"] if isinstance(item, dict) else item


def _objects(items: Sequence[Any]) -> Array:
    return np.fromiter(items, object, len(items))
