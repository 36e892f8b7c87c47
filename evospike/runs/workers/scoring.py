"""Scores line-ups on workers, and carries the evaluator's state there and back.

Shares are scored side by side, each from the same state. That gives the serial result unless a
hook leaves something behind for the next, and then the workers take turns.
"""

import warnings
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from evospike.evaluators import HookError
from evospike.evaluators.context import Cases, CaseSeed, HookContext
from evospike.evaluators.further import Note
from evospike.evaluators.hooks import Hook
from evospike.evaluators.scorer import Scorer
from evospike.evaluators.state.copies import Listed, is_resource
from evospike.evaluators.state.snapshots import (
    Change,
    EvaluatorState,
    Snapshot,
    changed,
    of_evaluator,
)
from evospike.evaluators.steps import Tally
from evospike.genomes.lineups import Lineups
from evospike.runs.workers.carrying import Receiver, Sender
from evospike.runs.workers.pool import Pool, Workers
from evospike.support.checks import Array
from evospike.support.variables import ABSENT

_LARGEST_SENT = 2**20  # Bytes. More than this, put where nothing was, stays on its worker.


class Share(NamedTuple):
    """Some line-ups, and how the evaluator's state has changed since it was sent."""

    hook: Hook
    case_seed: CaseSeed
    changes: dict[str, Change]
    lineups: Lineups


class Answer(NamedTuple):
    """A share's scores, and what its hooks changed. What cannot travel is only named."""

    scores: Array
    notes: list[Note]
    read_generation: bool
    firing_rates: list[Array]
    tally: Tally
    changes: dict[str, Change]
    unsent: list[str]


class RemoteScoring:
    """The workers of a run."""

    def __init__(self, workers: Workers, state: EvaluatorState, backend: str) -> None:
        self.state, self.backend, self._sender = state, backend, Sender(state)
        self._pool = Pool(workers, _Worker(state.evaluator, self._sender.imported, backend=backend))
        self._last: Snapshot = state.initial  # As the last scoring left it.
        self._harmless: dict[str, bool] = {}  # Changed by hooks; whether the driver takes it over.
        self._take_turns = False

    def scorer(self, case_seed: CaseSeed) -> Scorer:
        return _RemoteScorer(self, case_seed)

    def score(self, hook: Hook, scorer: Scorer, lineups: Lineups) -> tuple[Array, list[Note]]:
        """Does `scorer.score_table`. The evaluator ends as if its own hooks had run."""
        start = self.state.snapshot()
        if of_evaluator(changed(self._last, start)):
            self._harmless = {}  # What did no harm may do now.
        count = 1 if self._take_turns else min(self._pool.size, len(lineups))
        order = _by_rarest_member(lineups) if count > 1 else np.arange(len(lineups))
        numbers = np.array_split(order, count)
        parts = list(map(lineups.take, numbers))

        def answers_from(snapshot: Snapshot) -> list[Answer]:
            changes = self._sender.changes(snapshot)
            shares = [Share(hook, scorer.case_seed, changes, part) for part in parts]
            return self._pool.map(_Worker.score, shares, at_once=count)

        answers = answers_from(start)
        end, grown = self._merged(start, answers)
        names = changed(start, end)
        unsent = sorted({name for answer in answers for name in answer.unsent})
        is_new = count > 1 and (grown or not self._harmless.keys() >= {*names, *unsent})
        if is_new and (passed_on := self._passed_on(start, end, grown, answers, answers_from(end))):
            self._begin_turns(passed_on, unsent)
            return self.score(hook, scorer, lineups)
        self.state.restore(end, [name for name in names if self._harmless.get(name, True)])
        self._last = self.state.snapshot() if names else start
        scores = np.concatenate([answer.scores for answer in answers])[order.argsort()]
        alone = np.concatenate([answer.tally.alone for answer in answers])[order.argsort()]
        scorer.steps += Tally(alone, sum(answer.tally.others for answer in answers)).total(lineups)
        notes = []
        for own, answer in zip(numbers, answers, strict=True):
            scorer.firing_rates += answer.firing_rates
            scorer.read_generation |= answer.read_generation
            notes += [(own.item(note[0]), *note[1:]) for note in answer.notes]
        return scores, sorted(notes, key=lambda note: note[0])

    def _merged(self, start: Snapshot, answers: list[Answer]) -> tuple[Snapshot, set[str]]:
        """The last share's changes win, but dicts and sets that grew are united. Names those."""
        state, end, grown = self.state, start, set()
        for answer in answers:
            earlier, end = end, state.with_changes(end, answer.changes)
            for name in answer.changes:
                was, so_far, now = (state.value(each, name) for each in (start, earlier, end))
                if _size(now) > _size(was):
                    united = so_far | now if type(so_far) is type(now) else now
                    end[name] = state.copy(united)._replace(origins=end[name].origins)
                    grown.add(name)
        return end, grown

    def _passed_on(
        self,
        start: Snapshot,
        end: Snapshot,
        grown: set[str],
        first: list[Answer],
        again: list[Answer],
    ) -> list[str]:
        """The variables that pass something on, judging by a second scoring from where they end.

        A cache or a scratch value gives the same scores again, and ends up as it did before.
        """
        state, names, unsettled = self.state, changed(start, end), set()
        unsent = [name for answer in first for name in answer.unsent]
        for one, two in zip(first, again, strict=True):
            if not np.array_equal(one.scores, two.scores):
                return [*names, *unsent]
            ends = state.with_changes(start, one.changes), state.with_changes(end, two.changes)
            unsettled |= (set(changed(*ends)) - grown) | (grown & two.changes.keys())
        self._harmless |= {name: name not in unsettled for name in (*names, *unsent)}
        return [name for name in unsettled if not state.is_outer(name)]  # A global log stays there.

    def _begin_turns(self, passed_on: list[str], unsent: list[str]) -> None:
        labels = self._sender.labels
        if unsent and not set(passed_on).difference(unsent):
            raise HookError(
                f"hooks change {labels(unsent)}, which cannot be sent between workers, and "
                "scores do not repeat; keep plain data there, or use no workers"
            )
        self._take_turns, self._harmless = True, {}
        warnings.warn(
            f"Hooks change {labels(passed_on)} from one line-up to the next, so the workers "
            "take turns, and the run is no faster than without them. Change state in a callback, "
            "or if it changes no score, list it in the evaluator's cache_attributes.",
            RuntimeWarning,
            stacklevel=2,
        )


class _RemoteScorer(Scorer):
    def __init__(self, scoring: RemoteScoring, case_seed: CaseSeed) -> None:
        super().__init__(scoring.state.evaluator, case_seed, scoring.backend)
        self._scoring = scoring

    def score_table(self, hook: Hook, lineups: Lineups) -> tuple[Array, list[Note]]:
        return self._scoring.score(hook, self, lineups)


class _ShareScorer(Scorer):
    """Leaves the sum of the steps to the driver, since a genome may be in several shares."""

    def _count_steps(self, context: HookContext, lineups: Lineups, on_columns: bool) -> None:
        self.tally = Tally.of(context, lineups, all_are_read=on_columns)


@dataclass
class _Worker(Receiver):
    """What a worker keeps for a whole run."""

    backend: str = "kernel"
    validation: tuple[Snapshot, Cases] = field(default_factory=lambda: ({}, []))

    def score(self, share: Share) -> Answer:
        state = self.receive(share.changes)
        before = state.snapshot()
        scorer = _ShareScorer(self.evaluator, share.case_seed, self.backend)
        is_validation = share.case_seed.phase == "validation"
        if is_validation and not changed(self.validation[0], before):
            scorer.cases = self.validation[1]
        (scores, notes), after = scorer.score_table(share.hook, share.lineups), state.snapshot()
        if is_validation:
            self.validation = before, scorer.cases
        changes = state.changes(after, changed(before, after))
        unsent = [name for name in changes if self._stays_here(name, changes[name], before)]
        self.unsent.update(unsent)
        sent = {name: change for name, change in changes.items() if name not in unsent}
        counts = scorer.firing_rates, scorer.tally
        return Answer(scores, notes, scorer.read_generation, *counts, sent, unsent)

    def _stays_here(self, name: str, change: Change, before: Snapshot) -> bool:
        """As a connection does, or a model that a hook has loaded on first use."""
        was = before[name].origin if name in before else ABSENT
        is_large = len(change.data) > _LARGEST_SENT or any(
            isinstance(x, np.ndarray) for x in change.held
        )
        things = (thing for thing in change.held if type(thing) is not Listed)
        return (
            name in self.unsent
            or (is_large and (was is None or was is ABSENT))
            or any(map(is_resource, things))
        )


def _size(value: object) -> int:
    return len(value) if isinstance(value, dict | set) else 0


def _by_rarest_member(lineups: Lineups) -> Array:
    """An order by rarest member, so that few workers have to receive and simulate each genome.

    The last line-up stays last, and so leaves behind what it would in a serial run.
    """
    uses = np.zeros_like(lineups.rows)
    for _, seats in lineups.pools():
        rows = lineups.rows[:, seats]
        uses[:, seats] = np.bincount(rows.ravel())[rows]
    rarest = (uses * (lineups.rows.max() + 1) + lineups.rows).min(axis=1)
    return np.append(np.argsort(rarest[:-1], kind="stable"), len(lineups) - 1)
