"""Brains of a low-rank population, whose genes are made a few genomes at a time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from evospike.backends.brains import Answer, Brains, fan_out
from evospike.backends.kernel.brains import Inputs, KernelBrains
from evospike.backends.kernel.compiler import WIDTH
from evospike.backends.kernel.periodic import is_periodic
from evospike.backends.kernel.space import round_up
from evospike.backends.kernel.synapses import Signal
from evospike.model.low_rank import LowRankGenes
from evospike.model.network import Network
from evospike.support.checks import Array, Floats
from evospike.support.compiled.threads import thread_count

_GENES_AT_ONCE = 2**21


class LowRankBrains(Brains):
    """Multiplies the inputs once for all genomes, wherever their weights are exactly low-rank.

    Each genome then runs as a network of two inputs. The first one's weights only say which
    direction is the genome's, and the second input is the real inputs along that direction.
    """

    def __init__(self, network: Network, genes: LowRankGenes) -> None:
        self.network, self.members, self._genes = network, np.arange(len(genes)), genes
        self._lengths, self._cases = [], 0
        self._input_counts = np.zeros(network.sizes[0], np.int64)
        self._spike_counts = np.zeros((len(genes), sum(network.sizes[1:])), np.int64)
        self._counted: Array | None = None
        self._shares = _can_share(network) and genes.is_unclipped

    @cached_property
    def stored(self) -> KernelBrains:
        """These brains over a whole gene matrix, which closed loops need."""
        brains = KernelBrains(self.network, self._genes[:], self.members)
        brains._lengths = self._lengths
        return brains

    @property
    def genes(self) -> Floats:  # type: ignore[override]
        return self.stored.genes

    def activity(self) -> Array:
        inputs = np.broadcast_to(self._input_counts, (len(self), len(self._input_counts)))
        activity = np.concatenate([inputs, self._spike_counts], axis=1)
        return activity + self.stored.activity() if "stored" in vars(self) else activity

    def neurons(self) -> tuple[Floats, Floats]:
        return self.stored.neurons()

    def alike(self, network: Network, genes: Floats, members: Array) -> Brains:
        return KernelBrains(network, genes, members)

    def on_kernel(self, cases: int) -> KernelBrains:
        return self.stored

    def _spikes(self) -> Array:
        return super()._spikes() if "stored" in vars(self) else self._spike_counts

    def _fan_out(self) -> Array:
        network, genes = self.network, self._genes
        if not self._shares:
            return self.stored._fan_out() if self._counted is None else self._counted
        # A sum with a Gaussian number is as good as never zero, but the centre itself may be.
        own = np.count_nonzero(genes.segment.of(genes.centre), axis=1)
        inputs = np.where(genes.picks[:, 2:] * (not genes.segment.frozen), network.sizes[1], own)
        parts = self._parts(len(genes.scale))
        neurons = [fan_out(_reduced(network), self._reduced_genes(p))[:, 2:] for p in parts]
        return np.concatenate([inputs, np.concatenate(neurons)], axis=1)

    def _run_held(self, x: Floats, lengths: Array, frames: int) -> Floats:
        steps = int(lengths[0])
        return self._run(x, lengths, frames, "mean", steps * is_periodic(self.network, steps))

    def _run(
        self, x: Floats, lengths: Array, frames: int, answer: Answer = "mean", period_steps: int = 0
    ) -> Floats:
        network, outputs, counted = self.network, [], []
        shared = self._shared_inputs(x, lengths) if self._shares else None
        for part in self._parts(len(self._genes.scale) if shared else network.gene_count):
            genes = self._reduced_genes(part) if shared else self._genes[part]
            brains = KernelBrains(
                _reduced(network) if shared else network, genes, np.arange(len(genes))
            )
            if shared:
                outputs.append(brains.run_listed(shared, lengths, frames, answer, period_steps))
            else:
                outputs.append(brains._run(x, lengths, frames, answer, period_steps))
                counted.append(brains._fan_out())  # Now, since the genes are at hand.
            self._spike_counts[part] += brains._activity[:, brains.network.sizes[0] :]
        if not shared:
            self._counted = np.concatenate(counted)
            self._input_counts += brains._activity[0, : network.sizes[0]]
        self._lengths.append(lengths)
        return outputs[0] if len(outputs) == 1 else np.concatenate(outputs)

    def _start(self) -> None:
        self.stored._cases, self.stored._elapsed = self._cases, self._elapsed
        self.stored._start()

    def _step(self, x: Floats, live: Array, ticks: int) -> Floats:
        return self.stored._step(x, live, ticks)

    def _parts(self, genes: int) -> Iterator[slice]:
        threads = thread_count(genes * len(self))  # Even huge genomes must give each one a job.
        size = round_up(max(1, _GENES_AT_ONCE // genes), threads)
        return (slice(first, first + size) for first in range(0, len(self), size))

    def _reduced_genes(self, part: slice) -> Floats:
        neurons = self.network.sizes[1]
        genes = self._genes.tails(part, room=neurons)
        genes[:, :neurons] = neurons + self._genes.picks[part, :1]
        return _reduced(self.network).tie(genes)

    def _shared_inputs(self, x: Floats, lengths: Array) -> Inputs:
        """For each frame, its product with the centre and then with each direction.

        The kernel makes it, as the output of a linear network: its sums, unlike those of BLAS, are
        the same for any number of threads.
        """
        genes, neurons = self._genes, self.network.sizes[1]
        linear = _linear(self.network, round_up(neurons + len(genes.directions), WIDTH))
        own = np.zeros((1, linear.gene_count), np.float32)
        weights = linear.segments["output.weight"].of(own[0])
        weights[:, :neurons] = genes.segment.of(genes.centre)
        weights[:, neurons : neurons + len(genes.directions)] = genes.directions.T
        brain = KernelBrains(linear, own, np.zeros(1, int))
        # Beta is 0, so a held input's last output is its only one.
        currents = brain._run(x, np.minimum(lengths, len(x)), len(x))[0]
        counts = brain._activity[0, : self.network.sizes[0]]
        if len(x) == 1 and lengths.min() < lengths.max():
            counts = lengths @ (x[0] != self.network.scaling[0]) * (self.network.scaling[1] != 0)
        elif len(x) == 1:
            counts = counts * lengths[0]
        self._input_counts += counts
        steps, batch, width = currents.shape
        spans = np.zeros(batch * steps + 1, np.int64)
        spans[:-1] = (np.arange(batch)[:, None] + batch * np.arange(steps)).ravel() * width
        listed = (spans, np.zeros(1, np.uint32), currents)
        return Inputs(Signal.SHARED, listed, steps, int(lengths.sum()))


@lru_cache(maxsize=16)
def _can_share(network: Network) -> bool:
    """Whether the inputs reach the network only as their product with the first segment."""
    first, *others = network.links
    if any(link.source is first.source or link.is_gated for link in others):
        return False
    return first.is_matrix and not (first.scale or first.limits or first.segment.tied)


@lru_cache(maxsize=16)
def _reduced(network: Network) -> Network:
    unscaled: dict[str, Any] = dict.fromkeys(("input_shape", "input_offset", "input_scale"))
    return replace(network, inputs=2, interface={}, **unscaled)


@lru_cache(maxsize=16)
def _linear(network: Network, outputs: int) -> Network:
    offset, scale = network.scaling
    return Network(network.sizes[0], (), outputs, input_offset=offset, input_scale=scale)
