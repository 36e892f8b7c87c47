"""The kernel back end: hands checked arrays to the compiled loops."""

import numpy as np

from evospike.checks import Array, Floats, read_only, require_memory
from evospike.compiled.threads import WORK_PER_THREAD, share, thread_count
from evospike.compiled.vectors import LANES, aligned_zeros, round_up
from evospike.network import Network
from evospike.simulation import open_loop
from evospike.simulation.brains import Brains
from evospike.simulation.layout import ABSENT, GROUP, Events, layout_of
from evospike.simulation.periodic import is_periodic, run_periodic

_JOBS_PER_THREAD = 8  # Enough that the threads finish together.
_TICK_OVERHEAD = 500  # What a tick costs beside its synapses, in multiply-adds.


class KernelBrains(Brains):
    def __init__(self, network: Network, genes: Floats, members: Array) -> None:
        if network.weight_bits:
            rows, members = np.unique(members, return_inverse=True)
            genes = network.expressed(genes[rows] if len(rows) < len(genes) else genes)
        super().__init__(network, genes, members)
        self.layout = layout_of(network)
        self._counters = self.layout.counters(len(members))

    def cost(self, cases: int, ticks: float) -> float:
        """The multiply-adds of running every brain on that many cases."""
        return len(self) * cases * ticks * (self.genes.shape[1] + _TICK_OVERHEAD)

    def divide(self, cases: int, ticks: float) -> tuple[int, int, int]:
        """The threads, the cases in each job, and the jobs. Few genomes are split by cases."""
        threads = thread_count(self.cost(cases, ticks))
        parts = 1 if threads == 1 else -(-threads * _JOBS_PER_THREAD // len(self))
        part_size = round_up(-(-cases // parts), GROUP)
        jobs = len(self) * -(-cases // part_size)
        return min(threads, jobs), part_size, jobs

    def log(self, lengths: Array, counters: Array) -> None:
        """Takes the ticks of some more cases, and the activity that their jobs counted."""
        self._lengths.append(lengths)
        if len(counters) > len(self):
            counters = counters.reshape(len(self), -1, counters.shape[1]).sum(axis=1)
        self._counters += counters

    def activity(self) -> Array:
        return self._counters.take(self.layout.counted, axis=1)

    def neurons(self) -> tuple[Floats, Floats]:
        state = self._scratch.state.reshape(len(self), self._cases, -1)
        spikes: list[Array] = [np.empty((*state.shape[:2], 0), np.float32)]
        membranes = []
        for layer in self.layout.layers:
            membranes.append(state[:, :, layer["membrane"] :][:, :, : layer["size"]])
            if layer["spikes"] != ABSENT:
                bits = state.view(np.uint8)[:, :, 4 * layer["spikes"] :]
                spikes.append(np.unpackbits(bits, 2, count=layer["size"], bitorder="little"))
        return np.concatenate(spikes, axis=2), np.concatenate(membranes, axis=2)

    def _run_held(self, x: Floats, lengths: Array, frames: int) -> Floats:
        return self._run(x, lengths, frames, is_periodic(self.network, int(lengths[0])))

    def _run(self, x: Floats, lengths: Array, frames: int, by_periods: bool = False) -> Floats:
        network, batch = self.network, len(lengths)
        lists = (
            np.empty(len(x) * batch + 1, np.uint32),
            np.empty(x.size, np.uint32),
            np.empty(x.size, np.float32),
        )
        input_activity = np.zeros(network.inputs, np.int64)
        are_dense = open_loop.list_sequences(
            read_only(x), lengths, network.scaling, *lists, input_activity
        )
        listed, ticks = Events(*lists, are_dense), int(lengths.sum()) / batch
        layout = layout_of(network, True) if by_periods else self.layout
        threads, part_size, jobs = self.divide(batch, 1 + ticks / 4 if by_periods else ticks)
        allocate = np.empty if frames == 1 else np.zeros  # A trace is zero after its sample's end.
        output = allocate((len(self), frames, batch, network.outputs), np.float32)
        counters = layout.counters(jobs)

        def work(counter: Array) -> None:
            brains = (layout.layers, layout.copies, layout.used_scratch(), self.genes, self.members)
            job = (counter, *brains, part_size, listed)
            if by_periods:
                steps = int(lengths[0])
                gains = aligned_zeros(-(-network.outputs // LANES), (steps + 2) * LANES)
                run_periodic(*job, steps, gains, output.reshape(len(self), batch, -1), counters)
            else:
                open_loop.run_sequences(*job, lengths, (-lengths).argsort(), output, counters)

        share(work, threads, self.cost(batch, ticks))
        self.log(lengths, counters)
        self._counters[:, : network.inputs] += input_activity
        return output

    def _start(self) -> None:
        layout = self.layout
        size = 4 * len(self) * (layout.weight_size + self._cases * layout.state_size)
        require_memory(size, "stepping these brains", "step fewer genomes or cases at a time")
        self._scratch = layout.scratch(len(self), self._cases)
        self._step_work = self.cost(self._cases, 1)
        open_loop.pack_all(
            layout.layers, layout.copies, self.genes, self.members, self._scratch.weights
        )

    def _step(self, x: Floats, live: Array, ticks: int) -> Floats:
        output = np.zeros((*live.shape, self.network.outputs), np.float32)
        inputs = (self.network.scaling, x if x.flags.writeable else x.copy(), live, ticks)
        arguments = (*inputs, output, self._counters, self._elapsed)
        if self._step_work * ticks < 2 * WORK_PER_THREAD:  # Most steps are too small to share.
            open_loop.run_step(np.zeros(1, np.int64), self.layout.layers, self._scratch, *arguments)
            return output
        shared = {
            name: getattr(self._scratch, name) for name in ("weights", "state", "state_bytes")
        }

        def work(counter: Array) -> None:
            scratch = self.layout.scratch(0)._replace(**shared)  # Each lists its own events.
            open_loop.run_step(counter, self.layout.layers, scratch, *arguments)

        cost = self._step_work * ticks * live.mean()
        share(work, min(len(self), thread_count(cost)), cost)
        return output
