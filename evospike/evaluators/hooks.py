"""Holds what an evaluator's hooks return to their contract."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any, Literal

import numpy as np

from evospike.evaluators.base import BaseEvaluator
from evospike.evaluators.context import HookContext
from evospike.evaluators.further import (
    MEASURES,
    HookError,
    Note,
    cleaned,
    match_entries,
    team_entries,
)
from evospike.genomes.lineups import Lineup
from evospike.support.checks import number

# A number stands for both hooks, in a match of two teams of which the first has so many seats.
Hook = Literal["evaluate_team", "evaluate_competitive"] | int


def calls_of(hook: Hook, seats: int) -> list[tuple[str, Sequence[int]]]:
    """The hooks that score one line-up, in order, each with the seats that it is given."""
    if isinstance(hook, str):
        return [(hook, range(seats))]
    teams = range(hook), range(hook, seats)
    matches = [("evaluate_competitive", pair) for pair in product(*teams)]
    return [*matches, *(("evaluate_team", team) for team in teams)]


class CheckedHooks:
    """Gives a hook's scores as one flat list: a team's and then its members', or the rivals'.

    Attributes:
        notes: The further keys of all calls so far.
    """

    def __init__(self, evaluator: BaseEvaluator, signs: list[float], context: HookContext) -> None:
        self.evaluator, self.signs, self._context = evaluator, signs, context
        self._checked = _one_objective if evaluator.directions is None else self._objectives
        self.notes: list[Note] = []

    def several(self, calls: list[tuple[str, Sequence[int]]], lineup: Lineup) -> list[float]:
        scores = []
        for hook, seats in calls:
            call = self.team if hook == "evaluate_team" else self.match
            scores += call([lineup[seat] for seat in seats], seats)
        return scores

    def team(self, lineup: Lineup, seats: Sequence[int] | None = None) -> list[float]:
        result = self.evaluator.evaluate_team([*lineup])
        if not (type(result) is dict and "team_score" in result and "individual_scores" in result):
            _check_keys(result, "team_score", "individual_scores")
        score, members = result["team_score"], result["individual_scores"]
        if len(result) == 3 and len(lineup) == 1 and MEASURES in result:  # A search for diversity.
            self._note([(0, MEASURES, result[MEASURES])], seats)
        elif len(result) > 2:
            self._note(team_entries(result, len(lineup)), seats)
        if type(members) is not list:
            if isinstance(members, str | Mapping) or not np.iterable(members):
                raise HookError(f"individual_scores must be a list of scores, not {members!r}")
            members = list(members)
        scores = self._checked(score, "team_score")
        if len(members) != len(lineup):
            raise HookError(
                f"individual_scores has {len(members)} scores for a team of {len(lineup)}"
            )
        if len(members) == 1 and members[0] is score:
            return scores * 2
        for score in members:
            scores += self._checked(score, "an individual score")
        return scores

    def match(self, pair: Lineup, seats: Sequence[int] | None = None) -> list[float]:
        result = self.evaluator.evaluate_competitive(*pair)
        _check_keys(result, "genome1_score", "genome2_score")
        if len(result) > 2:
            self._note(match_entries(result), seats)
        first, second = result["genome1_score"], result["genome2_score"]
        return self._checked(first, "genome1_score") + self._checked(second, "genome2_score")

    def _note(self, entries: Iterable[tuple[int, str, Any]], seats: Sequence[int] | None) -> None:
        for place, name, given in entries:
            if (value := cleaned(name, given)) is not None:
                seat = seats[place] if seats else place
                self.notes.append((self._context.number, seat, name, value))

    def _objectives(self, score: Any, name: str) -> list[float]:
        count = len(self.signs)
        if not (len(score) == count if type(score) is tuple else np.shape(score) == (count,)):
            raise HookError(
                f"{name} must hold {count} objectives, as directions does, not {score!r}"
            )
        for value in score:
            if not (isinstance(value, float) and math.isfinite(value)):
                return [_objective(*pair, name) for pair in zip(score, self.signs, strict=True)]
        return [*score]


def _one_objective(score: Any, name: str) -> list[float]:
    if isinstance(score, float) and score < math.inf:
        return [score]
    if isinstance(score, tuple):
        raise HookError(f'{name} is a tuple, which needs directions such as ("max", "min")')
    return [_objective(score, 1, name)]


def _check_keys(result: Any, first: str, second: str) -> None:
    if type(result) is not dict and not isinstance(result, Mapping):
        raise HookError(f"it must return a dict with {first!r} and {second!r}, not {result!r}")
    if first not in result or second not in result:
        missing = second if first in result else first
        raise HookError(f"the result has no {missing!r}; its keys are {list(result)}")


def _objective(value: Any, sign: float, name: str) -> float:
    try:
        value = number(value, name)
    except (TypeError, ValueError) as error:
        raise HookError(str(error)) from None
    if value * sign == math.inf:
        raise HookError(f"{name} is {value}; only the worst score may be infinite")
    return value
