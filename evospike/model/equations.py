"""A neuron model or a learning rule as plain data, from which every back end is made."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

from evospike.model.neuron import LARGEST, Gene
from evospike.model.ops import Symbol
from evospike.support.checks import number

MAX_OPERATIONS, MAX_NAMES = 1000, 64  # A model within these compiles in seconds.
_COSTS = {"exp": 10, "tanh": 10}  # In operations.
_TOO_LONG = f"a step may have at most {MAX_OPERATIONS:,} operations"

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_OPERAND_COUNTS = (
    dict.fromkeys(("fire", "abs", "exp", "tanh", "sqrt", "floor"), 1)
    | dict.fromkeys(("+", "-", "*", "/", *COMPARISONS), 2)
    | {"where": 3}
)
_SYNAPSES = ("weight", "recurrent", "direct")

# A number, "current", "genes.beta", "state.membrane", or "#3" for the result of operation 3.
Operand = float | str


@dataclass(frozen=True, repr=False)
class Equations:
    """What a `Neuron`'s step computes.

    Attributes:
        name: The model's name, for messages.
        genes: Each gene's name and range.
        state: Each variable's name and value at rest.
        operations: In order, each as its name and its operands.
        output: What the neuron sends.
        updates: Each variable's next value.
    """

    KIND: ClassVar[str] = "neuron model"
    RESULT: ClassVar[str] = "the spike"
    INPUTS: ClassVar[tuple[str, ...]] = ("current",)  # What a step takes after genes and state.
    TAKEN: ClassVar[tuple[str, ...]] = ("bias", *_SYNAPSES, *(f"{n}_scale" for n in _SYNAPSES))

    name: str
    genes: tuple[tuple[str, Gene], ...] = ()
    state: tuple[tuple[str, float], ...] = ()
    operations: tuple[tuple[Any, ...], ...] = ()
    output: Operand = "current"
    updates: tuple[Operand, ...] = ()

    @classmethod
    def of(cls, model: Any) -> Self:
        """Traces the model's step. Any fault in it raises `ValueError`, with the model's name."""
        name = type(model).__name__
        try:
            equations = cls(name, *_trace(model, cls))._checked()
            if cls(name, *_trace(model, cls)) != equations:
                raise ValueError(
                    "its step differs from call to call, as when it draws random numbers or "
                    "changes an attribute; keep what changes in its state"
                )
            return equations
        except Exception as error:  # A step is the user's code, and may fail in any way.
            raise ValueError(f"the {cls.KIND} {name} cannot be used: {error}") from error

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """The reverse of `settings`. The data is not trusted, and nothing in it is executed."""
        name = f"{settings.get('name')!s:.80}"
        try:
            _check_sizes(settings["genes"], settings["state"], settings["operations"])
            return cls(
                name,
                tuple((key, Gene(**gene)) for key, gene in settings["genes"]),
                tuple((key, _constant(rest)) for key, rest in settings["state"]),
                tuple((kind, *map(_operand, rest)) for kind, *rest in settings["operations"]),
                _operand(settings["output"]),
                tuple(map(_operand, settings["updates"])),
            )._checked()
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            cause = f"they lack {error}" if isinstance(error, KeyError) else f"{error!s:.200}"
            raise ValueError(f"the equations of the {cls.KIND} {name} are bad: {cause}") from None

    def settings(self) -> dict[str, Any]:
        """The equations as JSON data."""
        return asdict(self)

    def evaluate(
        self, apply: Callable[..., Any], genes: Iterable[Any], state: Iterable[Any], *inputs: Any
    ) -> tuple[Any, list[Any]]:
        """The output and the next state, in the values of any back end.

        Args:
            apply: Gives an operation's result from its name and operands. It also makes a value
                of each number, as `apply("number", 0.5)`.
            genes: A value for each gene, in order.
            state: A value for each variable, in order.
            inputs: A value for each of `INPUTS`.
        """
        known = dict(zip(self._given(), (*inputs, *genes, *state), strict=True))

        def value(operand: Operand) -> Any:
            return known[operand] if isinstance(operand, str) else apply("number", operand)

        for index, (name, *operands) in enumerate(self.operations):
            known[f"#{index}"] = apply(name, *map(value, operands))
        return value(self.output), [value(update) for update in self.updates]

    @property
    def variables(self) -> list[str]:
        return [name for name, _ in self.state]

    @property
    def cost(self) -> int:
        """The number of operations, where the long ones count as several."""
        return sum(_COSTS.get(name, 1) for name, *_ in self.operations)

    @property
    def membrane(self) -> int:
        """Which variable traces show."""
        return self.variables.index("membrane") if "membrane" in self.variables else 0

    def gives_spikes(self) -> bool:
        """Whether the output is sure to be 0 or 1."""
        flags = [rest in (0, 1) for _, rest in self.state]
        while True:  # A variable holds only 0 or 1 if it starts so, and a step keeps it so.
            output, kept = self.evaluate(_is_flag, [False] * len(self.genes), flags, False)
            kept = [bool(before and after) for before, after in zip(flags, kept, strict=True)]
            if kept == flags:
                return bool(output)
            flags = kept

    def __repr__(self) -> str:
        return f"{self.name}()"

    def _given(self) -> list[str]:
        genes = (f"genes.{name}" for name, _ in self.genes)
        return [*self.INPUTS, *genes, *(f"state.{name}" for name in self.variables)]

    def _checked(self) -> Self:
        _check_sizes(self.genes, self.state, self.operations)
        for parts, taken in ((self.genes, self.TAKEN), (self.state, ("spikes",))):
            names = [name for name, _ in parts]
            for name in names:
                if not isinstance(name, str) or not name.isidentifier() or name.startswith("_"):
                    raise ValueError(f"{name!r:.80} is no name for a gene or a variable")
                if name in taken or names.count(name) > 1:
                    raise ValueError(f"the name {name!r:.80} is taken; choose another")
        if len(self.updates) != len(self.state):
            raise ValueError("each variable needs one next value")
        known = set(self._given())
        for index, (name, *operands) in enumerate(self.operations):
            if _OPERAND_COUNTS.get(name) != len(operands):
                raise ValueError(f"there is no operation {name!r:.80} of {len(operands)} operands")
            _check_known(operands, known)
            known.add(f"#{index}")
        _check_known((self.output, *self.updates), known)
        if self.cost > MAX_OPERATIONS:
            raise ValueError(f"{_TOO_LONG}, where exp and tanh count as {_COSTS['exp']}")
        return self


def _check_sizes(genes: Any, state: Any, operations: Any) -> None:
    if len(operations) > MAX_OPERATIONS:
        raise ValueError(_TOO_LONG)
    if max(len(genes), len(state)) > MAX_NAMES:
        raise ValueError(f"a model may have at most {MAX_NAMES} genes, and as many variables")


def _check_known(operands: Iterable[Operand], known: set[str]) -> None:
    for operand in operands:
        if isinstance(operand, str) and operand not in known:
            raise ValueError(f"{operand!r:.80} is used, but nothing before defines it")


def _constant(value: Any) -> float:
    return number(value, "a constant", -LARGEST, LARGEST)


def _operand(value: Any) -> Operand:
    return value if isinstance(value, str) else _constant(value)


def _is_flag(name: str, *operands: Any) -> Any:
    """Whether a result is 0 or 1, given that of its operands. `"one"` marks the number 1."""
    if name == "number":
        return "one" if operands[0] == 1 else operands[0] == 0
    if name == "-":
        return operands[0] == "one" and bool(operands[1])
    if name in ("*", "where"):
        return all(operands[-2:])
    return name == "fire" or name in COMPARISONS


class _Term(Symbol):
    """A value in a step that is being traced. All terms share one table of operations."""

    def __init__(self, name: str, operations: dict[tuple[Any, ...], str]) -> None:
        self._name, self._operations = name, operations

    def apply(self, name: str, *operands: Any) -> Any:
        if name in "&|":
            a, b = (operand != 0 for operand in operands)
            return a * b if name == "&" else a + b > 0
        operation = (name, *map(_Term.operand, operands))
        result = self._operations.setdefault(operation, f"#{len(self._operations)}")
        _check_sizes((), (), self._operations)
        return _Term(result, self._operations)

    @staticmethod
    def operand(value: Any) -> Operand:
        return value._name if isinstance(value, _Term) else _constant(value)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a value in a step has no .{name}; use arithmetic and es.ops")


class _Names:
    """The `genes` or the `state` that a step is given."""

    def __init__(self, kind: str, names: Iterable[str], operations: dict[Any, str]) -> None:
        vars(self).update({name: _Term(f"{kind}.{name}", operations) for name in names})
        vars(self)["_kind"] = kind

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"its step reads {self._kind}.{name}, which its {self._kind} lacks")

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"its step assigns to {self._kind}.{name}; return new values instead")


def _trace(model: Any, kind: type[Equations]) -> tuple[Any, ...]:
    operations: dict[tuple[Any, ...], str] = {}
    genes, state = dict(model.genes), dict(model.state)
    for name, gene in genes.items():
        if not isinstance(gene, Gene):
            raise TypeError(f"genes[{name!r}] must be a Gene(low, high), not {gene!r:.80}")
    names = _Names("genes", genes, operations), _Names("state", state, operations)
    result = model.step(*names, *(_Term(name, operations) for name in kind.INPUTS))
    if kept := [key for key, value in vars(model).items() if isinstance(value, _Term)]:
        raise ValueError(f"its step sets self.{kept[0]}; keep what changes in its state")
    if not (isinstance(result, tuple | list) and len(result) == 2) or not isinstance(
        updates := result[1], Mapping
    ):
        raise TypeError(f"its step must return {kind.RESULT}, and a dict of the new state")
    if omitted := [name for name in state if name not in updates]:
        raise ValueError(f"its step omits the state variable {omitted[0]!r}")
    if unknown := [name for name in updates if name not in state]:
        raise ValueError(f"its step returns {unknown[0]!r}, which its state lacks")
    return (
        tuple(genes.items()),
        tuple((k, number(v, f"state[{k!r}]", -LARGEST, LARGEST)) for k, v in state.items()),
        tuple(operations),
        _Term.operand(result[0]),
        tuple(_Term.operand(updates[name]) for name in state),
    )
