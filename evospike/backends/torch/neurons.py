"""Neuron models as snntorch modules."""

import operator
from collections.abc import Callable
from typing import Any

import snntorch
import torch
from snntorch.surrogate import ATan
from torch import Tensor, nn

from evospike.backends.torch.capture import is_recorded, recordable_spike
from evospike.model import stock
from evospike.model.equations import Equations
from evospike.model.graph import Group

# Where snntorch has a class for a model, brains use that, and tests hold the equations to it.
_CLASSES: dict[type, Any] = {
    stock.Integrator: snntorch.Leaky,
    stock.Leaky: snntorch.Leaky,
    stock.Synaptic: snntorch.Synaptic,
}


def _arctan_surrogate(excess: Tensor) -> Tensor:
    """snntorch's default surrogate, as a function that can be pickled."""
    if is_recorded():
        return recordable_spike(excess)
    return ATan.apply(excess, 2.0).to(excess.dtype)


_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "fire": _arctan_surrogate,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "where": lambda condition, a, b: torch.where(condition != 0, a, b),
    **{name: getattr(torch, name) for name in ("abs", "exp", "tanh", "sqrt", "floor")},
}


def evaluate(
    equations: Equations, genes: Any, state: Any, *inputs: Tensor, **own: Callable[..., Tensor]
) -> tuple[Tensor, list[Tensor]]:
    """A model's output and next state, on tensors. `own` replaces operations by name."""
    operations = _OPERATIONS | own

    def apply(name: str, *operands: Any) -> Tensor:
        if name == "number":
            return inputs[0].new_full((), operands[0])
        return operations[name](*operands).to(inputs[0].dtype)

    return equations.evaluate(apply, genes, state, *inputs)


class EquationNeuron(snntorch.SpikingNeuron):
    """A snntorch neuron that follows a model's equations: `spikes, *state = neuron(x, *state)`.

    Each gene is an attribute, with a `_` added if a torch module already has that name. As
    snntorch does with decays, it is clamped to its range in use.
    """

    def __init__(self, equations: Equations, genes: dict[str, Tensor]) -> None:
        super().__init__(spike_grad=_arctan_surrogate, reset_mechanism="none")
        del self.threshold  # The equations hold any threshold, and the reset.
        self.equations = equations
        self.attributes: dict[str, str] = {}
        for name, values in genes.items():
            attribute = name
            while hasattr(self, attribute):
                attribute += "_"
            self.attributes[name] = attribute
            self.register_parameter(attribute, nn.Parameter(values))

    def forward(self, current: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """One step, from rest if no state is given."""
        genes = [
            getattr(self, self.attributes[name]).clamp(gene.low, gene.high)
            for name, gene in self.equations.genes
        ]
        state = state or at_rest(self.equations, current)
        spikes, after = evaluate(self.equations, genes, state, current, fire=self.spike_grad)
        return tuple(part.expand_as(current) for part in (spikes, *after))

    def extra_repr(self) -> str:
        return self.equations.name


def recordable_step(equations: Equations, neuron: Any, *given: Tensor) -> tuple[Tensor, ...]:
    """`neuron(current, *state)`, by the equations if it is one of snntorch's own.

    Those branch on tensors and overwrite their buffers, which no record can follow.
    """
    if isinstance(neuron, EquationNeuron):
        return neuron(*given)
    genes = [
        neuron.threshold if name == "threshold" else getattr(neuron, name).clamp(0, 1)
        for name, _ in equations.genes
    ]
    current, *state = given
    spikes, after = evaluate(equations, genes, state, current, fire=neuron.spike_grad, where=_blend)
    return spikes, *after


def _blend(flag: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    """`where`, through whose flag gradients pass, as they do through snntorch's reset to zero."""
    return flag * if_true + (1 - flag) * if_false


def at_rest(equations: Equations, like: Tensor) -> tuple[Tensor, ...]:
    return tuple(torch.full_like(like, rest) for _, rest in equations.state)


def neuron_of(group: Group, genes: dict[str, Tensor]) -> nn.Module:
    """The group's neurons, with these values for the model's genes."""
    if kind := _CLASSES.get(type(group.stock)):
        neuron = kind(
            **genes,
            # Thresholds stay fixed under gradients, since snntorch would let them fall below zero.
            **{f"learn_{name}": name != "threshold" for name in genes},
            spike_grad=_arctan_surrogate,
            reset_mechanism=_reset(group),
            reset_delay=_reset(group) != "zero",
        )
    else:
        neuron = EquationNeuron(group.equations, genes)
    for name in genes:
        if group.segments[name].frozen:
            gene_of(neuron, name).requires_grad_(False)
    snntorch.SpikingNeuron.instances.remove(neuron)  # That list would keep it alive for ever.
    return neuron


def is_neuron_of(group: Group, neuron: Any) -> bool:
    """Whether a module still behaves as the one that `neuron_of` made."""
    if kind := _CLASSES.get(type(group.stock)):
        reset = _reset(group)
        return type(neuron) is kind and (neuron.reset_mechanism, neuron.reset_delay) == (
            reset,
            reset != "zero",
        )
    return type(neuron) is EquationNeuron and neuron.equations == group.equations


def gene_of(neuron: Any, name: str) -> Tensor:
    return getattr(neuron, neuron.attributes[name] if isinstance(neuron, EquationNeuron) else name)


def _reset(group: Group) -> str:
    return group.stock.reset if group.stock and group.fires else "none"
