"""The one route to a score: calls an evaluator's hooks on line-ups, with simulation batched."""

import math
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Literal, NamedTuple, get_args

import numpy as np

from evospike.backends import backend_named
from evospike.evaluators import builtin
from evospike.evaluators.base import BaseEvaluator, task_of
from evospike.evaluators.columns import takes_columns
from evospike.evaluators.context import Cases, CaseSeed, ColumnContext, HookContext, seated
from evospike.evaluators.hooks import CheckedHooks, HookError
from evospike.evaluators.steps import Tally
from evospike.genomes.lineups import Lineup, Lineups
from evospike.support.checks import Array
from evospike.support.introspection import is_built_in
from evospike.support.randomness import Tripwire, seeded_globals, torch_has_drawn

Hook = Literal["evaluate_team", "evaluate_competitive"]


class Scored(NamedTuple):
    """Line-ups, and the scores that a hook gave them: (line-ups, scores, objectives)."""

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

    def teams(self, lineups: Sequence[Lineup]) -> tuple[Array, Array]:
        """Team scores (teams, objectives), and individual ones (teams, members, objectives)."""
        scores = self.score("evaluate_team", lineups)
        return scores[:, 0], scores[:, 1:]

    def matches(self, pairs: Sequence[Lineup]) -> Array:
        """(matches, 2, objectives)."""
        return self.score("evaluate_competitive", pairs)

    def firing_rate(self) -> float:
        """The mean of `firing_rates`, summed exactly so that their order does not matter."""
        rates = np.concatenate(self.firing_rates or [np.empty(0)])
        rates = rates[~np.isnan(rates)]
        return math.fsum(rates.tolist()) / len(rates) if len(rates) else math.nan

    def score(self, hook: Hook, lineups: Sequence[Lineup]) -> Array:
        """(line-ups, scores, objectives), for a table or a list."""
        if isinstance(lineups, Lineups):
            scores = self.score_table(hook, lineups)
            self.first = self.first or Scored(hook, lineups, scores)
            return scores
        by_networks: dict[object, list[int]] = {}
        for number, lineup in enumerate(lineups):
            by_networks.setdefault(tuple(genome.network for genome in lineup), []).append(number)
        tables = (Lineups.of([lineups[n] for n in numbers]) for numbers in by_networks.values())
        scores = np.concatenate([self.score(hook, table) for table in tables])
        return scores[np.concatenate([*by_networks.values()]).argsort()]

    def score_table(self, hook: Hook, lineups: Lineups) -> Array:
        self.cases = [held for held in self.cases if is_built_in(type(held[0]))]
        context = HookContext(self.case_seed, self.brains, self.cases, lineups)
        try:
            scores = self._call_on_columns(hook, lineups, context)
            on_columns = scores is not None
            if scores is None:
                with context.entered():
                    scores = self._call_on_each(hook, lineups, context)
        except Exception as error:
            self._blame(error, hook, lineups, context.number)
            raise
        for _, seats in context.results:
            self.firing_rates += [s.batch.firing_rates[s.rows, s.column] for s in seats]
        self._count_steps(context, lineups, on_columns)
        return scores.reshape(len(lineups), -1, len(self.signs)) * self.signs

    def _count_steps(self, context: HookContext, lineups: Lineups, on_columns: bool) -> None:
        """Where every result was read, as by hooks that take columns, no tally is needed."""
        if on_columns or context.is_all_read():
            self.steps += context.steps()
        else:
            self.steps += Tally.of(context, lineups, all_are_read=False).total(lineups)

    def _call_on_each(self, hook: Hook, lineups: Lineups, context: HookContext) -> Array:
        hooks, modules = CheckedHooks(self.evaluator, self.signs.tolist()), sys.modules
        call = hooks.team if hook == "evaluate_team" else hooks.match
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
                    found = call(context.lineup)
                tripwire.is_tripped()  # Then the next hook draws the same numbers.
                scores += found
        return np.array(scores)

    def _call_on_columns(self, hook: Hook, lineups: Lineups, context: HookContext) -> Array | None:
        """Gives `None` if the hook takes no columns, or if single calls must find a bad score."""
        method = getattr(self.evaluator, hook)
        if self.evaluator.directions is not None or not takes_columns(method):
            return None
        columns = ColumnContext(context, len(lineups.seats))
        may_draw = _has_outside_parts(self.evaluator)
        with columns.entered(), self._seeded_globals() if may_draw else nullcontext():
            if hook == "evaluate_team":
                result = method(columns.lineup)
                scores = np.array([result["team_score"], *result["individual_scores"]])
            else:
                result = method(*columns.lineup)
                scores = np.array([result["genome1_score"], result["genome2_score"]])
        return scores.T if scores.max() < math.inf else None

    def _seeded_globals(self) -> AbstractContextManager[None]:
        return seeded_globals(self.case_seed.derive_seed("globals"))

    def _blame(self, error: Exception, hook: str, lineups: Lineups, number: int) -> None:
        """Names the hook and the genomes in the error, and attaches them as `error.lineup`."""
        when: str = self.case_seed.phase
        if when == "training":
            when = f"generation {self.case_seed.generation + 1}"
        rows = ", ".join(map(str, lineups.numbers[number]))
        place = f"{type(self.evaluator).__name__}.{hook} on genome {rows} in {when}"
        vars(error).setdefault("lineup", [genome.copy() for genome in lineups[number]])
        if isinstance(error, HookError):
            error.args = (f"{place}: {error}",)
        else:
            error.add_note(f"Raised by {place}. The genomes are in this exception's .lineup.")


def runs_outside_code(evaluator: BaseEvaluator) -> bool:
    """Whether scoring runs a user's code, which may keep state or draw from global generators."""
    hooks = (getattr(evaluator, hook) for hook in get_args(Hook))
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
        builtin.checked_task(evaluator.task)
    if evaluator.directions is None:
        return np.ones(1)
    return np.where(np.array(builtin.checked_directions(evaluator.directions)) == "max", 1.0, -1.0)
