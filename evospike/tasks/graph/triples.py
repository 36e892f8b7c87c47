"""Reads (head, relation, tail) triples, numbers and splits them, and gives entities codes."""

import os
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evospike.checks import Array, Floats, as_array, number
from evospike.tasks.data import labels
from evospike.tasks.task import Phase

COLUMNS = ("head", "relation", "tail")

_POWER_STEPS = 8


class Graph(NamedTuple):
    entities: Array
    relations: Array
    splits: dict[Phase, Array]  # Distinct, sorted rows of head, relation and tail numbers.


def read_rows(given: Any, name: str, width: int = 3) -> Array:
    """The first `width` of `COLUMNS`, as rows of Python objects."""
    columns = list(COLUMNS[:width])
    if isinstance(given, str | os.PathLike):
        lines = Path(given).expanduser().read_text("utf-8-sig").split("\n")
        name, given = f"{given}, split at tabs,", [line.split("\t") for line in lines if line]
    elif hasattr(given, "columns"):
        named = set(columns) <= set(given.columns)
        given = (given[columns] if named else given).to_numpy(object)
    rows = as_array(given, name).tolist() if hasattr(given, "shape") else list(given)
    if not rows:
        raise ValueError(f"{name} is empty")
    table = np.empty((len(rows), width), object)
    for place, row in enumerate(rows):
        row = row.tolist() if hasattr(row, "tolist") else row
        if not isinstance(row, list | tuple) or len(row) != width:
            raise ValueError(f"{name} must have rows of {columns}, but row {place} is {row!r:.80}")
        for column, item in enumerate(row):
            table[place, column] = item.item() if hasattr(item, "item") else item
    from pandas import isna

    if (missing := np.argwhere(isna(table))).size:
        raise ValueError(f"{name} has no {columns[missing[0, 1]]} in row {missing[0, 0]}")
    return table


def numbered(items: Array, known: Array, kind: str) -> Array:
    """Each item's place among the known ones."""
    places = {label: place for place, label in enumerate(known.tolist())}
    try:
        return np.array([places[item] for item in items], np.int64)
    except KeyError as error:
        raise ValueError(f"the {kind} {error} is not in the graph") from None


def read_graph(triples: Any, held_out: Mapping[Phase, Any], rng: np.random.Generator) -> Graph:
    """Each held-out phase is given as a share of `triples`, or as triples of its own."""
    tables: dict[Phase, Array] = {"training": read_rows(triples, "triples")}
    for phase, given in held_out.items():
        if given is not None and not isinstance(given, Real):
            tables[phase] = read_rows(given, phase)
    every = np.concatenate(list(tables.values()))
    entities, relations = labels.distinct(every[:, ::2].ravel()), labels.distinct(every[:, 1])
    splits: dict[Phase, Array] = {}
    for phase, table in tables.items():
        columns = map(numbered, table.T, (entities, relations, entities), COLUMNS)
        splits[phase] = np.unique(np.stack(list(columns), axis=1), axis=0)
    distinct, counts = np.unique(np.concatenate(list(splits.values())), axis=0, return_counts=True)
    if counts.max() > 1:
        head, relation, tail = distinct[counts.argmax()]
        raise ValueError(
            f"{(entities[head], relations[relation], entities[tail])} is in more than one of the "
            "training, validation and test triples; keep each triple in one"
        )
    total = len(splits["training"])
    for phase, given in held_out.items():
        if phase not in splits and given and (share := number(given, phase, 0, 0.9)):
            rest, count = splits["training"], max(1, round(share * total))
            if count >= len(rest):
                raise ValueError(f"{total} triples leave none for training; pass {phase}=0")
            is_held = rng.permutation(len(rest)) < count
            splits[phase], splits["training"] = rest[is_held], rest[~is_held]
    return Graph(entities, relations, splits)


def entity_codes(
    triples: Array, column: int, entities: int, dimensions: int, rng: np.random.Generator
) -> Floats:
    """(entities, dimensions): alike for entities that have alike links when they are in `column`.

    They are the leading singular vectors of the table of who has which link, with a mean square
    length of 1. An entity without such links gets zeros.
    """
    from scipy.sparse import csr_array

    owners = triples[:, column]
    links = np.unique(np.delete(triples, column, axis=1), axis=0, return_inverse=True)[1].ravel()
    table = csr_array((np.bincount(owners)[owners] ** -0.5, (owners, links)))
    table.resize(entities, table.shape[1])
    basis = rng.standard_normal((entities, min(2 * dimensions, entities)))
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(table @ (table.T @ basis)).Q
    squares, rotation = np.linalg.eigh(basis.T @ (table @ (table.T @ basis)))
    # The root of each singular value: between equal weight for all, and the table's own.
    codes = (basis @ rotation * np.abs(squares) ** 0.25)[:, ::-1][:, :dimensions]
    codes[np.bincount(owners, minlength=entities) == 0] = 0
    # Rounding lets entities with equal links tie exactly, and keeps a saved genome small.
    return np.round(codes / np.sqrt((codes**2).sum() / entities), 4)
