"""The lifecycle of a metric, after LensKit's, and its short forms."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from evospike.analysis.metrics.trial import Case, Trial
from evospike.tasks import Task

X = TypeVar("X")


class Metric(ABC, Generic[X]):
    """Measures champions on test cases. `X` is the type of its context.

    For each trial, `create_context` is called once, `measure_case` for each test case, and then
    `get_results`. All that accumulates belongs in the context, so that one metric can serve many
    trials, on several threads. No context is used by two threads at once.
    """

    @abstractmethod
    def get_column_labels(self) -> Sequence[str]:
        """Gives a label for each value of `get_results`."""

    @abstractmethod
    def get_case_column_labels(self) -> Sequence[str]:
        """Gives a label for each value of `measure_case`."""

    @abstractmethod
    def create_context(self, trial: Trial) -> X:
        """Makes the context in which results accumulate for one `trial`. It may be `None`."""

    @abstractmethod
    def measure_case(self, case: Case, context: X) -> Sequence[Any]:
        """Measures one test case.

        Args:
            case: The episode, sample or match.
            context: What `create_context` made for this trial.

        Returns:
            A value for each of `get_case_column_labels`.
        """

    @abstractmethod
    def get_results(self, context: X) -> Sequence[Any]:
        """Gives a trial's aggregate from its `context`: a value for each of `get_column_labels`."""

    def suits(self, task: Task | None) -> bool:
        """Says whether the metric means anything on a task. Where not, its columns stay empty.

        Args:
            task: The task, or `None` if the evaluator has none.
        """
        return True

    def close(self) -> None:
        """Releases what the metric owns. A study calls it exactly once, after a failure too."""


MetricFactory = Callable[[], Metric[Any]]
"""Makes a metric that owns a resource, anew for each study. A metric's class is one."""


class DataclassMetric(Metric[X]):
    """A metric whose rows are dataclasses, and whose columns are their fields.

    Define `Result` with `aggregate`, `CaseResult` with `measure`, or both. Either method may give
    `None` for an empty row. `field(metadata={"label": ...})` renames a column. The context is a
    new list unless `create_context` is overridden.
    """

    Result: ClassVar[Any] = None
    CaseResult: ClassVar[Any] = None

    def measure(self, case: Case, context: X) -> Any:
        """Gives the `CaseResult` of one test `case`, and may add to the trial's `context`.

        Raises:
            NotImplementedError: If a subclass has a `CaseResult`, but does not write this method.
        """
        if self.CaseResult is not None:
            raise NotImplementedError(f"{type(self).__name__} has a CaseResult, but no measure")

    def aggregate(self, context: X) -> Any:
        """Gives the `Result` of a trial from its `context`, after all cases have been measured.

        Raises:
            NotImplementedError: If a subclass has a `Result`, but does not write this method.
        """
        if self.Result is not None:
            raise NotImplementedError(f"{type(self).__name__} has a Result, but no aggregate")

    def create_context(self, trial: Trial) -> Any:
        return []

    def get_column_labels(self) -> Sequence[str]:
        return self._labels("Result")

    def get_case_column_labels(self) -> Sequence[str]:
        return self._labels("CaseResult")

    def measure_case(self, case: Case, context: X) -> Sequence[Any]:
        return self._row("CaseResult", self.measure(case, context))

    def get_results(self, context: X) -> Sequence[Any]:
        return self._row("Result", self.aggregate(context))

    def _labels(self, name: str) -> list[str]:
        kind = getattr(self, name)
        if kind is not None and not is_dataclass(kind):
            raise TypeError(f"{type(self).__name__}.{name} must be a dataclass")
        return [item.metadata.get("label", item.name) for item in fields(kind)] if kind else []

    def _row(self, name: str, result: Any) -> list[Any]:
        kind = getattr(self, name)
        if result is None:
            return [None] * len(self._labels(name))
        if kind is None or not isinstance(result, kind):
            raise TypeError(f"{type(self).__name__} must give its own {name}, not {result!r}")
        return [getattr(result, item.name) for item in fields(kind)]


class MeanMetric(DataclassMetric[list[Sequence[Any]]]):
    """A metric whose aggregate is the mean of each column over the cases.

    Define a dataclass `CaseResult`, and write `measure` to give one. Values of `None` are left out
    of the means.
    """

    def suits(self, task: Task | None) -> bool:
        return task is not None

    def get_column_labels(self) -> Sequence[str]:
        return self._labels("CaseResult" if self.Result is None else "Result")

    def measure_case(self, case: Case, context: list[Sequence[Any]]) -> Sequence[Any]:
        context.append(super().measure_case(case, context))
        return context[-1]

    def get_results(self, context: list[Sequence[Any]]) -> Sequence[Any]:
        columns = ([v for v in column if v is not None] for column in zip(*context, strict=True))
        return [np.mean(column, dtype=float).item() if column else None for column in columns]
