"""The rows that the stages of a tick work on. Each row holds one sample's state.

A stage takes a list of rows, a tile at a time: the rows of a tile share each load of a gene, and
the processor works on one while it waits for another.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from evospike.backends.kernel.code import Value, Variable, loop
from evospike.backends.kernel.compiler import WIDTH
from evospike.backends.kernel.memory import Ints

MOST_ROWS = 16  # That tick together, sharing each weight's trip from memory.
TILE = 4
ALL_LANES = 2**WIDTH - 1


class Row(NamedTuple):
    """An entry in the list of rows. To fill its last tile, the list repeats its last row."""

    start: Any  # In the memory.
    live: Any  # A bit for each lane that counts. In a repeat there is none.
    first: Any  # Where the row's inputs begin among `sources` and `values`.
    events: Any  # How many are listed there.


def tile_for(samples: int) -> int:
    return TILE if samples > TILE // 2 else 1


def tiles(rows: Ints, count: Value, tile: int) -> Iterator[list[Row]]:
    for first in loop(0, count, tile):
        yield [rows.record(Row, first + offset) for offset in range(tile)]


class Rows:
    """Writes the code that makes a list of rows.

    Args:
        first: Where row 0 begins in the memory.
        pitch: From one row to the next.
        seen: Where a row keeps the inputs that it has been shown.
    """

    def __init__(self, first: Value, pitch: Value, seen: Value) -> None:
        self._first, self._pitch, self._seen = first, pitch, seen
        self.table, self.count = Ints.local(MOST_ROWS * len(Row._fields)), Variable(0)

    def __iter__(self) -> Iterator[Row]:
        return (row for _, row in self.numbered())

    def numbered(self) -> Iterator[tuple[Value, Row]]:
        for position in loop(self.count.value):
            yield position, self.table.record(Row, position)

    def start_of(self, number: Any) -> Value:
        return self._first + number * self._pitch

    def clear(self) -> None:
        self.count.value = 0

    def add(self, number: Any, live: Any = ALL_LANES, first: Any = None, events: Any = 0) -> None:
        """Lists a row. Without `first`, its inputs are those that it has been shown."""
        start = self.start_of(number)
        first = start + self._seen if first is None else first
        self._put(self.count.value, Row(start, live, first, events))
        self.count.value += 1

    def fill_tile(self) -> None:
        count = self.count.value
        for position in loop(count, (count + (TILE - 1)) // TILE * TILE):
            self._put(position, self.table.record(Row, count - 1)._replace(live=0))

    def _put(self, position: Value, row: Row) -> None:
        for offset, field in enumerate(row):
            self.table[position * len(row) + offset] = field
