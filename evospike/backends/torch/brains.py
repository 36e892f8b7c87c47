"""The snntorch back end: the whole population goes through snntorch's neurons at once."""

import numpy as np
import torch
from torch import Tensor

from evospike.backends.brains import Answer, Brains
from evospike.backends.torch.brain import Brain, LayerState
from evospike.model.network import Network
from evospike.support.checks import Array, Floats, require_memory

_TENSORS_PER_NEURON = 12  # About how many snntorch holds during a step.


def checked_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises all three.
        raise ValueError(f"the torch device {name!r} cannot be used: {error}") from error


class TorchBrains(Brains):
    def __init__(
        self, network: Network, genes: Floats, members: Array, device: torch.device
    ) -> None:
        genes = genes[members]
        super().__init__(network, network.expressed(genes), np.arange(len(members)))
        self._device = device
        self._brain = Brain(network, genes).requires_grad_(False).to(device)
        self._sizes = list(network.sizes)
        self._activity = torch.zeros(
            len(members), sum(self._sizes), dtype=torch.int64, device=device
        )

    def activity(self) -> Array:
        return self._activity.cpu().numpy()

    def neurons(self) -> tuple[Floats, Floats]:
        spikes = torch.cat([layer.spikes for layer in self._state], dim=2)
        membranes = torch.cat([layer.membrane for layer in self._state], dim=2)
        return spikes[:, :, : self.network.spiking_neurons].cpu().numpy(), membranes.cpu().numpy()

    def alike(self, network: Network, genes: Floats, members: Array) -> Brains:
        return TorchBrains(network, genes, members, self._device)

    def _run(self, x: Floats, lengths: Array, frames: int, answer: Answer = "mean") -> Floats:
        state, inputs = self._rest(len(lengths)), torch.tensor(x, device=self._device)
        remaining = torch.tensor(lengths, device=self._device)[:, None]
        output = inputs.new_zeros(len(self), frames, len(lengths), self.network.outputs)
        for step in range(lengths.max()):
            if step < len(x):
                frame, heard = inputs[step], self._brain.hear(inputs[step])
            state = self._brain.advance(heard, state)
            live = (remaining > step).float()
            self._count(frame, state, live)
            if step + 1 in lengths:
                self._brain.refuse_nan(state, remaining == step + 1)
            latest, kept = self._brain.output(state), output[:, min(step, frames - 1)]
            if answer == "mean":
                kept += latest * live
            else:
                latest = latest.maximum(kept) if answer == "max" and step else latest
                kept[:] = latest.where(remaining > step, kept)
        self._lengths.append(lengths)
        is_sum = frames == 1 and answer == "mean"
        return (output * (1 / remaining) if is_sum else output).cpu().numpy()

    def _start(self) -> None:
        self._state = self._rest(self._cases)

    def _step(self, x: Floats, live: Array, ticks: int) -> Floats:
        frame = torch.tensor(x, device=self._device)
        mask = torch.tensor(live, device=self._device)[:, :, None]
        heard, state = self._brain.hear(frame), self._state
        total = torch.zeros_like(state[-1].membrane)
        for _ in range(ticks):
            state = self._brain.advance(heard, state)
            self._count(frame, state, mask.float())
            total += self._brain.output(state)
        self._brain.refuse_nan(state, mask)

        def where_live(new: Tensor, old: Tensor) -> Tensor:
            return new.where(mask[..., None] if new.ndim > mask.ndim else mask, old)

        pairs = zip(state, self._state, strict=True)
        self._state = [after.map(where_live, before) for after, before in pairs]
        self._elapsed += ticks * live
        return (total * (1 / ticks) * mask).cpu().numpy()

    def _rest(self, cases: int) -> list[LayerState]:
        if self._device.type == "cpu":
            links = [link for link in self.network.links if not link.is_matrix]
            pasts = sum(link.delays.high * link.source.size for link in links if link.delays)
            values = sum(self._sizes) + sum(link.size for link in links) + pasts
            size = 4 * _TENSORS_PER_NEURON * len(self) * cases * values
            require_memory(size, "the snntorch back end", 'use backend="kernel" or a smaller batch')
        like = torch.zeros(len(self), cases, 0, device=self._device)
        return [layer.rest(like) for layer in self._brain.layers]

    def _count(self, frame: Tensor, state: list[LayerState], live: Tensor) -> None:
        offset, scale = self._brain.scaling
        senders = [((frame - offset) * scale != 0).float(), *(layer.spikes for layer in state)]
        counters = torch.split(self._activity, self._sizes, dim=1)
        spiking = len(senders) - (self.network.readout == "membrane")
        for counter, active in zip(counters[:spiking], senders, strict=False):
            counter += (live.mT @ active).squeeze(-2).long()
