"""The stages of a link that learns. Each row has its own copy of the weights.

A vector of synapses joins one source to a vector of neurons. In the block it has its first weight,
its rule's genes and perhaps its bounds; in a row, its weight and its rule's variables. Those of one
vector of neurons follow each other, source by source.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from evospike.backends.kernel import code
from evospike.backends.kernel.code import FLOAT, Value, Variable, loop, value
from evospike.backends.kernel.compiler import WIDTH, compiled
from evospike.backends.kernel.memory import Float32s, Int32s, Ints
from evospike.backends.kernel.neurons import evaluate, load_bits, load_each
from evospike.backends.kernel.rows import Row, tiles
from evospike.backends.kernel.scatter import Ring, Source, events
from evospike.backends.kernel.synapses import Signal, as_numbers
from evospike.model import ops
from evospike.model.graph import WEIGHT_LIMIT
from evospike.model.plasticity import Rule


class Form(NamedTuple):
    """What the code of a plastic link depends on."""

    rule: Rule
    lanes: int
    is_delayed: bool  # Then what arrives differs from synapse to synapse.
    is_limited: bool  # Whether each synapse has bounds of its own.

    @property
    def constants(self) -> int:
        return 1 + len(self.rule.genes) + 2 * self.is_limited

    @property
    def variables(self) -> int:
        return 1 + len(self.rule.state)


class Plastic(NamedTuple):
    genes: Any
    sources: Any
    vectors: Any  # Of neurons.
    synapses: Any  # This and the next three are in a row.
    pre: Any
    post: Any
    gate: Any
    from_bias: Any  # This and the rest are as in `Synapses`.
    start: Any
    target: Any

    def each_source(
        self, form: Form, memory: Float32s, rows: list[Row], vector: Value
    ) -> Iterator[tuple[Float32s, list[Float32s], list[Value]]]:
        """For the synapses of each source: their genes; and in each row, variables and input."""
        first = vector * self.sources * WIDTH
        genes = memory.at(self.genes + first * form.constants)
        synapses = [memory.at(row.start + self.synapses + first * form.variables) for row in rows]
        lanes, skipped = (WIDTH, first) if form.is_delayed else (form.lanes, 0)
        inputs = [memory.at(row.start + self.pre + skipped) for row in rows]
        for source in loop(self.sources):
            yield (
                genes.at(source * (form.constants * WIDTH)),
                [own.at(source * (form.variables * WIDTH)) for own in synapses],
                [value(own.load(source * lanes, lanes), FLOAT, WIDTH) for own in inputs],
            )


@compiled
def write_out(
    signal: Signal, lanes: int, /,
    arguments: Ints, memory: Float32s, rows: Ints, count: Value, sources: Int32s, values: Float32s,
) -> None:  # fmt: skip
    """Writes a signal to a place in each row, as a number for each source in each lane."""
    source, place = arguments.record(Source), arguments[len(Source._fields)]
    for (row,) in tiles(rows, count, 1):
        own, target = memory.at(row.start + source.place), memory.at(row.start + place)
        for column in loop(0, source.size * lanes, WIDTH):
            if signal is Signal.LANE_SPIKES:
                target[column] = as_numbers(load_bits(own, column // WIDTH).unpacked(WIDTH))
            elif signal in (Signal.MEMBRANES, Signal.LANE_MEMBRANES):
                target[column] = own.load(column, WIDTH)
            elif signal is Signal.LANE_VALUES:
                target[column] = values.load(row.first + column, WIDTH)
            else:
                target[column] = value(0, FLOAT, WIDTH)
        if signal in (Signal.VALUES, Signal.EVENTS):
            for sender, x in events(signal, source, memory, row, sources, values):
                target[sender * lanes] = value(x, FLOAT, lanes)


@compiled
def look_back(arguments: Ints, memory: Float32s, rows: Ints, count: Value) -> None:
    """Keeps the latest inputs in a ring, and gives each synapse the one that reaches it now."""
    link, ring = arguments.records(Plastic, Ring)
    latest, offsets = (arguments[len(link) + len(ring) + n] for n in range(2))
    for (row,) in tiles(rows, count, 1):
        slot, twin = ring.turn(memory, row, forward=False)
        for column in loop(0, ring.pitch, WIDTH):
            slot[column] = twin[column] = memory.load(row.start + latest + column, WIDTH)
        for vector in loop(link.vectors):
            for source in loop(link.sources):
                places = memory.at(offsets + (source * link.vectors + vector) * WIDTH).view(Int32s)
                arrived = memory.at(row.start + link.pre + (vector * link.sources + source) * WIDTH)
                for lane in range(WIDTH):
                    arrived[lane] = slot.at(source)[places[lane]]


@compiled
def add_plastic(
    form: Form, tile: int, /, arguments: Ints, memory: Float32s, rows: Ints, count: Value
) -> None:
    """Adds each row's own weights to its currents, in the order of the sources."""
    link = arguments.record(Plastic)
    for some in tiles(rows, count, tile):
        for vector in loop(link.vectors):
            columns = memory.at(vector * WIDTH)
            starts = (ops.where(link.from_bias, 0, row.start) + link.start for row in some)
            totals = [Variable(columns.load(start, WIDTH)) for start in starts]
            for _, synapses, inputs in link.each_source(form, memory, some, vector):
                for total, own, x in zip(totals, synapses, inputs, strict=True):
                    total.value = code.multiply_add(x, own.load(0, WIDTH), total.value)
            for row, total in zip(some, totals, strict=True):
                columns[row.start + link.target] = total.value


@compiled
def learn(
    form: Form, tile: int, /, arguments: Ints, memory: Float32s, rows: Ints, count: Value
) -> None:
    """Takes the rule's step at every synapse."""
    link, rule = arguments.record(Plastic), form.rule
    for some in tiles(rows, count, tile):
        gates = [value(1, FLOAT, WIDTH)] * tile
        if rule.gate is not None:
            numbers = (memory.load(row.start + link.gate, form.lanes) for row in some)
            gates = [value(number, FLOAT, WIDTH) for number in numbers]
        for vector in loop(link.vectors):
            posts = [memory.load(row.start + link.post + vector * WIDTH, WIDTH) for row in some]
            for constants, synapses, inputs in link.each_source(form, memory, some, vector):
                genes, results = load_each(constants, 0, form.constants)[1:], []
                limits = genes[-2:] if form.is_limited else (-WEIGHT_LIMIT, WEIGHT_LIMIT)
                for own, *heard in zip(synapses, inputs, posts, gates, strict=True):
                    weight, *state = load_each(own, 0, form.variables)
                    weight, state = evaluate(rule, genes[: len(rule.genes)], state, weight, *heard)
                    results.append([ops.clip(weight, *limits), *state])
                for own, result in zip(synapses, results, strict=True):  # A row may be there twice,
                    for n, variable in enumerate(result):  # so all loads have come first.
                        own[n * WIDTH] = variable


@compiled
def forget(form: Form, /, arguments: Ints, memory: Float32s, rows: Ints, count: Value) -> None:
    """Gives the live lanes their first weights again, and puts their variables at rest."""
    link = arguments.record(Plastic)
    for (row,) in tiles(rows, count, 1):
        live = row.live.unpacked(WIDTH)
        for vector in loop(link.vectors):
            for genes, (own,), _ in link.each_source(form, memory, [row], vector):
                fresh = (genes.load(0, WIDTH), *(rest for _, rest in form.rule.state))
                for n, before in enumerate(load_each(own, 0, form.variables)):
                    own[n * WIDTH] = ops.where(live, fresh[n], before)
