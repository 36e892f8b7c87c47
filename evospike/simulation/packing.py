"""Copies genes into the kernel's layout."""

from evospike.checks import Array, Floats
from evospike.compiled import vectors as v
from evospike.compiled.jit import index, inlined
from evospike.compiled.vectors import LANES


@inlined
def pack(layers: Array, copies: Array, genes: Floats, weights: Floats) -> None:
    """Lays one genome's genes out as the kernel's weights. Padding stays zero."""
    for copy in copies:
        columns = copy[3]
        whole = columns - columns % LANES
        for row in range(copy[2]):
            source, target = copy[0] + row * copy[1], copy[4] + row * copy[5]
            for column in range(0, whole, LANES):
                v.store(weights, target + column, v.load(genes, source + column, LANES))
            for column in range(whole, columns):
                weights[index(target + column)] = genes[index(source + column)]
    for layer in layers:
        if layer["tabled"]:
            width = layer["width"]
            for four in range(layer["sources"] // 4):
                for column in range(0, width, LANES):
                    _sum_patterns(weights, layer["weight"] + four * 16 * width + column, width)


@inlined
def _sum_patterns(weights: Floats, table: int, width: int) -> None:
    for pattern in range(3, 16):
        others = pattern & (pattern - 1)
        if others:
            lowest = v.load(weights, table + (pattern - others) * width, LANES)
            rest = v.load(weights, table + others * width, LANES)
            v.store(weights, table + pattern * width, lowest + rest)
