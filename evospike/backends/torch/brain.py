"""snntorch modules built from genes. They define what a genome does."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from evospike.backends.brains import nan_error
from evospike.backends.torch.capture import is_frozen, is_recorded, quiet_checks, shape_of
from evospike.backends.torch.cell import Cell
from evospike.backends.torch.neurons import (
    EquationNeuron,
    at_rest,
    gene_of,
    is_neuron_of,
    neuron_of,
    recordable_step,
)
from evospike.backends.torch.synapses import synapses_of, tensor_of, weights_of
from evospike.model.graph import Group, Link
from evospike.model.network import Network
from evospike.model.window import bin_weights
from evospike.support.checks import Floats, as_floats

Heard = Mapping[Group | Link, Tensor]  # The scaled inputs, and what they give through each link.


class LayerState:
    """A layer after a step. Each of its model's variables is an attribute too.

    It unpacks as spikes, synaptic current and membrane.

    Attributes:
        spikes: For the membrane readout, which has none, they mean nothing.
        variables: The model's variables, by name.
        membrane: The variable of that name, or else the first.
        synapse: The variable of that name, or else zeros.
        links: By name, the memory of each link that has delays or learns. What it has learnt is
            `links["weight"]["weight"]`, for instance: (..., neurons, sources).
    """

    def __init__(
        self, spikes: Tensor, variables: dict[str, Tensor], links: dict[str, dict[str, Tensor]]
    ) -> None:
        self.spikes, self.variables, self.links = spikes, variables, links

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

    def tensors(self) -> list[Tensor]:
        """In the order in which `SpikingLayer.state_from` takes them."""
        memories = (memory[key] for memory in self.links.values() for key in memory)
        return [self.spikes, *self.variables.values(), *memories]

    def map(self, function: Callable[..., Tensor], *others: "LayerState") -> "LayerState":
        """Applies a function to each tensor, together with its like in the other states."""

        def each(*dicts: dict[str, Tensor]) -> dict[str, Tensor]:
            return {key: function(*(own[key] for own in dicts)) for key in dicts[0]}

        states = (self, *others)
        return LayerState(
            function(*(state.spikes for state in states)),
            each(*(state.variables for state in states)),
            {name: each(*(state.links[name] for state in states)) for name in self.links},
        )


class SpikingLayer(nn.Module):
    """`synapses`, a snntorch `neuron`, and any further links by name, such as `recurrent`."""

    def __init__(self, network: Network, group: Group, genes: Floats) -> None:
        super().__init__()
        self.synapses = self.recurrent = self.direct = None
        for link in group.links:
            setattr(self, _attribute(link.name), synapses_of(network, link, genes))
        self.equations, self.size = group.equations, group.size
        self.stateful = [link.name for link in group.links if link.has_memory]
        names = [name for name, _ in group.equations.genes]
        values = {name: tensor_of(network, group.segments[name], genes) for name in names}
        self.channels = group.links[0].patches.channels if group.links[0].patches else None
        if self.channels and genes.ndim == 2:  # An axis for the positions.
            values = {name: value.unsqueeze(1) for name, value in values.items()}
        self.neuron = neuron_of(group, values)

    def link(self, name: str) -> Any:
        return getattr(self, _attribute(name))

    def rest(self, like: Tensor) -> LayerState:
        """For a batch with the axes of `like`, but for its last."""
        zeros = like.new_zeros(*like.shape[:-1], self.size)
        variables = dict(zip(self.equations.variables, at_rest(self.equations, zeros), strict=True))
        return LayerState(zeros, variables, {k: self.link(k).rest(zeros) for k in self.stateful})

    def state_from(self, tensors: Iterator[Tensor]) -> LayerState:
        """The reverse of `LayerState.tensors`."""
        spikes, variables = next(tensors), {k: next(tensors) for k in self.equations.variables}
        links = {k: {key: next(tensors) for key in self.link(k).memory_keys} for k in self.stateful}
        return LayerState(spikes, variables, links)

    def forward(
        self, current: Tensor, state: LayerState | None, by_equations: bool = False
    ) -> LayerState:
        """The neurons' step on the sum of all currents. A state of `None` is rest.

        Args:
            by_equations: Whether to take `recordable_step`.
        """
        state = state or self.rest(current)
        given = (current, *state.variables.values())
        step = (
            partial(recordable_step, self.equations, self.neuron) if by_equations else self.neuron
        )
        if self.channels:  # Their genes are those of their channel.
            by_channel = (torch.unflatten(part, -1, (-1, self.channels)) for part in given)
            spikes, *after = (part.flatten(-2) for part in step(*by_channel))
        else:
            spikes, *after = step(*given)
        return LayerState(spikes, dict(zip(state.variables, after, strict=True)), state.links)


class Brain(nn.Module):
    """A spiking network as a plain, trainable torch module that takes raw inputs.

    `genome.brain()` makes one, and `Genome.from_brain` takes it back.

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
        """Runs whole sequences from rest. It does not touch the state that `step` keeps.

        Args:
            x: Raw inputs of shape (steps, batch, inputs), or (batch, inputs) to hold for `steps`.
            steps: For how long a held input lasts.

        Returns:
            The output at every step, of shape (steps, batch, outputs).

        Raises:
            ValueError: If `x` does not fit the network or `steps`.
        """
        return self.run(self._rows(x, (2,) if steps is None else (1, 2)), steps)

    def run(self, x: Tensor, steps: int | None) -> Tensor:
        """`forward` for inputs that are checked, and in the units that the scaling expects."""
        steps = self.network.count_steps(shape_of(x), steps)
        x = self._scaled(x)
        if self.network.window > 1:
            x = x.expand(steps, -1, -1)
            x = self._binned(torch.cat([x.new_zeros(self.network.window - 1, *x.shape[1:]), x]))
        heard = self._heard(x)
        state: list[LayerState] = []
        outputs = []
        # Indexing by step instead would make the backward pass quadratic in the steps.
        frames = [[part] * steps if x.ndim == 2 else part.unbind() for part in heard.values()]
        for frame in zip(*frames, strict=True):
            state = self.advance(dict(zip(heard, frame, strict=True)), state)
            outputs.append(self.output(state))
        if not is_recorded():
            self.refuse_nan(state)
            self._detach_neurons()
        return torch.stack(outputs)

    def step(self, x: Any) -> Tensor:
        """Advances one step from the present `state`.

        Args:
            x: Raw inputs of shape (inputs,) or (batch, inputs).

        Returns:
            The output, of shape (outputs,) or (batch, outputs).

        Raises:
            ValueError: If `x` does not fit, or the batch size changes without a `reset`.
            RuntimeError: While torch traces or exports it. Record `cell()` instead.
        """
        if is_frozen():
            raise RuntimeError(
                "a trace or an export of brain.step would freeze the brain's state; record "
                "brain.cell(), whose state is an argument, or brain(x) for a whole sequence"
            )
        output, self.state, self._past = self.tick(x, self.state, self._past)
        return output

    def cell(self) -> Cell:
        """`step` as a module whose state is an argument, for `torch.export` and `torch.jit.trace`.

        It shares this brain's parameters.
        """
        self._detach_neurons()
        return Cell(self)

    def tick(
        self, x: Any, state: list[LayerState], past: Tensor | None
    ) -> tuple[Tensor, list[LayerState], Tensor | None]:
        """`step` on the layers' state and the window's inputs. Gives the output and both anew."""
        x = self._rows(x, (0, 1))
        self.network.check_step(shape := shape_of(x))
        if state and shape_of(state[0].spikes)[:-1] != shape[:-1]:
            raise ValueError("the batch size changed between steps; call reset() first")
        x = self._scaled(x)
        if self.network.window > 1:
            past = x.new_zeros(self.network.window, *x.shape) if past is None else past
            past = torch.cat([past[1:], x[None]])
            x = self._binned(past)[0]
        state = self.advance(self._heard(x), state)
        if not is_recorded():
            self.refuse_nan(state)
        return self.output(state), state, past

    def reset(self) -> None:
        """Puts this brain, and no other, at rest."""
        self.state, self._past = [], None

    def hear(self, x: Tensor) -> Heard:
        """What `advance` needs of an input, in a network without a window."""
        return self._heard(self._scaled(x))

    def _scaled(self, x: Tensor) -> Tensor:
        return (x - self.scaling[0]) * self.scaling[1]

    def _binned(self, x: Tensor) -> Tensor:
        """The window's means at each step that has a whole window behind it."""
        return (x.unfold(0, self.network.window, 1) @ self.bins).flatten(-2)

    def _heard(self, scaled: Tensor) -> Heard:
        inputs = self.network.groups[0]
        return {inputs: scaled} | {
            link: layer.link(link.name)(scaled)
            for group, layer in zip(self.network.layers, self.layers, strict=True)
            for link in group.links
            if link.source is inputs and not link.has_memory
        }

    def advance(self, heard: Heard, state: list[LayerState]) -> list[LayerState]:
        """The state one tick after `state`, given what `hear` made of the inputs."""
        inputs, *groups = self.network.groups
        state = state or [layer.rest(heard[inputs]) for layer in self.layers]
        sent = {group: _sent(group, own) for group, own in zip(groups, state, strict=True)}
        sent[inputs], after = heard[inputs], []
        for group, layer, before in zip(groups, self.layers, state, strict=True):
            currents, memories = [], {}
            for link in group.links:
                synapses, x = layer.link(link.name), sent[link.source]
                if link.has_memory:
                    current, memories[link.name] = synapses(x, before.links[link.name])
                else:
                    current = heard[link] if link in heard else synapses(x)
                currents.append(current)
            by_equations = is_recorded() and is_neuron_of(group, layer.neuron)
            after.append(own := layer(sum(currents[1:], currents[0]), before, by_equations))
            sent[group] = post = _sent(group, own)
            own.links = {k: layer.link(k).learn(m, post, sent[inputs]) for k, m in memories.items()}
        return after

    def refuse_nan(self, state: list[LayerState], live: Tensor | bool = True) -> None:
        """snntorch's neurons cannot overflow under bounded currents, and are spared the check."""
        for group, layer, own in zip(self.network.layers, self.layers, state, strict=True):
            is_safe = not isinstance(layer.neuron, EquationNeuron) and not any(
                link.rule or (link.delay and not link.source.fires) for link in group.links
            )
            if not is_safe and any((v.isnan() & live).any() for v in own.variables.values()):
                raise nan_error(group)

    def output(self, state: list[LayerState]) -> Tensor:
        return _sent(self.network.groups[-1], state[-1])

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

    def tensors(self) -> Iterator[tuple[str, Tensor]]:
        """The tensor that holds each segment, by its name. A matrix is (neurons, sources)."""
        for group, layer in zip(self.network.layers, self.layers, strict=True):
            own = {"bias": layer.synapses.bias}
            own |= {name: gene_of(layer.neuron, name) for name, _ in group.equations.genes}
            for link in group.links:
                synapses = layer.link(link.name)
                own[link.name] = synapses.weight
                if link.scale:
                    own[f"{link.name}_scale"] = synapses.scale
                if link.delays:
                    own[f"{link.name}_delay"] = synapses.delay
                for name in link.rule_genes:
                    own[f"{link.name}_{name}"] = synapses.genes[f"{name}_"]
            yield from ((f"{group.name}.{name}", tensor) for name, tensor in own.items())

    def genes(self) -> Floats:
        """The present parameters as genes, clamped as they are in use."""
        genes = np.empty(self.network.gene_count, np.float32)
        for name, tensor in self.tensors():
            segment = self.network.segments[name]
            if segment.role == "weight":
                continue
            value, is_clamped = as_floats(tensor, name).T, segment.role not in ("bias", "scale")
            segment.of(genes)[:] = value.clip(segment.low, segment.high) if is_clamped else value
        for group, layer in zip(self.network.layers, self.layers, strict=True):
            for link in group.links:
                weights = as_floats(weights_of(layer.link(link.name)), f"{group.name}.{link.name}")
                if link.scale:
                    levels = weights / link.scale.of(genes)
                    weights = levels.clip(link.segment.low, link.segment.high)
                link.segment.of(genes)[:] = weights
        return genes

    def _rows(self, x: Any, leading: Collection[int]) -> Tensor:
        """`network.as_rows`, checked. A record has no values to check, and must not use NumPy."""
        if isinstance(x, Tensor) and is_recorded():
            with quiet_checks():
                x = self.network.flattened(x, leading)
                if units := self.network.interface.get("input_units"):
                    origin, remainder, unit = (x.double().new_tensor(row) for row in units)
                    x = (x.double() - origin - remainder) / unit
            return x.to(self.scaling.dtype)
        x = self.network.as_rows(x, leading)
        if not isinstance(x, Tensor):
            x = torch.tensor(as_floats(x, "x"))
        elif x.is_complex() or not x.isfinite().all():
            as_floats(x, "x")  # Raises, with the position.
        return x.to(self.scaling)

    def _detach_neurons(self) -> None:
        """snntorch's neurons keep their last state, whose autograd graph no copy can hold."""
        for layer in self.layers:
            for name, buffer in list(layer.neuron.named_buffers()):
                if buffer.requires_grad:
                    setattr(layer.neuron, name, buffer.detach())

    def __getstate__(self) -> dict[str, Any]:
        """Cuts the autograd graph from the state, which cannot be copied with it."""
        self._detach_neurons()
        state = [layer.map(Tensor.detach) for layer in self.state]
        past = None if self._past is None else self._past.detach()
        return {**vars(self), "state": state, "_past": past}


def _sent(group: Group, state: LayerState) -> Tensor:
    return state.spikes if group.fires else state.membrane


def _attribute(link: str) -> str:
    return "synapses" if link == "weight" else link
