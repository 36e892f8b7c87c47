"""Plays a compiled environment, with brains of any back end."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from evospike.backends.actions import Actions, head_table
from evospike.backends.brains import Brains
from evospike.backends.kernel.brains import KernelBrains, count_on_threads
from evospike.backends.kernel.closed_loop import play_episodes
from evospike.backends.kernel.compiler import WIDTH
from evospike.backends.kernel.helpers import WORK_PER_HELPER
from evospike.backends.kernel.layout import layout_of
from evospike.backends.kernel.low_rank import LowRankBrains
from evospike.backends.kernel.rows import MOST_ROWS, tile_for
from evospike.backends.kernel.synapses import Signal
from evospike.backends.kernel.world import Environment, Fields, environment_of
from evospike.support.checks import Array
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


def play(seats: Sequence[Brains], episodes: Episodes) -> Array:
    """Each player's return, (line-ups, players, cases)."""
    sizes = (episodes.states.shape[1], episodes.observations.shape[1], len(episodes.actions.heads))
    environment = environment_of(episodes.step, Fields.of(*sizes, len(seats)))
    starts = np.concatenate([episodes.states, episodes.observations], axis=1, dtype=np.float64)
    stored = [seat.stored if isinstance(seat, LowRankBrains) else seat for seat in seats]
    alike = [s for s in stored if isinstance(s, KernelBrains) and s.network == seats[0].network]
    returns = None
    if len(alike) == len(seats):
        returns = _play_fused(alike, episodes, environment, np.ascontiguousarray(starts))
    if returns is None:
        # The fused loop only knows that something failed. Step by step, the cause is raised.
        returns = _play_stepwise(stored, episodes, environment, starts)
    seats[0].steps = stored[0].steps
    return returns


def _play_fused(
    seats: Sequence[KernelBrains], episodes: Episodes, environment: Environment, starts: Array
) -> Array | None:
    first, players, cases = seats[0], len(seats), len(starts)
    network, genes, lineups = first.network, first.genes, np.stack([s.members for s in seats], 1)
    if any(seat.genes is not genes for seat in seats):
        genes = np.concatenate([seat.genes for seat in seats])
        lineups += np.cumsum([0, *(len(seat.genes) for seat in seats[:-1])])
    jobs_in_lanes = len(lineups) * -(-cases // _FEW_ROWS)
    lanes = first.lanes(min(1, jobs_in_lanes / _ENOUGH_JOBS), in_closed_loop=True)
    signal = Signal.VALUES if lanes == 1 else Signal.LANE_VALUES
    layout = layout_of(network, lanes, signal, tile_for(cases), episodes.ticks[0] > 1)
    has_jobs_to_spare = jobs_in_lanes >= 2 * _ENOUGH_JOBS * WIDTH
    rows = MOST_ROWS if lanes == 1 or (players == 1 and has_jobs_to_spare) else _FEW_ROWS
    together = min(cases, rows, layout.most_rows)
    heads = head_table(episodes.actions, network.readout)
    run = play_episodes(lanes, environment.on_vectors)
    returns = np.empty((len(lineups), players, cases))
    lengths = np.empty((len(lineups), cases), np.int64)

    def arguments(thread: int, activity: Array) -> tuple[Any, ...]:
        return (
            layout.plan, layout.used_memory(players, together, thread), together,
            genes, lineups, len(lineups), players,
            network.scaling, heads, len(heads), episodes.ticks[0],
            environment.address, environment.world(together * lanes), environment.table,
            starts, cases, episodes.max_steps, returns, lengths, activity,
        )  # fmt: skip

    cost = first.cost(cases, sum(episodes.ticks) * episodes.max_steps)
    jobs = len(lineups) * -(-cases // together)
    threads = min(thread_count(cost, WORK_PER_HELPER), -(-jobs // lanes))
    if not environment.on_vectors:
        cost += _UNKNOWN_STEP_COST * lengths.size * episodes.max_steps
    activity = np.zeros((players, len(lineups), sum(network.sizes)), np.int64)
    if count_on_threads(run, arguments, activity, threads, cost):
        return None
    for seat, own in zip(seats, activity, strict=True):
        seat.log(lengths, own)
    ticks = np.add.reduce(lengths, axis=1)
    first.count(ticks if episodes.ticks[0] == 1 else ticks // episodes.ticks[0])
    return returns


def _play_stepwise(
    seats: Sequence[Brains], episodes: Episodes, environment: Environment, starts: Array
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
        environment.advance(world)
    return view[*slots, at.returns : at.going].swapaxes(1, 2)
