"""Simulation results: made for a whole batch on the first request, and looked up afterwards."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from evospike.backends import Backend, Brains
from evospike.backends.finished import Finished
from evospike.backends.recorder import Recorder
from evospike.genomes.genome import Genome
from evospike.genomes.lineups import Lineups
from evospike.genomes.population import gather
from evospike.support.checks import Array, Floats, as_array, read_only
from evospike.tasks import Task

_TRACE_BYTES = 2**25  # About how much of the traces is held at once.


Outcome = tuple[list[Brains], Array]  # Each seat's brains, and rewards (line-ups, players, cases).


class Played(NamedTuple):
    """A batch's outcome as plain arrays, each with a row for each line-up."""

    rewards: Array
    steps: Array
    activity: list[Array]  # This and the next are for each seat.
    lengths: list[Array]

    @classmethod
    def joined(cls, parts: Sequence["Played"], by_cases: bool) -> "Played":
        """From parts that each had all line-ups on some cases, or else some line-ups on all."""
        listed = partial(np.concatenate, axis=-1 if by_cases else 0)
        counted: Any = sum if by_cases else np.concatenate
        rewards, steps, activity, lengths = zip(*parts, strict=True)
        return cls(
            listed(rewards),
            counted(steps),
            [*map(counted, zip(*activity, strict=True))],
            [*map(listed, zip(*lengths, strict=True))],
        )


class _Tape(NamedTuple):
    """The traces and lengths of some line-ups, for each seat."""

    lineups: range
    traces: list[dict[str, Floats]]
    lengths: list[Array]


class Batch:
    """Line-ups that play the same cases of a task."""

    def __init__(self, task: Task, cases: Any, backend: Backend, lineups: Lineups) -> None:
        self.task, self.cases, self.backend, self.lineups = task, cases, backend, lineups
        self.firing_rates = np.full((len(lineups), task.players), np.nan)  # Until they have run.
        self.steps = np.zeros(len(lineups), np.int64)
        self._window = self._single = _Tape(range(0), [], [])
        self._window_size, self._with_neurons = 1, False

    @cached_property
    def outcome(self) -> Outcome:
        return outcome_of.get()(self)

    def play(self) -> Outcome:
        """Plays in this process."""
        seats = self._seats(self.lineups)
        return seats, read_only(self._play(seats, 0))

    def played(self) -> Played:
        """`play`, for another process to `adopt`."""
        seats, rewards = self.play()
        activity, lengths = [each.activity() for each in seats], [each.lengths for each in seats]
        return Played(rewards, self.steps, activity, lengths)

    def adopt(self, played: Played) -> Outcome:
        """What `play` would give."""
        seats: list[Brains] = [
            *map(Finished, self._seats(self.lineups), played.activity, played.lengths)
        ]
        self._note(seats, played.steps, 0)
        return seats, read_only(played.rewards)

    @cached_property
    def mean_rewards(self) -> Array:
        rewards = self.outcome[1]
        return rewards.sum(axis=2) / rewards.shape[2]

    @cached_property
    def spike_counts(self) -> list[Array]:
        return [seat.spike_rates().sum(axis=1) for seat in self.outcome[0]]

    @cached_property
    def synops(self) -> list[Array]:
        return [seat.synops() for seat in self.outcome[0]]

    @cached_property
    def lengths(self) -> list[Array]:
        return [read_only(seat.lengths) for seat in self.outcome[0]]

    def trace(self, name: str, lineup: int, seat: int) -> Floats:
        """Replays the task with a recorder, for this line-up and as many later ones as fit."""
        if name != "output" and not self._with_neurons:
            self._window = self._single = _Tape(range(0), [], [])
            self._window_size, self._with_neurons = 1, True
        if lineup >= self._window.lineups.stop:
            wanted = range(lineup, min(lineup + self._window_size, len(self.lineups)))
            self._window = _Tape(range(0), [], [])  # Frees its memory first.
            self._window = self._record(wanted)
            size = sum(trace.nbytes for traces in self._window.traces for trace in traces.values())
            # Growing by steps keeps one short episode from promising room for many long ones.
            self._window_size = max(1, min(16 * len(wanted), _TRACE_BYTES * len(wanted) // size))
        elif lineup not in self._window.lineups and lineup not in self._single.lineups:
            self._single = self._record(range(lineup, lineup + 1))
        tape = self._window if lineup in self._window.lineups else self._single
        row = lineup - tape.lineups.start
        return read_only(tape.traces[seat][name][row, : tape.lengths[seat][row].max()])

    def _record(self, wanted: range) -> _Tape:
        brains = self._seats(Lineups(self.lineups.seats, self.lineups.rows[wanted]))
        seats = [Recorder(seat, self._with_neurons) for seat in brains]
        self._play(seats, wanted.start)
        return _Tape(wanted, [seat.traces() for seat in seats], [seat.lengths for seat in seats])

    def _seats(self, lineups: Lineups) -> list[Brains]:
        roles, brains = self.task.roles, {}
        for pool, seats in lineups.pools():
            network, genes, members = gather(pool)
            for seat in seats:
                roles[seat].check(network)
                brains[seat] = self.backend(network, genes, members[lineups.rows[:, seat]])
        return [brains[seat] for seat in range(len(roles))]

    def _play(self, seats: Sequence[Brains], first: int) -> Array:
        name, wanted = type(self.task).__name__, (len(seats[0]), len(seats))
        rewards = as_array(self.task.play(seats, self.cases), f"what {name}.play returned")
        if rewards.ndim == 2 and len(seats) == 1:
            rewards = rewards[:, None]
        if rewards.ndim != 3 or rewards.shape[:2] != wanted or not rewards.size:
            shape = (
                f"({wanted[0]}, cases)" if len(seats) == 1 else f"({wanted[0]}, {wanted[1]}, cases)"
            )
            raise ValueError(
                f"{name}.play must return rewards of shape {shape}, not {rewards.shape}"
            )
        rewards = np.ascontiguousarray(rewards, np.float64)
        if np.isnan(rewards).any():
            case = np.argwhere(np.isnan(rewards))[0, 2]
            raise ValueError(f"{name} gave a NaN reward or observation in case {case}")
        self._note(seats, self.task.count_steps(seats, self.cases), first)
        return rewards

    def _note(self, seats: Sequence[Brains], steps: Array | int, first: int) -> None:
        self.steps[first : first + len(seats[0])] = steps
        for number, seat in enumerate(seats):
            self.firing_rates[first : first + len(seat), number] = seat.firing_rates()


# A run may play elsewhere.
outcome_of: ContextVar[Callable[[Batch], Outcome]] = ContextVar("playing", default=Batch.play)


class Rollout:
    """One genome's read-only result on the present cases. Each part is computed on demand."""

    __slots__ = ("_batch", "_lineup", "_reader", "_readers", "_seat")

    def __init__(
        self, batch: Batch, lineup: int, seat: int, readers: set[int], reader: int = 0
    ) -> None:
        self._batch, self._lineup, self._seat = batch, lineup, seat
        self._readers, self._reader = readers, reader

    def _read(self) -> Batch:
        """The batch, for a result that takes simulation. Only those that are read count steps."""
        self._readers.add(self._reader)
        return self._batch

    @property
    def genome(self) -> Genome:
        return self._batch.lineups[self._lineup][self._seat]

    @property
    def cases(self) -> Any:
        """What the task drew, such as start states or a mini-batch."""
        return self._batch.cases

    @property
    def reward(self) -> float:
        """The task's reward, as a mean per case."""
        return self._read().mean_rewards.item(self._lineup, self._seat)

    @property
    def rewards(self) -> Array:
        """The reward of each case."""
        return self._read().outcome[1][self._lineup, self._seat]

    @property
    def spike_count(self) -> float:
        """The spikes of all neurons, as a mean per live step."""
        return float(self._read().spike_counts[self._seat][self._lineup])

    @property
    def synops(self) -> float:
        """Non-zero weights crossed by a spike or a non-zero input, as a mean per live step."""
        return float(self._read().synops[self._seat][self._lineup])

    @property
    def lengths(self) -> Array:
        """The live steps of each case. The traces are zero after them."""
        return self._read().lengths[self._seat][self._lineup]

    @property
    def output(self) -> Floats:
        """(steps, cases, outputs)."""
        return self._read().trace("output", self._lineup, self._seat)

    @property
    def spikes(self) -> Floats:
        """(steps, cases, spiking neurons), with the layers side by side."""
        return self._read().trace("spikes", self._lineup, self._seat)

    @property
    def membrane(self) -> Floats:
        """(steps, cases, neurons), with the layers side by side and the outputs last."""
        return self._read().trace("membrane", self._lineup, self._seat)
