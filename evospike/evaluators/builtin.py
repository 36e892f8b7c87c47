"""The evaluators that come with evospike."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from evospike.evaluators.base import BaseEvaluator, checked_task, context_of, task_of
from evospike.evaluators.columns import columnwise
from evospike.evaluators.context import current
from evospike.evaluators.further import HookError
from evospike.evaluators.rollout import Rollout
from evospike.genomes.genome import Genome
from evospike.genomes.lineups import Lineup
from evospike.support.checks import one_of
from evospike.tasks import Probe, Task

_PLAIN = (float, tuple, np.ndarray)  # Asking whether a score is a `Mapping` takes far longer.


class _MemberScoring(BaseEvaluator):
    """Both hooks, from each member's `_score`, which may be a dict with further keys."""

    @columnwise("_score")
    def evaluate_competitive(self, genome1: Genome, genome2: Genome) -> dict[str, Any]:
        first, second = _member_scores(self, (genome1, genome2))
        if type(first) is type(second) is float:
            return {"genome1_score": first, "genome2_score": second}
        return {
            f"genome{seat}_{name}": value
            for seat, own in enumerate(map(_as_dict, (first, second)), start=1)
            for name, value in own.items()
        }

    @columnwise("_score", "_combine")
    def evaluate_team(self, team: list[Genome]) -> dict[str, Any]:
        context = current.get()
        if context and len(team) == len(context.lineup) == 1 and team[0] is context.lineup[0]:
            score = self._score(team[0])  # The usual case, by its shortest way.
            if isinstance(score, _PLAIN):
                return {"team_score": score, "individual_scores": [score]}
            if type(score) is dict and "score" in score:
                own = score["score"]
                result = {"team_score": own, "individual_scores": [own], **score}
                del result["score"]
                return result
            scores = [score]
        else:
            scores = _member_scores(self, team)
        further: dict[str, Any] = {}
        if not all(isinstance(score, _PLAIN) for score in scores):
            members = list(map(_as_dict, scores))
            scores = [own.pop("score") for own in members]
            names = dict.fromkeys(name for own in members for name in own)
            further = {f"individual_{name}": [own.get(name) for own in members] for name in names}
            further = members[0] if len(members) == 1 else further
        team_score = scores[0] if len(scores) == 1 else self._combine(scores)
        return {"team_score": team_score, "individual_scores": scores, **further}

    @columnwise("rollout")
    def _score(self, genome: Genome) -> Any:
        return self.rollout(genome).reward

    @columnwise()
    def _combine(self, scores: list[Any]) -> Any:
        if isinstance(scores[0], tuple | list):
            return tuple(np.mean(scores, axis=0).tolist())
        return _total(scores) / len(scores)


def _as_dict(result: Any) -> dict[str, Any]:
    """A member's `"score"` and further keys."""
    if isinstance(result, _PLAIN) or not isinstance(result, Mapping):
        return {"score": result}
    own = dict(result)
    if "score" not in own and "team_score" in own:  # As a hook would give it for a team of one.
        own["score"] = own.pop("team_score")
        own.pop("individual_scores", None)
    if "score" not in own:
        raise HookError(f"the function's dict has no 'score'; its keys are {list(result)}")
    return own


def _member_scores(evaluator: _MemberScoring, lineup: Lineup) -> list[Any]:
    if not len(lineup):
        raise ValueError("a team needs at least one member")
    context, task = context_of(evaluator), task_of(evaluator)
    if (context.lineup and task.players == 1) or context.is_about(lineup, task):
        return list(map(evaluator._score, lineup))
    context = context.about(lineup)  # Outside a run, or a game that a hook has made up.
    with context.entered():
        return list(map(evaluator._score, context.lineup))


class DefaultEvaluator(_MemberScoring):
    """Scores the L2 norm of a brain's whole output. A team scores the sum.

    Args:
        stimulus: The inputs that every brain is shown, of shape (steps, batch, inputs). By default
            they are the fixed patterns of `Probe`.

    Raises:
        ValueError: If the stimulus has another shape, or is not finite.
    """

    def __init__(self, stimulus: Any = None) -> None:
        if stimulus is not None:
            self.task = Probe(stimulus)

    @columnwise()
    def _combine(self, scores: list[Any]) -> Any:
        return _total(scores)


class CooperativeEvaluator(_MemberScoring):
    """Scores a team by the mean of its members' scores. `evolve` plays it under `Teams`.

    Args:
        task: The task whose reward is a member's score. Without one, the score is the L2 norm of
            its output on the fixed patterns of `Probe`.

    Raises:
        TypeError: If `task` is not an instance of `Task`.
    """

    def __init__(self, task: Task | None = None) -> None:
        if task is not None:
            self.task = checked_task(task)


class TaskEvaluator(_MemberScoring):
    """Scores the task's reward. A team scores its members' mean.

    Args:
        task: What the genomes play, such as `tasks.CartPole()`.

    Raises:
        TypeError: If `task` is not an instance of `Task`.
    """

    def __init__(self, task: Task) -> None:
        self.task = checked_task(task)


class CustomEvaluator(_MemberScoring):
    """Scores `fn(rollout)`. A team scores its members' mean.

    Args:
        fn: Takes a `Rollout`, and gives a score or a tuple of objectives. It may also give a dict
            that holds this as `"score"`, beside further keys.
        task: What the rollout plays. By default it is the fixed patterns of `Probe`.
        directions: `"max"` or `"min"` for each objective, if `fn` gives a tuple.

    Raises:
        TypeError: If `fn` cannot be called, or `task` is not an instance of `Task`.
        ValueError: If `directions` holds anything else.
    """

    def __init__(
        self,
        fn: Callable[[Rollout], Any],
        task: Task | None = None,
        *,
        directions: Sequence[str] | None = None,
    ) -> None:
        if not callable(fn):
            raise TypeError(f"CustomEvaluator needs a function of a rollout first, not {fn!r}")
        self.fn, self.task = fn, None if task is None else checked_task(task)
        self.directions = None if directions is None else checked_directions(directions)

    def _score(self, genome: Genome) -> Any:
        return self.fn(self.rollout(genome))


def _total(scores: list[Any]) -> Any:
    """`sum` may round numbers otherwise than it does whole columns of them."""
    return reduce(add, scores, 0)


def checked_directions(directions: Any) -> tuple[str, ...]:
    if isinstance(directions, str) or not len(directions):
        raise ValueError(f'directions must be a tuple such as ("max", "min"), not {directions!r}')
    for direction in directions:
        one_of(direction, "a direction", ("max", "min"))
    return tuple(directions)
