"""Holds what an evaluator's hooks return to their contract."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from evospike.evaluators.base import BaseEvaluator
from evospike.genomes.lineups import Lineup
from evospike.support.checks import number


class HookError(ValueError):
    """A hook returned something that breaks its contract."""


@dataclass
class CheckedHooks:
    """Gives a hook's scores as a list: a team's and then its members', or the two rivals'."""

    evaluator: BaseEvaluator
    signs: list[float]

    def team(self, lineup: Lineup) -> list[Any]:
        result = self.evaluator.evaluate_team(list(lineup))
        team_score, members = _values(result, "team_score", "individual_scores")
        if type(members) is list and len(members) == len(lineup) == 1 and members[0] is team_score:
            return [self._checked(team_score, "team_score")] * 2
        if isinstance(members, str | Mapping) or not np.iterable(members):
            raise HookError(f"individual_scores must be a list of scores, not {members!r}")
        scores = [self._checked(team_score, "team_score")]
        scores += [self._checked(score, "an individual score") for score in members]
        if len(scores) != len(lineup) + 1:
            raise HookError(
                f"individual_scores has {len(scores) - 1} scores for a team of {len(lineup)}"
            )
        return scores

    def match(self, pair: Lineup) -> list[Any]:
        result = self.evaluator.evaluate_competitive(*pair)
        first, second = _values(result, "genome1_score", "genome2_score")
        return [self._checked(first, "genome1_score"), self._checked(second, "genome2_score")]

    def _checked(self, score: Any, name: str) -> Any:
        if self.evaluator.directions is None:
            if isinstance(score, tuple):
                raise HookError(f'{name} is a tuple, which needs directions such as ("max", "min")')
            return _objective(score, name, 1)
        count = len(self.signs)
        if ((len(score),) if type(score) is tuple else np.shape(score)) != (count,):
            raise HookError(
                f"{name} must hold {count} objectives, as directions does, not {score!r}"
            )
        return [
            _objective(value, name, sign) for value, sign in zip(score, self.signs, strict=True)
        ]


def _values(result: Any, first: str, second: str) -> tuple[Any, Any]:
    if type(result) is not dict and not isinstance(result, Mapping):
        raise HookError(f"it must return a dict with {first!r} and {second!r}, not {result!r}")
    if first not in result or second not in result:
        missing = second if first in result else first
        raise HookError(f"the result has no {missing!r}; its keys are {list(result)}")
    return result[first], result[second]


def _objective(value: Any, name: str, sign: float) -> float:
    if type(value) is float and value * sign < math.inf:
        return value
    try:
        value = number(value, name)
    except (TypeError, ValueError) as error:
        raise HookError(str(error)) from None
    if value * sign == math.inf:
        raise HookError(f"{name} is {value}; only the worst score may be infinite")
    return value
