"""Plays a compiled environment, with brains of any back end."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from evospike.backends.actions import Actions, head_table
from evospike.backends.brains import Brains
from evospike.backends.kernel.brains import (
    NO_DEVICES,
    NO_FLOATS,
    NO_INTS,
    KernelBrains,
    count_on_threads,
)
from evospike.backends.kernel.closed_loop import Extras, Numbers, play_episodes
from evospike.backends.kernel.compiler import WIDTH
from evospike.backends.kernel.helpers import WORK_PER_HELPER
from evospike.backends.kernel.layout import Layout, layout_of
from evospike.backends.kernel.rows import MOST_ROWS, tile_for
from evospike.backends.kernel.synapses import Signal
from evospike.backends.kernel.world import Environment, Fields, environment_of
from evospike.backends.logs import Detail, Log
from evospike.support.checks import Array, Floats
from evospike.support.compiled.threads import thread_count

_ENOUGH_JOBS = 8  # With this many, lanes of genomes are as good as full.
_FEW_ROWS = MOST_ROWS // 2  # Which make more jobs for lanes, and leave several players the cache.
_UNKNOWN_STEP_COST = 100_000  # In multiply-adds: a user's step may be far slower than the brain.


class Episodes(NamedTuple):
    """The rules of an environment, and each case's start: (cases, ...) in float64."""

    step: Any
    actions: Actions
    ticks: tuple[int, ...]  # For each seat.
    max_steps: int
    states: Array
    observations: Array


class _Log(NamedTuple):
    """That of all players, as `play_episodes` fills it."""

    counts: Array
    ends: Floats
    moves: Floats

    @classmethod
    def of(cls, seats: Sequence[Brains], episodes: Episodes, at: Fields) -> "_Log | None":
        if not (request := seats[0].request).detail:
            return None
        shape, width = (len(seats[0]), len(episodes.states)), at.rewards - at.observations
        request = request._replace(detail=min(request.detail, Detail.STEPS))
        steps = min(request.steps(shape[0] * shape[1], width // len(seats)), episodes.max_steps)
        ends = np.zeros((*shape, at.actions - at.observations), np.float32)
        return cls(np.zeros(shape, np.int64), ends, np.zeros((*shape, steps, width), np.float32))

    def hand_out(self, seats: Sequence[Brains]) -> None:
        seen, done = self.moves[..., : self.ends.shape[2]], self.moves[..., self.ends.shape[2] :]
        no_infos = np.zeros((*self.counts.shape, 0), object)
        for player, seat in enumerate(seats):
            inputs, heads = (
                slice(player * size, (player + 1) * size)
                for size in (seen.shape[3] // len(seats), done.shape[3] // len(seats))
            )
            own = self.ends[..., inputs], seen[..., inputs], done[..., heads]
            seat.keep(Log(self.counts, *own, no_infos))


def play(seats: Sequence[Brains], episodes: Episodes) -> Array:
    """Each player's return, (line-ups, players, cases)."""
    sizes = (episodes.states.shape[1], episodes.observations.shape[1], len(episodes.actions.heads))
    environment = environment_of(episodes.step, Fields.of(*sizes, len(seats)))
    starts = np.concatenate([episodes.states, episodes.observations], axis=1, dtype=np.float64)
    kernels = [seat.on_kernel(len(starts)) for seat in seats]
    log, returns = _Log.of(seats, episodes, environment.fields), None
    if all(kernel and kernel.network == kernels[0].network for kernel in kernels):
        returns = _play_fused(seats, kernels, episodes, environment, starts, log)
    if returns is None:
        # The fused loop only knows that something failed. Step by step, the cause is raised.
        returns = _play_stepwise(seats, episodes, environment, starts, log)
    if log:
        log.hand_out(seats)
    return returns


def _play_fused(
    seats: Sequence[Brains],
    kernels: Sequence[KernelBrains],
    episodes: Episodes,
    environment: Environment,
    starts: Array,
    log: _Log | None,
) -> Array | None:
    first, players, cases, ticks = kernels[0], len(seats), len(starts), episodes.ticks[0]
    network, genes, lineups = first.network, first.genes, np.stack([k.members for k in kernels], 1)
    if any(kernel.genes is not genes for kernel in kernels):
        genes = np.concatenate([kernel.genes for kernel in kernels])
        lineups += np.cumsum([0, *(len(kernel.genes) for kernel in kernels[:-1])])
    extras = Extras(bool(first.devices), bool(seats[0].noise), bool(log))
    lanes, layout, together = _arrangement(first, players, cases, ticks)
    heads = head_table(episodes.actions, network.readout)
    returns = np.empty((len(lineups), players, cases))
    lengths = np.empty((len(lineups), cases), np.int64)
    numbers = Numbers(
        together, len(lineups), players, cases, len(heads), ticks, episodes.max_steps,
        environment.address, log.moves.shape[2] if log else 0,
    )  # fmt: skip
    sizes, starts = np.array(numbers + environment.fields), np.ascontiguousarray(starts)
    devices: tuple[Array, ...] = NO_DEVICES
    noise: tuple[Array, ...] = (NO_FLOATS, NO_INTS)
    if first.devices:
        devices = first.devices.table, np.stack([k.devices.places for k in kernels if k.devices])
    if seats[0].noise:
        seeds = [seat.noise.seed + seat.cases_so_far for seat in seats if seat.noise]
        noise = seats[0].noise.deviations, np.array(seeds)
    logs = (log.moves, log.ends) if log else (NO_FLOATS, NO_FLOATS)

    def arguments(thread: int, activity: Array) -> tuple[Any, ...]:
        room = (first.room_to_vary(players * lanes),) if extras.varies else ()
        return (
            layout.plan, layout.used_memory(players, together, thread), sizes,
            genes, lineups, network.scaling, heads,
            environment.world(together * lanes), starts, returns, lengths, activity,
            *devices, *room, *noise, *logs,
        )  # fmt: skip

    cost = first.cost(cases, sum(episodes.ticks) * episodes.max_steps)
    jobs = len(lineups) * -(-cases // together)
    threads = min(thread_count(cost, WORK_PER_HELPER), -(-jobs // lanes))
    if not environment.on_vectors:
        cost += _UNKNOWN_STEP_COST * lengths.size * episodes.max_steps
    activity = np.zeros((players, len(lineups), sum(network.sizes)), np.int64)
    run = play_episodes(lanes, environment.on_vectors, extras)
    if count_on_threads(run, arguments, activity, threads, cost):
        return None
    for kernel, own in zip(kernels, activity, strict=True):
        kernel.book(lengths, own)
    steps = np.add.reduce(lengths, axis=1)
    seats[0].count(steps if ticks == 1 else steps // ticks)
    if log:
        log.counts[:] = lengths // ticks
    return returns


def _arrangement(
    brains: KernelBrains, players: int, cases: int, ticks: int
) -> tuple[int, Layout, int]:
    """The lanes, the layout, and the cases that tick together."""
    few_rows = 1 if brains.devices else _FEW_ROWS
    jobs_in_lanes = len(brains) * -(-cases // few_rows)
    lanes = brains.lanes(min(1, jobs_in_lanes / _ENOUGH_JOBS), in_closed_loop=True)
    signal = Signal.VALUES if lanes == 1 else Signal.LANE_VALUES
    sharing = 1 if brains.devices else cases  # The cases that have the same weights.
    layout = layout_of(brains.network, lanes, signal, tile_for(sharing), ticks > 1)
    has_jobs_to_spare = jobs_in_lanes >= 2 * _ENOUGH_JOBS * WIDTH
    rows = MOST_ROWS if lanes == 1 or (players == 1 and has_jobs_to_spare) else _FEW_ROWS
    return lanes, layout, min(sharing, rows, layout.most_rows)


def _play_stepwise(
    seats: Sequence[Brains],
    episodes: Episodes,
    environment: Environment,
    starts: Array,
    log: _Log | None,
) -> Array:
    shape, at = (len(seats[0]), len(starts)), environment.fields
    world = environment.world(count := shape[0] * shape[1])
    view = environment.view(world)
    slots = np.divmod(np.arange(count).reshape(shape), view.shape[1])
    view[*slots, : at.actions], view[*slots, at.going] = starts, 1
    for seat in seats:
        seat.start(len(starts))
    for step in range(episodes.max_steps):
        going = view[*slots, at.going] != 0
        if not going.any():
            break
        seen = np.where(going[..., None], view[*slots, at.observations : at.actions], 0)
        seen, actions = seen.reshape(*shape, len(seats), -1), []
        for player, seat in enumerate(seats):
            own = seen[:, :, player]
            if seat.script:
                moves = np.zeros((*shape, len(episodes.actions.heads)))
                moves[going] = seat.script.act(
                    step, np.flatnonzero(going), episodes.actions, own[going]
                )
            else:
                output = seat.step(own, going, episodes.ticks[player])
                moves = episodes.actions.decode(output, seat.network.readout)
            actions.append(moves)
        view[*slots, at.actions : at.rewards] = np.concatenate(actions, axis=2)
        if log and step < log.moves.shape[2]:
            log.moves[going, step] = view[*slots, at.observations : at.rewards][going]
        environment.advance(world)
        if log:
            log.counts[going] += 1
            log.ends[going] = view[*slots, at.observations : at.actions][going]
    return view[*slots, at.returns : at.going].swapaxes(1, 2)
