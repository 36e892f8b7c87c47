"""The one route to a score: calls an evaluator's hooks on line-ups, with simulation batched."""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Literal, NamedTuple

import numpy as np

from evospike.evaluators import builtin
from evospike.evaluators.base import BaseEvaluator, task_of
from evospike.evaluators.context import Cases, CaseSeed, HookContext, seated
from evospike.evaluators.hooks import CheckedHooks, HookError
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
        self.first: Scored | None = None
        self.cases: Cases = {}

    def teams(self, lineups: Sequence[Lineup]) -> tuple[Array, Array]:
        """Team scores (teams, objectives), and individual ones (teams, members, objectives)."""
        scores = self.score("evaluate_team", lineups)
        return scores[:, 0], scores[:, 1:]

    def matches(self, pairs: Sequence[Lineup]) -> Array:
        """(matches, 2, objectives)."""
        return self.score("evaluate_competitive", pairs)

    def firing_rate(self) -> float:
        """The mean of `firing_rates`, summed exactly so that their order does not matter."""
        rates = np.concatenate([[], *self.firing_rates])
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
        combine = builtin.reward_combiner(self.evaluator)
        self.cases = {key: held for key, held in self.cases.items() if is_built_in(type(held[0]))}
        context = HookContext(self.case_seed, self.backend, self.cases, lineups)
        with context.entered():
            try:
                scores = self._from_rewards(hook, context, combine) if combine else None
                if scores is None:
                    scores = self._from_hooks(hook, lineups, context)
            except Exception as error:
                self._blame(error, hook, lineups, context.number)
                raise
        for seats in context.results.values():
            self.firing_rates += [batch.firing_rates[rows, column] for batch, rows, column in seats]
        return scores.reshape(len(lineups), -1, len(self.signs)) * self.signs

    def _from_hooks(self, hook: Hook, lineups: Lineups, context: HookContext) -> Array:
        hooks, scores = CheckedHooks(self.evaluator, self.signs.tolist()), []
        call = hooks.team if hook == "evaluate_team" else hooks.match
        with seeded_globals(seed := self.case_seed.derive_seed("globals")):
            tripwire = Tripwire(seed)
            for context.number, lineup in enumerate(lineups):
                context.lineup, context.rng = lineup if len(lineup) == 1 else seated(lineup), None
                had_torch, found = "torch" in sys.modules, call(context.lineup)
                if not had_torch and torch_has_drawn():  # The hook imported it, and so had no seed.
                    tripwire, context.rng = Tripwire(seed), None
                    found = call(context.lineup)
                tripwire.is_tripped()  # Then the next hook draws the same numbers.
                scores += found
        return np.array(scores)

    def _from_rewards(
        self, hook: Hook, context: HookContext, combine: Callable[[list[Array]], Array]
    ) -> Array | None:
        """What hooks that only pass rewards on would give; `None` if they would find a fault."""
        task = task_of(self.evaluator)
        may_draw = task.runs_outside_code
        with seeded_globals(self.case_seed.derive_seed("globals")) if may_draw else nullcontext():
            rewards = [
                batch.mean_rewards[rows, column] for batch, rows, column in context.play(task)
            ]
        scores = np.array([combine(rewards), *rewards] if hook == "evaluate_team" else rewards).T
        return scores if scores.max() < math.inf else None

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
    return not builtin.reward_combiner(evaluator) or task_of(evaluator).runs_outside_code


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
