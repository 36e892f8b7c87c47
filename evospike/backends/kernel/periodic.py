"""Stages that give the mean answer to a held input without stepping the network.

A leaky neuron that is reset to zero starts over after each spike, so under a constant current it
fires with a fixed period. A membrane readout is linear, so the mean output is the sum over neurons
of each weight times a gain that depends on the period alone.
"""

from functools import lru_cache
from typing import Any, NamedTuple

from evospike.backends.kernel.code import FLOAT, INT32, Value, Variable, loop, multiply_add, value
from evospike.backends.kernel.compiler import WIDTH, compiled
from evospike.backends.kernel.memory import Float32s, Int32s, Ints
from evospike.backends.kernel.neurons import evaluate, load_each
from evospike.backends.kernel.rows import tiles
from evospike.model import ops
from evospike.model.graph import Graph
from evospike.model.stock import Integrator, Leaky, equations_of

_MOST_STEPS = 4096  # Keeps the table of gains small, and its counting exact in float32.


@lru_cache(maxsize=64)
def is_periodic(graph: Graph, steps: int) -> bool:
    """Whether these stages can answer inputs that are held for `steps`."""
    models = [layer.stock for layer in graph.layers]
    is_plain = len(graph.links) == 2 and not any(link.has_memory for link in graph.links)
    return models == [Leaky(), Integrator()] and is_plain and 1 < steps <= _MOST_STEPS


class Periods(NamedTuple):
    """The hidden layer, and one vector of the outputs."""

    steps: Any
    size: Any
    genes: Any
    counters: Any
    current: Any  # In a row.
    places: Any  # In a row: where each neuron's gain is.
    weights: Any
    bias: Any
    beta: Any
    gains: Any  # A vector for each period from 0 to `steps` + 1, which stands for silence.
    total: Any  # In a row.


def _charged(beta: Value, membrane: Value, current: Value) -> Value:
    return evaluate(equations_of(Integrator()), [beta], [membrane], current)[0]


@compiled
def tabulate_gains(arguments: Ints, memory: Float32s) -> None:
    """Gain p is the mean output for a unit input at every p-th step."""
    at, zero = arguments.record(Periods), value(0, FLOAT, WIDTH)
    gains, beta, echo = memory.at(at.gains), memory.load(at.beta, WIDTH), Variable(zero)
    share = value(1 / at.steps.to(FLOAT), FLOAT, WIDTH)
    for earlier in loop(at.steps):  # First, for a single input at that step.
        gains[(at.steps - earlier) * WIDTH] = echo.value = _charged(beta, echo.value, share)
    for period in loop(1, at.steps // 2 + 1):
        total = Variable(zero)
        for step in loop(period, at.steps + 1, period):
            total.value += gains.load(step * WIDTH, WIDTH)
        gains[period * WIDTH] = total.value


@compiled
def find_periods(tile: int, /, arguments: Ints, memory: Float32s, rows: Ints, count: Value) -> None:
    """Without a reset, a membrane that has crossed its threshold stays above it."""
    at = arguments.record(Periods)
    counters = memory.at(at.counters).view(Int32s)
    for some in tiles(rows, count, tile):
        for column in loop(0, at.size, WIDTH):
            beta, threshold = load_each(memory.at(at.genes), column // WIDTH, 2)
            currents = [memory.load(row.start + at.current + column, WIDTH) for row in some]
            membranes = [Variable(value(0, FLOAT, WIDTH)) for _ in some]
            periods = [Variable(value(at.steps + 1, INT32, WIDTH)) for _ in some]
            for _ in loop(at.steps):
                for current, membrane, period in zip(currents, membranes, periods, strict=True):
                    membrane.value = _charged(beta, membrane.value, current)
                    period.value -= membrane.value > threshold
            counts = counters.load(column, WIDTH)
            for row, period in zip(some, periods, strict=True):
                memory.view(Int32s)[row.start + at.places + column] = period.value * WIDTH
                counts += (ops.where(row.live, at.steps, 0).to(FLOAT) / period.value).to(INT32)
            counters[column] = counts


@compiled
def sum_gains(tile: int, /, arguments: Ints, memory: Float32s, rows: Ints, count: Value) -> None:
    at = arguments.record(Periods)
    gains, weights = memory.at(at.gains), memory.at(at.weights)
    bias = memory.load(at.bias, WIDTH) * gains.load(WIDTH, WIDTH)
    for some in tiles(rows, count, tile):
        totals = [Variable(bias) for _ in some]
        places = [memory.view(Int32s).at(row.start + at.places) for row in some]
        for neuron in loop(at.size):
            weight = weights.load(neuron * WIDTH, WIDTH)
            for own, total in zip(places, totals, strict=True):
                total.value = multiply_add(weight, gains.load(own[neuron], WIDTH), total.value)
        for row, total in zip(some, totals, strict=True):
            memory[row.start + at.total] = total.value
