"""The kernel that runs brains and a compiled environment in one loop."""

from functools import cache
from typing import Any

import numba
from numba import types

from evospike.checks import Array, Floats
from evospike.compiled.jit import inlined, kernel
from evospike.compiled.threads import is_cancelled, jobs
from evospike.simulation.actions import decode
from evospike.simulation.layout import GROUP, Scratch
from evospike.simulation.packing import pack
from evospike.simulation.tick import cell_of, clear, list_observations, read_output, tick
from evospike.simulation.world import STEPPER, Stepper, World


def play_episodes(stepper: Stepper, *arguments: Any) -> None:
    """Passes the stepper as a pointer, so that one cached kernel serves every task."""
    _specialised(*map(numba.typeof, arguments))(stepper, *arguments)


@cache
def _specialised(*argument_types: Any) -> Any:
    return _play_episodes.compile((types.FunctionType(STEPPER), *argument_types))


@kernel
def _play_episodes(
    stepper: Stepper,
    counter: Array,
    layers: Array,
    copies: Array,
    scratch: Scratch,
    genes: Floats,
    lineups: Array,
    part_size: int,
    scaling: Floats,
    heads: Array,
    ticks: int,
    max_steps: int,
    first_states: Array,
    first_observations: Array,
    world: World,
    outputs: Floats,
    returns: Array,
    lengths: Array,
    activity: Array,
) -> None:
    """Fills `returns` (line-ups, players, cases), with NaN where a brain was fed NaN.

    A job is one line-up on `part_size` cases. A group of episodes advances together, so that the
    processor works on one while it waits for another.
    """
    players, cases, width = lineups.shape[1], len(first_states), scaling.shape[1]
    pitch, parts = layers[0]["pitch"], -(-cases // part_size)
    for job in jobs(counter, activity.shape[1]):
        lineup, begin = job // parts, job % parts * part_size
        for player in range(players):
            pack(layers, copies, genes[lineups[lineup, player]], scratch.weights[player])
        for first in range(begin, min(begin + part_size, cases), GROUP):
            live = min(GROUP, cases - first)
            for slot in range(live):
                _move(first_states[first + slot], world.states[slot])
                _move(first_observations[first + slot], world.observations[slot])
                world.cases[slot] = first + slot
            for player in range(players):
                clear(scratch.state[player], live * pitch)
            elapsed = 0
            while live:
                elapsed += 1
                for player in range(players):
                    cell, seen = (
                        cell_of(scratch, player, 0, activity[player, job]),
                        world.observations[:live],
                    )
                    list_observations(
                        seen, player * width, scaling, scratch.inputs, cell.activity, ticks
                    )
                    for repeat in range(ticks):
                        if is_cancelled(counter):
                            return
                        tick(layers, cell, live, scratch.inputs, repeat > 0, repeat == 0)
                    for slot in range(live):
                        read_output(layers, cell.state, slot, ticks, outputs[slot])
                    decode(heads, outputs[:live], world.actions, player * len(heads))
                if stepper(world, live) or elapsed == max_steps:
                    for slot in range(live - 1, -1, -1):
                        if world.done[slot] or elapsed == max_steps:
                            live -= 1
                            lengths[lineup, world.cases[slot]] = elapsed * ticks
                            _retire(layers, scratch, world, slot, live, returns[lineup])


@inlined
def _retire(
    layers: Array, scratch: Scratch, world: World, slot: int, last: int, returns: Array
) -> None:
    """Books the episode in `slot`, and moves the last live episode into its place."""
    pitch = layers[0]["pitch"]
    for player in range(len(returns)):
        state = scratch.state[player]
        membrane = state[slot * pitch + layers[0]["membrane"]]  # NaN never leaves a membrane.
        returns[player, world.cases[slot]] = world.returns[slot, player] + 0 * membrane
        _move(state[last * pitch : (last + 1) * pitch], state[slot * pitch :])
        world.returns[slot, player] = world.returns[last, player]
        world.returns[last, player] = 0
    _move(world.states[last], world.states[slot])
    _move(world.observations[last], world.observations[slot])
    world.cases[slot], world.done[slot] = world.cases[last], False


@inlined
def _move(source: Array, target: Array) -> None:
    for position in range(len(source)):
        target[position] = source[position]
