"""What differs while `torch.export`, `torch.jit.trace` or `torch.compile` records a brain."""

import math
import warnings
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.jit import TracerWarning  # type: ignore[attr-defined]

# An older torch cannot tell an export from a compilation.
_is_exporting = getattr(torch.compiler, "is_exporting", torch.compiler.is_compiling)


def is_frozen() -> bool:
    """Whether the record will run without Python, so that any attribute becomes a constant."""
    return torch.jit.is_tracing() or _is_exporting()  # type: ignore[attr-defined, no-untyped-call]


def is_recorded() -> bool:
    """Whether tensors only stand for values, on which no check can branch."""
    return torch.compiler.is_compiling() or is_frozen()


def quiet_checks() -> AbstractContextManager[Any]:
    """For code whose branches on shapes change no result, so that a trace need not warn of them."""
    if not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        return nullcontext()
    return warnings.catch_warnings(action="ignore", category=TracerWarning)


def shape_of(x: Tensor) -> tuple[int, ...]:
    """For checks. In a trace, the sizes in `x.shape` are tensors."""
    with quiet_checks():
        return tuple(int(size) if isinstance(size, Tensor) else size for size in x.shape)


def recordable_spike(excess: Tensor) -> Tensor:
    """A spike with the arctan surrogate gradient, in operations that a file can hold."""
    smooth = torch.atan(math.pi * excess) / math.pi
    return (excess > 0).to(excess.dtype) + (smooth - smooth.detach())
