"""The one route to a score: calls an evaluator's hooks on line-ups, with simulation batched."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, Literal

import numpy as np

from evospike.checks import Array
from evospike.evaluators import builtin
from evospike.evaluators.base import BaseEvaluator, task_of
from evospike.evaluators.hooks import CheckedHooks, HookError
from evospike.evaluators.rollout import Batch
from evospike.evaluators.session import Occasion, Session, seated
from evospike.lineups import Lineup, Lineups
from evospike.randomness import seed_globals, seeded_globals, torch_has_drawn

Hook = Literal["evaluate_team", "evaluate_competitive"]


class Referee:
    """Scores line-ups on one occasion. Scores end in an axis of objectives, all to be maximised.

    Attributes:
        firing_rates: For each seat of each line-up, its brain's mean; NaN if it was not simulated.
    """

    def __init__(
        self, evaluator: BaseEvaluator, occasion: Occasion, backend: str = "kernel"
    ) -> None:
        self.evaluator, self.occasion, self.backend = evaluator, occasion, backend
        self.signs = signs_of(evaluator)
        self.firing_rates: list[Array] = []
        self._cases: dict[int, Any] = {}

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
        """(line-ups, scores, objectives). No row depends on another, so workers can share them."""
        session = Session(self.occasion, self.backend, cases=self._cases)
        combine, task = builtin.reward_combiner(self.evaluator), task_of(self.evaluator)
        may_draw = not combine or task.runs_outside_code
        seed = self.occasion.derive_seed("globals") if may_draw else None
        with nullcontext() if seed is None else seeded_globals(seed), session.entered():
            try:
                scores = None
                if combine and isinstance(lineups, Lineups):
                    scores = self._from_rewards(hook, lineups, session, combine)
                if scores is None:  # Our own hooks draw no random numbers, and need no new seed.
                    scores = self._from_hooks(hook, lineups, session, None if combine else seed)
            except Exception as error:
                self._blame(error, hook, session.lineup or lineups[0])
                raise
        return scores.reshape(len(lineups), -1, len(self.signs)) * self.signs

    def _from_hooks(
        self, hook: Hook, lineups: Sequence[Lineup], session: Session, seed: int | None
    ) -> Array:
        hooks, scores = CheckedHooks(self.evaluator, self.signs.tolist()), []
        call = hooks.team if hook == "evaluate_team" else hooks.match
        session.lineups = [lineup if len(lineup) == 1 else seated(lineup) for lineup in lineups]
        for lineup in session.lineups:
            session.lineup, session.rng = lineup, None
            scores += call(lineup) if seed is None else _seeded(call, session, seed)
        self.firing_rates += [_rates_by_seat(batch, session.lineups) for batch in session.batches]
        return np.array(scores)

    def _from_rewards(
        self,
        hook: Hook,
        lineups: Lineups,
        session: Session,
        combine: Callable[[list[Array]], Array],
    ) -> Array | None:
        """What hooks that only pass rewards on would give; `None` if they would find a fault."""
        task = task_of(self.evaluator)
        if task.players == 1:  # Each genome plays once, however many line-ups it is in.
            batches = {id(seat): session.batch(task, Lineups([seat])) for seat in lineups.seats}
            seats = zip(lineups.seats, lineups.rows.T, strict=True)
            parts = [(batches[id(seat)], rows) for seat, rows in seats]
        else:
            parts = [(session.batch(task, lineups), np.arange(len(lineups)))]
        rewards = np.hstack([batch.mean_rewards[rows] for batch, rows in parts])
        if not rewards.max() < math.inf:
            return None
        self.firing_rates += [batch.firing_rates[rows].ravel() for batch, rows in parts]
        teams = [combine(list(rewards.T))] if hook == "evaluate_team" else []
        return np.column_stack([*teams, rewards])

    def _blame(self, error: Exception, hook: str, lineup: Lineup) -> None:
        """Names the hook and the genomes in the error, and attaches them as `error.lineup`."""
        rows = ", ".join(str(genome._row) for genome in lineup)
        when: str = self.occasion.phase
        if when == "training":
            when = f"generation {self.occasion.generation + 1}"
        place = f"{type(self.evaluator).__name__}.{hook} on genome {rows} in {when}"
        vars(error).setdefault("lineup", [genome.copy() for genome in lineup])
        if isinstance(error, HookError):
            error.args = (f"{place}: {error}",)
        else:
            error.add_note(f"Raised by {place}. The genomes are in this exception's .lineup.")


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


def declared_state(evaluator: BaseEvaluator) -> dict[str, Any]:
    """The attributes that the evaluator names in `state_attributes`."""
    names = evaluator.state_attributes
    if isinstance(names, str):
        raise TypeError(f"state_attributes must be a tuple of names, such as ({names!r},)")
    return {name: getattr(evaluator, name) for name in names}


def _seeded(call: Callable[[Lineup], list[Any]], session: Session, seed: int) -> list[Any]:
    had_torch = "torch" in sys.modules
    seed_globals(seed)
    scores = call(session.lineup)
    if had_torch or not torch_has_drawn():
        return scores
    session.rng = None  # The hook imported torch itself, and so drew from it without the seed.
    return _seeded(call, session, seed)


def _rates_by_seat(batch: Batch, lineups: Sequence[Lineup]) -> Array:
    """A batch simulates repeats once. Counting each makes the mean the same for any shares."""
    if batch.firing_rates.size == sum(map(len, lineups)):
        return batch.firing_rates.ravel()
    if batch.task.players == 1:
        lineups = [(genome,) for lineup in lineups for genome in lineup]
    counts = Counter(tuple(map(id, lineup)) for lineup in lineups)
    repeats = [counts[tuple(map(id, lineup))] for lineup in batch.lineups]
    return batch.firing_rates.repeat(repeats, axis=0).ravel()
