"""A sine and cosine in plain arithmetic, so that they suit numbers, vectors and Numba alike."""

import math
from typing import Any

from numba.extending import register_jitable

_PI_HEAD, _PI_TAIL = 3.1415926534682512, 1.2154201013012384e-10  # The head has 33 bits.
_WHOLE = 1.5 * 2**52  # A double of this size has no fraction left.
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10))
_COSINE = tuple((-1) ** k / math.factorial(2 * k + 2) for k in range(10))

_arithmetic = register_jitable(fastmath={"contract"}, error_model="numpy", forceinline=True)


@_arithmetic
def sin_cos(angle: Any) -> tuple[Any, Any]:
    """Gives the sine and the cosine of an angle, in arithmetic that a compiled `step` may use.

    Args:
        angle: In radians. Up to a million, both results are right to within 1e-15.
    """
    half_turns = _rounded(angle * (1 / math.pi))
    rest = angle - half_turns * _PI_HEAD - half_turns * _PI_TAIL
    sign = 1 - 2 * abs(half_turns - 2 * _rounded(half_turns / 2))
    square = rest * rest
    return sign * rest * _series(square, _SINE), sign * (1 - square * _series(square, _COSINE))


def wrapped(angle: Any) -> Any:
    """The same direction, from -pi to pi."""
    return angle - math.tau * _rounded(angle * (1 / math.tau))


@_arithmetic
def _rounded(x: Any) -> Any:
    return x + _WHOLE - _WHOLE


@_arithmetic
def _series(x: Any, c: tuple[float, ...]) -> Any:
    """Ten terms in two chains, since in one each would wait for the last."""
    square = x * x
    even = c[0] + square * (c[2] + square * (c[4] + square * (c[6] + square * c[8])))
    return even + x * (c[1] + square * (c[3] + square * (c[5] + square * (c[7] + square * c[9]))))
