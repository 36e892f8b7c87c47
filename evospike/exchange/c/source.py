"""The parts of a C file. A table or a helper joins it only once code uses it."""

from collections.abc import Callable
from functools import cache

import numpy as np

from evospike.exchange.c.helpers import HELPERS
from evospike.exchange.c.text import Lines, Names, array, block, comment, literal, unsigned
from evospike.support.checks import Array

Lookup = Callable[[str], str]  # From an index to the value there, both as C.


class Struct:
    """The state, or a layer's part of it.

    Attributes:
        rests: What a reset must do once all is zero.
    """

    def __init__(self, path: str) -> None:
        self._path, self._names = path, Names()
        self.members: Lines = []
        self.rests: Lines = []

    def add(self, kind: str, name: str, shape: tuple[int, ...], note: str = "") -> str:
        """Declares a member, and gives the C that reaches it."""
        name, sides = self._names.new(name), "".join(f"[{side}]" for side in shape)
        self.members.append(" ".join([f"{kind} {name}{sides};", *(comment(note) if note else ())]))
        return self._path + name


class Source:
    """Every name in it begins with `prefix`, so that one program can hold several networks."""

    def __init__(self, prefix: str) -> None:
        self.prefix, self.state, self._names = prefix, Struct("state->"), Names()
        self.declarations: Lines = []  # The public ones that follow the state's.
        self.tables: Lines = []
        self.functions: Lines = []
        self.helpers: dict[str, Lines] = {}

    def macro(self, name: str) -> str:
        return f"{self.prefix.upper()}_{name}"

    def table(self, name: str, values: Array, kind: str = "float") -> Lookup:
        """Constants of a C type, or for `"whole"` of the narrowest. Equal ones take no room."""
        values = np.ravel(values)
        if (values == values[0]).all():
            return lambda _: literal(values[0], kind)
        kind = unsigned(int(values.max())) if kind == "whole" else kind
        declared = self._declared(name, values, kind)
        return lambda index: f"{declared()}[{index}]"

    def packed(self, name: str, weights: Array, bits: int, scale: float) -> Lookup:
        """Weights that are whole multiples of `scale`, at so many bits each."""
        stored = (np.rint(weights / scale).ravel() + (2 ** (bits - 1) - 1)).astype(np.uint8)
        flags = np.unpackbits(stored[:, None], axis=1, count=bits, bitorder="little")
        data = np.append(np.packbits(flags, bitorder="little"), 0)  # Reads take two bytes.
        declared = self._declared(name, data, "uint8_t")
        return lambda index: self.call("unpack", declared(), index, str(bits), literal(scale))

    def call(self, helper: str, *arguments: str) -> str:
        text, *needed = HELPERS[helper]
        for name in needed:
            self.call(name)
        self.helpers.setdefault(helper, text.replace("@", f"{self.prefix}_").splitlines())
        return f"{self.prefix}_{helper}({', '.join(arguments)})"

    def private(self, name: str, body: Lines, note: str) -> str:
        """Defines a function of the state alone, and gives the statement that calls it."""
        head = f"static void {self.prefix}_{name}({self.prefix}_state *state)"
        self.functions += ["", *comment(note), *block(head, body)]
        return f"{self.prefix}_{name}(state);"

    def public(self, result: str, name: str, arguments: list[str], body: Lines, note: str) -> None:
        """Declares and defines a function, whose first argument is the state."""
        listed = ", ".join([f"{self.prefix}_state *state", *arguments])
        head = f"{result} {self.prefix}_{name}({listed})"
        self.declarations += ["", *comment(note), f"{head};"]
        self.functions += ["", *block(head, body)]

    def _declared(self, wanted: str, values: Array, kind: str) -> Callable[[], str]:
        @cache
        def declared() -> str:
            name = f"{self.prefix}_{self._names.new(wanted)}"
            items = (literal(value, kind) for value in values)
            self.tables += array(f"static const {kind} {name}[{len(values)}]", items)
            return name

        return declared
