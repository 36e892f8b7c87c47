"""Simulation results: made for a whole batch on the first request, and looked up afterwards."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from evospike.backends import Backend, Brains
from evospike.backends.finished import Finished
from evospike.backends.logs import Detail, Log, Request
from evospike.backends.recorder import Recorder
from evospike.evaluators.demand import demand_for
from evospike.genomes.lineups import Lineups
from evospike.genomes.population import gather
from evospike.support.checks import Array, Floats, as_array, read_only
from evospike.tasks import Task
from evospike.tasks.imperfections import imperfections_seed

_NO_LOG = Request()
_TRACE_BYTES = 2**25  # About how much of the traces is held at once.


Outcome = tuple[list[Brains], Array]  # Each seat's brains, and rewards (line-ups, players, cases).


class Played(NamedTuple):
    """A batch's outcome as plain arrays, each with a row for each line-up."""

    rewards: Array
    steps: Array
    activity: list[Array]  # This and the rest are for each seat.
    lengths: list[Array]
    logs: list[Log | None]

    @classmethod
    def joined(cls, parts: Sequence["Played"], by_cases: bool) -> "Played":
        """From parts that each had all line-ups on some cases, or else some line-ups on all."""
        listed = partial(np.concatenate, axis=-1 if by_cases else 0)
        counted: Any = sum if by_cases else np.concatenate
        rewards, steps, activity, lengths, logs = zip(*parts, strict=True)
        return cls(
            listed(rewards),
            counted(steps),
            [*map(counted, zip(*activity, strict=True))],
            [*map(listed, zip(*lengths, strict=True))],
            [own[0] and Log.joined(own, int(by_cases)) for own in zip(*logs, strict=True)],
        )


class _Tape(NamedTuple):
    """The traces and lengths of some line-ups, for each seat."""

    lineups: range
    traces: list[dict[str, Floats]]
    lengths: list[Array]


class Batch:
    """Line-ups that play the same cases of a task.

    Args:
        drawn_for: The phase, seed and generation from which the task's imperfections are drawn.
        request: What to log of the episodes. `None` leaves that to what hooks have been reading.
    """

    def __init__(
        self,
        task: Task,
        cases: Any,
        backend: Backend,
        lineups: Lineups,
        drawn_for: tuple[str, int, int] = ("test", 0, 0),
        request: Request | None = _NO_LOG,
    ) -> None:
        self.task, self.cases, self.backend, self.lineups = task, cases, backend, lineups
        self.drawn_for, self._request = drawn_for, request
        self._read_detail = Detail.NONE
        self._logged: Batch | None = None  # Played again, for more detail.
        self._long: Any = None  # One line-up that found no room in the log.
        self.firing_rates = np.full((len(lineups), task.players), np.nan)  # Until they have run.
        self.steps = np.zeros(len(lineups), np.int64)
        self._window = self._single = _Tape(range(0), [], [])
        self._window_size, self._with_neurons = 1, False

    @cached_property
    def outcome(self) -> Outcome:
        return outcome_of.get()(self)

    @cached_property
    def request(self) -> Request:
        return self._request or Request(demand_for(self.task).next_detail())

    def play(self) -> Outcome:
        """Plays in this process."""
        seats = self._seats(self.lineups)
        for seat in seats if self.request.detail else ():
            seat.request = self.request
        return seats, read_only(self._play(seats, 0))

    def played(self) -> Played:
        """`play`, for another process to `adopt`."""
        seats, rewards = self.play()
        activity, lengths = [each.activity() for each in seats], [each.lengths for each in seats]
        return Played(rewards, self.steps, activity, lengths, [each.log for each in seats])

    def adopt(self, played: Played) -> Outcome:
        """What `play` would give."""
        seats: list[Brains] = [
            *map(Finished, self._seats(self.lineups), played.activity, played.lengths, played.logs)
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

    def log(self, detail: Detail, lineup: int, seat: int) -> tuple[Log, int]:
        """A log that holds the whole of a line-up's episodes, and the line-up's row in it.

        Episodes repeat from their seeds, so what the first play left out is played again.
        """
        if detail > self._read_detail:
            if self._request is None:
                demand_for(self.task).note(detail)
            if detail > self.request.detail:
                self._logged = self._again(self.lineups, Request(detail))
            self._read_detail = detail
        log = (self._logged or self).outcome[0][seat].log
        if log is None:
            raise ValueError(
                f"{type(self.task).__name__} plays no Gym, PettingZoo or compiled environment, so "
                "it has no observations, actions or infos; read the rollout's cases and output"
            )
        if detail == Detail.ENDS or (steps := int(log.counts[lineup].max())) <= log.room:
            return log, lineup
        if self._long is None or self._long[0] != (lineup, seat, detail):
            self._long = None  # Frees its memory first.
            again = self._again(self.lineups.take(np.array([lineup])), Request(detail, steps))
            self._long = (lineup, seat, detail), again.outcome[0][seat].log
        return self._long[1], 0

    def _again(self, lineups: Lineups, request: Request) -> "Batch":
        return Batch(self.task, self.cases, self.backend, lineups, self.drawn_for, request)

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
        if imperfections := self.task.imperfections:
            seed = imperfections_seed(*self.drawn_for)
            brains = {seat: imperfections.applied(own, seed, seat) for seat, own in brains.items()}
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
