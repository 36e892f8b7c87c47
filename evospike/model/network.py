"""The shape of a spiking network, and what fits it."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from evospike.model.equations import Equations
from evospike.model.graph import Graph, Group, Link, build
from evospike.model.initialisation import fresh_genes
from evospike.model.layers import (
    Connection,
    Conv,
    Layer,
    Model,
    as_settings,
    checked_connections,
    checked_model,
    hidden_layer,
)
from evospike.model.stock import MODELS, Integrator, Leaky, Stock
from evospike.model.window import MAX_WINDOW, bin_edges
from evospike.model.wiring import plan_groups
from evospike.support.checks import MAX_STEPS, Floats, as_array, as_floats, one_of, read_only, whole
from evospike.support.display import as_html
from evospike.support.precision import network_inputs

if TYPE_CHECKING:
    from evospike.genomes.population import Population

Reset = Literal["zero", "subtract"]
Readout = Literal["membrane", "spikes"]

MAX_GENES, MAX_NODES = 2**30, 2**30


@dataclass(frozen=True, init=False, repr=False)
class Network(Graph):
    """A frozen description of a spiking network, shared by all genomes of a population.

    Args:
        inputs: The number of input features, or their shape with the channels first.
        hidden: The hidden layer, or a tuple of them. Each is a size, a `Layer` or a `Conv`. With
            `()`, the inputs reach the outputs directly.
        outputs: The number of outputs.
        neuron: `"leaky"` or `"synaptic"`, for snntorch's `Leaky` or `Synaptic`; `"adaptive"`;
            `"izhikevich"`; or a `Neuron` of your own.
        recurrent: Whether each hidden layer also hears its own spikes of the step before.
        reset: `"zero"` clears the membrane at a spike; `"subtract"` takes the threshold off it. It
            is for leaky, synaptic and adaptive neurons.
        readout: `"membrane"` outputs leaky integrators that never reset; `"spikes"` outputs spikes.
        sparse: Whether evolution adds and removes synapses and neurons. The hidden sizes are then
            upper limits.
        direct: Whether inputs also reach the outputs directly. By default they do if `sparse`.
        weight_bits: From 2 to 8. Each weight matrix then holds whole numbers of that many bits,
            symmetric about zero, times one evolved scale.
        window: How many of the latest steps' inputs the network hears at once, up to 4,096. They
            reach it as up to 16 means for each input, over stretches that widen with age.
        connections: `Connection`s, which add or replace the synapses between two layers.
        frozen: Patterns of the names of segments that no search changes, such as `"hidden1.*"`.
        tied: Patterns of the names of segments that have one value for their whole layer.
        input_shape: The shape of the inputs, if `inputs` is given as their number. A shape that is
            given as `inputs` is kept here.
        input_offset: What is subtracted from raw inputs: one number, or one for each input.
        input_scale: What the inputs are then multiplied by, in the same form. If neither is given,
            a task fills in both.
        interface: JSON data in which a task notes how inputs are fed and outputs are read.

    Raises:
        TypeError: If a size is not a whole number, or a class is given in place of its instance.
        ValueError: If an option is unknown or out of range, options contradict each other, a
            pattern matches no segment, or the network would have over 2³⁰ genes.
    """

    inputs: int
    hidden: tuple[int | Layer | Conv, ...]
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
    connections: tuple[Connection, ...]
    frozen: tuple[str, ...]
    tied: tuple[str, ...]
    input_shape: tuple[int, ...] | None
    input_offset: tuple[float, ...] | None
    input_scale: tuple[float, ...] | None
    interface: dict[str, Any]

    def __init__(
        self,
        inputs: int | Iterable[int],
        hidden: int | Layer | Conv | Iterable[int | Layer | Conv | Mapping[str, Any]],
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
        connections: Connection | Iterable[Connection | Mapping[str, Any]] = (),
        frozen: str | Iterable[str] = (),
        tied: str | Iterable[str] = (),
        input_shape: Iterable[int] | None = None,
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
        shape = _shape(inputs, input_shape)
        inputs = math.prod(shape)
        sizes = list(hidden) if isinstance(hidden, Iterable) else [hidden]
        vars(self).update(
            inputs=inputs,
            hidden=tuple(map(hidden_layer, sizes)),
            outputs=whole(outputs, "outputs"),
            neuron=checked_model(neuron),
            recurrent=bool(recurrent),
            reset=reset,
            readout=readout,
            sparse=bool(sparse),
            direct=bool(sizes and (sparse if direct is None else direct)),
            weight_bits=weight_bits and int(weight_bits),
            window=whole(window, "window", maximum=MAX_WINDOW),
            connections=checked_connections(connections),
            frozen=_patterns(frozen, "frozen"),
            tied=_patterns(tied, "tied"),
            input_shape=shape if len(shape) > 1 else None,
            input_offset=_per_input(input_offset, "input_offset", shape),
            input_scale=_per_input(input_scale, "input_scale", shape),
            interface=json.loads(json.dumps(dict(interface or {}))),
        )
        if self.recurrent and all(isinstance(entry, Conv) for entry in self.hidden):
            raise ValueError("recurrent=True needs a hidden layer that is no Conv")
        if self.window > 1 and self.input_shape:
            raise ValueError("a window leaves the inputs no shape; give inputs as a number")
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
        if sum(self.sizes) > MAX_NODES:
            raise ValueError(f"{self} has more than the limit of {MAX_NODES:,} inputs and neurons")
        self._check_constraints_exist()
        for link in self.links:
            self._check_link(link)

    def population(self, size: int, seed: int | None = None) -> "Population":
        """Makes fresh, random genomes of this network.

        Args:
            size: How many to make, up to ten million.
            seed: Decides their genes. Without one, they differ from call to call.

        Raises:
            MemoryError: If their genes would not fit.
        """
        from evospike.genomes.population import Population  # The one import that points up.

        return Population.fresh(self, size, seed)

    def fresh_genes(self, size: int, rng: np.random.Generator) -> Floats:
        return fresh_genes(self, size, rng)

    def settings(self) -> dict[str, Any]:
        """Gives the keyword arguments that build this network again, as JSON data."""
        return {item.name: as_settings(getattr(self, item.name)) for item in fields(self)}

    def summary(self) -> dict[str, object]:
        """Gives the rows that a notebook shows, by their labels."""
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
        return (
            f"Network({self.input_shape or self.inputs}, {hidden}, {self.outputs}{''.join(chosen)})"
        )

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
        shape = self.input_shape or (heard,)
        plans = plan_groups(shape, self._layers(), self.direct, self.connections)
        return build(heard, plans, self.top_level, self.frozen, self.tied)

    @cached_property
    def behind_window(self) -> "Network":
        """The network with the same genes that takes the window's scaled means as its inputs."""
        return replace(self, inputs=self.sizes[0], window=1, input_offset=None, input_scale=None)

    @cached_property
    def top_level(self) -> int:  # type: ignore[override]
        return 2 ** ((self.weight_bits or 1) - 1) - 1

    def _layers(self) -> Iterator[tuple[Layer | Conv, Stock | Equations]]:
        """Each layer with all its options filled in, and its neuron model."""
        for entry in self.hidden:
            layer = Layer(entry) if isinstance(entry, int) else entry
            if isinstance(layer, Layer) and layer.recurrent is None:
                layer = replace(layer, recurrent=self.recurrent)
            yield layer, self._spiking(layer.neuron)
        yield Layer(self.outputs), self._spiking(None) if self.readout == "spikes" else Integrator()

    def _check_constraints_exist(self) -> None:
        for option in ("frozen", "tied"):
            for pattern in getattr(self, option):
                if not any(fnmatchcase(name, pattern) for name in self.segments):
                    names = ", ".join(self.segments)
                    raise ValueError(f"{option}={pattern!r} matches no segment; there are {names}")
        if all(segment.frozen for segment in self.segments.values()):
            raise ValueError("every segment is frozen, so nothing could evolve; leave one free")

    def _check_link(self, link: Link) -> None:
        """Refuses options that contradict each other."""
        name, gate = f"{link.target.name}.{link.name}", link.rule.gate if link.rule else None
        if link.rule and (self.sparse or self.weight_bits):
            raise ValueError(
                f"the plasticity of {name} would grow absent synapses and leave low-bit levels, so "
                "it excludes sparse and weight_bits; a Connection's mask can leave synapses out"
            )
        if self.sparse and (link.patches or link.segment.tied):
            raise ValueError(f"the synapses of {name} share their weights, so cannot be sparse")
        if link.segment.tied and link.signs is not None and np.ptp(link.signs):
            raise ValueError(f"{name} is tied to one value, so it cannot have several signs")
        if gate is not None and self.window > 1:
            raise ValueError(f"a window blends the gate of {name} away; use delays in its place")
        if gate is not None and not -self.inputs <= gate < self.inputs:
            raise ValueError(f"the gate of {name} is input {gate}, but there are {self.inputs}")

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

    def as_rows(self, x: Any, leading: Collection[int]) -> Any:
        """Flattens raw inputs `x`, and brings them into the units that the scaling expects.

        Args:
            leading: The numbers of axes that may come before an `input_shape`.
        """
        return network_inputs(self.flattened(x, leading), self.interface)

    def flattened(self, x: Any, leading: Collection[int]) -> Any:
        """Flattens the last axes of `x` into one if they have the `input_shape`.

        Args:
            leading: The numbers of axes that may come before an `input_shape`.
        """
        if self.input_shape:
            x = x if hasattr(x, "detach") else as_array(x, "x")
            before = x.ndim - len(self.input_shape)
            if before in leading and tuple(x.shape[before:]) == self.input_shape:
                x = x.reshape(*x.shape[:before], self.inputs)
        return x

    def sequence_as_rows(self, x: Any, steps: int | None) -> Any:
        """Applies `as_rows` to an `x` of (steps, batch, ...), or one that is held for `steps`."""
        return self.as_rows(x, (2,) if steps is None else (1, 2))

    def check_step(self, shape: tuple[int, ...]) -> None:
        """Raises `ValueError` unless `shape` is (inputs,) or (batch, inputs)."""
        if len(shape) not in (1, 2) or shape[-1] != self.inputs:
            inputs = self.inputs
            raise ValueError(f"x must have shape ({inputs},) or (batch, {inputs}), not {shape}")

    def count_steps(self, shape: tuple[int, ...], steps: int | None) -> int:
        """Gives the number of steps in an input.

        Args:
            shape: (steps, batch, inputs), or (batch, inputs) for an input that is held.
            steps: For how long it is held. A sequence needs none.

        Raises:
            ValueError: If the shape does not fit the network or `steps`.
        """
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


def _shape(inputs: Any, stored: Any) -> tuple[int, ...]:
    if isinstance(inputs, Iterable) and not isinstance(inputs, str):
        stored = inputs
    elif stored is None:
        return (whole(inputs, "inputs"),)
    shape = tuple(whole(side, "a side of the inputs' shape") for side in stored)
    if len(shape) not in (1, 2, 3):
        raise ValueError(
            f"inputs must be a number, (channels, length) or (channels, height, width), not {shape}"
        )
    if stored is not inputs and math.prod(shape) != inputs:
        raise ValueError(f"{inputs} inputs cannot have the shape {shape}")
    return shape


def _patterns(given: Any, name: str) -> tuple[str, ...]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    patterns = tuple(given) if is_many else () if given is None else (given,)
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise TypeError(f'{name} must be patterns of names, such as "hidden1.*", not {given!r:.80}')
    return tuple(sorted(set(patterns)))


def _per_input(value: Any, name: str, shape: tuple[int, ...]) -> tuple[float, ...] | None:
    if value is None:
        return None
    values, inputs = as_floats(value, name), math.prod(shape)
    values = values.ravel() if values.shape == shape else values
    if values.shape not in ((), (inputs,)):
        raise ValueError(f"{name} must be one number or {inputs}, not of shape {values.shape}")
    return tuple(np.broadcast_to(values, inputs).tolist())
