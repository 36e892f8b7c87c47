"""Arithmetic on low-bit weights, whose genes count in levels, in one pass over a gene matrix."""

import numpy as np

from evospike.support.checks import Array, Floats
from evospike.support.compiled.jit import kernel


def round_levels(genes: Floats, span: slice, scales: Floats, top_level: int) -> None:
    """Turns a span of each row into whole levels times the row's scale, in place."""
    _update(*_rows(genes, span, scales), np.float32(top_level), True)


def multiply_levels(genes: Floats, span: slice, factors: Array, limit: float) -> None:
    """Multiplies a span of each row by the row's factor, in place and within the limit."""
    _update(*_rows(genes, span, factors), np.float32(limit), False)


def _rows(genes: Floats, span: slice, factors: Array) -> tuple[Floats, int, int, Floats]:
    return np.atleast_2d(genes), span.start, span.stop, np.array(factors, np.float32).ravel()


@kernel
def _update(
    genes: Floats, start: int, stop: int, factors: Floats, limit: float, rounds: bool
) -> None:
    for row in range(len(genes)):
        levels, factor = genes[row, start:stop], factors[row]
        for place in range(len(levels)):
            value = np.rint(levels[place]) if rounds else levels[place] * factor
            value = value if value > -limit else -limit
            value = value if value < limit else limit
            levels[place] = value * factor if rounds else value
