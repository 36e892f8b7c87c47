"""The snntorch back end: the whole population goes through snntorch's neurons at once."""

from itertools import chain

import numpy as np
import torch
from torch import Tensor

from evospike.brain import Brain, LayerState
from evospike.checks import Array, Floats, require_memory
from evospike.network import Network
from evospike.simulation.brains import Brains
from evospike.simulation.cuda_graph import Replay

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
        rows = np.arange(len(members))
        genes = genes[: len(rows)] if np.array_equal(members, rows) else genes[members]
        super().__init__(network, network.expressed(genes), rows)
        self._device = device
        # Moving the module instead would move flags that snntorch then waits for at each step.
        self._brain = Brain(network, genes, device).requires_grad_(False)
        self._sizes = [network.inputs, *network.hidden, network.outputs]
        self._activity = torch.zeros(
            len(members), sum(self._sizes), dtype=torch.int64, device=device
        )

    def activity(self) -> Array:
        return self._activity.cpu().numpy()

    def neurons(self) -> tuple[Floats, Floats]:
        spikes = torch.cat([layer.spikes for layer in self._state], dim=2)
        membranes = torch.cat([layer.membrane for layer in self._state], dim=2)
        return spikes[:, :, : self.network.spiking_neurons].cpu().numpy(), membranes.cpu().numpy()

    def _run(self, x: Floats, lengths: Array, frames: int) -> Floats:
        state, inputs = self._rest(len(lengths)), torch.tensor(x, device=self._device)
        remaining = torch.tensor(lengths, device=self._device)[:, None]
        output = inputs.new_zeros(len(self), frames, len(lengths), self.network.outputs)
        step, held = remaining.new_zeros(1), self._brain.input_currents(inputs[0])

        def tick() -> None:
            frame = inputs.index_select(0, step)[0] if len(x) > 1 else inputs[0]
            currents = self._brain.input_currents(frame) if len(x) > 1 else held
            live = (remaining > step).float()
            after = self._brain.advance(currents, state)
            self._count(frame, after, live)
            answer = self._brain.output(after) * live
            output.index_add_(1, step.clamp(max=frames - 1), answer[:, None])
            self._keep(state, after, None)
            step.add_(1)

        replay = Replay(self._device)
        for _ in range(lengths.max()):
            replay(tick)
        self._lengths.append(lengths)
        return (output * (1 / remaining) if frames == 1 else output).cpu().numpy()

    def _start(self) -> None:
        self._state = self._rest(self._cases)
        membrane = self._state[-1].membrane
        self._frame = membrane.new_zeros(len(self), self._cases, self.network.inputs)
        self._live, self._total = (
            torch.zeros_like(membrane[:, :, :1], dtype=torch.bool),
            0 * membrane,
        )
        self._replay = Replay(self._device)

    def _step(self, x: Floats, live: Array, ticks: int) -> Floats:
        self._frame.copy_(torch.tensor(x))
        self._live.copy_(torch.tensor(live[:, :, None]))
        self._total.zero_()
        for _ in range(ticks):
            self._replay(self._tick)
        self._elapsed += ticks * live
        return self._total.cpu().numpy() * np.float32(1 / ticks) * live[:, :, None]

    def _tick(self) -> None:
        after = self._brain.advance(self._brain.input_currents(self._frame), self._state)
        self._count(self._frame, after, self._live.float())
        self._total += self._brain.output(after)
        self._keep(self._state, after, self._live)

    def _keep(self, state: list[LayerState], after: list[LayerState], live: Tensor | None) -> None:
        """Updates `state` in place, as a replayed tick must."""
        for old, new in zip(chain(*state), chain(*after), strict=True):
            if new is not old:
                old.copy_(new) if live is None else torch.where(live, new, old, out=old)

    def _rest(self, cases: int) -> list[LayerState]:
        if self._device.type == "cpu":
            size = 4 * _TENSORS_PER_NEURON * len(self) * cases * sum(self._sizes)
            require_memory(size, "the snntorch back end", 'use backend="kernel" or a smaller batch')
        zeros = (torch.zeros(3, len(self), cases, n, device=self._device) for n in self._sizes[1:])
        return [LayerState(*parts) for parts in zeros]

    def _count(self, frame: Tensor, state: list[LayerState], live: Tensor) -> None:
        offset, scale = self._brain.scaling
        senders = [((frame - offset) * scale != 0).float(), *(layer.spikes for layer in state)]
        counters = torch.split(self._activity, self._sizes, dim=1)
        spiking = len(senders) - (self.network.readout == "membrane")
        for counter, active in zip(counters[:spiking], senders, strict=False):
            counter += (live.mT @ active).squeeze(-2).long()
