"""Brains on the kernel: chooses a layout, and hands checked arrays to the compiled loops."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from evospike.backends.brains import ANSWERS, Answer, Brains, nan_error
from evospike.backends.kernel import open_loop
from evospike.backends.kernel.compiler import WIDTH, Function
from evospike.backends.kernel.devices import Devices
from evospike.backends.kernel.helpers import WORK_PER_HELPER, run_together
from evospike.backends.kernel.layout import layout_of
from evospike.backends.kernel.links import needs_one_lane
from evospike.backends.kernel.periodic import is_periodic
from evospike.backends.kernel.rows import tile_for
from evospike.backends.kernel.space import round_up
from evospike.backends.kernel.synapses import Signal
from evospike.model.network import Network
from evospike.support.checks import Array, Floats, read_only
from evospike.support.compiled.threads import WORK_PER_THREAD, thread_count

_JOBS_PER_THREAD = 4  # Enough that the threads finish together.
_TICK_OVERHEAD = 200  # What a tick costs beside its synapses, in multiply-adds.
_BRAIN_OVERHEAD = 30_000  # What it costs to pack even a small one, and to count its spikes.
_SPEED = 3  # How many of these multiply-adds take as long as one in a plain loop.
_COUNTER_LIMIT = 2**31
_SYNAPSES, _GENES = 120, 400  # For each lane: up to these, lanes of genomes are quicker.

# For the arguments that a variant of a loop does not read.
NO_FLOATS, NO_INTS = np.zeros(0, np.float32), np.zeros(0, np.int64)
NO_DEVICES = (NO_FLOATS, NO_INTS, NO_FLOATS)


class Inputs(NamedTuple):
    """Sequences as `open_loop.list_sequences` lists them."""

    signal: Signal
    listed: tuple[Array, Array, Floats]  # Spans, sources and values.
    steps: int
    all_ticks: int


class KernelBrains(Brains):
    devices: Devices | None = None  # Those of the next sequences, or fused episodes.

    def __init__(self, network: Network, genes: Floats, members: Array) -> None:
        if network.weight_bits:
            rows, members = np.unique(members, return_inverse=True)
            genes = network.expressed(genes[rows] if len(rows) < len(genes) else genes)
        super().__init__(network, np.ascontiguousarray(genes), members.astype(np.int64))
        self._activity = np.zeros((len(members), sum(network.sizes)), np.int64)

    def cost(self, cases: int, ticks: float) -> float:
        """Of running every brain on that many cases, in the units that threads are chosen by."""
        return (
            len(self.members) * cases * ticks * (self.network.operations + _TICK_OVERHEAD) / _SPEED
        )

    def lanes(self, filled: float, in_closed_loop: bool = False) -> int:
        """The genomes in a block, if they would fill that share of its lanes. No result changes.

        Lanes of genomes add up every synapse, and lists of spikes only those that were crossed.
        """
        network, most = self.network, WIDTH * (2 * filled - 1) * (2 if in_closed_loop else 1)
        if network.gene_count > _GENES * most or any(map(needs_one_lane, network.links)):
            return 1
        synapses = sum(k.source.size * k.target.size for k in network.links if k.source.fires)
        return WIDTH if synapses <= _SYNAPSES * most else 1

    def alike(self, network: Network, genes: Floats, members: Array) -> Brains:
        return KernelBrains(network, genes, members)

    def on_kernel(self, cases: int) -> "KernelBrains":
        return self

    def room_to_vary(self, lanes: int) -> Floats:
        """Where one thread keeps a block's genes as they are on their devices."""
        return np.zeros((lanes, self.network.gene_count), np.float32)

    def book(self, lengths: Array, activity: Array) -> None:
        """Takes the ticks and the activity of some more cases."""
        self._lengths.append(lengths)
        self._activity += activity

    def activity(self) -> Array:
        return self._activity.copy()

    def _spikes(self) -> Array:
        return self._activity[:, self.network.sizes[0] :]

    def neurons(self) -> tuple[Floats, Floats]:
        shape = (len(self), self._cases, -1)
        rows = self._memory[:, self._layout.rows :].reshape(shape)
        spikes: list[Array] = [np.empty((*shape[:2], 0), np.float32)]
        membranes = []
        for layer, at in self._layout.groups.items():
            variables, neurons = len(layer.equations.state), np.arange(layer.size)
            places = (neurons // WIDTH * variables + layer.equations.membrane) * WIDTH
            membrane = rows[:, :, at.state + places + neurons % WIDTH]
            membranes.append(membrane if variables else np.zeros_like(membrane))
            if layer.fires:
                bits = rows.view(np.uint8)[:, :, 4 * at.bits :]
                spikes.append(np.unpackbits(bits, 2, count=layer.size, bitorder="little"))
        return np.concatenate(spikes, axis=2), np.concatenate(membranes, axis=2)

    def _run_held(self, x: Floats, lengths: Array, frames: int) -> Floats:
        steps = int(lengths[0])
        return self._run(x, lengths, frames, "mean", steps * is_periodic(self.network, steps))

    def _run(
        self, x: Floats, lengths: Array, frames: int, answer: Answer = "mean", period_steps: int = 0
    ) -> Floats:
        spans, counts = (
            np.empty(len(x) * len(lengths) + 1, np.int64),
            np.zeros(x.shape[2], np.int64),
        )
        listed = (spans, np.empty(x.size + 1, np.uint32), np.empty(x.size + 1, np.float32))
        is_dense, all_ticks = open_loop.list_sequences(
            read_only(x), lengths, self.network.scaling, *listed, counts, self._activity
        )
        inputs = Inputs(Signal.VALUES if is_dense else Signal.EVENTS, listed, len(x), all_ticks)
        return self.run_listed(inputs, lengths, frames, answer, period_steps)

    def run_listed(
        self, inputs: Inputs, lengths: Array, frames: int, answer: Answer, period_steps: int
    ) -> Floats:
        """`_run` on inputs in the kernel's own form. It counts the neurons' spikes only."""
        network, brains, batch = self.network, len(self.members), len(lengths)
        signal, listed, steps, all_ticks = inputs
        is_spread = period_steps or signal is Signal.SHARED
        lanes = 1 if is_spread else self.lanes(brains / round_up(brains, WIDTH))
        devices, tile = self.devices, 1 if self.devices else tile_for(batch)
        layout = layout_of(network, lanes, signal, tile, steps == 1, period_steps)
        cost = self.cost(batch, 1 + period_steps / 16 if period_steps else all_ticks / batch)
        cost += brains * _BRAIN_OVERHEAD
        longest_first, blocks = (-lengths).argsort(), -(-brains // lanes)
        together, threads = 1 if devices else layout.most_rows, thread_count(cost, WORK_PER_HELPER)
        parts = 1 if threads == 1 else -(-threads * _JOBS_PER_THREAD // blocks)  # For few brains.
        most = _COUNTER_LIMIT // lengths.item(longest_first[0])
        part_size = round_up(min(-(-batch // parts), most), together)
        is_filled = lengths.item(longest_first[-1]) >= frames
        allocate = np.empty if is_filled else np.zeros  # A trace is zero after its sample's end.
        output = allocate((brains, frames, batch, network.outputs), np.float32)
        ticks = lengths // period_steps if period_steps else lengths
        run, kind = open_loop.run_sequences(lanes, bool(devices)), ANSWERS.index(answer)
        rows = together if answer == "mean" else 2 * together

        def arguments(thread: int, activity: Array) -> tuple[Any, ...]:
            return (
                layout.plan, layout.used_memory(1, rows, thread), together,
                self.genes, self.members, brains, part_size,
                *listed, steps, ticks, longest_first, batch, output, frames, kind, activity,
                *((*devices, self.room_to_vary(lanes)) if devices else NO_DEVICES),
            )  # fmt: skip

        threads = min(threads, blocks * -(-batch // part_size))
        self._refuse_nan(count_on_threads(run, arguments, self._activity, threads, cost))
        self._lengths.append(lengths)
        return output

    def _start(self) -> None:
        brains, cases = len(self), self._cases
        layout = self._layout = layout_of(self.network, 1, Signal.VALUES, tile_for(cases), True)
        self._memory, self._step_cost = layout.memory(brains, cases), self.cost(cases, 1)
        start = open_loop.start_steps().run
        start(layout.plan, self._memory, cases, self.genes, self.members, brains)

    def _step(self, x: Floats, live: Array, ticks: int) -> Floats:
        network, step = self.network, open_loop.run_step()
        output = np.zeros((*live.shape, network.outputs), np.float32)
        given = (self._layout.plan, self._memory, *live.shape, network.scaling, x, live, ticks)
        if self._step_cost * ticks < 2 * WORK_PER_THREAD:  # Most steps are too small to share.
            failure = step.run(np.zeros(1, np.int64), *given, output, self._activity, self._elapsed)
        else:
            cost = self._step_cost * ticks * live.mean()
            threads = min(len(self), thread_count(cost))

            def arguments(thread: int, activity: Array) -> tuple[Any, ...]:
                return (*given, output, activity, self._elapsed)

            failure = count_on_threads(step, arguments, self._activity, threads, cost)
        self._refuse_nan(failure)
        return output

    def _step_on(self, x: Floats, ticks: int) -> Callable[[], Floats]:
        if self._step_cost * ticks >= 2 * WORK_PER_THREAD:
            return super()._step_on(x, ticks)
        counter, live = np.zeros(1, np.int64), np.ones(x.shape[:2], bool)
        output = np.empty((*live.shape, self.network.outputs), np.float32)
        run = open_loop.run_step().bind(
            counter, self._layout.plan, self._memory, *live.shape, self.network.scaling,
            x, live, ticks, output, self._activity, self._elapsed,
        )  # fmt: skip

        def step() -> Floats:
            counter[0] = 0
            self._refuse_nan(run())
            return output

        return step

    def _refuse_nan(self, group: int) -> None:
        if group:
            raise nan_error(self.network.groups[group])


def count_on_threads(
    function: Function,
    arguments: Callable[[int, Array], tuple[Any, ...]],
    activity: Array,
    threads: int,
    cost: float,
) -> int:
    """`run_together` on `arguments(thread, activity)`, for a function that adds to `activity`."""
    # Two threads may count for one brain, so each has its own.
    copies = [np.zeros(activity.shape, np.int64) for _ in range(threads - 1)]
    result = run_together(function, [*map(arguments, range(threads), (activity, *copies))], cost)
    for copy in copies:
        activity += copy
    return result
