"""Stock metrics of how well a brain does its task."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from evospike.analysis.metrics.metric import DataclassMetric, MeanMetric, Metric
from evospike.analysis.metrics.trial import Case, Trial
from evospike.support.checks import Array, number
from evospike.support.ranking import checked_metrics, score_ranks
from evospike.support.settings import Settings
from evospike.tasks import Classification, LinkPrediction, Regression, Task
from evospike.tasks.data.series import is_scored


class Reward(MeanMetric):
    """Measures the task's `reward` in each case, and its mean."""

    @dataclass
    class CaseResult:
        reward: float

    def measure(self, case: Case, context: object) -> CaseResult:
        return self.CaseResult(case.reward)


class Score(DataclassMetric[Trial]):
    """Measures the `score` that the evaluator's own hook gives in the test phase.

    Of several objectives, it is the first.
    """

    @dataclass
    class Result:
        score: float

    def create_context(self, trial: Trial) -> Trial:
        return trial

    def aggregate(self, context: Trial) -> Result:
        return self.Result(context.score())


@dataclass(eq=False)
class WinRate(Settings, MeanMetric):
    """Measures `win_rate` and `draw_rate`, the shares of matches that are won and drawn.

    A match is `won` with more reward than the opponent, and `drawn` with as much.

    Args:
        above: The reward that a win must exceed, in place of the opponent's. It suits a task that
            plays the opponent itself.
    """

    above: float | None = None

    def __post_init__(self) -> None:
        self.above = None if self.above is None else number(self.above, "above")

    @dataclass
    class CaseResult:
        won: bool
        drawn: bool

    @dataclass
    class Result:
        win_rate: float
        draw_rate: float

    def suits(self, task: Task | None) -> bool:
        return task is not None and (task.rivals or self.above is not None)

    def measure(self, case: Case, context: object) -> CaseResult:
        bar: Any = case.rival_reward if self.above is None else self.above
        return self.CaseResult(case.reward > bar, case.reward == bar)


@dataclass
class _Answers:
    labels: Any
    predictions: Any
    verdicts: list[Array]


class Accuracy(DataclassMetric[_Answers]):
    """Measures `accuracy`, the share of right labels, whatever the class weights.

    With several labels a sample, or a label for each step, it is the share of all those decisions.
    A case is then `correct` if all of its own are, and shows only its scored steps.

    A tie counts as wrong. Each case has its `label`, its `prediction` and whether that is
    `correct`. It suits a `Classification`.
    """

    @dataclass
    class CaseResult:
        label: Any
        prediction: Any
        correct: bool

    @dataclass
    class Result:
        accuracy: float

    def suits(self, task: Task | None) -> bool:
        return isinstance(task, Classification)

    def create_context(self, trial: Trial) -> _Answers:
        task: Any = trial.task
        targets, predictions = trial.cases.targets, _predictions(trial)
        verdicts = task.verdicts(trial.genome, trial.cases, trial.backend)
        if task.answer != "each":
            return _Answers(task.labels_of(targets), predictions, verdicts)
        return _Answers(
            [list(task.labels_of(own[is_scored(own)])) for own in targets],
            [[*compress(own, is_scored(t))] for own, t in zip(predictions, targets, strict=True)],
            verdicts,
        )

    def measure(self, case: Case, context: _Answers) -> CaseResult:
        label, prediction = context.labels[case.index], context.predictions[case.index]
        return self.CaseResult(label, prediction, bool(context.verdicts[case.index].all()))

    def aggregate(self, context: _Answers) -> Result:
        return self.Result(float(np.concatenate(context.verdicts).mean()))


class Errors(DataclassMetric[list[Array]]):
    """Measures the `rmse` and `mae` of a `Regression`, in the targets' own units.

    The aggregate is over all samples, scored steps and columns of `y`.
    """

    @dataclass
    class Result:
        rmse: float
        mae: float

    CaseResult = Result

    def suits(self, task: Task | None) -> bool:
        return isinstance(task, Regression)

    def create_context(self, trial: Trial) -> list[Array]:
        pairs = zip(_predictions(trial), trial.cases.targets, strict=True)
        return [(np.reshape(own, y.shape) - y)[~np.isnan(y)] for own, y in pairs]

    def measure(self, case: Case, context: list[Array]) -> Result:
        return self.aggregate([context[case.index]])

    def aggregate(self, context: list[Array]) -> Result:
        errors = np.concatenate(context)
        if not errors.size:
            return self.Result(math.nan, math.nan)
        return self.Result(math.sqrt(np.mean(errors**2)), float(np.abs(errors).mean()))


@dataclass(eq=False)
class Ranking(Settings, Metric[dict[str, list[Any]]]):
    """Measures how a `LinkPrediction` champion ranks the test triples, by filtered mid-ranks.

    Each case has its `head`, `relation`, `tail`, `rank` and number of `candidates`.

    Args:
        metrics: The aggregate columns: any of `"mrr"`, `"amri"` and `"hit_at_K"`, such as
            `"hit_at_10"`.

    Raises:
        ValueError: If a name is unknown or given twice, or there is none.
    """

    metrics: Sequence[str] = ("mrr", "hit_at_1", "hit_at_3", "hit_at_10", "amri")

    def __post_init__(self) -> None:
        vars(self)["metrics"] = checked_metrics(self.metrics)

    def suits(self, task: Task | None) -> bool:
        return isinstance(task, LinkPrediction)

    def get_column_labels(self) -> Sequence[str]:
        return self.metrics

    def get_case_column_labels(self) -> Sequence[str]:
        return ["head", "relation", "tail", "rank", "candidates"]

    def create_context(self, trial: Trial) -> dict[str, list[Any]]:
        task: Any = trial.task
        return task.rank_table(trial.genome, "test", trial.backend).to_dict("list")

    def measure_case(self, case: Case, context: dict[str, list[Any]]) -> Sequence[Any]:
        return [context[label][case.index] for label in self.get_case_column_labels()]

    def get_results(self, context: dict[str, list[Any]]) -> Sequence[Any]:
        scores = score_ranks(self.metrics, context["rank"], context["candidates"], "the test")
        return list(scores.values())


def _predictions(trial: Trial) -> Array:
    task: Any = trial.task
    return task.predict_cases(trial.genome, trial.cases, trial.backend)
