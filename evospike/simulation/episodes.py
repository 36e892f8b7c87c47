"""Plays a compiled environment, with brains of any back end."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from evospike.checks import Array, read_only
from evospike.compiled.threads import apart, share
from evospike.simulation import closed_loop
from evospike.simulation.actions import Actions, head_table
from evospike.simulation.brains import Brains
from evospike.simulation.kernel_brains import KernelBrains
from evospike.simulation.layout import GROUP
from evospike.simulation.world import new_world, stepper_of

_UNKNOWN_STEP_COST = 100_000  # In multiply-adds: a user's step may be far slower than the brain.


class Episodes(NamedTuple):
    """The rules of an environment, and each case's start: (cases, ...) in float64."""

    step: Any
    actions: Actions
    ticks: tuple[int, ...]  # For each seat.
    max_steps: int
    states: Array
    observations: Array


def play(seats: Sequence[Brains], episodes: Episodes) -> Array:
    """Each player's return, (line-ups, players, cases)."""
    alike = [s for s in seats if isinstance(s, KernelBrains) and s.network == seats[0].network]
    if len(alike) == len(seats):
        return _play_fused(alike, episodes)
    return _play_stepwise(seats, episodes)


def _play_fused(seats: Sequence[KernelBrains], episodes: Episodes) -> Array:
    first, players, (cases, state_size) = seats[0], len(seats), episodes.states.shape
    network, layout = first.network, first.layout
    genes, lineups = first.genes, np.stack([seat.members for seat in seats], axis=1)
    if any(seat.genes is not genes for seat in seats):
        genes = read_only(np.concatenate([seat.genes for seat in seats]))
        lineups += np.cumsum([0, *(len(seat.genes) for seat in seats[:-1])])
    stepper, heads = stepper_of(episodes.step), head_table(episodes.actions, network.readout)
    threads, part_size, jobs = first.divide(cases, sum(episodes.ticks) * episodes.max_steps)
    returns = np.empty((len(lineups), players, cases))
    lengths = np.empty((len(lineups), cases), np.int64)
    activity = layout.counters(players * jobs).reshape(players, jobs, -1)

    def work(counter: Array) -> None:
        closed_loop.play_episodes(
            stepper,
            counter,
            layout.layers,
            layout.copies,
            layout.scratch(players),
            genes,
            lineups,
            part_size,
            network.scaling,
            heads,
            episodes.ticks[0],
            episodes.max_steps,
            read_only(episodes.states),
            read_only(episodes.observations),
            new_world(GROUP, state_size, players, network.inputs, len(heads)),
            apart((GROUP, network.outputs), np.float32),
            returns,
            lengths,
            activity,
        )

    cost = first.cost(cases, sum(episodes.ticks) * episodes.max_steps)
    if not episodes.step.__module__.startswith("evospike."):
        cost += _UNKNOWN_STEP_COST * lengths.size * episodes.max_steps
    share(work, threads, cost)
    for seat, counters in zip(seats, activity, strict=True):
        seat.log(lengths, counters)
    return returns


def _play_stepwise(seats: Sequence[Brains], episodes: Episodes) -> Array:
    lineups, players, (cases, state_size) = len(seats[0]), len(seats), episodes.states.shape
    inputs, heads = seats[0].network.inputs, len(episodes.actions.heads)
    world = new_world(lineups * cases, state_size, players, inputs, heads)
    world.states.reshape(lineups, cases, -1)[:] = episodes.states
    world.observations.reshape(lineups, cases, -1)[:] = episodes.observations
    observations = world.observations.reshape(lineups, cases, players, inputs)
    actions = world.actions.reshape(lineups, cases, players, heads)
    done = world.done.reshape(lineups, cases)
    for seat in seats:
        seat.start(cases)
    for _ in range(episodes.max_steps):
        for player, seat in enumerate(seats):
            output = seat.step(observations[:, :, player], ~done, episodes.ticks[player])
            actions[:, :, player] = episodes.actions.decode(output, seat.network.readout)
        stepper_of(episodes.step)(world, lineups * cases)
        if done.all():
            break
    return world.returns.reshape(lineups, cases, players).transpose(0, 2, 1)
