"""Reads a snntorch `Sequential`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import snntorch
from torch import nn

from evospike.genomes.foreign.assembly import INPUT, Neurons, assemble, blaming
from evospike.genomes.foreign.currents import Current, real
from evospike.model import ops
from evospike.model.network import Network
from evospike.model.neuron import Neuron
from evospike.model.stock import Integrator, Leaky, Synaptic
from evospike.support.checks import Floats

_NEURONS = (snntorch.Leaky, snntorch.Synaptic, snntorch.RLeaky, snntorch.RSynaptic)
_UNCHANGING = (nn.Identity, nn.Dropout, nn.Dropout1d, nn.Dropout2d)


@dataclass
class SnntorchNeuron(Neuron):
    """A leaky or synaptic neuron with one of snntorch's resets that no stock model has.

    Args:
        reset: `"zero"` comes a step late and loses that step's input. `"subtract"` comes at once.
    """

    has_synapse: bool
    reset: str

    def __post_init__(self) -> None:
        like = Synaptic if self.has_synapse else Leaky
        self.genes, self.state = like.genes, like.state

    def step(self, genes: Any, state: Any, current: Any) -> tuple[Any, dict[str, Any]]:
        after, was_above = {}, state.membrane > genes.threshold
        if self.has_synapse:
            current = after["synapse"] = genes.alpha * state.synapse + current
        membrane = genes.beta * state.membrane + current
        if self.reset != "none":
            lowered = 0 if self.reset == "zero" else membrane - genes.threshold
            membrane = ops.where(was_above, lowered, membrane)
        spike = ops.fire(membrane - genes.threshold)
        if self.reset == "subtract":
            membrane = membrane - (spike - was_above) * genes.threshold
        return spike, {**after, "membrane": membrane}


def read_sequential(module: Any, inputs: Any) -> tuple[Network, Floats]:
    """The network and the genes that `Genome.from_module` describes."""
    if type(module).forward is not nn.Sequential.forward:
        raise TypeError(
            f"from_module cannot follow the forward of a {type(module).__name__}; put its layers "
            "in a torch.nn.Sequential, in their order"
        )
    parts, layers = list(_parts(module, "")), []
    shape = _input_shape(parts) if inputs is None else inputs
    shape = Network(shape, (), 1).input_shape or (int(np.prod(shape)),)
    current = Current.of(INPUT, shape)
    for name, part in parts:
        with blaming(name):
            if type(part) in _NEURONS:
                layers.append(_neurons(name, part, current, part is parts[-1][1]))
                current = Current.of(name, current.bias.shape)
            else:
                current = _through(part, current)
    return assemble(shape, layers, current)


def _parts(module: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, part in module._modules.items():  # `named_children` would skip one that is used twice.
        if type(part).forward is nn.Sequential.forward:
            yield from _parts(part, f"{prefix}{key}.")
        else:
            yield f"layer {prefix}{key} ({type(part).__name__})", part


def _input_shape(parts: Iterable[tuple[str, Any]]) -> int:
    for _, part in parts:
        if isinstance(part, nn.Linear):
            return part.in_features
        if isinstance(part, nn.Conv1d | nn.Conv2d):
            break
    raise ValueError(
        "the module does not say how large its inputs are; pass their shape with the channels "
        "first, as in from_module(module, inputs=(1, 28, 28))"
    )


def _through(part: Any, current: Current) -> Current:
    kind = type(part)
    if kind is nn.Linear:
        return current.times(part.weight, part.bias)
    if kind in (nn.Conv1d, nn.Conv2d) and part.padding_mode == "zeros":
        return current.convolved(part)
    if kind is nn.Flatten and (part.start_dim, part.end_dim) == (1, -1):
        return current.flattened()
    if kind in (nn.BatchNorm1d, nn.BatchNorm2d) and part.track_running_stats:
        gain, shift = (real(part.weight), real(part.bias)) if part.affine else (1, 0)
        gain = gain / np.sqrt(real(part.running_var) + part.eps)
        by_channel = (-1, *[1] * (current.bias.ndim - 1))
        shift = shift - gain * real(part.running_mean)
        return current.scaled(gain.reshape(by_channel)).shifted(shift.reshape(by_channel))
    if kind in _UNCHANGING:
        return current
    raise ValueError(
        "a genome can hold Linear, Conv1d and Conv2d with zero padding, whole Flatten, BatchNorm "
        "with running statistics, Dropout, and snntorch's Leaky, Synaptic, RLeaky and RSynaptic"
        + "; a convolution's stride can take the place of pooling"
        * ("Pool" in kind.__name__)
    )


def _neurons(name: str, part: Any, current: Current, is_last: bool) -> Neurons:
    for option in ("inhibition", "state_quant"):
        if getattr(part, option):
            raise ValueError(f"a genome's neurons have no {option}")
    if (real(part.graded_spikes_factor) != 1).any():
        raise ValueError("a genome's spikes are 0 or 1, so graded_spikes_factor must be 1")
    has_synapse, recurs, reset = hasattr(part, "alpha"), hasattr(part, "spk"), part.reset_mechanism
    if has_synapse and recurs and not part.reset_delay:
        raise ValueError("snntorch itself does not reset it under reset_delay=False")
    genes = {
        key: real(getattr(part, key)).clip(0, 1) for key in ["beta", "alpha"][: 1 + has_synapse]
    }
    if recurs:
        own = Current.of(name, current.bias.shape)
        current += _through(part.recurrent, own) if part.all_to_all else own.scaled(part.V)
    if reset == "none" and is_last and part.output:
        if has_synapse or recurs:
            raise ValueError("a membrane readout must be a plain Leaky")
        return Neurons(name, Integrator(), genes, current)
    loses_input = part.reset_delay and (has_synapse or recurs)
    is_stock = {"zero": not loses_input, "subtract": part.reset_delay}.get(reset)
    model = (
        (Synaptic if has_synapse else Leaky)(reset)
        if is_stock
        else SnntorchNeuron(has_synapse, reset)
    )
    return Neurons(name, model, genes | {"threshold": part.threshold}, current)
