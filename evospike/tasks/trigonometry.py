"""A sine and cosine for compiled environments, where the C library's cost half of a step."""

import math

from numba.extending import register_jitable

from evospike.compiled.jit import ARITHMETIC

_HALF_PI_HEAD, _HALF_PI_TAIL = 1.5707963267341256, 6.077100506506192e-11  # The head has 33 bits.
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(8)))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in reversed(range(9)))


@register_jitable(**ARITHMETIC)
def sin_cos(angle: float) -> tuple[float, float]:
    """Both, to within 1e-15 for angles up to a million radians."""
    quarters = 0
    if abs(angle) > math.pi / 4:
        quarters = math.floor(angle * (2 / math.pi) + 0.5)
        angle = angle - quarters * _HALF_PI_HEAD - quarters * _HALF_PI_TAIL
    square = angle * angle
    sine, cosine = angle * _series(square, _SINE), _series(square, _COSINE)
    if quarters & 1:
        sine, cosine = cosine, -sine
    sign = 1 - (quarters & 2)
    return sign * sine, sign * cosine


@register_jitable(**ARITHMETIC)
def _series(square: float, coefficients: tuple[float, ...]) -> float:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * square + coefficient
    return total


@register_jitable(**ARITHMETIC)
def wrapped(angle: float) -> float:
    """The same direction, from -pi to pi."""
    return angle - math.tau * math.floor(angle * (1 / math.tau) + 0.5)
