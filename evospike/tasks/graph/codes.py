"""Gives each entity a code that reflects its links, and keeps codes in a genome's JSON."""

import base64
from typing import Any

import numpy as np

from evospike.support.checks import Array, Floats

_POWER_STEPS = 8
_ROWS_IN_CACHE = 1024
_LONGEST_LIST = 2**16  # More numbers than this are packed.


def entity_codes(
    triples: Array, column: int, entities: int, dimensions: int, rng: np.random.Generator
) -> Floats:
    """(entities, dimensions): alike for entities that have alike links when they are in `column`.

    They are the leading singular vectors of the table of who has which link, with a mean square
    length of 1. An entity without such links gets zeros.
    """
    from scipy.sparse import csr_array
    from threadpoolctl import threadpool_limits

    owners = triples[:, column]
    first, second = np.delete(triples, column, axis=1).T
    links = np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
    shares = 1 / np.bincount(owners)[owners]
    # Most links of a large graph have one owner, whom they make alike only to itself.
    is_shared = np.bincount(links)[links] > 1
    own = np.bincount(owners, shares * ~is_shared, entities)[:, None]
    links = np.unique(links[is_shared], return_inverse=True)[1]
    entries = (shares[is_shared] ** 0.5, (owners[is_shared], links))
    table = csr_array(entries, (entities, links.max(initial=0) + 1))

    def times_likeness(vectors: Array) -> Array:
        product = table @ (table.T @ vectors)
        for rows in _blocks(entities):
            product[rows] += own[rows] * vectors[rows]
        return product

    basis = rng.standard_normal((entities, min(2 * dimensions, entities)))
    with threadpool_limits(1):  # On a busy machine, threads would wait at every small block.
        for _ in range(_POWER_STEPS):
            basis = _orthonormal(times_likeness(basis))
        basis = _orthonormal(basis)  # A second pass removes the rounding errors of the first.
        squares, rotation = np.linalg.eigh(basis.T @ times_likeness(basis))
    # The root of each singular value: between equal weight for all, and the table's own.
    codes = basis @ (rotation * np.abs(squares) ** 0.25)[:, ::-1][:, :dimensions]
    codes[np.bincount(owners, minlength=entities) == 0] = 0
    # Rounding lets entities with equal links tie exactly, and keeps a saved genome small.
    return np.round(codes / np.sqrt((codes**2).sum() / entities), 4)


def _orthonormal(columns: Array) -> Array:
    """Keeps the span, and works in place. Unlike QR, it stays quick beyond the cache."""
    squares, rotation = np.linalg.eigh(columns.T @ columns)
    squares[squares < 1e-13 * squares.max()] = np.inf  # What is only rounding becomes zero.
    # Rotating back makes the result independent of the signs that rounding gives the rotation.
    whitening = rotation / np.sqrt(squares) @ rotation.T
    for rows in _blocks(len(columns)):
        columns[rows] @= whitening
    return columns


def _blocks(rows: int) -> list[slice]:
    return [slice(first, first + _ROWS_IN_CACHE) for first in range(0, rows, _ROWS_IN_CACHE)]


def to_json(codes: Array) -> Any:
    """Rows of numbers; or for a large graph, one text that holds them as float16 in base64."""
    if codes.size <= _LONGEST_LIST:
        return codes.tolist()
    return base64.b64encode(codes.astype("<f2").tobytes()).decode()


def from_json(stored: Any, entities: int) -> Floats:
    """(entities, dimensions)."""
    if isinstance(stored, str):
        stored = np.frombuffer(base64.b64decode(stored), "<f2")
    return np.array(stored, np.float32).reshape(entities, -1)
