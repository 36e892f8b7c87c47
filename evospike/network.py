"""The shape of a spiking network, and what fits it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from importlib import import_module
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from evospike.checks import MAX_STEPS, Array, Floats, as_floats, one_of, read_only, whole
from evospike.display import as_html
from evospike.gene_values import GeneValues
from evospike.layers import Layer, Link, Segment, layers_of, links_of
from evospike.neurons import MODELS

if TYPE_CHECKING:
    from evospike.population import Population

Reset = Literal["zero", "subtract"]
Readout = Literal["membrane", "spikes"]

MAX_GENES = 2**30  # The kernel indexes a padded genome with 32 bits.


@dataclass(frozen=True, init=False, repr=False)
class Network:
    """A frozen description of a spiking network, shared by all genomes of a population.

    Args:
        inputs: The number of input features.
        hidden: The size of the hidden layer, or a tuple of sizes.
        outputs: The number of outputs.
        neuron: `"leaky"` or `"synaptic"`, for snntorch's `Leaky` or `Synaptic`.
        recurrent: Whether each hidden layer also hears its own spikes of the step before.
        reset: `"zero"` clears the membrane at a spike; `"subtract"` takes the threshold off it
            in the next step.
        readout: `"membrane"` outputs leaky integrators that never reset; `"spikes"` outputs
            spikes.
        sparse: Whether evolution adds and removes synapses and neurons. The sizes are then room.
        direct: Whether inputs also reach the outputs directly. By default, if `sparse`.
        weight_bits: From 2 to 8. Each weight matrix then holds whole numbers of that many bits,
            symmetric about zero, times one evolved scale.
        input_offset: Subtracted from raw inputs: one number, or one for each input.
        input_scale: Then multiplies them. If neither is given, a task fills in both.
        interface: JSON data in which a task notes how inputs are fed and outputs are read.
    """

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    _: KW_ONLY
    neuron: str
    recurrent: bool
    reset: Reset
    readout: Readout
    sparse: bool
    direct: bool
    weight_bits: int | None
    input_offset: tuple[float, ...] | None
    input_scale: tuple[float, ...] | None
    interface: dict[str, Any] = field(hash=False)

    def __init__(
        self,
        inputs: int,
        hidden: int | Iterable[int],
        outputs: int,
        *,
        neuron: str = "leaky",
        recurrent: bool = False,
        reset: Reset = "zero",
        readout: Readout = "membrane",
        sparse: bool = False,
        direct: bool | None = None,
        weight_bits: int | None = None,
        input_offset: Any = None,
        input_scale: Any = None,
        interface: Mapping[str, Any] | None = None,
    ) -> None:
        one_of(neuron, "neuron", tuple(MODELS))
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
            hidden=tuple(whole(size, "a hidden layer's size") for size in sizes),
            outputs=whole(outputs, "outputs"),
            neuron=neuron,
            recurrent=bool(recurrent),
            reset=reset,
            readout=readout,
            sparse=bool(sparse),
            direct=bool(sizes and (sparse if direct is None else direct)),
            weight_bits=weight_bits and int(weight_bits),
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
        if self.gene_count > MAX_GENES:
            raise ValueError(f"{self} has {self.gene_count:,} genes; the limit is {MAX_GENES:,}")

    def population(self, size: int, seed: int | None = None) -> "Population":
        """`size` fresh genomes."""
        # A convenience that reaches up the layers, so it is looked up when called.
        return import_module("evospike.population").Population.fresh(self, size, seed)

    def settings(self) -> dict[str, Any]:
        """The keyword arguments that build this network again."""
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @cached_property
    def owners(self) -> Array:
        """For each gene, the neuron that it is inherited with. Neurons count from the first layer.

        A neuron owns its parameters and incoming weights; one that feeds the outputs owns those
        outgoing weights too.
        """
        owners, first = np.empty(self.gene_count, np.uint32), 0
        for layer in self.layers:
            for segment in layer.segments.values():
                segment.of(owners)[:] = first + np.arange(segment.shape[-1])
            if layer.name == "output" and self.hidden:
                layer.segments["weight"].of(owners).T[:] = np.arange(first - layer.sources, first)
            first += layer.size
        return read_only(owners)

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
        options = ("neuron", "recurrent", "reset", "readout", "sparse", "direct", "weight_bits")
        chosen = [f", {n}={getattr(self, n)!r}" for n in options if getattr(self, n) != defaults[n]]
        return f"Network({self.inputs}, {hidden}, {self.outputs}{''.join(chosen)})"

    def __getstate__(self) -> dict[str, Any]:
        return self.settings()  # Leaves the cached arrays behind.

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """The hidden layers, `"hidden1"` onwards, and then `"output"`."""
        return tuple(layers_of(self))

    @cached_property
    def segments(self) -> Mapping[str, Segment]:
        """Every segment in gene order, by names such as `"hidden1.weight"`."""
        named = {
            f"{layer.name}.{name}": segment
            for layer in self.layers
            for name, segment in layer.segments.items()
        }
        return MappingProxyType(named)

    @cached_property
    def links(self) -> tuple[Link, ...]:
        return tuple(links_of(self.layers))

    @property
    def top_level(self) -> int:
        """The largest whole number that a low-bit weight can hold."""
        return 2 ** ((self.weight_bits or 1) - 1) - 1

    def expressed(self, genes: Floats) -> Floats:
        """The genes with each weight as brains use it: a low-bit one rounded, times its scale."""
        if not self.weight_bits:
            return genes
        genes = genes.copy()
        for link in self.links:
            weights = link.segment.of(genes)
            np.clip(np.rint(weights, out=weights), -self.top_level, self.top_level, out=weights)
            weights *= link.scale.of(genes)[..., None] if link.scale else 1
        return genes

    def segment(self, name: str) -> Segment:
        one_of(name, "a segment's name", self.segments)
        return self.segments[name]

    @cached_property
    def gene_count(self) -> int:
        return max(segment.span.stop for segment in self.segments.values())

    @cached_property
    def spiking_neurons(self) -> int:
        return sum(layer.size for layer in self.layers if layer.fires)

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """Each gene's lowest and highest legal value."""
        return self._per_gene("low"), self._per_gene("high")

    def clipped(self, genes: Floats) -> Floats:
        """Brings genes within `bounds`, in place."""
        low, high = self.bounds
        return np.minimum(np.maximum(genes, low, out=genes), high, out=genes)

    @cached_property
    def mutation_scale(self) -> Floats:
        """The size of a large mutation of each gene. Algorithms step in these units."""
        return self._per_gene("scale")

    def _per_gene(self, attribute: str) -> Floats:
        values = np.empty(self.gene_count, np.float32)
        for segment in self.segments.values():
            values[segment.span] = getattr(segment, attribute)
        return GeneValues.of(values)

    @cached_property
    def is_weight(self) -> Array:
        """For each gene, whether it is a synapse's."""
        flags = np.zeros(self.gene_count, bool)
        for link in self.links:
            flags[link.segment.span] = True
        return read_only(flags)

    @cached_property
    def scaling(self) -> Floats:
        """The input offsets and scales, as a (2, inputs) array."""
        offset = self.input_offset or np.zeros(self.inputs)
        scale = self.input_scale or np.ones(self.inputs)
        return read_only(np.array([offset, scale], np.float32))

    def check_genes(self, genes: Any, dimensions: int) -> Floats:
        """One genome's genes (1 dimension) or a gene matrix (2), as checked float32."""
        genes = as_floats(genes, "genes")
        if genes.ndim != dimensions or genes.shape[-1] != self.gene_count:
            wanted = f"({self.gene_count},)" if dimensions == 1 else f"(genomes, {self.gene_count})"
            raise ValueError(f"{self} needs genes of shape {wanted}, not {genes.shape}")
        for name, segment in self.segments.items():
            values = segment.of(genes)
            for value in (values.min(initial=segment.high), values.max(initial=segment.low)):
                if not segment.low <= value <= segment.high:
                    raise ValueError(
                        f"{name} must be from {segment.low:g} to {segment.high:g}, not {value:g}"
                    )
        return genes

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


def _per_input(value: Any, name: str, inputs: int) -> tuple[float, ...] | None:
    if value is None:
        return None
    values = as_floats(value, name)
    if values.shape not in ((), (inputs,)):
        raise ValueError(f"{name} must be one number or {inputs}, not of shape {values.shape}")
    return tuple(np.broadcast_to(values, inputs).tolist())
