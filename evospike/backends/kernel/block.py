"""What the compiled loops do with a block of memory. These methods write code into their caller."""

from collections.abc import Callable, Iterator
from typing import Any

from evospike.backends.kernel import code
from evospike.backends.kernel.code import FLOAT, INT32, Value, Variable, loop, value, when
from evospike.backends.kernel.compiler import HAS_MASKS, WIDTH
from evospike.backends.kernel.layout import Plan
from evospike.backends.kernel.memory import Float32s, Int32s, Ints, Memory, call
from evospike.backends.kernel.rows import Row, Rows
from evospike.backends.kernel.space import STAGE_SIZE
from evospike.model import ops
from evospike.support.compiled.threads import CANCELLED


def jobs(counter: Ints, count: Value) -> Iterator[Value]:
    """The jobs that fall to the calling thread. After the last, the function returns."""
    with code.forever():
        job = counter.take_number()
        with when(job >= count):
            code.finish()
        yield job


class Block:
    """The memory of `lanes` genomes, laid out by a plan."""

    def __init__(self, lanes: int, tables: Ints, memory: Float32s) -> None:
        self.lanes, self.memory, self._tables = lanes, memory, tables
        self.plan = tables.record(Plan)

    def pack(self, genes: Float32s, member: Value, lane: Any = 0) -> None:
        """Copies a row of the gene matrix into a lane."""
        copies, own = (
            self._tables.at(self.plan.copies).view(Int32s),
            genes.at(member * self.plan.genes),
        )
        target = self.memory.at(lane)
        for copy in loop(0, 3 * self.plan.copy_count, 3):
            first, place, length = (copies[copy + offset] for offset in range(3))
            is_spread = self.lanes == 1
            target[place * WIDTH] = own.load_some(first, WIDTH, length) if is_spread else own[first]
        for stage in self._stages("after_packing", "on_new_inputs"):
            call(stage[0], stage.at(1), self.memory)

    def pack_all(self, genes: Float32s, member_of: Callable[[Value], Value]) -> None:
        """`pack` for every lane, given each one's row. It costs as much as three or four lanes."""
        if self.lanes == 1:
            return self.pack(genes, member_of(value(0)))
        copies, starts = self._tables.at(self.plan.copies).view(Int32s), Ints.local(WIDTH)
        for lane in loop(WIDTH):
            starts[lane] = member_of(lane) * self.plan.genes
        square, corner = Float32s.local(WIDTH * WIDTH), Variable(-WIDTH)  # Some genes of all lanes.
        for copy in loop(0, 3 * self.plan.copy_count, 3):
            gene, place = copies[copy], copies[copy + 1]
            with when((gene < corner.value) | (gene >= corner.value + WIDTH)):
                corner.value, left = gene, ops.minimum(self.plan.genes - gene, WIDTH)
                rows = [genes.load_some(starts[lane] + gene, WIDTH, left) for lane in range(WIDTH)]
                for number, column in enumerate(code.transposed(rows)):
                    square[number * WIDTH] = column
            self.memory[place * WIDTH] = square.load((gene - corner.value) * WIDTH, WIDTH)
        return None

    def rest(self, rows: Rows) -> None:
        """Puts the live lanes of the rows at rest."""
        for stage in self._stages("to_rest", "to_find_nan"):
            call(stage[0], stage.at(1), self.memory, rows.table, rows.count.value)

    def show(
        self, row: Row, raw: Callable[[Value], Value], scaling: Float32s, ticks: Value
    ) -> None:
        """Scales a row's inputs, and counts those that are not zero."""
        lanes, plan = self.lanes, self.plan
        gain = ops.where(row.live.unpacked(lanes), ticks.to(INT32), 0)
        counters = self.memory.view(Int32s)  # The inputs' come first.
        for source in loop(plan.inputs):
            x = (raw(source).to(FLOAT) - scaling[source]) * scaling[plan.inputs + source]
            self.memory[row.first + source * lanes] = x
            counts = counters.load(source * lanes, lanes)
            counters[source * lanes] = ops.where(x != 0, counts + gain, counts)

    def tick(self, counter: Ints, rows: Rows, is_held: Value, *inputs: Memory) -> None:
        """Advances the rows. `inputs` are their sources and values, unless they have been shown."""
        with when(counter.latest() >= CANCELLED):
            code.finish()
        inputs = inputs or (self.memory, self.memory)
        first = ops.where(is_held, self.plan.on_every_tick, self.plan.on_new_inputs)
        for at in loop(first, self.plan.to_rest, STAGE_SIZE):
            stage = self._tables.at(at)
            call(stage[0], stage.at(1), self.memory, rows.table, rows.count.value, *inputs)

    def stop_at_nan(self, rows: Rows) -> None:
        """Returns from the function, with the group's number, if a live lane's state is NaN."""
        for stage in self._stages("to_find_nan", "counted"):
            number = call(stage[0], stage.at(1), self.memory, rows.table, rows.count.value)
            with when(number):
                code.finish(number)

    def totals(self, start: Value) -> Float32s:
        """A row's outputs, summed since they were cleared: (outputs, lanes)."""
        return self.memory.at(start + self.plan.total)

    def clear_totals(self, start: Value) -> None:
        for column in loop(0, self.plan.outputs * self.lanes, WIDTH):
            self.totals(start)[column] = value(0, FLOAT, WIDTH)

    def move_totals(self, start: Value, target: Value, if_higher: Value) -> None:
        """Empties a row's totals into another row's, which `if_higher` keeps its higher ones."""
        for column in loop(0, self.plan.outputs * self.lanes, WIDTH):
            new, old = (self.totals(row).load(column, WIDTH) for row in (start, target))
            self.totals(target)[column] = ops.where(if_higher, ops.maximum(old, new), new)
            self.totals(start)[column] = value(0, FLOAT, WIDTH)

    def mean(self, start: Value, ticks: Value, output: Value) -> Value:
        """One of a row's outputs in every lane, as the mean of the ticks that were summed."""
        return self.totals(start).load(output * self.lanes, self.lanes) * (1 / ticks.to(FLOAT))

    def write_means(self, start: Value, lane: Any, ticks: Value, target: Float32s) -> None:
        share, totals = 1 / ticks.to(FLOAT), self.totals(start).at(lane)
        if self.lanes == 1 and HAS_MASKS:  # Without them, a masked store is slow.
            for first in loop(0, self.plan.outputs, WIDTH):
                means = totals.load(first, WIDTH) * share
                target.store_some(first, means, self.plan.outputs - first)
        else:
            for output in loop(self.plan.outputs):
                target[output] = totals[output * self.lanes] * share

    def clear_counters(self) -> None:
        for node in loop(self.plan.nodes):
            counters = self.memory.view(Int32s)
            counters[self._tables[self.plan.counted + node]] = value(0, INT32, self.lanes)

    def move_counts(self, lane: Any, activity: Ints, brain: Value) -> None:
        """Empties a lane's counters, which have only 32 bits, into a row of `activity`."""
        counters, own = self.memory.view(Int32s).at(lane), activity.at(brain * self.plan.nodes)
        for node in loop(self.plan.nodes):
            place = self._tables[self.plan.counted + node]
            own[node] += counters[place]
            counters[place] = 0

    def _stages(self, kind: str, next_kind: str) -> Iterator[Ints]:
        for at in loop(getattr(self.plan, kind), getattr(self.plan, next_kind), STAGE_SIZE):
            yield self._tables.at(at)
