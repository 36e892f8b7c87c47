"""Takes metrics through their lifecycle: made, checked, shown each trial, and closed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from evospike.analysis.metrics import cost, quality
from evospike.analysis.metrics.metric import Metric, MetricFactory
from evospike.analysis.metrics.trial import Case, Trial
from evospike.analysis.studies.held_out import HeldOutTest, Team
from evospike.evaluators import BaseEvaluator, TaskEvaluator
from evospike.evaluators.opponents import Players
from evospike.tasks import Task

if TYPE_CHECKING:
    import pandas as pd

Metrics = Metric[Any] | MetricFactory | Iterable[Metric[Any] | MetricFactory]

KEY_LABELS = ("condition", "task", "seed")
RUN_LABELS = (
    "validation",
    "generations",
    "stop_reason",
    "evolution_steps",
    "evolution_seconds",
    "test_seconds",
)
ERROR_LABEL = "error"

_QUALITY = (quality.Reward, quality.Accuracy, quality.Errors, quality.Ranking, quality.WinRate)
_COST = (cost.Spikes, cost.SynapticOperations, cost.ActivationSparsity, cost.ConnectionSparsity)
_DEFAULTS: tuple[MetricFactory, ...] = (*_QUALITY, *_COST)


class Measurement(NamedTuple):
    """The aggregate results by label, and a table with a row for each test case."""

    results: dict[str, Any]
    cases: "pd.DataFrame"


def measure(
    task: Task | BaseEvaluator,
    genome: Team,
    metrics: Metrics | None = None,
    *,
    opponent: Players | None = None,
    backend: str = "kernel",
) -> Measurement:
    """Tests one genome, or a game's line-up, on the cases that a study would use.

    Args:
        task: A task with test cases, or an evaluator.
        genome: The genome to test, or a genome for each seat.
        metrics: Metrics, or functions that make them. Each is closed before this returns. By
            default they are the stock ones that suit the task.
        opponent: Whom the genome meets in a game of rivals: a genome, `"random"`, a function from
            the observation to an action, or one of these for each seat.
        backend: What simulates the brains: `"kernel"`, `"snntorch"`, or `"snntorch:"` and a torch
            device.

    Returns:
        A named pair. Its `results` are a dict of the aggregate values by label, and its `cases` a
        table with a row for each test case.

    Raises:
        ValueError: If the task has no test cases, a metric does not suit it, or `opponent` is
            missing in a game of rivals or given in any other task.
    """
    import pandas as pd

    with opened(metrics) as given:
        test = HeldOutTest(task, opponent, backend)
        checked = chosen(given, [test])
        results: dict[str, Any] = {}
        with test.leaving_no_trace() as champions:
            trial, cases = test.play(genome)
            columns = case_keys(cases)
            for metric in checked:
                metric.fill(results, columns, trial, cases)
            champions += trial.team
    return Measurement(results, pd.DataFrame(columns))


class CheckedMetric:
    """A metric with its labels, which are asked for once."""

    def __init__(self, metric: Metric[Any]) -> None:
        self.metric, self.name = metric, type(metric).__name__
        self.labels = self._labels("get_column_labels")
        self.case_labels = self._labels("get_case_column_labels")

    def fill(
        self, results: dict[str, Any], columns: dict[str, Any], trial: Trial, cases: Sequence[Case]
    ) -> None:
        """Adds the metric's aggregate results and per-case columns; after an error, neither."""
        metric, labels = self.metric, self.case_labels
        if not metric.suits(trial.task):
            return
        context = metric.create_context(trial)
        rows = [self._row(metric.measure_case(c, context), labels, "measure_case") for c in cases]
        aggregate = self._row(metric.get_results(context), self.labels, "get_results")
        results.update(zip(self.labels, aggregate, strict=True))
        columns.update({label: [row[i] for row in rows] for i, label in enumerate(labels)})

    def _labels(self, method: str) -> list[str]:
        labels = self._listed(getattr(self.metric, method)(), method)
        if not all(isinstance(label, str) and label for label in labels):
            raise TypeError(f"{self.name}.{method} must give a list of names, not {labels!r}")
        return labels

    def _row(self, values: Any, labels: list[str], method: str) -> list[Any]:
        row = self._listed(values, method)
        if len(row) != len(labels):
            raise ValueError(
                f"{self.name}.{method} gave {len(row)} values for the {len(labels)} columns "
                f"{labels}"
            )
        return row

    def _listed(self, values: Any, method: str) -> list[Any]:
        if isinstance(values, str | Mapping | Set) or not np.iterable(values):
            raise TypeError(f"{self.name}.{method} must give a list, not {values!r}")
        return [value.item() if getattr(value, "ndim", None) == 0 else value for value in values]


@contextmanager
def opened(given: Metrics | None) -> Iterator[list[Metric[Any]] | None]:
    """Calls the factories. However the block ends, every metric is closed, and only once."""
    if given is None:
        yield None
        return
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    items: list[Any] = [given] if is_one else list(given)  # type: ignore[arg-type]
    with ExitStack() as stack:
        owned: dict[int, Metric[Any]] = {}

        def own(metric: Any) -> Any:
            if isinstance(metric, Metric) and id(metric) not in owned:
                owned[id(metric)] = metric
                stack.callback(metric.close)
            return metric

        for item in items:  # First, in case a factory fails.
            own(item)
        made = [own(x()) if callable(x) and not isinstance(x, Metric) else x for x in items]
        for metric in made:
            if not isinstance(metric, Metric):
                raise TypeError(
                    f"unknown metric {metric!r}; give a Metric such as metrics.Reward(), or a "
                    "function that makes one"
                )
        yield made


def chosen(given: list[Metric[Any]] | None, tests: Sequence[HeldOutTest]) -> list[CheckedMetric]:
    """The metrics, checked against each other and the tasks; by default the stock ones that fit."""

    def is_of_use(metric: Metric[Any]) -> bool:
        return any(metric.suits(test.task) for test in tests)

    if given is None:
        has_own_score = any(type(test.evaluator) is not TaskEvaluator for test in tests)
        kinds = (quality.Score, *_DEFAULTS) if has_own_score else _DEFAULTS
        given = [metric for kind in kinds if is_of_use(metric := kind())]
    for metric in given:
        if not is_of_use(metric):
            tasks = ", ".join(dict.fromkeys(repr(test.task) for test in tests))
            raise ValueError(f"{type(metric).__name__} suits none of the tasks: {tasks}")
    checked = [CheckedMetric(metric) for metric in given]
    _refuse_clashes([(i.name, i.labels) for i in checked], (*RUN_LABELS, ERROR_LABEL))
    _refuse_clashes([(i.name, i.case_labels) for i in checked], ("case", "seat"))
    return checked


def case_keys(cases: Sequence[Case]) -> dict[str, Any]:
    """The columns that say which case a row is about."""
    keys = {"case": [case.index for case in cases]}
    if cases and cases[0].rival_reward is not None:
        keys["seat"] = [case.seat for case in cases]
    return keys


def _refuse_clashes(claims: list[tuple[str, list[str]]], reserved: Sequence[str]) -> None:
    owners = dict.fromkeys((*KEY_LABELS, *reserved), "the table itself")
    for name, labels in claims:
        for label in labels:
            if label in owners:
                raise ValueError(
                    f"the column labels clash: {name} has {label!r}, and so does {owners[label]}"
                )
            owners[label] = name
