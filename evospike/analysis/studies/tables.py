"""What a study gives back: its tables, their summary, and their CSV files."""

import csv
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from evospike.analysis.studies.cells import Failure
from evospike.analysis.studies.measuring import ERROR_LABEL, KEY_LABELS, RUN_LABELS, CheckedMetric
from evospike.analysis.studies.plan import Key
from evospike.runs.run import Run
from evospike.support.checks import Array, number, one_of
from evospike.support.files import PathLike
from evospike.support.intervals import mean_interval

if TYPE_CHECKING:
    import pandas as pd

# Words that readers of CSV take for a missing value, a truth value or a number.
_NOT_TEXT = {"na", "n/a", "nan", "null", "none", "true", "false", "inf", "infinity"}


@dataclass
class Record:
    """All that became of one cell."""

    run: Run | None = None
    results: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, Any] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)


class Study:
    """The result of `study`. A cell's key is `(condition, task, seed)`.

    Attributes:
        results: A row for each cell: its key, its metrics, facts about its run, and any `error`.
        cases: A row for each test case of each cell.
        runs: The `Run` of each cell that evolved to its end, by key.
        failures: The traceback of each cell that failed, by key.
    """

    def __init__(self, records: Mapping[Key, Record], checked: Sequence[CheckedMetric]) -> None:
        import pandas as pd

        self.runs = {key: record.run for key, record in records.items() if record.run}
        self.failures = {
            key: "\n".join(failure.trace for failure in record.failures)
            for key, record in records.items()
            if record.failures
        }
        rows, parts = [], []
        for key, record in records.items():
            names = dict(zip(KEY_LABELS, key, strict=True))
            error = "; ".join(failure.summary for failure in record.failures)
            rows.append({**names, **record.results, ERROR_LABEL: error or None})
            if record.columns.get("case"):
                parts.append(pd.DataFrame({**names, **record.columns}))
        labels = [label for metric in checked for label in metric.labels]
        self.results = pd.DataFrame(rows, columns=[*KEY_LABELS, *labels, *RUN_LABELS, ERROR_LABEL])
        labels = [label for metric in checked for label in metric.case_labels]
        cases = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
        seat = ["seat"] if "seat" in cases else []
        self.cases = cases.reindex(columns=[*KEY_LABELS, "case", *seat, *labels])

    def summary(self, confidence: float = 0.95) -> "pd.DataFrame":
        """For each condition, task and numeric column, the mean over seeds and its interval.

        `low` and `high` come from SciPy's percentile bootstrap, and are NaN for a single seed.
        `seeds` counts the cells that have a value, and `failed` those with an error.
        """
        import pandas as pd

        confidence, rows = number(confidence, "confidence", 0.01, 0.9999), []
        for (condition, task), cells in self.results.groupby(["condition", "task"], sort=False):
            failed = cells[ERROR_LABEL].count()
            for label in cells.columns[len(KEY_LABELS) :]:
                values = cells[label].dropna().infer_objects()
                if len(values) and values.dtype.kind in "biuf":
                    estimate = _estimate(values.to_numpy(float), confidence)
                    rows.append((condition, task, label, *estimate, len(values), failed))
        columns = ["condition", "task", "metric", "mean", "low", "high", "seeds", "failed"]
        return pd.DataFrame(rows, columns=columns)

    def table(self, metric: str, confidence: float = 0.95, digits: int = 3) -> "pd.DataFrame":
        """One metric as a paper shows it: conditions by tasks, each as `"mean [low, high]"`."""
        import pandas as pd

        summary = self.summary(confidence)
        if summary.empty:
            raise ValueError(f"no cell has results; the first has {self.results[ERROR_LABEL][0]}")
        one_of(metric, "metric", summary["metric"].unique().tolist())
        names = (pd.Index(self.results[label].unique(), name=label) for label in KEY_LABELS[:2])
        table = pd.DataFrame("", *names)
        for row in summary[summary["metric"] == metric].to_dict("records"):
            mean, low, high = (f"{row[name]:.{digits}f}" for name in ("mean", "low", "high"))
            interval = "" if math.isnan(row["low"]) else f" [{low}, {high}]"
            note = f" ({row['failed']} failed)" if row["failed"] else ""
            table.loc[row["condition"], row["task"]] = mean + interval + note
        return table

    def to_csv(self, folder: PathLike) -> None:
        """Writes `results.csv`, `cases.csv` and `summary.csv` in a folder, which it makes.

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
            guarded.to_csv(folder / f"{name}.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)

    def _repr_html_(self) -> str:
        """The first metric's table, if any cell has a result."""
        metrics = self.summary()["metric"]
        table = self.table(metrics.iloc[0]).to_html() if len(metrics) else ""
        return f"<p><b>{escape(' '.join([repr(self), *metrics[:1]]))}</b></p>{table}"

    def __repr__(self) -> str:
        conditions, tasks, seeds = self.results[list(KEY_LABELS)].nunique()
        return (
            f"Study(conditions={conditions}, tasks={tasks}, seeds={seeds}, "
            f"failed={len(self.failures)})"
        )


def _estimate(values: Array, confidence: float) -> tuple[float, float, float]:
    if not np.isfinite(values).all():
        return values.mean(), math.nan, math.nan
    low, high = mean_interval(values, confidence)
    return values.mean(), float(low), float(high)


def _as_text(value: Any) -> Any:
    if isinstance(value, str) and (not value[:1].isalpha() or value.strip().lower() in _NOT_TEXT):
        return f"'{value}"
    return value
