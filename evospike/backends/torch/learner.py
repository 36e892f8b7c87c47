"""One brain under surrogate-gradient training, which stays within what its network allows."""

import math
from typing import Any

import torch
from torch import Tensor

from evospike.backends.brains import Answer
from evospike.backends.torch.brain import Brain
from evospike.backends.torch.synapses import tensor_of
from evospike.model.graph import LEAST_SCALE, SCALE_MUTATIONS, WEIGHT_LIMIT
from evospike.model.network import Network
from evospike.model.parameters import Segment
from evospike.support.checks import Array, Floats

_NEURON_RATE = 0.2  # Of the others' rate: a decay near 1 matters more than its range suggests.
_WIDE = 128  # The steps of many synapses add up in one neuron, so beyond this they shrink.
_LONGEST_GRADIENT = 1.0  # Recurrence now and then gives a huge one, which would stall Adam.
_LEVEL_STEP = 1.5  # Between ternary levels, in mean weights. About 4 in 10 then round to zero.


class Learner:
    """Answers as a single one of `Brains` does, in tensors with gradients, and learns by AdamW.

    Args:
        network: A sparse one keeps the synapses that `genes` have, until it is pruned.
        genes: Where training begins.
        is_fresh: Whether a sparse network may use all synapses, and the scales of low-bit weights
            follow the weights.
        decay: The share that weights lose in an update, at a rate of 1.
    """

    def __init__(self, network: Network, genes: Floats, is_fresh: bool, decay: float) -> None:
        self.network, self._first_genes = network, genes
        self._brain = Brain(network, genes)
        self._linears: list[Any] = []  # Those that learn.
        self._limited: list[Any] = []  # By a mask or signs.
        self._rescaled: list[Any] = []  # Whose low-bit scale follows the weights.
        self._bounded: list[tuple[Tensor, Segment]] = []
        groups: list[dict[str, Any]] = []
        for group, layer in zip(network.layers, self._brain.layers, strict=True):
            for link in (link for link in group.links if not link.segment.frozen):
                linear = layer.link(link.name)
                size = link.segment.scale * min(1, math.sqrt(_WIDE / link.segment.shape[0]))
                if link.scale:  # The brain has rounded weights, and training needs the latent ones.
                    latent = tensor_of(network, link.segment, genes) * link.scale.of(genes).item()
                    linear.weight.data = latent.view_as(linear.weight)
                    size *= link.scale.scale * SCALE_MUTATIONS
                else:
                    self._bounded.append((linear.weight, link.segment))
                if network.sparse and is_fresh:
                    linear.present[:] = True if link.mask is None else torch.tensor(link.mask.T)
                if link.limits and not link.segment.tied:
                    self._limited.append(linear)
                if link.scale and is_fresh and not link.scale.frozen:
                    self._rescaled.append(linear)
                self._linears.append(linear)
                groups.append(
                    {"params": [linear.weight], "size": size, "weight_decay": decay / size}
                )
        for name, values in self._brain.tensors():
            if values.requires_grad and (segment := network.segments[name]).role != "weight":
                groups.append({"params": [values], "size": _NEURON_RATE * segment.scale})
                self._bounded.append((values, segment))
        if not groups:
            raise ValueError(
                f"no free gene of {network} has a gradient: delays have none, nor have the "
                "thresholds of leaky and synaptic neurons; freeze less, or use evolve"
            )
        self._optimiser = torch.optim.AdamW(groups, weight_decay=0, fused=True)

    def __len__(self) -> int:
        return 1

    def forward(self, x: Floats, steps: int | None, lengths: Array | None) -> Tensor:
        """(1, steps, batch, outputs). Outputs after a sample's end mean nothing."""
        return self._brain.run(torch.tensor(x), steps)[None]

    def respond(
        self, x: Floats, steps: int | None, lengths: Array | None, answer: Answer
    ) -> Tensor:
        """(1, batch, outputs)."""
        trace = self.forward(x, steps, lengths)
        _, longest, batch, _ = trace.shape
        ends = torch.full((batch,), longest) if lengths is None else torch.tensor(lengths)
        if answer == "last":
            return trace[:, ends - 1, torch.arange(batch)]
        is_over = torch.arange(longest)[:, None, None] >= ends[:, None]
        if answer == "max":
            return trace.masked_fill(is_over, -math.inf).amax(1)
        return trace.masked_fill(is_over, 0).sum(1) / ends[:, None]

    def learn(self, loss: Tensor, rate: float) -> None:
        """Takes one step. `rate` is in units of `network.mutation_scale`."""
        self._optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        length = torch.nn.utils.clip_grad_norm_(self._brain.parameters(), _LONGEST_GRADIENT)
        if not length.isfinite():
            raise ValueError(
                f"the gradient of {self.network} is not finite, as after ops.sqrt of 0 or a "
                "division by 0 on either side of ops.where, or through very many recurrent steps; "
                "bound that operand in the neuron's step, or use shorter samples"
            )
        for group in self._optimiser.param_groups:
            group["lr"] = rate * group["size"]
        self._optimiser.step()
        with torch.no_grad():
            for values, segment in self._bounded:
                values.clamp_(segment.low, segment.high)
            for linear in self._limited:  # Beyond its limit a weight would have no gradient.
                linear.weight.clamp_(linear.low, linear.high)
            for linear in self._linears if self.network.top_level else ():
                self._fit_levels(linear)

    def prune(self, synapses: int) -> None:
        """Leaves a sparse network with its strongest synapses, beside any frozen ones."""
        if not self._linears:
            return
        strengths = [(own.weight.detach().abs() * own.present).ravel() for own in self._linears]
        is_kept = torch.zeros(sum(map(len, strengths)), dtype=torch.bool)
        strongest = torch.cat(strengths).topk(min(synapses, len(is_kept)), sorted=False).indices
        is_kept[strongest] = True
        for linear, kept in zip(
            self._linears, torch.split(is_kept, [*map(len, strengths)]), strict=True
        ):
            linear.present &= kept.view_as(linear.present)
            linear.weight.data *= linear.present

    def genes(self) -> Floats:
        """Low-bit weights are the latent ones, so a small step flips only the undecided."""
        if self.network.sparse:
            for linear in self._linears:  # Adam's momentum moves a pruned weight on for a while.
                linear.weight.data *= linear.present
        return self.network.frozen_as(self._brain.genes(), self._first_genes)

    def _fit_levels(self, linear: Any) -> None:
        top, weights = linear.top_level, linear.weight
        if linear in self._rescaled:
            count = weights.numel() if linear.present is None else max(int(linear.present.sum()), 1)
            step = weights.abs().sum() / count * _LEVEL_STEP / math.sqrt(top)
            linear.scale[:] = step.clamp(LEAST_SCALE, WEIGHT_LIMIT)
        limit = (top + 1) * linear.scale.item()
        weights.clamp_(-limit, limit)
