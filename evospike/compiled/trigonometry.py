"""A sine and cosine for compiled environments, where the C library's cost half of a step."""

import math

from numba.extending import register_jitable

from evospike.compiled.jit import ARITHMETIC

_HALF_PI_HEAD, _HALF_PI_TAIL = 1.5707963267341256, 6.077100506506192e-11  # The head has 33 bits.
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8))
_COSINE = tuple((-1) ** k / math.factorial(2 * k + 2) for k in range(8))


@register_jitable(**ARITHMETIC)
def sin_cos(angle: float) -> tuple[float, float]:
    """Both, to within 1e-15 for angles up to a million radians."""
    if abs(angle) <= math.pi / 4:
        return _near_zero(angle)
    quarters = math.floor(angle * (2 / math.pi) + 0.5)
    sine, cosine = _near_zero(angle - quarters * _HALF_PI_HEAD - quarters * _HALF_PI_TAIL)
    if quarters & 1:
        sine, cosine = cosine, -sine
    sign = 1 - (quarters & 2)
    return sign * sine, sign * cosine


@register_jitable(**ARITHMETIC)
def _near_zero(angle: float) -> tuple[float, float]:
    square = angle * angle
    return angle * _series(square, _SINE), 1 - square * _series(square, _COSINE)


@register_jitable(**ARITHMETIC)
def _series(x: float, c: tuple[float, ...]) -> float:
    """Eight terms in pairs (Estrin's scheme), since in a chain each would wait for the last."""
    square = x * x
    low, high = (
        c[0] + c[1] * x + (c[2] + c[3] * x) * square,
        c[4] + c[5] * x + (c[6] + c[7] * x) * square,
    )
    return low + high * (square * square)


@register_jitable(**ARITHMETIC)
def wrapped(angle: float) -> float:
    """The same direction, from -pi to pi."""
    return angle - math.tau * math.floor(angle * (1 / math.tau) + 0.5)
