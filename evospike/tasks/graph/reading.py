"""Reads rows of head, relation and tail from files, tables, arrays and lists, all alike."""

import csv
import io
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evospike.support.checks import Array, as_array
from evospike.tasks.tables import as_record, columns_of

COLUMNS = ("head", "relation", "tail")

_SEPARATORS = "\t;|, "  # Those first that names are least likely to hold.
_QUOTED = re.compile(r'^ *"((?:[^"]|"")*)" *$')
_HEADINGS = {
    heading: column
    for column, headings in {
        "head": "head h subject s source src from",
        "relation": "relation r rel predicate p edge type",
        "tail": "tail t object o target dst to",
    }.items()
    for heading in headings.split()
}


def checked_order(order: Any) -> tuple[str, ...] | None:
    """The user's order of the columns, in the words of `COLUMNS`."""
    if order is None:
        return None
    words = order.replace(",", " ").split() if isinstance(order, str) else list(order)
    columns = tuple(_HEADINGS.get(str(word).lower(), "") for word in words)
    if sorted(columns) != sorted(COLUMNS):
        raise ValueError(f"order must name each of {COLUMNS} once, not {order!r}")
    return columns


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def read_rows(
    given: Any,
    name: str,
    width: int = 3,
    order: Sequence[str] | None = None,
    encoding: str = "utf-8",
) -> Array:
    """Rows of the first `width` of `COLUMNS`, as Python objects. Text loses its padding.

    Args:
        given: A path, a table with named columns, an array or a list of rows.
        name: What errors call it.
        width: 3 for triples, or 2 for pairs of head and relation.
        order: What the columns hold, if no header says so. By default they are in the usual
            order, and triples that seem to be in another are refused.
        encoding: That of a file.
    """
    wanted, is_file = COLUMNS[:width], is_path(given)
    if is_file:
        name, headings, cells = os.fspath(given), None, _file_cells(given, encoding, width)
    else:
        headings, cells = _cells(given, name)
    is_blank = _clean(cells)
    rows = np.flatnonzero(~is_blank.all(axis=1))
    if not len(rows):
        raise ValueError(f"{name} is empty")

    def place(row: int) -> str:
        return f"line {row + 1}" if is_file else f"row {row}"

    columns = _named(headings or [], wanted)
    if columns is None:
        columns, rows = _below_header(cells, is_blank, rows, wanted)
    if columns is None:
        if np.count_nonzero(is_used := ~is_blank.all(axis=0)) == width:
            cells, is_blank = cells[:, is_used], is_blank[:, is_used]
        _check_width(cells, is_blank, wanted, name, place)
    elif order and [wanted[index] for index in np.argsort(columns)] != list(order):
        raise ValueError(f"the header of {name} contradicts order={tuple(order)}; leave order out")
    chosen = rows[:, None], columns or [(order or COLUMNS).index(column) for column in wanted]
    if not len(rows):
        raise ValueError(f"{name} is empty but for its header")
    if (missing := np.argwhere(is_blank[chosen])).size:
        raise ValueError(f"{name} has no {wanted[missing[0, 1]]} in {place(rows[missing[0, 0]])}")
    table = cells[chosen]
    if columns is None and width == len(COLUMNS):
        if not order:
            _check_order(table, name)
        if is_file:
            _check_first_row(table, f"{place(rows[0])} of {name}")
    return table


def _file_cells(path: Any, encoding: str, width: int) -> Array:
    """A row for each line of the file, with every cell as text."""
    import pandas as pd

    try:
        text = Path(path).expanduser().read_text(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ValueError(
            f"{path} is not {encoding} in line {line}; say what it is, as in encoding='cp1252'"
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"{path} is not {encoding} text in line {line}; pass its encoding=")
    lines = [line for line in text[: 2**16].split("\n") if line.strip()][:100]
    if not lines:
        return np.empty((0, width), object)
    # The first separator that divides most lines, or failing that, the one that divides any.
    divided = {mark: sum(mark in line for line in lines) / len(lines) for mark in _SEPARATORS}
    separator = max(divided, key=lambda mark: min(divided[mark], 0.5))
    count = max(width, *(line.count(separator) + 1 for line in lines))
    try:
        cells = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            names=range(count),
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            # Between tabs, a quote is mostly part of a name, as in "Paris"@fr.
            quoting=csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL,
        ).to_numpy(object, copy=True)
    except pd.errors.ParserError as error:
        raise ValueError(f"{path} has a stray quote or separator: {error}") from None
    if '"' in text and separator == "\t":
        return np.frompyfunc(_unquoted, 1, 1)(cells)
    if '"' in text:
        for row, line_cells in enumerate(cells):
            if any("\n" in cell for cell in line_cells):
                raise ValueError(f"{path} has a quote in line {row + 1} that does not close")
    return cells


def _unquoted(cell: str) -> str:
    return quoted[1].replace('""', '"') if (quoted := _QUOTED.match(cell)) else cell


def _cells(given: Any, name: str) -> tuple[list[Any] | None, Array]:
    """The columns' names, if there are any, and a new table of objects."""
    if columns := columns_of(given):
        headings, parts = zip(*columns, strict=True)
        lists = [part.to_list() if hasattr(part, "to_list") else _items(part) for part in parts]
        if len(set(map(len, lists))) > 1:
            raise ValueError(f"the columns of {name} differ in length")
        return list(headings), np.stack([np.fromiter(part, object) for part in lists], axis=1)
    if hasattr(given, "shape") and (array := as_array(given, name)).ndim == 2:
        return None, array.astype(object)
    rows = [*map(as_record, given)]
    if rows and all(isinstance(row, Mapping) for row in rows):
        return _cells({key: [row.get(key) for row in rows] for key in rows[0]}, name)
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
    for place, row in enumerate(rows):
        if not isinstance(row, list | tuple) or len(row) not in (0, len(rows[0])):
            raise ValueError(f"{name} must be a list of equal rows, but row {place} is {row!r:.80}")
    width = len(rows[0]) if rows else 0
    items = (item for row in rows for item in row or [None] * width)
    return None, np.fromiter(items, object).reshape(len(rows), width)


def _items(column: Any) -> list[Any]:
    return column.tolist() if hasattr(column, "tolist") else list(column)


def _clean(cells: Array) -> Array:
    """Makes each cell a plain name, in place, and gives which are blank."""
    import pandas as pd

    cells[...] = np.frompyfunc(_plain, 1, 1)(cells)
    return pd.isna(cells)


def _plain(cell: Any) -> Any:
    if type(cell) is not str and hasattr(cell, "item"):
        cell = cell.item()
    return cell.strip() or None if isinstance(cell, str) else cell


def _named(headings: Any, wanted: Sequence[str]) -> list[int] | None:
    """Where each wanted column is, if the headings say so beyond doubt."""
    words = [str(heading).strip().lower() for heading in headings]
    meanings = [_HEADINGS.get(word.replace(" ", "_").split("_")[0]) for word in words]
    for names in (words, meanings):
        if all(names.count(column) == 1 for column in wanted):
            return [names.index(column) for column in wanted]
    # Of three columns, two that are named in full leave no doubt about the third.
    meanings = [
        meaning if len(word) > 2 else None for word, meaning in zip(words, meanings, strict=True)
    ]
    if len(words) == len(set(meanings)) == len(wanted) == len(COLUMNS):
        return [meanings.index(column if column in meanings else None) for column in wanted]
    return None


def _below_header(
    cells: Array, is_blank: Array, rows: Array, wanted: Sequence[str]
) -> tuple[list[int] | None, Array]:
    """The columns that a header names, and the rows below it. Titles may stand above it."""
    first = np.argmax(np.count_nonzero(~is_blank[rows], axis=1) >= len(wanted))
    header, below = cells[rows[first]], rows[first + 1 :]
    columns = _named(header, wanted)
    # A real triple may read like a header, but then its names turn up again.
    if columns and set(header[columns]).isdisjoint(cells[below[:, None], columns].ravel()):
        return columns, below
    return None, rows


def _check_width(
    cells: Array, is_blank: Array, wanted: Sequence[str], name: str, place: Callable[[int], str]
) -> None:
    is_odd = ~is_blank[:, len(wanted) :].all(axis=1) | (cells.shape[1] < len(wanted))
    if is_odd.any():
        row = int(is_odd.argmax())
        raise ValueError(
            f"{name} must have rows of {list(wanted)}, or a header that names them, but "
            f"{place(row)} is {cells[row, ~is_blank[row]].tolist()!r:.80}"
        )


def _check_order(table: Array, name: str) -> None:
    """Refuses triples whose middle column looks like entities, and another like relations."""
    import pandas as pd

    numbers, names = pd.factorize(table.ravel())
    first, middle, last = (np.bincount(numbers[i::3], minlength=len(names)) > 0 for i in range(3))

    def overlap(one: Array, other: Array) -> float:
        return (one & other).sum() / (one | other).sum()

    ends = overlap(first, last)
    for few, other, order in (
        (last, first, ("head", "tail", "relation")),
        (first, last, ("relation", "head", "tail")),
    ):
        shares_names = middle.sum() > 2 * few.sum() and overlap(middle, other) > ends + 0.2
        if shares_names or (middle.sum() > max(30, 5 * few.sum()) and ends < 0.5):
            raise ValueError(
                f"{name} would have {middle.sum():,} relations in {len(table):,} triples, though "
                f"another column has only {few.sum():,} names; pass order={order} if that is how "
                f"its columns run, or order={COLUMNS} to read it as it is"
            )


def _check_first_row(table: Array, place: str) -> None:
    """Refuses a header in unknown words: the only row of its relation, where all others repeat."""
    first, rest = set(table[0]), table[1:]
    is_apart = first.isdisjoint(rest[:, 1]) and first.isdisjoint(rest[:, ::2].ravel())
    if is_apart and len(rest) >= 10 * max(1, len(set(rest[:, 1]))):
        raise ValueError(
            f"{place} looks like a header, {table[0].tolist()}; name the columns {COLUMNS}, or if "
            "it is a triple, move it further down"
        )
