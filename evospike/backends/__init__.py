"""Runs a gene matrix as brains, on the kernel or on snntorch."""

from collections.abc import Callable
from functools import partial

from evospike.backends.actions import Actions
from evospike.backends.brains import Brains
from evospike.backends.kernel.brains import KernelBrains
from evospike.model.network import Network
from evospike.support.checks import Array, Floats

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
    from evospike.backends.torch.brains import TorchBrains, checked_device

    return partial(TorchBrains, device=checked_device(device if colon else "cpu"))
