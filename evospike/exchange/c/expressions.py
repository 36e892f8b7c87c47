"""A model's equations as C statements, with every operation in float and in the model's order."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from evospike.exchange.c.source import Lookup, Source
from evospike.exchange.c.text import Lines, Names, literal
from evospike.model.equations import COMPARISONS, Equations

_CHOICE, _FLAG, _SUM, _PRODUCT, _ATOM = range(5)  # How tightly an expression binds.
_LONGEST = 48  # Characters. A longer part gets a line of its own.
_AROUND = ("state", "n", "s", "k", "row")  # The names in the loops that hold a step.


@dataclass(eq=False)
class _Value:
    """The result of an operation; or, without operands, what the step is given."""

    name: str
    operands: tuple["_Value", ...] = ()


class _Text(NamedTuple):
    text: str
    binding: int = _ATOM
    is_flag: bool = False  # Then it is an int in C.

    def number(self, binding: int = _CHOICE) -> str:
        """As a float, where it must bind at least that tightly."""
        if self.is_flag:
            return f"(float){self.text}" if self.binding == _ATOM else f"(float)({self.text})"
        return self.text if self.binding >= binding else f"({self.text})"

    def condition(self) -> str:
        return self.text if self.is_flag else f"{self.number(_SUM)} != 0.0f"


class Step:
    """The statements of one step of one neuron or synapse. They read only what they use.

    Args:
        genes: The table of each gene, in the model's order.
        index: The place of this neuron or synapse in those.
        state: Where each variable lies.
        inputs: The C for each of the model's `INPUTS`.

    Attributes:
        lines: They leave the variables stored, and the output to be stored.
        output: That output.
    """

    def __init__(
        self,
        source: Source,
        equations: Equations,
        genes: Iterable[Lookup],
        index: str,
        state: Sequence[str],
        inputs: Sequence[str],
    ) -> None:
        self._source, self._names, self._numbers = source, Names(*_AROUND), count(1)
        self._texts: dict[_Value, _Text] = {}
        self.lines: Lines = []
        own = {_Value(name): gene for (name, _), gene in zip(equations.genes, genes, strict=True)}
        variables, heard = ([*map(_Value, n)] for n in (equations.variables, equations.INPUTS))
        output, updates = equations.evaluate(self._apply, own, variables, *heard)
        self._heard, self._uses = heard, _count_uses([output, *updates])
        places = dict(zip([*heard, *variables], [*inputs, *state], strict=True))
        for value in filter(self._uses.get, [*heard, *own, *variables]):
            text = places.get(value) or own[value](index)
            self._texts[value] = self._declared(value.name, _Text(text))
        self._spike = output if output.name == "fire" and output.operands else None
        self.output, *results = map(self._text, [output, *updates])
        self.lines += [f"{a} = {b.number()};" for a, b in zip(state, results, strict=True)]

    def reads(self, name: str) -> bool:
        """Whether the step uses that one of the model's `INPUTS`."""
        return any(value.name == name and self._uses[value] for value in self._heard)

    def _apply(self, name: str, *operands: Any) -> _Value:
        if name != "number":
            return _Value(name, operands)
        self._texts[number := _Value(name)] = _Text(literal(operands[0]))
        return number

    def _text(self, result: _Value) -> _Text:
        """A step may be a chain of 1,000 operations, which is too deep for recursion."""
        waiting = [result]
        while result not in self._texts:
            value = waiting[-1]
            if unknown := [part for part in value.operands if part not in self._texts]:
                waiting.append(unknown[0])
                continue
            text = self._spelt(value.name, *(self._texts[part] for part in value.operands))
            if self._uses[value] > 1 or len(text.text) > _LONGEST:
                name = "spike" if value is self._spike else f"t{next(self._numbers)}"
                text = self._declared(name, text)
            self._texts[waiting.pop()] = text
        return self._texts[result]

    def _declared(self, wanted: str, text: _Text) -> _Text:
        is_like_a_table = wanted.lower().startswith(f"{self._source.prefix}_")
        name = self._names.new(wanted + "_local" * is_like_a_table)
        self.lines.append(f"const {'int' if text.is_flag else 'float'} {name} = {text.text};")
        return _Text(name, is_flag=text.is_flag)

    def _spelt(self, name: str, first: _Text, *others: _Text) -> _Text:
        if name == "where":
            if_true, if_false = (other.number(_SUM) for other in others)
            return _Text(f"{first.condition()} ? {if_true} : {if_false}", _CHOICE)
        if name == "fire":
            return _Text(f"{first.number(_SUM)} > 0.0f", _FLAG, True)
        if name in COMPARISONS:
            return _Text(f"{first.number(_SUM)} {name} {others[0].number(_SUM)}", _FLAG, True)
        if others:
            binding = _SUM if name in "+-" else _PRODUCT
            return _Text(f"{first.number(binding)} {name} {others[0].number(binding + 1)}", binding)
        return _Text(self._source.call(name, first.number()))


def _count_uses(results: list[_Value]) -> Counter[_Value]:
    uses = Counter[_Value]()
    while results:
        uses[value := results.pop()] += 1
        if uses[value] == 1:
            results += value.operands
    return uses
