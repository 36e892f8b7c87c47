"""Runs a gene matrix as brains, on the kernel or on snntorch."""

from collections.abc import Callable
from functools import partial
from typing import Any

from evospike.backends.actions import Actions
from evospike.backends.brains import Brains
from evospike.backends.kernel.brains import KernelBrains
from evospike.backends.kernel.low_rank import LowRankBrains
from evospike.backends.windowed import WindowedBrains
from evospike.model.low_rank import GeneMatrix, LowRankGenes
from evospike.model.network import Network
from evospike.support.checks import Array

__all__ = ["Actions", "Backend", "Brains", "KernelBrains", "backend_named"]

Backend = Callable[[Network, Any, Array], Brains]


def backend_named(name: str) -> Backend:
    """The maker of `Brains` for `"kernel"`, `"snntorch"` or `"snntorch:<torch device>"`."""
    if name == "kernel":
        return _ON_KERNEL
    library, colon, device = str(name).partition(":")
    if library != "snntorch":
        raise ValueError(
            f'backend must be "kernel", "snntorch" or "snntorch:<device>", not {name!r}'
        )
    from evospike.backends.torch.brains import TorchBrains, checked_device

    on_device = partial(TorchBrains, device=checked_device(device if colon else "cpu"))
    return partial(_with_window, on_device)


def _with_window(backend: Backend, network: Network, genes: GeneMatrix, members: Array) -> Brains:
    if network.window > 1:
        return WindowedBrains(network, backend(network.behind_window, genes, members))
    return backend(network, genes, members)


def _on_kernel(network: Network, genes: GeneMatrix, members: Array) -> Brains:
    if isinstance(genes, LowRankGenes):
        return LowRankBrains(network, genes.take(members))
    return KernelBrains(network, genes, members)


_ON_KERNEL = partial(_with_window, _on_kernel)
