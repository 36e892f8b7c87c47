"""Runs a gene matrix as brains, on the kernel or on snntorch."""

from collections.abc import Callable
from functools import partial

from evospike.checks import Array, Floats
from evospike.network import Network
from evospike.simulation.actions import Actions
from evospike.simulation.brains import Brains
from evospike.simulation.kernel_brains import KernelBrains

__all__ = ["Actions", "Backend", "Brains", "KernelBrains", "backend_named"]

Backend = Callable[[Network, Floats, Array], Brains]


def backend_named(name: str) -> Backend:
    """The maker of `Brains` for `"kernel"`, `"snntorch"` or `"snntorch:<torch device>"`."""
    if name == "kernel":
        return KernelBrains
    library, colon, device = str(name).partition(":")
    if library != "snntorch":
        raise ValueError(
            f'backend must be "kernel", "snntorch" or "snntorch:<device>", not {name!r}'
        )
    from evospike.simulation.torch_brains import TorchBrains, checked_device

    return partial(TorchBrains, device=checked_device(device if colon else "cpu"))
