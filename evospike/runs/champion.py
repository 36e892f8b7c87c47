"""Chooses the champion where validation has few samples, and the highest score is mostly luck.

Validation then only rules out: a genome is in the running unless it is clearly worse than the
highest scorer so far, which is what overfitting leads to. Between the champion and a new candidate
that are both in the running, a fresh training batch decides. So the champion is hardly selected
by its validation score, and that score stays a fair estimate.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from evospike.evaluators.schedules import Schedule, Solo
from evospike.evaluators.scorer import Scorer
from evospike.genomes.genome import Genome
from evospike.support.checks import Array
from evospike.tasks import Dataset
from evospike.tasks.data.estimates import chance_gap

_MOST_SAMPLES = 1000  # With more, luck adds only tenths of a point, and checks are costly.
_DECIDING_SAMPLES, _MOST_BATCHES = 64, 8


class _Scored(NamedTuple):
    team: Sequence[Genome]
    score: float


def is_sampled(schedule: Schedule, scorer: Scorer) -> bool:
    """Whether one objective is validated on few samples of a data set."""
    task = scorer.evaluator.task
    return (
        type(schedule).validate is Solo.validate
        and len(scorer.signs) == 1
        and isinstance(task, Dataset)
        and "validation" in task.splits
        and len(task.splits["validation"].samples) <= _MOST_SAMPLES
    )


def choose(
    schedule: Schedule,
    candidates: Sequence[Sequence[Genome]],
    scorer: Scorer,
    training_scores: Callable[[list[Sequence[Genome]], int], Array],
) -> float:
    """Does what `schedule.validate` does, for a schedule and a scorer that are `is_sampled`.

    Args:
        candidates: The search's champions, the likeliest first.
        training_scores: Scores line-ups on so many batches that the search has not seen.
    """
    table, violations = scorer.feasible_teams(candidates)
    scores, task = table[:, 0].tolist(), scorer.evaluator.task
    assert isinstance(task, Dataset)
    new = list(map(_Scored, candidates, scores))
    reigning = [_Scored(schedule.best_team, schedule.record)] if schedule.best_team else []
    highest = [_Scored(schedule.peak_team, schedule.peak_score)] if schedule.peak_team else []
    peak = max([*new, *reigning, *highest], key=lambda entry: entry.score)
    if peak.score == -math.inf and (violations.any() or schedule.best_violation):
        return schedule.keep(candidates, table, violations)

    def is_in_running(entry: _Scored) -> bool:
        if entry.score == peak.score:
            return True
        rewards = (task.validation_rewards(e.team[0], scorer.backend) for e in (entry, peak))
        return peak.score - entry.score <= chance_gap(*rewards)

    challenger = next(filter(is_in_running, new), None)
    winner = challenger
    if challenger and reigning:
        # Given many tries on one small batch, even a far worse genome would win once.
        needed = _DECIDING_SAMPLES if challenger.score < reigning[0].score else 1
        batches = min(-(-needed // task.batch_size), _MOST_BATCHES)
        ours, theirs = training_scores([challenger.team, reigning[0].team], batches)
        winner = challenger if ours >= theirs else None
    winner = winner or next(filter(is_in_running, reigning), None) or challenger or peak
    schedule.peak_team, schedule.peak_score = [g.copy() for g in peak.team], peak.score
    schedule.best_team, schedule.best_scores = [g.copy() for g in winner.team], (winner.score,)
    schedule.best_violation = 0.0
    return max(scores)
