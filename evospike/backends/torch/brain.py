"""snntorch modules built from genes. They define what a genome does."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from evospike.backends.brains import nan_error
from evospike.backends.torch.neurons import (
    EquationNeuron,
    at_rest,
    gene_of,
    is_neuron_of,
    neuron_of,
)
from evospike.model.graph import Group, Link
from evospike.model.network import Network
from evospike.model.window import bin_weights
from evospike.support.checks import Floats, as_floats
from evospike.support.precision import network_inputs


class LayerState:
    """A layer after a step. Each of its model's variables is an attribute too.

    It unpacks as spikes, synaptic current and membrane.

    Attributes:
        spikes: For the membrane readout, which has none, they mean nothing.
        variables: The model's variables, by name.
        membrane: The variable of that name, or else the first.
        synapse: The variable of that name, or else zeros.
    """

    def __init__(self, spikes: Tensor, variables: dict[str, Tensor]) -> None:
        self.spikes, self.variables = spikes, variables

    def __getattr__(self, name: str) -> Tensor:
        variables = vars(self).get("variables", {})
        if name in variables:
            return variables[name]
        if name not in ("membrane", "synapse"):
            raise AttributeError(f"the layer's variables are {list(variables)}, not {name!r}")
        zeros = torch.zeros_like(self.spikes)
        return next(iter(variables.values()), zeros) if name == "membrane" else zeros

    def __getitem__(self, index: int) -> Tensor:
        return (self.spikes, self.synapse, self.membrane)[index]

    def map(self, function: Callable[..., Tensor], *others: "LayerState") -> "LayerState":
        """Applies a function to each tensor, together with its like in the other states."""
        states = (self, *others)
        variables = {key: function(*(s.variables[key] for s in states)) for key in self.variables}
        return LayerState(function(*(state.spikes for state in states)), variables)


class SpikingLayer(nn.Module):
    """`synapses`, a snntorch `neuron`, and perhaps `recurrent` or `direct` synapses."""

    def __init__(self, network: Network, group: Group, genes: Floats) -> None:
        super().__init__()
        values = {name: torch.tensor(part) for name, part in group.of(genes).items()}
        if genes.ndim == 2:  # A population: leave an axis for the batch.
            values = {name: v.unsqueeze(1) if v.ndim == 2 else v for name, v in values.items()}
        self.synapses = self.recurrent = self.direct = None
        for link in group.links:
            parts = (values[link.name], values.pop("bias", None), values.get(f"{link.name}_scale"))
            setattr(self, _attribute(link), _linear(network, *parts))
        self.equations = group.equations
        self.neuron = neuron_of(group, {name: values[name] for name, _ in group.equations.genes})

    def linear(self, link: Link) -> Any:
        return getattr(self, _attribute(link))

    def rest(self, like: Tensor) -> LayerState:
        return self._state(torch.zeros_like(like), *at_rest(self.equations, like))

    def forward(self, current: Tensor, state: LayerState | None) -> LayerState:
        """The neurons' step on the sum of all currents. A state of `None` is rest."""
        return self._state(*self.neuron(current, *(state or self.rest(current)).variables.values()))

    def _state(self, spikes: Tensor, *variables: Tensor) -> LayerState:
        return LayerState(spikes, dict(zip(self.equations.variables, variables, strict=True)))


class Brain(nn.Module):
    """A spiking network as a plain, trainable torch module that takes raw inputs.

    Attributes:
        layers: One `SpikingLayer` for each hidden layer, and one for the output.
        state: A `LayerState` for each layer after the last `step`; empty at rest.
    """

    scaling: Tensor
    bins: Tensor
    state: list[LayerState]
    _past: Tensor | None

    def __init__(self, network: Network, genes: Floats) -> None:
        super().__init__()
        self.network, expressed = network, network.expressed(genes)
        self.register_buffer("scaling", torch.tensor(network.scaling))
        self.layers: Any = nn.ModuleList(
            SpikingLayer(network, layer, expressed) for layer in network.layers
        )
        if network.window > 1:
            bins = torch.tensor(bin_weights(network.window)).flip(0)  # The oldest first.
            self.register_buffer("bins", bins)
        self.reset()

    def forward(self, x: Any, steps: int | None = None) -> Tensor:
        """Runs from rest, and leaves the state that `step` keeps alone.

        Args:
            x: (steps, batch, inputs), or (batch, inputs) to hold for `steps`.

        Returns:
            (steps, batch, outputs).
        """
        return self.run(self._checked(x), steps)

    def run(self, x: Tensor, steps: int | None) -> Tensor:
        """`forward` for inputs that are checked, and in the units that the scaling expects."""
        steps = self.network.count_steps(tuple(x.shape), steps)
        x = self._scaled(x)
        if self.network.window > 1:
            x = x.expand(steps, -1, -1)
            x = self._binned(torch.cat([x.new_zeros(len(self.bins) - 1, *x.shape[1:]), x]))
        currents = self._currents(x)
        state: list[LayerState] = []
        outputs = []
        # Indexing by step instead would make the backward pass quadratic in the steps.
        frames = [[c] * steps if x.ndim == 2 else c.unbind() for c in currents.values()]
        for frame in zip(*frames, strict=True):
            state = self.advance(dict(zip(currents, frame, strict=True)), state)
            outputs.append(self.output(state))
        self.refuse_nan(state)
        return torch.stack(outputs)

    def step(self, x: Any) -> Tensor:
        """Advances one tick on (inputs,) or (batch, inputs), and gives that tick's output."""
        x = self._checked(x)
        self.network.check_step(tuple(x.shape))
        if self.state and self.state[0].spikes.shape[:-1] != x.shape[:-1]:
            raise ValueError("the batch size changed between steps; call reset() first")
        x = self._scaled(x)
        if self.network.window > 1:
            past = x.new_zeros(len(self.bins), *x.shape) if self._past is None else self._past
            self._past = torch.cat([past[1:], x[None]])
            x = self._binned(self._past)[0]
        self.state = self.advance(self._currents(x), self.state)
        self.refuse_nan(self.state)
        return self.output(self.state)

    def reset(self) -> None:
        """Puts this brain, and no other, at rest."""
        self.state, self._past = [], None

    def input_currents(self, x: Tensor) -> dict[Link, Tensor]:
        """What each link from the inputs carries, in a network without a window."""
        return self._currents(self._scaled(x))

    def _scaled(self, x: Tensor) -> Tensor:
        offset, scale = self.scaling
        return (x - offset) * scale

    def _binned(self, x: Tensor) -> Tensor:
        """The window's means at each step that has a whole window behind it."""
        return (x.unfold(0, len(self.bins), 1) @ self.bins).flatten(-2)

    def _currents(self, scaled: Tensor) -> dict[Link, Tensor]:
        inputs = self.network.groups[0]
        return {
            link: layer.linear(link)(scaled)
            for group, layer in zip(self.network.layers, self.layers, strict=True)
            for link in group.links
            if link.source is inputs
        }

    def advance(self, currents: Mapping[Link, Tensor], state: list[LayerState]) -> list[LayerState]:
        """The state one tick after `state`, given the `input_currents`."""
        latest = dict(zip(self.network.layers, state, strict=False))
        for group, layer in zip(self.network.layers, self.layers, strict=True):
            first, *others = (
                currents[link]
                if link in currents
                else layer.linear(link)(latest[link.source].spikes)
                for link in group.links
                if link in currents or link.source in latest  # At rest nothing has fired.
            )
            latest[group] = layer(sum(others, first), latest.get(group))
        return list(latest.values())

    def refuse_nan(self, state: list[LayerState], live: Tensor | bool = True) -> None:
        """snntorch's own neurons cannot overflow by themselves, so they are spared the check."""
        for group, layer, own in zip(self.network.layers, self.layers, state, strict=True):
            variables = own.variables.values() if isinstance(layer.neuron, EquationNeuron) else ()
            if any((variable.isnan() & live).any() for variable in variables):
                raise nan_error(group)

    def output(self, state: list[LayerState]) -> Tensor:
        return state[-1].spikes if self.network.readout == "spikes" else state[-1].membrane

    def present_network(self) -> Network:
        """The network with the scaling that the brain has now. Refuses swapped neurons."""
        network = self.network
        for layer, module in zip(network.layers, self.layers, strict=True):
            if not is_neuron_of(layer, module.neuron):
                raise ValueError(f"the neurons of {layer.name} are no longer those of {network}")
        offset, scale = scaling = as_floats(self.scaling, "the scaling")
        if np.array_equal(scaling, network.scaling):
            return network
        return replace(network, input_offset=offset, input_scale=scale)

    def genes(self) -> Floats:
        """The present parameters as genes, with those of neurons clamped as they are in use."""
        genes = np.empty(self.network.gene_count, np.float32)
        for group, layer in zip(self.network.layers, self.layers, strict=True):
            tensors = {name: gene_of(layer.neuron, name) for name, _ in group.equations.genes}
            tensors["bias"] = layer.linear(group.links[0]).bias
            for link in group.links:
                tensors[link.name] = layer.linear(link).weight.T
                if link.scale:
                    tensors[f"{link.name}_scale"] = layer.linear(link).scale
            for name, segment in group.segments.items():
                value = as_floats(tensors[name], f"{group.name}.{name}")
                is_clamped = segment.role == "neuron"
                segment.of(genes)[:] = (
                    value.clip(segment.low, segment.high) if is_clamped else value
                )
        for link in self.network.links:
            if link.scale:
                levels = link.segment.of(genes) / link.scale.of(genes)
                link.segment.of(genes)[:] = levels.clip(link.segment.low, link.segment.high)
        return genes

    def _checked(self, x: Any) -> Tensor:
        x = network_inputs(x, self.network.interface)
        if not isinstance(x, Tensor):
            x = torch.tensor(as_floats(x, "x"))
        elif x.is_complex() or not x.isfinite().all():
            as_floats(x, "x")  # Raises, with the position.
        return x.to(self.scaling)

    def __getstate__(self) -> dict[str, Any]:
        """Cuts the autograd graph from the neurons' state, which cannot be copied with it."""
        for layer in self.layers:
            for name, buffer in list(layer.neuron.named_buffers()):
                setattr(layer.neuron, name, buffer.detach())
        state = [layer.map(Tensor.detach) for layer in self.state]
        past = None if self._past is None else self._past.detach()
        return {**vars(self), "state": state, "_past": past}


class _PopulationLinear(nn.Module):
    """`nn.Linear` with weights (genomes, sources, neurons)."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)
        self.bias = None if bias is None else nn.Parameter(bias)

    def forward(self, x: Tensor) -> Tensor:
        x = x.expand(len(self.weight), -1, -1)
        return x @ self.weight if self.bias is None else torch.baddbmm(self.bias, x, self.weight)


class _ConstrainedLinear(nn.Linear):
    """Stays sparse or low-bit under gradients, which pass straight through the rounding."""

    present: Tensor | None
    scale: Tensor | None
    top_level: int

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight if self.present is None else self.weight * self.present
        if self.scale is not None:
            levels = (weight / self.scale).round().clamp(-self.top_level, self.top_level)
            weight = (levels * self.scale).detach() + (weight - weight.detach())
        return nn.functional.linear(x, weight, self.bias)


def _linear(
    network: Network, weight: Tensor, bias: Tensor | None, scale: Tensor | None
) -> nn.Module:
    if weight.ndim == 3:
        return _PopulationLinear(weight, bias)
    kind = _ConstrainedLinear if network.sparse or network.weight_bits else nn.Linear
    # On the meta device, initialisation draws nothing from torch's global generator.
    linear = kind(weight.shape[0], weight.shape[1], bias=bias is not None, device="meta")
    linear.weight = nn.Parameter(weight.T.contiguous())
    if bias is not None:
        linear.bias = nn.Parameter(bias)
    if isinstance(linear, _ConstrainedLinear):
        linear.register_buffer("present", linear.weight != 0 if network.sparse else None)
        linear.register_buffer("scale", scale)
        linear.top_level = network.top_level
    return linear


def _attribute(link: Link) -> str:
    return "synapses" if link.name == "weight" else link.name
