"""Brains that run each case on a device of its own."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from evospike.backends.brains import Answer, Brains
from evospike.backends.kernel.brains import KernelBrains
from evospike.backends.kernel.devices import Devices
from evospike.model.network import Network
from evospike.support.checks import Array, Floats


class MismatchedBrains(Brains):
    """The kernel varies genes as it packs them. Elsewhere, each device is a genome of one case.

    Args:
        ideal: Brains that have not run yet.
        mismatch: The standard deviation of each factor.
    """

    def __init__(self, ideal: Brains, mismatch: float, seed: int) -> None:
        network, genes = ideal.network, np.ascontiguousarray(ideal.genes)
        super().__init__(network, genes, np.asarray(ideal.members, np.int64))
        if network.weight_bits or network.tied:  # Rounded and tied genes are off, too.
            network, columns = _plain(network)
            genes = genes.take(columns, axis=1)
        self._exact = ideal.alike(network, genes, self.members)
        self._exact._lengths, self._exact_genes = self._lengths, genes
        self._mismatch, self._seed = mismatch, seed
        self._counted = np.zeros((len(self), sum(network.sizes)), np.int64)
        self._stepped: Brains | None = None

    def activity(self) -> Array:
        counts = self._counted + self._exact.activity()
        if self._stepped:
            counts += self._stepped.activity().reshape(len(self), -1, counts.shape[1]).sum(axis=1)
        return counts

    def neurons(self) -> tuple[Floats, Floats]:
        assert self._stepped
        spikes, membranes = self._stepped.neurons()
        shape = (len(self), self._cases)
        return spikes.reshape(*shape, spikes.shape[2]), membranes.reshape(*shape, -1)

    def on_kernel(self, cases: int) -> KernelBrains | None:
        if not isinstance(self._exact, KernelBrains):
            return None
        self._exact.devices = self._devices(self.cases_so_far, cases)
        return self._exact

    def _run_held(self, x: Floats, lengths: Array, frames: int) -> Floats:
        kernel = self.on_kernel(len(lengths))
        return kernel._run_held(x, lengths, frames) if kernel else self._run(x, lengths, frames)

    def _run(self, x: Floats, lengths: Array, frames: int, answer: Answer = "mean") -> Floats:
        if kernel := self.on_kernel(len(lengths)):
            return kernel._run(x, lengths, frames, answer)
        outputs = []
        for case in range(len(lengths)):
            brains = self._on(self._devices(self.cases_so_far + case, 1))
            outputs.append(brains._run(x[:, [case]], lengths[[case]], frames, answer))
            self._counted += brains.activity()
        self._lengths.append(lengths)
        return np.concatenate(outputs, axis=2)

    def _start(self) -> None:
        self._counted = self.activity() - self._exact.activity()
        self._stepped = self._on(self._devices(self.cases_so_far - self._cases, self._cases))
        self._stepped._cases, self._stepped._elapsed = 1, self._elapsed.reshape(-1, 1)
        self._stepped._start()

    def _step(self, x: Floats, live: Array, ticks: int) -> Floats:
        assert self._stepped
        output = self._stepped._step(x.reshape(live.size, 1, -1), live.reshape(-1, 1), ticks)
        return output.reshape(*live.shape, -1)

    def _devices(self, first: int, count: int) -> Devices:
        cases = range(first, first + count)
        return Devices.drawn(self._exact.network, self._mismatch, self._seed, cases)

    def _on(self, devices: Devices) -> Brains:
        """A brain for each member and device, in that order."""
        network = self._exact.network
        genes = devices.genes(self._exact_genes, self.members).reshape(-1, network.gene_count)
        return self._exact.alike(network, genes, np.arange(len(genes)))


@lru_cache(maxsize=16)
def _plain(network: Network) -> tuple[Network, Array]:
    """The same network without levels or ties, and where its genes lie among the expressed ones."""
    plain, genes = replace(network, weight_bits=None, frozen=(), tied=()), range(network.gene_count)
    return plain, np.concatenate([genes[network.segments[name].span] for name in plain.segments])
