"""The door: turns users' values into clean ones, or refuses them with the cause."""

import math
from collections.abc import Collection
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]

MAX_STEPS = 10**6  # Of one sequence, or the ticks of one step. Their outputs add up in float32.
MAX_CASES = 10**8  # That brains step side by side.
MAX_GENOMES = 10**7  # In one population.

_SURELY_FITS = 2**26  # Bytes. Below this, asking the system costs more than the allocation.


def whole(value: Any, name: str, minimum: int = 1, maximum: float = math.inf) -> int:
    """`value` as an int from `minimum` to `maximum`."""
    if type(value) is int and minimum <= value <= maximum:  # Asking `Integral` is slow.
        return value
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    if int(value) > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, not {value:,}")
    return int(value)


def number(value: Any, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    """`value`, which may be a 0-d array or tensor, as a float from `low` to `high`."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if math.isnan(value):
        raise ValueError(f"{name} is NaN")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must be from {low:g} to {high:g}, not {value}")
    return float(value)


def one_of(value: Any, name: str, options: Collection[Any]) -> None:
    if value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")


def as_array(value: Any, name: str) -> Array:
    """A NumPy array from arrays, tensors on any device, DataFrames, or nested lists of them."""
    if type(value) is np.ndarray:
        return value
    if hasattr(value, "detach"):
        tensor = value.detach().cpu().to_dense()
        narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bfloat16.
        return (tensor.float() if narrow else tensor).numpy()
    if isinstance(value, list | tuple) and any(hasattr(item, "detach") for item in value[:1]):
        value = [as_array(item, name) for item in value]
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked values; fill or drop them")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} has rows of unequal lengths") from error


def as_floats(value: Any, name: str) -> Floats:
    """A finite, C-contiguous float32 array. It shares memory with `value` if that is one."""
    if type(value) is np.ndarray and value.dtype == np.float32:
        floats = np.asarray(value, order="C")
    else:
        array = as_array(value, name)
        if array.dtype.kind not in "biuf":
            for position, item in np.ndenumerate(array):
                if not isinstance(item, Real | np.bool_):
                    raise TypeError(f"{name} must hold real numbers, but {position} is {item!r}")
        with np.errstate(over="ignore"):
            floats = np.asarray(array, np.float32, order="C")
    if np.count_nonzero(np.isfinite(floats)) < floats.size:  # Quicker than all() when small.
        position = tuple(np.argwhere(~np.isfinite(floats))[0].tolist())
        kind = "NaN" if np.isnan(floats[position]) else "a value that is infinite in float32"
        raise ValueError(f"{name} holds {kind} at {position}")
    return floats


def read_only(array: Array) -> Array:
    """`array`, or a view of it, that cannot be written through."""
    if not array.flags.writeable:
        return array
    view = array.view()
    view.setflags(write=False)
    return view


def optional_module(name: str, extra: str) -> Any:
    """Imports a module that only an extra installs."""
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        error.add_note(
            f'It comes with an extra of evospike: in its folder, pip install ".[{extra}]"'
        )
        raise


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuses a job of `size` bytes that the machine, a ulimit or a cgroup has no room for."""
    if size < _SURELY_FITS:
        return
    from evospike.support.memory import free_memory

    free, where = free_memory()
    if size > free:
        raise MemoryError(
            f"{what} needs {size / 2**30:,.2f} GiB, but {free / 2**30:,.2f} GiB is free {where}; "
            f"{remedy}"
        )
