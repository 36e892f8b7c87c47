"""Targets that give each sample any number of labels: a matrix of 0 and 1, or sets or lists."""

from typing import Any, Literal, NamedTuple

import numpy as np

from evospike.support.checks import Array, as_array
from evospike.tasks.data import labels
from evospike.tasks.tables import columns_of

Form = Literal["label", "one-hot", "matrix", "sets", "lists"]  # In which labels come and go.


class LabelSets(NamedTuple):
    form: Form
    classes: Array
    matrix: Array  # (samples, classes), of 0 and 1.
    is_named: bool  # Whether the classes came with names, and not just as columns.


def read_label_sets(y: Any, known: Form | None = None) -> LabelSets | None:
    """`None` if `y` has a single label for each sample.

    Args:
        y: The targets.
        known: The form of the training targets, which settles what these alone might not.
    """
    y = y.toarray() if hasattr(y, "toarray") else y
    columns = columns_of(y)
    if columns and len(columns) > 1:
        matrix = np.stack([as_array(column, "y") for _, column in columns], axis=1)
        return _from_matrix(matrix, labels.read_labels([name for name, _ in columns]))
    rows = y if isinstance(y, list | tuple) else as_array(y, "y")
    if getattr(rows, "ndim", 1) != 1:
        return _from_matrix(as_array(rows, "y")) if np.shape(rows)[1:] not in ((), (1,)) else None
    if not len(rows) or not all(map(_is_collection, rows)):
        return None
    sizes, has_sets = set(map(len, rows)), any(isinstance(row, set) for row in rows)
    if has_sets or len(sizes) > 1 or known in ("sets", "lists"):
        return _from_collections(rows, "sets" if has_sets else "lists")
    return None if sizes == {1} else _from_matrix(as_array(list(rows), "y"))


def in_form(matrix: Array, classes: Array, form: Form) -> Any:
    """Rows of booleans, one for each class, as the user gave such targets."""
    if form in ("sets", "lists"):
        return [(set if form == "sets" else list)(classes[row].tolist()) for row in matrix]
    return matrix.astype(np.int64)


def _is_collection(row: Any) -> bool:
    """Tuples and frozen sets are hashable, and so are single labels."""
    return isinstance(row, list | set) or len(getattr(row, "shape", ())) > 0


def _from_matrix(matrix: Array, names: Array | None = None) -> LabelSets:
    if matrix.ndim != 2:
        raise ValueError(f"y must have a label or a row for each sample, not shape {matrix.shape}")
    flags = np.where(labels.is_missing(matrix), -1, matrix) if matrix.dtype == object else matrix
    if (is_odd := (flags != 0) & (flags != 1)).any():
        sample, column = np.argwhere(is_odd)[0].tolist()
        raise ValueError(
            f"y has several columns, which must each hold 0 or 1, but sample {sample} has "
            f"{matrix.item(sample, column)!r}; give several labels a sample as sets, and a "
            'label for each step of a sequence with answer="each"'
        )
    if names is not None and len(labels.distinct(names)) < len(names):
        raise ValueError("two columns of y share a name; give each label its own")
    flags, classes = flags.astype(np.int8), np.arange(matrix.shape[1]) if names is None else names
    form: Form = "one-hot" if (flags.sum(axis=1) == 1).all() else "matrix"
    return LabelSets(form, classes, flags, names is not None)


def _from_collections(rows: Any, form: Form) -> LabelSets:
    listed = [label for row in rows for label in row]
    given = labels.read_labels(listed) if listed else np.zeros(0, np.int64)
    classes, samples = labels.distinct(given), np.arange(len(rows)).repeat([*map(len, rows)])
    matrix = np.zeros((len(rows), len(classes)), np.int8)
    matrix[samples, labels.numbers_of(given, classes)] = 1
    if matrix.sum() < len(listed):
        sample = (matrix.sum(axis=1) < np.bincount(samples, minlength=len(rows))).argmax()
        raise ValueError(
            f"sample {sample} of y repeats a label; rows of 0 and 1 must be equally long, and a "
            'label for each step of a sequence needs answer="each"'
        )
    return LabelSets(form, classes, matrix, True)
