"""snntorch modules built from genes. They define what a genome does."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import snntorch
import torch
from snntorch.surrogate import ATan
from torch import Tensor, nn

from evospike.checks import Floats, as_floats
from evospike.layers import Layer
from evospike.network import Network
from evospike.precision import network_inputs

_MATRICES = ("weight", "recurrent", "direct")


class LayerState(NamedTuple):
    spikes: Tensor
    synapse: Tensor
    membrane: Tensor


class SpikingLayer(nn.Module):
    """`synapses`, a snntorch `neuron`, and perhaps `recurrent` or `direct` synapses."""

    synapses: Any

    def __init__(self, network: Network, layer: Layer, genes: Floats) -> None:
        super().__init__()
        values = {name: torch.tensor(part) for name, part in layer.of(genes).items()}
        if genes.ndim == 2:  # A population: leave an axis for the batch.
            values = {name: v.unsqueeze(1) if v.ndim == 2 else v for name, v in values.items()}
        self.synapses, self.recurrent, self.direct = (
            _linear(
                network,
                values.pop(name),
                values.pop("bias", None),
                values.pop(f"{name}_scale", None),
            )
            if name in values
            else None
            for name in _MATRICES
        )
        self.neuron = _neuron(layer, values, _reset(network, layer))

    def forward(self, current: Tensor, state: LayerState | None) -> LayerState:
        """One step on the `current` from `synapses`. A state of `None` is rest."""
        spikes, synapse, membrane = state or [torch.zeros_like(current)] * 3
        if self.recurrent is not None:
            current = current + self.recurrent(spikes)
        if hasattr(self.neuron, "syn"):
            return LayerState(*self.neuron(current, synapse, membrane))
        spikes, membrane = self.neuron(current, membrane)
        return LayerState(spikes, synapse, membrane)


class Brain(nn.Module):
    """A spiking network as a plain, trainable torch module that takes raw inputs.

    Attributes:
        layers: One `SpikingLayer` for each hidden layer, and one for the output.
        state: Each layer's spikes, synaptic current and membrane after the last `step`; empty
            at rest.
    """

    scaling: Tensor

    def __init__(self, network: Network, genes: Floats) -> None:
        super().__init__()
        self.network, expressed = network, network.expressed(genes)
        self.register_buffer("scaling", torch.tensor(network.scaling))
        self.layers: Any = nn.ModuleList(
            SpikingLayer(network, layer, expressed) for layer in network.layers
        )
        self.state: list[LayerState] = []

    def forward(self, x: Any, steps: int | None = None) -> Tensor:
        """Runs from rest, and leaves the state that `step` keeps alone.

        Args:
            x: (steps, batch, inputs), or (batch, inputs) to hold for `steps`.

        Returns:
            (steps, batch, outputs).
        """
        x = self._checked(x)
        steps = self.network.count_steps(tuple(x.shape), steps)
        currents = self.input_currents(x)
        state: list[LayerState] = []
        outputs = []
        for frame in zip(*currents, strict=True) if x.ndim == 3 else [currents] * steps:
            state = self.advance(frame, state)
            outputs.append(self.output(state))
        return torch.stack(outputs)

    def step(self, x: Any) -> Tensor:
        """Advances one tick on (inputs,) or (batch, inputs), and gives that tick's output."""
        x = self._checked(x)
        if x.ndim not in (1, 2) or x.shape[-1] != self.network.inputs:
            inputs = self.network.inputs
            raise ValueError(f"x must have shape ({inputs},) or (batch, {inputs}), not {x.shape}")
        if self.state and self.state[0].membrane.shape[:-1] != x.shape[:-1]:
            raise ValueError("the batch size changed between steps; call reset() first")
        self.state = self.advance(self.input_currents(x), self.state)
        return self.output(self.state)

    def reset(self) -> None:
        """Puts this brain, and no other, at rest."""
        self.state = []

    def input_currents(self, x: Tensor) -> list[Tensor]:
        """What the inputs send to the first layer, and then any direct current to the last."""
        offset, scale = self.scaling
        scaled, receivers = (x - offset) * scale, (self.layers[0].synapses, self.layers[-1].direct)
        return [synapses(scaled) for synapses in receivers if synapses is not None]

    def advance(self, currents: Sequence[Tensor], state: list[LayerState]) -> list[LayerState]:
        """The state one tick after `state`, given the `input_currents`."""
        advanced: list[LayerState] = []
        for index, layer in enumerate(self.layers):
            current = layer.synapses(advanced[-1].spikes) if advanced else currents[0]
            if layer.direct is not None:
                current = current + currents[1]
            advanced.append(layer(current, state[index] if state else None))
        return advanced

    def output(self, state: list[LayerState]) -> Tensor:
        return state[-1].spikes if self.network.readout == "spikes" else state[-1].membrane

    def present_network(self) -> Network:
        """The network with the scaling that the brain has now. Refuses swapped neurons."""
        network = self.network
        for layer, module in zip(network.layers, self.layers, strict=True):
            neuron, reset = module.neuron, _reset(network, layer)
            wanted = (layer.model.module(snntorch), reset, reset != "zero")
            if (type(neuron), neuron.reset_mechanism, neuron.reset_delay) != wanted:
                raise ValueError(f"the neurons of {layer.name} are no longer those of {network}")
        offset, scale = scaling = as_floats(self.scaling, "the scaling")
        if np.array_equal(scaling, network.scaling):
            return network
        return replace(network, input_offset=offset, input_scale=scale)

    def genes(self) -> Floats:
        """The present parameters as genes, with decays clamped as snntorch clamps them in use."""
        genes = np.empty(self.network.gene_count, np.float32)
        for layer, module in zip(self.network.layers, self.layers, strict=True):
            for name, segment in layer.segments.items():
                value = as_floats(_parameter(module, name), f"{layer.name}.{name}")
                segment.of(genes)[:] = (
                    value.clip(segment.low, segment.high) if name in layer.model.genes else value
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
        state = [LayerState(*(part.detach() for part in layer)) for layer in self.state]
        return {**vars(self), "state": state}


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


def _reset(network: Network, layer: Layer) -> str:
    return network.reset if layer.fires else "none"


def _neuron(layer: Layer, parameters: dict[str, Tensor], reset: str) -> nn.Module:
    neuron = layer.model.module(snntorch)(
        **parameters,
        # Thresholds stay fixed under gradients, which could push them below zero.
        **{f"learn_{name}": name != "threshold" for name in parameters},
        spike_grad=_arctan_surrogate,
        reset_mechanism=reset,
        reset_delay=reset != "zero",
    )
    snntorch.SpikingNeuron.instances.remove(neuron)  # That list would keep it alive for ever.
    return neuron


def _arctan_surrogate(excess: Tensor) -> Tensor:
    """snntorch's default surrogate, as a function that can be pickled."""
    return ATan.apply(excess, 2.0).to(excess.dtype)


def _parameter(layer: Any, name: str) -> Tensor:
    matrix, _, scale = name.partition("_")
    if matrix in _MATRICES:
        linear = layer.synapses if matrix == "weight" else getattr(layer, matrix)
        return linear.scale if scale else linear.weight.T
    return getattr(layer.synapses if name == "bias" else layer.neuron, name)
