"""What a study gives back: its tables, their summary, and their files."""

import csv
import math
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from evospike.analysis.studies.latex import tabular
from evospike.analysis.studies.measuring import ERROR_LABEL, KEY_LABELS, RUN_LABELS
from evospike.analysis.studies.plan import Key
from evospike.analysis.studies.records import INTERRUPTED, UNFINISHED, Record
from evospike.support.checks import Array, number, one_of
from evospike.support.files import PathLike, write_bytes
from evospike.support.intervals import mean_interval

if TYPE_CHECKING:
    import pandas as pd

# Words that readers of CSV take for a missing value, a truth value or a number.
_NOT_TEXT = {"na", "n/a", "nan", "null", "none", "true", "false", "inf", "infinity"}
_FINAL = "final_"  # Before the name of a history's column, so that it clashes with no metric.
_ALREADY_IN_RESULTS = ("generation", "validation", "seconds", "steps")


class Study:
    """The result of `study`, or of `load`. A cell's key is `(condition, task, seed)`.

    Attributes:
        results: A row for each cell: its key, its metrics, facts about its run, the last value of
            each further column of its history as `final_<column>`, and any `error`.
        cases: A row for each test case of each cell.
        runs: The `Run` of each cell that evolved to its end, by key.
        failures: The traceback of each cell that failed or is unfinished, by key.
        unfinished: The keys of the cells that have further to go.
    """

    def __init__(
        self, records: Mapping[Key, Record], labels: Sequence[str], case_labels: Sequence[str]
    ) -> None:
        import pandas as pd

        self.runs = {key: record.run for key, record in records.items() if record.run}
        self.failures = {
            key: "\n".join(failure.trace for failure in record.failures)
            for key, record in records.items()
            if record.failures
        }
        self.unfinished = [
            key for key, record in records.items() if {INTERRUPTED, UNFINISHED} & {*record.failures}
        ]
        rows, parts = [], []
        for key, record in records.items():
            names = dict(zip(KEY_LABELS, key, strict=True))
            error = "; ".join(failure.summary for failure in record.failures)
            rows.append(
                {**names, **_about_run(record), **record.results, ERROR_LABEL: error or None}
            )
            if record.columns.get("case"):
                parts.append(pd.DataFrame({**names, **record.columns}))
        # In a folder, some cells may have been tested with other metrics.
        labels = [*labels, *(label for record in records.values() for label in record.results)]
        finals = [label for row in rows for label in row if label.startswith(_FINAL)]
        columns = dict.fromkeys([*KEY_LABELS, *labels, *RUN_LABELS, *finals, ERROR_LABEL])
        self.results = pd.DataFrame(rows, columns=list(columns))
        cases = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
        seat = ["seat"] if "seat" in cases else []
        columns = dict.fromkeys([*KEY_LABELS, "case", *seat, *case_labels, *cases.columns])
        self.cases = cases.reindex(columns=list(columns))

    def summary(self, confidence: float = 0.95) -> "pd.DataFrame":
        """Gives the mean over seeds and its interval, for each condition, task and numeric column.

        `low` and `high` come from SciPy's percentile bootstrap, and are NaN for a single seed.
        `seeds` counts the cells that have a value, and `failed` those with an error.

        Args:
            confidence: The confidence level of the intervals, from 0.01 to 0.9999.

        Returns:
            A table with the columns `condition`, `task`, `metric`, `mean`, `low`, `high`, `seeds`
            and `failed`.
        """
        import pandas as pd

        confidence, rows = number(confidence, "confidence", 0.01, 0.9999), []
        for (condition, task), cells in self.results.groupby(["condition", "task"], sort=False):
            failed = cells[ERROR_LABEL].count()
            for label in cells.columns[len(KEY_LABELS) :]:
                if len(values := _numbers(cells[label])):
                    estimate = _estimate(values, confidence)
                    rows.append((condition, task, label, *estimate, len(values), failed))
        columns = ["condition", "task", "metric", "mean", "low", "high", "seeds", "failed"]
        return pd.DataFrame(rows, columns=columns)

    def table(
        self, metric: str | None = None, confidence: float = 0.95, digits: int = 3
    ) -> "pd.DataFrame":
        """Gives one metric as a paper shows it.

        Args:
            metric: A numeric column of `results`, by default the first; or one of the history, for
                its last value.
            confidence: The confidence level of the intervals, from 0.01 to 0.9999.
            digits: How many follow the decimal point.

        Returns:
            A table with a row for each condition and a column for each task. Each entry is text,
            `"mean [low, high]"`, with a count of any cells that failed or are unfinished.

        Raises:
            ValueError: If there is no such metric, or no cell has results.
        """
        import pandas as pd

        confidence = number(confidence, "confidence", 0.01, 0.9999)
        if not (known := self.metrics):
            first = next(iter(self.results[ERROR_LABEL]), None)
            raise ValueError(f"no cell has results; the first has {first}")
        if metric not in known and f"{_FINAL}{metric}" in known:
            metric = f"{_FINAL}{metric}"
        one_of(metric := metric or known[0], "metric", known)
        names = (pd.Index(self.results[label].unique(), name=label) for label in KEY_LABELS[:2])
        table = pd.DataFrame("", *names)
        for pair, cells in self.results.groupby(["condition", "task"], sort=False):
            parts = []
            if len(values := _numbers(cells[metric])):
                mean, low, high = _estimate(values, confidence)
                parts.append(f"{mean:.{digits}f}")
                parts += [] if math.isnan(low) else [f"[{low:.{digits}f}, {high:.{digits}f}]"]
            unfinished = sum(key[:2] == pair for key in self.unfinished)
            counts = {"failed": cells[ERROR_LABEL].count() - unfinished, "unfinished": unfinished}
            if len(values):
                counts["missing"] = (cells[metric].isna() & cells[ERROR_LABEL].isna()).sum()
            parts += [f"({count} {word})" for word, count in counts.items() if count]
            table.loc[pair] = " ".join(parts)
        return table

    @property
    def metrics(self) -> list[str]:
        """The columns of `results` that hold numbers."""
        labels = self.results.columns[len(KEY_LABELS) :]
        return [label for label in labels if len(_numbers(self.results[label]))]

    def to_latex(self, metric: str | None = None, confidence: float = 0.95, digits: int = 3) -> str:
        """Gives `table` as LaTeX. It takes the same `metric`, `confidence` and `digits`.

        Returns:
            The text of a `tabular`, with all names escaped. It needs the package booktabs.
        """
        return tabular(self.table(metric, confidence, digits))

    def to_csv(self, folder: PathLike) -> None:
        """Writes `results.csv`, `cases.csv` and `summary.csv` in `folder`, making it if need be.

        Text that a spreadsheet or pandas could take for a formula, a number or a missing value
        gets an apostrophe in front.
        """
        folder = Path(folder).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        tables = {"results": self.results, "cases": self.cases, "summary": self.summary()}
        for name, table in tables.items():
            guarded = table.rename(columns=_as_text).apply(
                lambda column: column.map(_as_text) if column.dtype.kind == "O" else column
            )
            text = guarded.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
            write_bytes(folder / f"{name}.csv", text.encode())  # Several jobs may, at once.

    def _repr_html_(self) -> str:
        """The first metric's table, if any cell has a result."""
        table = self.table().to_html() if self.metrics else ""
        return f"<p><b>{escape(' '.join([repr(self), *self.metrics[:1]]))}</b></p>{table}"

    def __repr__(self) -> str:
        conditions, tasks, seeds = self.results[list(KEY_LABELS)].nunique()
        unfinished = f", unfinished={len(self.unfinished)}" if self.unfinished else ""
        return (
            f"Study(conditions={conditions}, tasks={tasks}, seeds={seeds}, "
            f"failed={len(self.failures) - len(self.unfinished)}{unfinished})"
        )


def _about_run(record: Record) -> dict[str, Any]:
    if (run := record.run) is None:
        return {}
    steps = math.nan if math.isnan(run.column("steps")[0]) else run.steps
    facts = (run.best_score, run.generations, run.stop_reason, steps, run.last("seconds"))
    last = run.history.select_dtypes("number").iloc[-1]
    return dict(zip(RUN_LABELS, (*facts, record.test_seconds), strict=True)) | {
        f"{_FINAL}{name}": value for name, value in last.items() if name not in _ALREADY_IN_RESULTS
    }


def _numbers(column: "pd.Series[Any]") -> Array:
    """The values that it has, or none if they are not numbers."""
    values = column.dropna().infer_objects()
    return values.to_numpy(float) if values.dtype.kind in "biuf" else np.zeros(0)


def _estimate(values: Array, confidence: float) -> tuple[float, float, float]:
    if not np.isfinite(values).all():
        return values.mean(), math.nan, math.nan
    low, high = mean_interval(values, confidence)
    return values.mean(), float(low), float(high)


def _as_text(value: Any) -> Any:
    if isinstance(value, str) and (not value[:1].isalpha() or value.strip().lower() in _NOT_TEXT):
        return f"'{value}"
    return value
