"""The stages that work on a group of neurons. Only their step depends on the model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from evospike.backends.kernel import code
from evospike.backends.kernel.code import FLOAT, INT, INT32, Value, Variable, loop, value, when
from evospike.backends.kernel.compiler import HAS_MASKS, WIDTH, compiled
from evospike.backends.kernel.memory import Bytes, Float32s, Int32s, Ints
from evospike.backends.kernel.rows import ALL_LANES, Row, tiles
from evospike.model import ops
from evospike.model.equations import Equations


def bits_from(spikes: Float32s, vector: Any) -> Float32s:
    """The spikes from that vector on."""
    return spikes.view(Bytes).at(vector * (WIDTH // 8)).view(Float32s)


def load_bits(spikes: Float32s, vector: Any, lanes: int = WIDTH) -> Value:
    """One vector's spikes, as the bits of an integer."""
    return spikes.view(Bytes).load(vector * (lanes // 8), lanes // 8).reinterpret(f"i{lanes}", 1)


def store_bits(spikes: Float32s, vector: Any, bits: Value) -> None:
    spikes.view(Bytes)[vector * (WIDTH // 8)] = bits.to(f"i{WIDTH}").reinterpret("i8", WIDTH // 8)


class Neurons(NamedTuple):
    """A group. Each vector's genes lie together, and so do its variables."""

    number: Any  # Its place in the graph.
    size: Any  # In lanes. The rest of the last vector is padding, which nothing may hear.
    genes: Any
    counters: Any
    current: Any  # This and the rest are in a row.
    state: Any
    bits: Any
    spikes: Any  # The length of their list, and then the list.
    total: Any  # The output, summed over ticks.

    def vectors(self) -> Iterator[Any]:
        return loop((self.size + (WIDTH - 1)) // WIDTH)


def evaluate(equations: Equations, genes: list[Value], state: list[Value], *inputs: Value) -> Any:
    """The model's output and next state, on vectors."""

    def apply(name: str, *operands: Any) -> Value:
        result = operands[0] if name == "number" else operands[0].apply(name, *operands)
        return value(result, FLOAT, WIDTH)

    return equations.evaluate(apply, genes, state, *inputs)


def load_each(memory: Float32s, vector: Any, count: int) -> list[Value]:
    """One vector's genes or variables."""
    first = memory.at(vector * (count * WIDTH))
    return [first.load(n * WIDTH, WIDTH) for n in range(count)]


def _in_rows(place: Float32s, rows: list[Row]) -> list[Float32s]:
    """A place in each row. They take one register for the place, and one for each row."""
    place = place.pinned()
    return [place.at(row.start) for row in rows]


class Step(NamedTuple):
    """What a group's neurons do with their current."""

    equations: Equations
    fires: bool
    is_output: bool

    def take(
        self,
        group: Neurons,
        memory: Float32s,
        rows: list[Row],
        first: Value,
        currents: list[list[Value]],
    ) -> None:
        """Advances some vectors of neurons in each row of a tile, and counts their spikes.

        Addresses are found first, and then differ only by constants. Otherwise there would be more
        of them than the processor has registers.

        Args:
            first: The number of the first vector.
            currents: For each row, those of that vector and the next ones.
        """
        gene_count, variables = len(self.equations.genes), len(self.equations.state)
        all_genes = memory.at(group.genes + first * (gene_count * WIDTH))
        counters = memory.at(group.counters + first * WIDTH).view(Int32s)
        states = _in_rows(memory.at(group.state + first * (variables * WIDTH)), rows)
        totals = _in_rows(memory.at(group.total + first * WIDTH), rows)
        spikes = _in_rows(bits_from(memory.at(group.bits), first), rows)
        ones = [row.live.to(INT32) >> code.lane_numbers(WIDTH) & 1 for row in rows]
        for vector, own_currents in enumerate(zip(*currents, strict=True)):
            genes, column, results = load_each(all_genes, vector, gene_count), vector * WIDTH, []
            for row, current in enumerate(own_currents):  # A row may be there twice,
                state = load_each(states[row], vector, variables)  # so all loads come first.
                output, state = evaluate(self.equations, genes, state, current)
                total = totals[row].load(column, WIDTH) + output if self.is_output else None
                results.append((output, state, total))
            for row, (output, state, total) in enumerate(results):
                for n, variable in enumerate(state):
                    states[row][column * variables + n * WIDTH] = variable
                if self.is_output:
                    totals[row][column] = total
                if self.fires:
                    store_bits(spikes[row], vector, (output != 0).packed())
            if self.fires:
                counts = counters.load(column, WIDTH)
                for one, (output, _, _) in zip(ones, results, strict=True):
                    counts = ops.where(output, counts + one, counts)
                counters[column] = counts


@compiled
def update_neurons(
    step: Step, tile: int, /, arguments: Ints, memory: Float32s, rows: Ints, count: Value
) -> None:
    """Takes the step on currents that lie in the rows."""
    group = arguments.record(Neurons)
    for some in tiles(rows, count, tile):
        for vector in group.vectors():
            places = _in_rows(memory.at(group.current + vector * WIDTH), some)
            currents = [[place.load(0, WIDTH)] for place in places]
            step.take(group, memory, some, vector, currents)


@compiled
def list_spikes(chunk: int, /, arguments: Ints, memory: Float32s, rows: Ints, count: Value) -> None:
    """Turns bits into a list, `chunk` at a time. Up to a vector of spikes takes no branch."""
    group = arguments.record(Neurons)
    last = (group.size - 1) // chunk
    real = (2 << group.size - 1 - last * chunk) - 1  # The last chunk's bits that are not padding.
    length, first = Variable(0), Variable(value(0, INT32, WIDTH))
    spilled = Bytes.local(chunk)

    def append(listed: Int32s, bits: Value) -> None:
        places, fired = _set_places(bits, chunk), code.intrinsic("ctpop", bits.to(INT))
        if chunk > WIDTH:
            spilled[0] = places
            places = spilled.load(0, WIDTH)
            for later in loop(WIDTH, fired, WIDTH):
                listed[1 + length.value + later] = first.value + spilled.load(later, WIDTH)
        listed[1 + length.value] = first.value + places
        length.value += fired
        first.value += chunk

    for (row,) in tiles(rows, count, 1):
        spikes, listed = (
            memory.at(row.start + group.bits),
            memory.at(row.start + group.spikes).view(Int32s),
        )
        length.value, first.value = 0, 0
        for number in loop(last):
            append(listed, load_bits(spikes, number, chunk))
        append(listed, load_bits(spikes, last, chunk) & real)
        listed[0] = length.value


def _set_places(bits: Value, count: int) -> Value:
    """A vector that begins with the places of the set bits."""
    if HAS_MASKS:
        lanes = code.lane_numbers(count).to(INT32 if count == WIDTH else code.BYTE)
        return code.intrinsic("experimental.vector.compress", lanes, bits.unpacked(count), lanes)
    places = [[bit for bit in range(8) if byte >> bit & 1] for byte in range(256)]
    table = Bytes.constant(place for own in places for place in (own + [0] * 8)[:8])
    return table.load(bits.to(INT) * 8, 8)


@compiled
def put_to_rest(
    rest: tuple[float, ...], /, arguments: Ints, memory: Float32s, rows: Ints, count: Value
) -> None:
    """Resets the live lanes."""
    group = arguments.record(Neurons)
    for (row,) in tiles(rows, count, 1):
        own, live = memory.at(row.start), row.live.unpacked(WIDTH)
        own.view(Int32s)[group.spikes] = 0
        for vector in group.vectors():
            state = own.at(group.state).at(vector * (len(rest) * WIDTH))
            for n, before in enumerate(load_each(state, 0, len(rest))):
                state[n * WIDTH] = ops.where(live, rest[n], before)
            bits = own.at(group.bits)
            store_bits(bits, vector, load_bits(bits, vector) & (row.live ^ ALL_LANES))


@compiled
def find_nan(
    variables: int, /, arguments: Ints, memory: Float32s, rows: Ints, count: Value
) -> None:
    """Gives the group's number if the state of a live lane holds NaN, and else 0."""
    group = arguments.record(Neurons)
    for (row,) in tiles(rows, count, 1):
        marks = Variable(value(0, FLOAT, WIDTH))
        for vector in group.vectors():
            is_real = code.lane_numbers(WIDTH) < (group.size - vector * WIDTH).to(INT32)
            for variable in load_each(memory.at(row.start + group.state), vector, variables):
                marks.value = ops.where(is_real & (variable != variable), variable, marks.value)
        with when((marks.value != 0).packed() & row.live):
            code.finish(group.number)
