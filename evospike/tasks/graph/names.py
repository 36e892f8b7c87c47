"""Numbers the names of entities or relations. A name is the same from every source."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from evospike.checks import Array, read_only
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
    """

    def __init__(self, given: Iterable[Any], as_spelled: bool = False) -> None:
        spelled = {key_of(name): name for name in reversed(dict.fromkeys(given))}
        keys = labels.in_order(spelled)
        if as_spelled:
            keys = [key_of(name) for name in labels.in_order(spelled.values())]
        self._numbers = {key: number for number, key in enumerate(keys)}
        self.array = read_only(np.fromiter(map(spelled.get, keys), object, len(keys)))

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
