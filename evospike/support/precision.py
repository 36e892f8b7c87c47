"""Brings inputs that float32 would blur, such as timestamps, near zero before they are rounded.

Such inputs have `units`: for each column an origin, the origin's remainder and a unit. A task
keeps them in a network's interface, and brains apply them before their own offset and scale.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from evospike.support.checks import Array, as_array

EXACT_IN_FLOAT64 = 2**53  # Larger whole numbers have gaps between them.
FARTHEST = 1e15  # Values, and scales, up to this size leave room for products in float32.
_LOW_BITS = 2**11  # What a 64-bit integer has beyond the 53 bits of a float64.


def exact(values: Array) -> Array:
    """`values`, but with integers that float64 cannot hold as pairs of two that it can.

    A pair is a complex number: its real part is near the integer, and its imaginary part is the
    remainder. Pairs can thus be sliced, joined and subtracted like any other numbers.
    """
    is_wide = values.dtype.kind in "iu" and values.itemsize == 8 and values.size
    if not is_wide or max(int(values.max()), -int(values.min())) <= EXACT_IN_FLOAT64:
        return values
    low = values % _LOW_BITS
    high = (values - low).astype(np.float64)
    nearest = high + low
    return nearest + 1j * (low - (nearest - high))


def in_units(values: Array, units: Any) -> Array:
    """How many units each value lies from its column's origin, in float64."""
    origin, remainder, unit = np.array(units)
    with np.errstate(over="ignore"):
        distance = (values.real - origin) + (values.imag - remainder)
        return np.clip(distance / unit, -FARTHEST, FARTHEST)


def network_inputs(x: Any, interface: Mapping[str, Any]) -> Any:
    """Raw inputs as a network's offset and scale expect them. Most networks take them as is."""
    units = interface.get("input_units")
    if not units:
        return x
    if getattr(x, "requires_grad", False):
        origin, remainder, unit = x.double().new_tensor(units)
        return (x - origin - remainder) / unit if x.shape[-1:] == unit.shape else x
    values = as_array(x, "x")
    fits = values.dtype.kind in "biuf" and values.shape[-1:] == (len(units[0]),)
    if not fits or not np.isfinite(values).all():
        return x  # The brain's own checks name the fault.
    return in_units(exact(values), units)


def raw_scaling(scaling: Array, interface: Mapping[str, Any]) -> Array:
    """The offsets and scales, (2, inputs), that do the work of the units too, given float64."""
    if not interface.get("input_units"):
        return scaling
    origin, remainder, unit = np.array(interface["input_units"])
    return np.array([origin + (remainder + scaling[0] * unit), scaling[1] / unit])
