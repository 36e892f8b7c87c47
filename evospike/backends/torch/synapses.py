"""Links as torch modules. A population's have an axis of genomes, and then one for the batch."""

from typing import Any

import torch
from torch import Tensor, nn

from evospike.backends.torch.neurons import evaluate
from evospike.model.graph import WEIGHT_LIMIT, Link, whole_delays
from evospike.model.network import Network
from evospike.model.parameters import Segment
from evospike.support.checks import Floats


def tensor_of(network: Network, segment: Segment, genes: Floats) -> Tensor:
    """A segment of one genome or of many, with a matrix as (neurons, sources).

    If it is tied it has a single value, so that gradients keep it tied.
    """
    values = segment.of(genes)
    if segment.tied:
        values = genes[..., network.leaders[segment]].reshape(
            genes.shape[:-1] + (1,) * len(segment.shape)
        )
    tensor = torch.tensor(values)
    tensor = tensor.mT.contiguous() if len(segment.shape) == 2 else tensor
    return tensor.unsqueeze(1) if genes.ndim == 2 else tensor


def synapses_of(network: Network, link: Link, genes: Floats) -> Any:
    """The module for a link, given expressed genes. A layer's first link holds its bias."""
    segments, has_bias = [link.segment], link is link.target.links[0]
    segments += [link.target.segments["bias"]] * has_bias
    is_constrained = network.sparse or link.scale or link.limits or any(s.tied for s in segments)
    # On the meta device, initialisation draws nothing from torch's global generator.
    options: dict[str, Any] = {"bias": has_bias, "device": "meta"}
    module: Any
    sources, neurons = link.segment.shape
    if patches := link.patches:
        kind = Conv1d if len(patches.kernel) == 1 else Conv2d
        geometry: Any = (patches.kernel, patches.stride, patches.padding)
        module = kind(patches.source[0], patches.channels, *geometry, **options)
    elif link.has_memory:
        module = StatefulLinear(sources, neurons, **options)
    else:
        is_plain = genes.ndim == 1 and not is_constrained
        module = (nn.Linear if is_plain else Linear)(sources, neurons, **options)
    for name, segment in zip(("weight", "bias"), segments, strict=False):
        setattr(module, name, nn.Parameter(tensor_of(network, segment, genes), not segment.frozen))
    if isinstance(module, _Constrained):
        module.take(network, link, genes)
    return module


def weights_of(module: Any) -> Tensor:
    """One genome's weights before any rounding, as (sources, neurons)."""
    return (module.allowed() if isinstance(module, _Constrained) else module.weight).flatten(1).T


class _Constrained(nn.Module):
    """Weights that stay masked, signed, tied, sparse or low-bit under gradients."""

    weight: Any
    bias: Any
    present: Tensor | None
    scale: Tensor | None
    low: Tensor | None
    high: Tensor | None

    def take(self, network: Network, link: Link, genes: Floats) -> None:
        """A population's weights are never trained, so they need only their ties."""
        is_one, self.matrix, self.top_level = genes.ndim == 1, link.segment.shape, network.top_level
        limits = link.limits if is_one or link.segment.tied or link.rule else None
        self.register_buffer("present", self.weight != 0 if network.sparse and is_one else None)
        scale = torch.tensor(link.scale.of(genes)) if link.scale and is_one else None
        self.register_buffer("scale", scale)
        for name, limit in zip(("low", "high"), limits or (None, None), strict=True):
            if limit is not None and link.scale:  # They count in levels, and only their signs hold.
                limit = limit * WEIGHT_LIMIT * link.segment.high
            self.register_buffer(name, None if limit is None else torch.tensor(limit.T))

    def allowed(self) -> Tensor:
        """The weights with their ties, masks and signs."""
        weight = self.weight.expand(*self.weight.shape[:-2], *self.matrix[::-1])
        weight = weight if self.present is None else weight * self.present
        return weight if self.low is None else weight.clamp(self.low, self.high)

    def expressed(self) -> Tensor:
        """The weights in use. Gradients pass straight through their rounding."""
        weight = self.allowed()
        if self.scale is None:
            return weight
        levels = (weight / self.scale).round().clamp(-self.top_level, self.top_level)
        return (levels * self.scale).detach() + (weight - weight.detach())

    def _product(self, x: Tensor) -> Tensor:
        weight = self.expressed()
        if weight.ndim == 2:
            bias = None if self.bias is None else self.bias.expand(self.matrix[1])
            return nn.functional.linear(x, weight, bias)
        x, weight = x.expand(len(weight), -1, -1), weight[:, 0].mT
        return x @ weight if self.bias is None else torch.baddbmm(self.bias, x, weight)


class Linear(_Constrained, nn.Linear):
    """`nn.Linear` under constraints, or for a population."""

    def forward(self, x: Tensor) -> Tensor:
        return self._product(x)


class _Convolution(_Constrained):
    """Takes and gives rows, in which neurons are numbered by position and then by channel."""

    sources: Tensor

    def take(self, network: Network, link: Link, genes: Floats) -> None:
        super().take(network, link, genes)
        assert link.patches
        self.patches, self.is_population = link.patches, genes.ndim == 2
        if self.is_population:
            self.register_buffer("sources", torch.tensor(link.patches.sources))
        elif not link.segment.tied:
            self.weight.data = self.weight.data.view(self._filters)

    @property
    def _filters(self) -> tuple[int, ...]:
        return self.patches.channels, self.patches.source[0], *self.patches.kernel

    def allowed(self) -> Tensor:
        return super().allowed() if self.is_population else self.weight.expand(self._filters)

    def forward(self, x: Tensor) -> Tensor:
        if self.is_population:
            heard = nn.functional.pad(x, (0, 1))[..., self.sources].flatten(-3, -2)
            return torch.unflatten(self._product(heard), 1, (x.shape[-2], -1)).flatten(2)
        channels, *sides = self.patches.source
        if self.patches.hears_neurons:
            images = x.reshape(-1, *sides, channels).movedim(-1, 1)
        else:
            images = x.reshape(-1, channels, *sides)
        convolve: Any = self._conv_forward
        currents = convolve(images, self.expressed(), self.bias.expand(self.patches.channels))
        return currents.movedim(1, -1).reshape(*x.shape[:-1], -1)


class Conv1d(_Convolution, nn.Conv1d):
    pass


class Conv2d(_Convolution, nn.Conv2d):
    pass


class StatefulLinear(_Constrained, nn.Linear):
    """Synapses with delays or a learning rule: `current, memory = synapses(x, memory)`.

    A memory is a dict of tensors with the batch's axes first. It holds `"past"`, the latest inputs,
    under delays. Under a rule it holds `"weight"`, what has arrived as `"pre"`, and the variables
    as `"state.name"`.

    Attributes:
        delay: Each synapse's delay, if any. It has no gradient.
        genes: Those of the rule, by name with a `_` added.
    """

    delay: Tensor | None

    def take(self, network: Network, link: Link, genes: Floats) -> None:
        super().take(network, link, genes)
        self.rule, self.slots = link.rule, int(link.delays.high) + 1 if link.delays else 0
        delay = tensor_of(network, link.delays, genes) if link.delays else None
        self.register_buffer("delay", delay)
        self.genes = nn.ParameterDict()
        for name, own in link.rule_genes.items():
            self.genes[f"{name}_"] = nn.Parameter(tensor_of(network, own, genes), not own.frozen)

    @property
    def memory_keys(self) -> list[str]:
        """In the order of a memory."""
        keys = ["past"] if self.slots else []
        if self.rule:
            keys += ["weight", "pre", *(f"state.{name}" for name in self.rule.variables)]
        return keys

    def rest(self, like: Tensor) -> dict[str, Tensor]:
        """The memory before the first step, for currents like these."""
        batch, (sources, neurons), memory = like.shape[:-1], self.matrix, {}
        if self.slots:
            memory["past"] = like.new_zeros(*batch, self.slots, sources)
        if self.rule:
            memory["weight"] = weight = self.expressed().expand(*batch, neurons, sources)
            memory["pre"] = like.new_zeros(*batch, neurons if self.slots else 1, sources)
            memory |= {f"state.{k}": torch.full_like(weight, rest) for k, rest in self.rule.state}
        return memory

    def forward(self, x: Tensor, memory: dict[str, Tensor]) -> Any:  # type: ignore[override]
        pre, memory = x.unsqueeze(-2), dict(memory)
        if self.delay is not None:
            older = memory["past"][..., :-1, :]
            past = memory["past"] = torch.cat([pre.expand_as(older[..., :1, :]), older], dim=-2)
            ages = whole_delays(self.delay).long().clamp(0, self.slots - 1)
            pre = past.gather(-2, ages.expand(*past.shape[:-2], *self.matrix[::-1]))
        if self.rule:
            memory["pre"] = pre.expand_as(memory["pre"])
        current = (pre * (memory["weight"] if self.rule else self.expressed())).sum(-1)
        return current if self.bias is None else current + self.bias, memory

    def learn(self, memory: dict[str, Tensor], post: Tensor, inputs: Tensor) -> dict[str, Tensor]:
        """The memory after the rule's step, given what the neurons sent and the scaled inputs."""
        if not (rule := self.rule):
            return memory
        weight, names = memory["weight"], [f"state.{name}" for name in rule.variables]
        genes = [self.genes[f"{name}_"].clamp(gene.low, gene.high) for name, gene in rule.genes]
        gate = weight.new_ones(()) if rule.gate is None else inputs[..., rule.gate, None, None]
        heard = (weight, memory["pre"], post.unsqueeze(-1), gate)
        new, state = evaluate(rule, genes, [memory[name] for name in names], *heard)
        limits: Any = (-WEIGHT_LIMIT, WEIGHT_LIMIT) if self.low is None else (self.low, self.high)
        after = zip(("weight", *names), (new.clamp(*limits), *state), strict=True)
        return memory | {name: part.expand_as(weight) for name, part in after}
