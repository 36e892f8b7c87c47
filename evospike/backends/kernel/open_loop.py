"""The loops for inputs that Python hands over: whole sequences, or one step at a time.

Each returns 0, or the number of a group whose state became NaN.
"""

from evospike.backends.brains import ANSWERS
from evospike.backends.kernel.block import Block, jobs
from evospike.backends.kernel.code import Value, Variable, loop, when
from evospike.backends.kernel.compiler import compiled
from evospike.backends.kernel.devices import vary
from evospike.backends.kernel.layout import Plan
from evospike.backends.kernel.memory import Bytes, Float32s, Int32s, Ints
from evospike.backends.kernel.rows import MOST_ROWS
from evospike.model import ops
from evospike.support.checks import Array, Floats
from evospike.support.compiled.jit import index, kernel

_DENSE_SHARE = 0.5  # With more non-zero inputs than this, skipping the zeros does not pay.


@kernel
def list_sequences(
    x: Floats,
    lengths: Array,
    scaling: Floats,
    spans: Array,
    sources: Array,
    values: Floats,
    counts: Array,
    activity: Array,
) -> tuple[bool, int]:
    """Lists the scaled (steps, batch, inputs) for all brains, and counts them in `activity`.

    Frame `sample * steps + step` has the events from its span up to the next. One step is held.
    `counts` is a zero for each input, to work in.

    Returns:
        Whether zeros are listed too, and the ticks of all samples.
    """
    steps, batch, inputs = x.shape
    non_zero, glanced = 0, min(batch, MOST_ROWS)
    for sample in range(glanced):
        for source in range(inputs):
            non_zero += x[0, sample, source] != scaling[0, source]
    are_dense = non_zero > _DENSE_SHARE * glanced * inputs
    sources[0], values[0], event = inputs, 0, 1  # The event that adds nothing.
    all_ticks, offset, scale = 0, scaling[0], scaling[1]
    for sample in range(batch):
        all_ticks += lengths[sample]
        ticks = lengths[sample] if steps == 1 else 1
        for step in range(steps):
            spans[sample * steps + step] = event
            if step >= lengths[sample]:
                continue
            frame, scaled = x[step, sample], values[event:]
            for source in range(inputs):
                scaled[source] = value = (frame[source] - offset[source]) * scale[source]
                counts[source] += ticks if value != 0 else 0
            if are_dense:
                event += inputs
                continue
            for source in range(inputs):  # Closes the gaps, in place.
                value = scaled[source]
                sources[index(event)], values[index(event)] = source, value
                event += value != 0
    spans[batch * steps] = event
    for brain in range(len(activity)):
        for source in range(inputs):
            activity[brain, source] += counts[source]
    return are_dense, all_ticks


@compiled
def run_sequences(
    lanes: int, varies: bool, /,
    counter: Ints, tables: Ints, memory: Float32s, together: Value,
    genes: Float32s, members: Ints, brains: Value, part_size: Value,
    spans: Ints, sources: Int32s, values: Float32s, listed_steps: Value,
    lengths: Ints, longest_first: Ints, batch: Value,
    output: Float32s, frames: Value, answer: Value, activity: Ints,
    device_table: Float32s, device_places: Ints, varied: Float32s,
) -> None:  # fmt: skip
    """Fills `output` (brains, frames, batch, outputs); if it has one frame, with `ANSWERS[answer]`.

    A job is one block of brains on `part_size` samples, of which `together` tick at a time.
    Any answer but the mean is kept in as many further rows. If it `varies`, each sample has a
    device, and ticks alone.
    """
    is_mean, is_max = (answer == ANSWERS.index(name) for name in ("mean", "max"))
    block = Block(lanes, tables, memory)
    rows, parts = block.plan.list_rows(), (batch + part_size - 1) // part_size
    block.clear_counters()

    def list_rows(samples: Ints, count: Value, step: Value) -> None:
        rows.clear()
        for row in loop(count):
            frame = samples[row] * listed_steps + ops.minimum(step, listed_steps - 1)
            rows.add(row, first=spans[frame], events=spans[frame + 1] - spans[frame])
        rows.fill_tile()

    def write(row: Value, sample: Value, frame: Value, ticks: Value) -> None:
        for lane in loop(used):
            target = ((first_brain + lane) * frames + frame) * batch + sample
            block.write_means(
                rows.start_of(row), lane, ticks, output.at(target * block.plan.outputs)
            )
        block.clear_totals(rows.start_of(row))

    def member_in(lane: Value) -> Value:
        return members[first_brain + ops.minimum(lane, used - 1)]  # Spare lanes repeat the last.

    for job in jobs(counter, (brains + (lanes - 1)) // lanes * parts):
        first_brain, begin = job // parts * lanes, job % parts * part_size
        used, end = ops.minimum(brains - first_brain, lanes), ops.minimum(begin + part_size, batch)
        if not varies:
            block.pack_all(genes, member_in)
        for first in loop(begin, end, together):
            samples, count = longest_first.at(first), ops.minimum(end - first, together)
            if varies:
                size, places = block.plan.genes, device_places.at(2 * samples[0])
                for lane in loop(used):
                    own = genes.at(member_in(lane) * size)
                    vary(own, size, device_table, places, varied.at(lane * size))
                block.pack_all(varied, lambda lane: ops.minimum(lane, used - 1))  # noqa: B023
            live, zero = Variable(count), first * 0
            list_rows(samples, count, zero)
            block.rest(rows)
            for row in rows:
                block.clear_totals(row.start)
            for step in loop(lengths[samples[0]]):
                with when((step > 0) & ((listed_steps > 1) | (live.value < rows.count.value))):
                    list_rows(samples, live.value, step)
                block.tick(counter, rows, step >= listed_steps, sources, values)
                for row in loop(ops.where(frames > 1, live.value, 0)):
                    write(row, samples[row], step, zero + 1)
                for row in loop(ops.where(is_mean, 0, live.value)):
                    kept = rows.start_of(together + row)
                    block.move_totals(rows.start_of(row), kept, is_max & (step > 0))
                with when(lengths[samples[live.value - 1]] == step + 1):
                    for row in loop(live.value):
                        live.value -= lengths[samples[row]] == step + 1
            list_rows(samples, count, zero)
            block.stop_at_nan(rows)
            for row in loop(ops.where(frames > 1, 0, count)):
                ticks = ops.where(is_mean, lengths[samples[row]], 1)
                write(ops.where(is_mean, row, together + row), samples[row], zero, ticks)
        for lane in loop(used):
            block.move_counts(lane, activity, first_brain + lane)
        with when(used < lanes):
            block.clear_counters()


@compiled
def start_steps(
    tables: Ints, memory: Float32s, cases: Value, genes: Float32s, members: Ints, brains: Value
) -> None:
    """Gives each brain a block of fresh memory, with a row at rest for each case."""
    plan = tables.record(Plan)
    rows = plan.list_rows()
    for brain in loop(brains):
        block = Block(1, tables, memory.at(brain * rows.start_of(cases)))
        block.pack(genes, members[brain])
        for case in loop(cases):
            rows.clear()
            rows.add(case)
            block.rest(rows)


@compiled
def run_step(
    counter: Ints, tables: Ints, memory: Float32s, brains: Value, cases: Value,
    scaling: Float32s, x: Float32s, live: Bytes, ticks: Value,
    output: Float32s, activity: Ints, lengths: Ints,
) -> None:  # fmt: skip
    """Advances the live cases that `start_steps` began. `x` is (brains, cases, inputs)."""
    plan = tables.record(Plan)
    rows, listed = plan.list_rows(), Ints.local(MOST_ROWS)
    for brain in jobs(counter, brains):
        block = Block(1, tables, memory.at(brain * rows.start_of(cases)))
        for case in loop(cases):
            with when(live[brain * cases + case]):
                listed[rows.count.value] = brain * cases + case
                rows.add(case)
            count = rows.count.value
            with when((count == MOST_ROWS) | (count > 0) & (case == cases - 1)):
                rows.fill_tile()
                for position, row in rows.numbered():
                    block.show(
                        row, x.at(listed[position] * plan.inputs).__getitem__, scaling, ticks
                    )
                for repeat in loop(ticks):
                    block.tick(counter, rows, repeat > 0)
                for position, row in rows.numbered():
                    block.write_means(
                        row.start, 0, ticks, output.at(listed[position] * plan.outputs)
                    )
                    block.clear_totals(row.start)
                    lengths[listed[position]] += ticks
                block.move_counts(0, activity, brain)
                block.stop_at_nan(rows)
                rows.clear()
