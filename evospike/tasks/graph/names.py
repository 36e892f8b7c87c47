"""Numbers the names of entities or relations. A name is the same from every source."""

import re
import unicodedata
from functools import cached_property
from typing import Any

import numpy as np

from evospike.support.checks import Array, read_only
from evospike.tasks.data import labels

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")


def key_of(name: Any) -> Any:
    """What names are compared by: a file's `"7"` is an array's `7`, though `"007"` is not."""
    if not isinstance(name, str):
        return name
    name = name.strip().replace("\N{NO-BREAK SPACE}", " ")
    return int(name) if _INTEGER.fullmatch(name) else unicodedata.normalize("NFC", name)


class Names:
    """Distinct names, each in its first spelling, and their numbers.

    Args:
        given: Names, which may repeat.
        as_spelled: Whether numbers that came as text are sorted as text.

    Attributes:
        array: The names, in the order of their numbers.
        given: The number of each name that was given, in the same shape.
    """

    def __init__(self, given: Array, as_spelled: bool = False) -> None:
        import pandas as pd

        spelling_of, spellings = pd.factorize(given.ravel())
        name_of, keys = pd.factorize(np.fromiter(map(key_of, spellings), object))
        names = spellings[np.unique(name_of, return_index=True)[1]]
        order = np.array(labels.sorting_order(names if as_spelled else keys))
        self.array = read_only(names[order])
        self.given = order.argsort()[name_of][spelling_of].reshape(given.shape)

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {key_of(name): number for number, name in enumerate(self.array)}

    def numbers(self, names: Array, kind: str) -> Array:
        """Each name's number. Errors call it a `kind`."""
        import pandas as pd

        places, distinct = pd.factorize(names)
        numbers = [self._numbers.get(key_of(name), -1) for name in distinct]
        if -1 in numbers:
            raise ValueError(f"the {kind} {distinct[numbers.index(-1)]!r} is not in the graph")
        return np.array(numbers, np.int64)[places]

    def places_in(self, stored: list[Any], kind: str) -> Array:
        """Where each name is in a genome's list of them, which must hold the same names."""
        if stored == labels.to_json(self.array):
            return np.arange(len(stored))
        theirs = labels.from_json(stored, "O", self.array)
        numbers = np.array([self._numbers.get(key_of(name), -1) for name in theirs])
        if not np.array_equal(np.sort(numbers), np.arange(len(self.array))):
            raise ValueError(f"this genome was evolved on other {kind} than this task has")
        return numbers.argsort()
