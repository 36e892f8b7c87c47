"""The shape of a spiking network, and what fits it."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from evospike.model.equations import Equations
from evospike.model.graph import Graph, Group, GroupPlan, build
from evospike.model.initialisation import fresh_genes
from evospike.model.neuron import Neuron
from evospike.model.stock import MODELS, Integrator, Leaky, Stock
from evospike.model.window import MAX_WINDOW, bin_edges
from evospike.support.checks import MAX_STEPS, Floats, as_floats, one_of, read_only, whole
from evospike.support.display import as_html

if TYPE_CHECKING:
    from evospike.genomes.population import Population

Reset = Literal["zero", "subtract"]
Readout = Literal["membrane", "spikes"]

Model = str | Neuron | Equations | Mapping[str, Any]  # The last is `Equations.settings()`.

MAX_GENES = 2**30


@dataclass(frozen=True, init=False, repr=False)
class Layer:
    """A hidden layer with options of its own. Those that it leaves out are the network's.

    Args:
        size: The number of neurons.
        neuron: A stock model's name, or a `Neuron`.
        recurrent: Whether the layer also hears its own spikes of the step before.
    """

    size: int
    _: KW_ONLY
    neuron: str | Equations | None
    recurrent: bool | None

    def __init__(
        self, size: int, *, neuron: Model | None = None, recurrent: bool | None = None
    ) -> None:
        one_of(recurrent, "recurrent", (None, False, True))
        vars(self).update(
            size=whole(size, "a hidden layer's size"),
            neuron=None if neuron is None else _model(neuron),
            recurrent=None if recurrent is None else bool(recurrent),
        )

    def __repr__(self) -> str:
        chosen = [f", {k}={v!r}" for k, v in vars(self).items() if k != "size" and v is not None]
        return f"Layer({self.size}{''.join(chosen)})"


@dataclass(frozen=True, init=False, repr=False)
class Network(Graph):
    """A frozen description of a spiking network, shared by all genomes of a population.

    Args:
        inputs: The number of input features.
        hidden: The hidden layer, or a tuple of them. Each is a size or a `Layer`.
        outputs: The number of outputs.
        neuron: `"leaky"` or `"synaptic"`, for snntorch's `Leaky` or `Synaptic`; `"adaptive"`;
            `"izhikevich"`; or a `Neuron` of your own.
        recurrent: Whether each hidden layer also hears its own spikes of the step before.
        reset: `"zero"` clears the membrane at a spike; `"subtract"` takes the threshold off it.
            It is for leaky, synaptic and adaptive neurons.
        readout: `"membrane"` outputs leaky integrators that never reset; `"spikes"` outputs
            spikes.
        sparse: Whether evolution adds and removes synapses and neurons. The sizes are then room.
        direct: Whether inputs also reach the outputs directly. By default, if `sparse`.
        weight_bits: From 2 to 8. Each weight matrix then holds whole numbers of that many bits,
            symmetric about zero, times one evolved scale.
        window: How many of the latest steps' inputs the network hears at once, up to 4,096. They
            reach it as up to 16 means for each input, over stretches that widen with age.
        input_offset: Subtracted from raw inputs: one number, or one for each input.
        input_scale: Then multiplies them. If neither is given, a task fills in both.
        interface: JSON data in which a task notes how inputs are fed and outputs are read.
    """

    inputs: int
    hidden: tuple[int | Layer, ...]
    outputs: int
    _: KW_ONLY
    neuron: str | Equations
    recurrent: bool
    reset: Reset
    readout: Readout
    sparse: bool
    direct: bool
    weight_bits: int | None
    window: int
    input_offset: tuple[float, ...] | None
    input_scale: tuple[float, ...] | None
    interface: dict[str, Any]

    def __init__(
        self,
        inputs: int,
        hidden: int | Layer | Iterable[int | Layer | Mapping[str, Any]],
        outputs: int,
        *,
        neuron: Model = "leaky",
        recurrent: bool = False,
        reset: Reset = "zero",
        readout: Readout = "membrane",
        sparse: bool = False,
        direct: bool | None = None,
        weight_bits: int | None = None,
        window: int = 1,
        input_offset: Any = None,
        input_scale: Any = None,
        interface: Mapping[str, Any] | None = None,
    ) -> None:
        one_of(recurrent, "recurrent", (False, True))
        one_of(reset, "reset", get_args(Reset))
        one_of(readout, "readout", get_args(Readout))
        one_of(sparse, "sparse", (False, True))
        one_of(direct, "direct", (None, False, True))
        one_of(weight_bits, "weight_bits", (None, *range(2, 9)))
        inputs = whole(inputs, "inputs")
        sizes = list(hidden) if isinstance(hidden, Iterable) else [hidden]
        vars(self).update(
            inputs=inputs,
            hidden=tuple(map(_hidden_layer, sizes)),
            outputs=whole(outputs, "outputs"),
            neuron=_model(neuron),
            recurrent=bool(recurrent),
            reset=reset,
            readout=readout,
            sparse=bool(sparse),
            direct=bool(sizes and (sparse if direct is None else direct)),
            weight_bits=weight_bits and int(weight_bits),
            window=whole(window, "window", maximum=MAX_WINDOW),
            input_offset=_per_input(input_offset, "input_offset", inputs),
            input_scale=_per_input(input_scale, "input_scale", inputs),
            interface=json.loads(json.dumps(dict(interface or {}))),
        )
        if self.recurrent and not self.hidden:
            raise ValueError("recurrent=True needs a hidden layer")
        if direct and not self.hidden:
            raise ValueError(
                "direct=True needs a hidden layer; without one every synapse is direct"
            )
        if reset == "subtract" and self.spiking_neurons and not self._has_a_choice_of_reset():
            raise ValueError(
                'reset="subtract" is for leaky, synaptic and adaptive neurons, and the network has '
                "none; the step of any other model holds its own reset"
            )
        if self.gene_count > MAX_GENES:
            raise ValueError(f"{self} has {self.gene_count:,} genes; the limit is {MAX_GENES:,}")

    def population(self, size: int, seed: int | None = None) -> "Population":
        """`size` fresh genomes."""
        from evospike.genomes.population import Population  # The one import that points up.

        return Population.fresh(self, size, seed)

    def fresh_genes(self, size: int, rng: np.random.Generator) -> Floats:
        return fresh_genes(self, size, rng)

    def settings(self) -> dict[str, Any]:
        """The keyword arguments that build this network again, as JSON data."""
        return _settings(self)

    def summary(self) -> dict[str, object]:
        """What a notebook shows."""
        rows = {"network": self, "genes": f"{self.gene_count:,}"}
        return rows | {
            k: self.interface[k]
            for k in ("ticks", "steps", "labels")
            if k in self.interface and len(str(self.interface[k])) < 200
        }

    def _repr_html_(self) -> str:
        return as_html("Network", self.summary())

    def __repr__(self) -> str:
        """The shape, and the options that are not at their defaults."""
        defaults = Network.__init__.__kwdefaults__ or {}
        defaults = defaults | {"direct": self.sparse and bool(self.hidden)}
        hidden = self.hidden[0] if len(self.hidden) == 1 else self.hidden
        options = [name for name in defaults if not name.startswith(("input_", "interface"))]
        chosen = [f", {n}={getattr(self, n)!r}" for n in options if getattr(self, n) != defaults[n]]
        return f"Network({self.inputs}, {hidden}, {self.outputs}{''.join(chosen)})"

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """It is kept, since every simulation looks up its layout by the network."""
        return hash(
            tuple(value for value in self.__getstate__().values() if type(value) is not dict)
        )

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}  # Without caches.

    @cached_property
    def groups(self) -> tuple[Group, ...]:  # type: ignore[override]
        heard = self.inputs * (len(bin_edges(self.window)) - 1)
        return build(heard, self._plans(), self.top_level)

    @cached_property
    def behind_window(self) -> "Network":
        """The network of the same genes whose inputs are the window's scaled means."""
        return replace(self, inputs=self.sizes[0], window=1, input_offset=None, input_scale=None)

    @cached_property
    def top_level(self) -> int:  # type: ignore[override]
        return 2 ** ((self.weight_bits or 1) - 1) - 1

    def _plans(self) -> Iterator[GroupPlan]:
        below = "input"
        for depth, entry in enumerate(self.hidden, start=1):
            layer, name = entry if isinstance(entry, Layer) else Layer(entry), f"hidden{depth}"
            links = {"weight": (below, 1.0)}
            if self.recurrent if layer.recurrent is None else layer.recurrent:
                links["recurrent"] = (name, 0.5)
            yield GroupPlan(name, layer.size, self._spiking(layer.neuron), True, links)
            below = name
        fires = self.readout == "spikes"
        model, gain = (self._spiking(None), 1.0) if fires else (Integrator(), 0.5)
        links = {"weight": (below, gain)} | ({"direct": ("input", gain / 2)} if self.direct else {})
        yield GroupPlan("output", self.outputs, model, fires, links)

    def _spiking(self, own: str | Equations | None) -> Stock | Equations:
        neuron = own or self.neuron
        return MODELS[neuron](self.reset) if isinstance(neuron, str) else neuron

    def _has_a_choice_of_reset(self) -> bool:
        return any(isinstance(layer.stock, Leaky) for layer in self.layers)

    @cached_property
    def scaling(self) -> Floats:
        """The input offsets and scales, as a (2, inputs) array."""
        offset = self.input_offset or np.zeros(self.inputs)
        scale = self.input_scale or np.ones(self.inputs)
        return read_only(np.array([offset, scale], np.float32))

    def check_step(self, shape: tuple[int, ...]) -> None:
        """Refuses the input of a single step if it does not fit the network."""
        if len(shape) not in (1, 2) or shape[-1] != self.inputs:
            inputs = self.inputs
            raise ValueError(f"x must have shape ({inputs},) or (batch, {inputs}), not {shape}")

    def count_steps(self, shape: tuple[int, ...], steps: int | None) -> int:
        """The number of steps in an input of this shape, which must fit the network."""
        if len(shape) not in (2, 3) or shape[-1] != self.inputs:
            raise ValueError(
                f"x must have shape (steps, batch, {self.inputs}), or (batch, {self.inputs}) "
                f"with steps=, not {shape}"
            )
        if len(shape) == 2:
            if steps is None:
                raise ValueError(f"x of shape {shape} is held constant: say for how many steps=")
            return whole(steps, "steps", maximum=MAX_STEPS)
        if steps is not None and steps != shape[0]:
            raise ValueError(f"x has {shape[0]} steps but steps={steps}; leave steps out")
        return whole(shape[0], "the number of steps in x", maximum=MAX_STEPS)


def _model(neuron: Any) -> str | Equations:
    if isinstance(neuron, type) and issubclass(neuron, Neuron):
        raise TypeError(f"neuron must be an instance: write {neuron.__name__}(), with brackets")
    if isinstance(neuron, Neuron):
        neuron = Equations.of(neuron)
    elif isinstance(neuron, Mapping):
        neuron = Equations.from_settings(neuron)
    elif not isinstance(neuron, Equations) and neuron not in tuple(MODELS):
        names = ", ".join(map(repr, MODELS))
        raise ValueError(f"neuron must be one of {names}, or a Neuron, not {neuron!r:.80}")
    if isinstance(neuron, Equations) and not neuron.gives_spikes():
        raise ValueError(
            f"the neuron model {neuron.name} cannot be used: its spike may be other than 0 or 1; "
            "make it with ops.fire"
        )
    return neuron


def _hidden_layer(entry: Any) -> int | Layer:
    """A layer without options of its own is just its size."""
    if not isinstance(entry, Layer):
        entry = Layer(**entry) if isinstance(entry, Mapping) else Layer(entry)
    return entry.size if entry == Layer(entry.size) else entry


def _settings(value: Any) -> Any:
    if isinstance(value, Network | Layer):
        return {item.name: _settings(getattr(value, item.name)) for item in fields(value)}
    if isinstance(value, tuple) and any(isinstance(item, Layer) for item in value):
        return tuple(map(_settings, value))
    return value.settings() if isinstance(value, Equations) else value


def _per_input(value: Any, name: str, inputs: int) -> tuple[float, ...] | None:
    if value is None:
        return None
    values = as_floats(value, name)
    if values.shape not in ((), (inputs,)):
        raise ValueError(f"{name} must be one number or {inputs}, not of shape {values.shape}")
    return tuple(np.broadcast_to(values, inputs).tolist())
