"""Rules that end a run."""

import math
import statistics
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, get_args

from evospike.support.checks import number, one_of, whole
from evospike.support.settings import Settings, state

Strategy = Literal["patience", "average_increase", "consecutive_increase"]
StopReason = Literal[
    "target", "early_stop", "time", "steps", "generations", "callback", "interrupted"
]


class Progress(NamedTuple):
    """How far a run has come."""

    seconds: float
    best_score: float  # In the hook's units; NaN before the first validation.
    sign: float  # 1 if a higher score is better, and -1 if not.
    steps: int


@dataclass
class StopRule(Settings, ABC):
    """Says when a run ends.

    Attributes:
        reason: The run's `stop_reason` if this rule ends it.
        is_sure: Whether the rule ends any run in time.
    """

    reason: ClassVar[StopReason]
    is_sure: ClassVar[bool] = True

    @abstractmethod
    def is_met(self, progress: Progress) -> bool:
        """Says whether to stop, and changes nothing.

        Args:
            progress: The run's `seconds`, `steps` and `best_score`, with a `sign` that is -1 if a
                lower score is better.
        """

    def update(self, score: float) -> object:
        """Takes the next validation `score`."""

    def note_archive(self, size: float, mean_score: float) -> None:
        """Just before `update`, takes the `size` and `mean_score` of the run's archive, if any."""

    def rescore(self, old: float, new: float) -> None:
        """Takes note that scoring has changed: the champion which scored `old` now scores `new`."""


@dataclass(kw_only=True)
class EarlyStop(StopRule):
    """Stops when validation scores no longer improve.

    Args:
        rounds: The patience, or the length of the window, as a number of validations.
        burnin_rounds: How many first scores are thrown away.
        strategy: `"patience"` stops after `rounds` checks without a new best, in which any archive
            has gained neither elites nor mean score. `"average_increase"` stops at a score no
            better than the mean of the `rounds` scores before it, and `"consecutive_increase"` at
            one no better than the worst of them.
        min_improvement: For `"patience"`, the share of the best score's magnitude by which a new
            best must beat it.
        higher_is_better: `False` for a loss. `evolve` accepts only `True`.

    Raises:
        ValueError: If a setting is unknown, is out of range or can have no effect.
    """

    rounds: int = 100
    burnin_rounds: int = 0
    strategy: Strategy = "patience"
    min_improvement: float = 1e-3
    higher_is_better: bool = True

    reason = "early_stop"

    checks: int = state(0)
    has_stopped: bool = state(False)
    stale: int = state(0)
    window: tuple[float, ...] = state(())
    archive_size: float = state(0)  # The largest so far, and the best mean score since.
    archive_score: float = state(math.nan)

    def __post_init__(self) -> None:
        self.rounds = whole(self.rounds, "rounds")
        self.burnin_rounds = whole(self.burnin_rounds, "burnin_rounds", minimum=0)
        self.min_improvement = number(self.min_improvement, "min_improvement", low=0)
        one_of(self.strategy, "strategy", get_args(Strategy))
        one_of(self.higher_is_better, "higher_is_better", (True, False))
        if self.strategy != "patience" and self.min_improvement:
            self._refuse_unused("min_improvement", 'only the strategy "patience" reads it')

    def update(self, score: float) -> bool:
        """Takes the next validation `score`, and says whether to stop.

        Raises:
            ValueError: If the score is NaN.
        """
        score = number(score, "the validation score") * (1 if self.higher_is_better else -1)
        self.checks += 1
        self.has_stopped = self.checks > self.burnin_rounds and self._says_stop(score)
        return self.has_stopped

    def is_met(self, progress: Progress) -> bool:
        return self.has_stopped

    def note_archive(self, size: float, mean_score: float) -> None:
        has_grown = improves(size, self.archive_size, self.min_improvement)
        if has_grown or improves(mean_score, self.archive_score, self.min_improvement):
            self.archive_size, self.archive_score = max(size, self.archive_size), mean_score
            self.stale = -1  # This check does not count either.
        elif math.isnan(self.archive_score):
            self.archive_score = mean_score

    def rescore(self, old: float, new: float) -> None:
        self.window = tuple(rescored(score, old, new) for score in self.window)
        self.archive_score = math.nan

    def _says_stop(self, score: float) -> bool:
        if self.strategy == "patience":
            return self._out_of_patience(score)
        window, self.window = self.window, (*self.window, score)[-self.rounds :]
        if len(window) < self.rounds:
            return False
        # statistics.mean is exact, so a flat run ties with its own mean.
        bar = statistics.mean(window) if self.strategy == "average_increase" else min(window)
        return score <= bar

    def _out_of_patience(self, score: float) -> bool:
        """Here the window holds just the best score."""
        if self.window and not improves(score, self.window[0], self.min_improvement):
            self.stale += 1
        else:
            self.window, self.stale = (score,), 0
        return self.stale >= self.rounds


def improves(score: float, best: float, share: float) -> bool:
    """Whether `score` beats `best` by more than a share of its magnitude."""
    # Written as a negation so that any finite score improves on minus infinity.
    return score > best and not score <= best + share * abs(best)


def rescored(score: float, old: float, new: float) -> float:
    """An earlier score, moved as far as the champion's was when it went from `old` to `new`."""
    return new + (score - old) if math.isfinite(old) else new


@dataclass
class Target(StopRule):
    """Stops when the champion's validation score reaches a target.

    A run may never reach it, so `evolve` adds an `EarlyStop` unless something else is sure to end
    the run.

    Args:
        score: The target, in the hook's units. An objective that is minimised must fall to it.

    Raises:
        ValueError: If it is NaN.
    """

    score: float

    reason, is_sure = "target", False

    def __post_init__(self) -> None:
        self.score = number(self.score, "the target score")

    def is_met(self, progress: Progress) -> bool:
        return progress.best_score * progress.sign >= self.score * progress.sign


@dataclass
class TimeLimit(StopRule):
    """Stops after the generation in which a span of wall time has passed.

    Args:
        seconds: The span. A resumed run counts the time of all its parts.

    Raises:
        ValueError: If it is negative, or over 1e9.
    """

    seconds: float

    reason = "time"

    def __post_init__(self) -> None:
        self.seconds = number(self.seconds, "seconds", low=0, high=1e9)

    def is_met(self, progress: Progress) -> bool:
        return progress.seconds >= self.seconds


@dataclass
class StepLimit(StopRule):
    """Stops after the generation in which the history's `steps` reach a limit.

    Args:
        steps: The limit on the steps of environments, or the samples of a data set, with those of
            validation. A whole float such as `4e6` is accepted.

    Raises:
        ValueError: If the limit is below 1. `evolve` raises it if the first generation takes no
            step, since the run might never end.
    """

    steps: int

    reason = "steps"

    def __post_init__(self) -> None:
        is_round = isinstance(self.steps, float) and self.steps % 1 == 0  # Such as 4e6.
        self.steps = whole(int(self.steps) if is_round else self.steps, "steps", maximum=2**53)

    def is_met(self, progress: Progress) -> bool:
        return progress.steps >= self.steps
