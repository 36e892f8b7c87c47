"""The loop that runs brains and a compiled environment together."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from evospike.backends.actions import decode
from evospike.backends.kernel import code, noise
from evospike.backends.kernel.block import Block
from evospike.backends.kernel.code import Value, Variable, loop, value, when
from evospike.backends.kernel.compiler import WIDTH, compiled
from evospike.backends.kernel.devices import vary
from evospike.backends.kernel.layout import Plan
from evospike.backends.kernel.memory import Doubles, Float32s, Ints, call
from evospike.backends.kernel.rows import ALL_LANES, MOST_ROWS
from evospike.backends.kernel.world import Fields, Slots
from evospike.model import ops

_COUNTED_STEPS = 256  # So many steps of the most ticks and rows fit a counter's 32 bits.


class Extras(NamedTuple):
    """What the loop does beside playing. The arguments of the others are not read."""

    varies: bool  # Each case has a device, and so a job is one case.
    is_noisy: bool
    logs: bool


class Numbers(NamedTuple):
    """The sizes of a call."""

    together: Any
    lineups: Any
    players: Any
    cases: Any
    heads: Any
    ticks: Any
    max_steps: Any
    environment: Any  # The address of its step.
    logged_steps: Any


@compiled
def play_episodes(
    lanes: int, on_vectors: bool, extras: Extras, /,
    counter: Ints, tables: Ints, memory: Float32s, sizes: Ints,
    genes: Float32s, lineups: Ints, scaling: Float32s, heads: Doubles,
    world: Doubles, starts: Doubles, returns: Doubles, lengths: Ints, activity: Ints,
    device_table: Float32s, device_places: Ints, varied: Float32s,
    deviations: Float32s, noise_seeds: Ints, log: Float32s, ends: Float32s,
) -> None:  # fmt: skip
    """Fills `returns` (line-ups, players, cases) and `lengths`. Gives 0 unless something failed.

    A job is one line-up on `together` cases, one in each row. Each player has a block, and each
    lane takes a new job as soon as its episodes are over, whatever the other lanes are doing.

    Args:
        sizes: `Numbers`, and then `Fields`.
        log: (line-ups, cases, logged steps, all players' observations and then their actions).
        ends: (line-ups, cases, all players' last observations).
    """
    plan, (given, fields) = tables.record(Plan), sizes.records(Numbers, Fields)
    together, lineup_count, players, cases, head_count, ticks, max_steps, environment, _ = given
    rows, slots = plan.list_rows(), Slots(world, fields, lanes, on_vectors)
    parts, now = (cases + together - 1) // together, Variable(0)
    going = Ints.local(MOST_ROWS)  # For each row, a bit for each lane whose episode goes on.
    numbers = Ints.local(MOST_ROWS)  # Of the listed rows.
    lineup_of, first_case, began = (Ints.local(lanes) for _ in range(3))
    busy = Variable(0)  # A bit for each lane that has a job.
    stale = Variable(0)  # And for each that still holds the genes of another line-up.

    def blocks() -> Iterator[tuple[Value, Block]]:
        for player in loop(players):
            yield player, Block(lanes, tables, memory.at(player * rows.start_of(together)))

    def list_rows(bits_of: Any) -> None:
        """Those rows that have any of these lanes."""
        rows.clear()
        for row in loop(together):
            bits = bits_of(row)
            with when(bits):
                numbers[rows.count.value] = row
                rows.add(row, bits if lanes > 1 else ALL_LANES)

    def move_counts(lane: Value) -> None:
        for player, block in blocks():
            block.move_counts(lane, activity, player * lineup_count + lineup_of[lane])

    def begin(lane: Value, job: Value) -> None:
        """Gives a lane its line-up, and its episodes' first states and observations."""
        lineup, first_case[lane], began[lane] = job // parts, job % parts * together, now.value
        stale.value |= ((lineup != lineup_of[lane]) | extras.varies).to(code.INT) << lane
        lineup_of[lane] = lineup
        for player in loop(players) if extras.varies else ():
            own, size = lineups[lineup * players + player], plan.genes
            places = device_places.at(2 * (player * cases + first_case[lane]))
            target = varied.at(member_in(player, lane) * size)
            vary(genes.at(own * size), size, device_table, places, target)
        for row in loop(ops.minimum(cases - first_case[lane], together)):
            start, slot = starts.at((first_case[lane] + row) * fields.actions), row * lanes + lane
            for field in loop(fields.actions):
                slots.place(slot, field)[0] = start[field]
            for player in loop(players):
                slots.place(slot, fields.returns + player)[0] = 0
            slots.place(slot, fields.going)[0] = 1
            going[row] |= 1 << lane

    def member_in(player: Value, lane: Value) -> Value:
        if extras.varies:
            return player * lanes + lane
        return lineups[ops.maximum(lineup_of[lane], 0) * players + player]

    def pack_stale_lanes() -> None:
        are_many = code.intrinsic("ctpop", stale.value) > WIDTH // 4
        source = varied if extras.varies else genes
        for player, block in blocks():
            if lanes > 1:
                with when(are_many):
                    block.pack_all(source, partial(member_in, player))
            for lane in _set_bits(ops.where(are_many, 0, stale.value)):
                block.pack(source, member_in(player, lane), lane)
        stale.value = 0

    def take_jobs(idle: Value) -> None:
        """Returns from the loop once every lane is idle and no job is left."""
        for lane in _set_bits(idle):
            job = counter.take_number()
            with when(job < lineup_count * parts):
                begin(lane, job)
                busy.value |= 1 << lane
        with when(busy.value == 0):
            code.finish()
        pack_stale_lanes()
        list_rows(lambda row: going[row] & idle)
        for _, block in blocks():
            block.rest(rows)
            for row in rows:
                block.clear_totals(row.start)

    def inputs_of(player: Value, row: Value) -> Callable[[Value], Value]:
        raw = partial(slots.read, row, fields.observations + player * plan.inputs)
        if not extras.is_noisy:
            return raw
        elapsed = (now.value - began.load(0, lanes)) * ticks
        key = noise.key_of(noise_seeds[player], first_case.load(0, lanes) + row, elapsed)
        return lambda n: raw(n).to(code.FLOAT) + deviations[n] * noise.normal(key, n)

    def write_down(row: Value, lane: Value, stop: Value, target: Float32s) -> None:
        """Copies an episode's fields, from its observations to `stop`."""
        for field in loop(stop - fields.observations):
            target[field] = slots.place(row * lanes + lane, fields.observations + field)[0]

    def log_moves() -> None:
        room, width = given.logged_steps, fields.rewards - fields.observations
        for row in loop(ops.where(room, together, 0)):
            for lane in _set_bits(going[row]):
                episode = lineup_of[lane] * cases + first_case[lane] + row
                with when((step := now.value - began[lane]) < room):
                    write_down(row, lane, fields.rewards, log.at((episode * room + step) * width))

    def act(player: Value, block: Block) -> None:
        for position, row in rows.numbered():
            block.show(row, inputs_of(player, numbers[position]), scaling, ticks)
        for repeat in loop(ticks):
            block.tick(counter, rows, repeat > 0)
        for position, row in rows.numbered():
            for head, action in decode(heads, head_count, partial(block.mean, row.start, ticks)):
                slots.write(numbers[position], fields.actions + player * head_count + head, action)
            block.clear_totals(row.start)

    def book(ended: Ints) -> None:
        """Writes down the episodes that have just ended, and finds the lanes that are now idle."""
        list_rows(ended.__getitem__)
        for _, block in blocks():
            block.stop_at_nan(rows)
        remaining = Variable(0)
        for row in loop(together):
            for lane in _set_bits(ended[row]):
                lineup, case, slot = lineup_of[lane], first_case[lane] + row, row * lanes + lane
                lengths[lineup * cases + case] = (now.value - began[lane]) * ticks
                for player in loop(players):
                    earned = slots.place(slot, fields.returns + player)[0]
                    returns[(lineup * players + player) * cases + case] = earned
                slots.place(slot, fields.going)[0] = 0
                if extras.logs:
                    place = (lineup * cases + case) * players * plan.inputs
                    write_down(row, lane, fields.actions, ends.at(place))
            going[row] ^= ended[row]
            remaining.value |= going[row]
        for lane in _set_bits(busy.value ^ remaining.value):
            move_counts(lane)
        idle.value, busy.value = busy.value ^ remaining.value, remaining.value

    for _, block in blocks():
        block.clear_counters()
    for row in range(MOST_ROWS):
        going[row] = 0
    lineup_of[0], began[0] = value(-1, lanes=lanes), value(0, lanes=lanes)
    idle, has_changed, ended = Variable(2**lanes - 1), Variable(1), Ints.local(MOST_ROWS)
    with code.forever():
        with when(has_changed.value):
            with when(idle.value):
                take_jobs(idle.value)
            list_rows(going.__getitem__)
            rows.fill_tile()
        for player, block in blocks():
            act(player, block)
        if extras.logs:
            log_moves()
        chunks = (together * lanes + (WIDTH - 1)) // WIDTH
        with when(call(environment, chunks, world)):
            code.finish(1)
        now.value += 1
        has_changed.value = 0
        out_of_time = (now.value - began.load(0, lanes) >= max_steps).packed()
        for row in loop(together):
            ended[row] = going[row] & (out_of_time | (slots.read(row, fields.going) == 0).packed())
            has_changed.value |= ended[row]
        with when(has_changed.value):
            book(ended)
        for lane in _set_bits(ops.where(now.value % _COUNTED_STEPS, 0, busy.value)):
            move_counts(lane)


def _set_bits(bits: Value) -> Iterator[Value]:
    left = Variable(bits)
    for _ in loop(code.intrinsic("ctpop", bits)):
        yield code.intrinsic("cttz", left.value, value(1, code.FLAG))
        left.value &= left.value - 1
