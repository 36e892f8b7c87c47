"""The one route to a score: calls an evaluator's hooks on line-ups, with simulation batched."""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from evospike.backends import backend_named
from evospike.evaluators import builtin
from evospike.evaluators.base import BaseEvaluator, checked_task, task_of
from evospike.evaluators.columns import takes_columns
from evospike.evaluators.context import Cases, CaseSeed, ColumnContext, HookContext, seated
from evospike.evaluators.further import HookError, Note, Report
from evospike.evaluators.hooks import CheckedHooks, Hook, calls_of
from evospike.evaluators.steps import Tally
from evospike.genomes.genome import Genome
from evospike.genomes.lineups import Lineup, Lineups
from evospike.support.checks import Array
from evospike.support.feasibility import feasible_only
from evospike.support.introspection import is_built_in
from evospike.support.randomness import Tripwire, seeded_globals, torch_has_drawn


class Scored(NamedTuple):
    """Line-ups, and the scores that a hook gave them, followed by any violations."""

    hook: Hook
    lineups: Lineups
    scores: Array


class Scorer:
    """Scores line-ups on one seed's cases. Scores end in an axis of objectives, all maximised.

    Attributes:
        signs: For each objective, 1 if the hook's own score is maximised, and -1 if not.
        firing_rates: For each seat of each line-up, its brain's mean; NaN if it was not simulated.
        brains: What makes the brains.
        steps: Those of all rollouts that its hooks have read.
        first: The first table that was scored.
        cases: What built-in tasks have drawn. A user's task draws anew for each table, since its
            `cases` may read or change state.
        reports: The further keys of each table that had any.
        violations: Those of the last line-ups (line-ups, seats), if the hooks gave any.
        read_generation: Whether a hook has asked which generation it is.
    """

    def __init__(
        self, evaluator: BaseEvaluator, case_seed: CaseSeed, backend: str = "kernel"
    ) -> None:
        self.evaluator, self.case_seed, self.backend = evaluator, case_seed, backend
        self.signs = signs_of(evaluator)
        self.firing_rates: list[Array] = []
        self.steps, self.brains = 0, backend_named(backend)
        self.first: Scored | None = None
        self.cases: Cases = []
        self.reports: list[Report] = []
        self.violations: Array | None = None
        self.read_generation = False

    def teams(self, lineups: Sequence[Lineup]) -> tuple[Array, Array]:
        """Team scores (teams, objectives), and individual ones (teams, members, objectives)."""
        scores = self.score("evaluate_team", lineups)
        return scores[:, 0], scores[:, 1:]

    def matches(self, pairs: Sequence[Lineup]) -> Array:
        """(matches, 2, objectives)."""
        return self.score("evaluate_competitive", pairs)

    def team_matches(self, lineups: Sequence[Lineup], first: int) -> tuple[Array, Array, Array]:
        """Both hooks' scores, for matches in which the `first` seats are one team.

        Returns:
            Each seat's mean against its rivals, the two team scores, and the individual scores.
            Each is (matches, seats or teams, objectives).
        """
        scores, second = self.score(first, lineups), len(lineups[0]) - first
        pairs, teams = np.split(scores, [2 * first * second], axis=1)
        pairs = pairs.reshape(len(scores), first, second, 2, -1)
        against = np.hstack([pairs[:, :, :, 0].mean(axis=2), pairs[:, :, :, 1].mean(axis=1)])
        return against, teams[:, [0, first + 1]], np.delete(teams, [0, first + 1], axis=1)

    def feasible_teams(self, lineups: Sequence[Lineup]) -> tuple[Array, Array]:
        """Team scores, with minus infinity for the infeasible; and each team's mean violation."""
        scores, _ = self.teams(lineups)
        if self.violations is None:
            return scores, np.zeros(len(scores))
        violations = self.violations.mean(axis=1)
        return feasible_only(scores, violations), violations

    def credit(self, seats: Sequence[Sequence[Genome]], rows: Array, counts: Array) -> None:
        """Says whom the last table's further keys count for, where it was made of copies.

        Args:
            seats: Each seat's population.
            rows, counts: Each line-up's rows in those, and whether they count: (line-ups, seats).
        """
        if self.reports and self.reports[-1].lineups.rows is rows:
            owners = Lineups(seats, np.where(counts, rows, -1))
            self.reports[-1] = self.reports[-1]._replace(lineups=owners)

    @property
    def is_strict(self) -> bool:
        """Whether a doubtful further key is an error, and not a warning."""
        return type(self.evaluator) is builtin.CustomEvaluator

    def firing_rate(self) -> float:
        """The mean of `firing_rates`, summed exactly so that their order does not matter."""
        rates = np.concatenate(self.firing_rates or [np.empty(0)])
        if math.isnan(total := math.fsum(rates.tolist())):
            total = math.fsum((rates := rates[~np.isnan(rates)]).tolist())
        return total / len(rates) if len(rates) else math.nan

    def score(self, hook: Hook, lineups: Sequence[Lineup]) -> Array:
        """(line-ups, scores, objectives), for a table or a list."""
        if isinstance(lineups, Lineups):
            scores, notes = self.score_table(hook, lineups)
            self.violations = None
            if notes:
                name = type(self.evaluator).__name__
                self.reports.append(Report.of(lineups, notes, name, self.is_strict))
                self.violations = self.reports[-1].violations()
            if not self.first:
                whole = scores if self.violations is None else self.with_violations(scores, lineups)
                self.first = Scored(hook, lineups, whole)
            return scores
        by_networks: dict[object, list[int]] = {}
        for number, lineup in enumerate(lineups):
            by_networks.setdefault(tuple(genome.network for genome in lineup), []).append(number)
        tables = (Lineups.of([lineups[n] for n in numbers]) for numbers in by_networks.values())
        parts = [(self.score(hook, table), self.violations) for table in tables]
        if len(parts) == 1:
            return parts[0][0]
        order, seats = np.concatenate([*by_networks.values()]).argsort(), len(lineups[0])
        if any(own is not None for _, own in parts):
            filled = [np.zeros((len(s), seats)) if own is None else own for s, own in parts]
            self.violations = np.concatenate(filled)[order]
        return np.concatenate([scores for scores, _ in parts])[order]

    def with_violations(self, scores: Array, lineups: Lineups) -> Array:
        """The last table's scores, followed by each seat's violation as if that were a score."""
        violations = np.zeros(lineups.rows.shape) if self.violations is None else self.violations
        return np.hstack([scores, violations[..., None].repeat(len(self.signs), axis=2)])

    def score_table(self, hook: Hook, lineups: Lineups) -> tuple[Array, list[Note]]:
        self.cases = [held for held in self.cases if is_built_in(type(held[0]))]
        context = HookContext(self.case_seed, self.brains, self.cases, lineups)
        notes: list[Note] = []
        try:
            scores = self._call_on_columns(hook, lineups, context)
            on_columns = scores is not None
            if scores is None:
                with context.entered():
                    scores, notes = self._call_on_each(hook, lineups, context)
        except Exception as error:
            self._blame(error, hook, lineups, context.number)
            raise
        for _, seats in context.results:
            self.firing_rates += [s.batch.firing_rates[s.rows, s.column] for s in seats]
        self._count_steps(context, lineups, on_columns)
        self.read_generation |= bool(context.generation_readers)
        return scores.reshape(len(lineups), -1, len(self.signs)) * self.signs, notes

    def _count_steps(self, context: HookContext, lineups: Lineups, on_columns: bool) -> None:
        """Where every result was read, as by hooks that take columns, no tally is needed."""
        if on_columns or context.is_all_read():
            self.steps += context.steps()
        else:
            self.steps += Tally.of(context, lineups, all_are_read=False).total(lineups)

    def _call_on_each(
        self, hook: Hook, lineups: Lineups, context: HookContext
    ) -> tuple[Array, list[Note]]:
        hooks, modules = CheckedHooks(self.evaluator, self.signs.tolist(), context), sys.modules
        call: Callable[[Lineup], list[float]]
        call = hooks.team if hook == "evaluate_team" else hooks.match
        if isinstance(hook, int):
            call = partial(hooks.several, calls_of(hook, len(lineups.seats)))
        scores: list[float] = []
        with seeded_globals(seed := self.case_seed.derive_seed("globals")):
            tripwire, had_torch = Tripwire(seed), "torch" in modules
            each = lineups if len(lineups.seats) == 1 else map(seated, lineups)
            for context.number, context.lineup in enumerate(each):
                context.rng = None
                found = call(context.lineup)
                if not had_torch and (had_torch := "torch" in modules) and torch_has_drawn():
                    tripwire, context.rng = Tripwire(seed), None  # Until now torch had no seed.
                    context.unlisted.pop(context.number, None)
                    hooks.notes = [note for note in hooks.notes if note[0] != context.number]
                    found = call(context.lineup)
                tripwire.is_tripped()  # Then the next hook draws the same numbers.
                scores += found
        return np.array(scores), hooks.notes

    def _call_on_columns(self, hook: Hook, lineups: Lineups, context: HookContext) -> Array | None:
        """Gives `None` if the hook takes no columns, or if single calls must find a bad score."""
        evaluator, calls = self.evaluator, calls_of(hook, len(lineups.seats))
        for name in {name for name, _ in calls}:
            if evaluator.directions is not None or not takes_columns(getattr(evaluator, name)):
                return None
        columns, found = ColumnContext(context, len(lineups.seats)), []
        may_draw = _has_outside_parts(evaluator)
        with columns.entered(), self._seeded_globals() if may_draw else nullcontext():
            for name, seats in calls:
                lineup: Any = [columns.lineup[seat] for seat in seats]
                if name == "evaluate_team":
                    result = evaluator.evaluate_team(lineup)
                    found += [result["team_score"], *result["individual_scores"]]
                else:
                    result = evaluator.evaluate_competitive(*lineup)
                    found += [result["genome1_score"], result["genome2_score"]]
        scores = np.array(found)
        return scores.T if scores.max() < math.inf else None

    def _seeded_globals(self) -> AbstractContextManager[None]:
        return seeded_globals(self.case_seed.derive_seed("globals"))

    def _blame(self, error: Exception, hook: Hook, lineups: Lineups, number: int) -> None:
        """Names the hook and the genomes in the error, and attaches them as `error.lineup`."""
        when: str = self.case_seed.phase
        if when == "training":
            when = f"generation {self.case_seed.generation + 1}"
        rows = ", ".join(map(str, lineups.numbers[number]))
        name = hook if isinstance(hook, str) else "evaluate_competitive or evaluate_team"
        place = f"{type(self.evaluator).__name__}.{name} on genome {rows} in {when}"
        vars(error).setdefault("lineup", [genome.copy() for genome in lineups[number]])
        if isinstance(error, HookError):
            error.args = (f"{place}: {error}",)
        else:
            error.add_note(f"Raised by {place}. The genomes are in this exception's .lineup.")


def runs_outside_code(evaluator: BaseEvaluator) -> bool:
    """Whether scoring runs a user's code, which may keep state or draw from global generators."""
    hooks: Any = evaluator.evaluate_team, evaluator.evaluate_competitive
    return _has_outside_parts(evaluator) or not all(map(takes_columns, hooks))


def _has_outside_parts(evaluator: BaseEvaluator) -> bool:
    return not is_built_in(type(evaluator)) or task_of(evaluator).runs_outside_code


def signs_of(evaluator: BaseEvaluator) -> Array:
    """For each objective, 1 if it is maximised and -1 if not. Refuses what is no evaluator."""
    if not isinstance(evaluator, BaseEvaluator):
        raise TypeError(
            "the evaluator must be an instance of a BaseEvaluator, such as TaskEvaluator(task) or "
            f"CustomEvaluator(function), not {evaluator!r}"
        )
    if evaluator.task is not None:
        checked_task(evaluator.task)
    if evaluator.directions is None:
        return np.ones(1)
    return np.where(np.array(builtin.checked_directions(evaluator.directions)) == "max", 1.0, -1.0)
