"""What became of a cell, and the file that keeps its test beside its run's folder."""

import math
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evospike.runs.run import Run
from evospike.support import files


class Failure(NamedTuple):
    """An error as text, which can always travel."""

    summary: str
    trace: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


INTERRUPTED = Failure("interrupted", "The study was interrupted before this cell was finished.")
UNFINISHED = Failure("unfinished", "No job has finished this cell yet.")


@dataclass
class Record:
    """All that became of one cell.

    Attributes:
        run: `None` unless it evolved to its end.
        results: The metrics' aggregates, by label.
        columns: Their values for each test case.
        test_seconds: NaN if the champion has not been tested.
    """

    run: Run | None = None
    results: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, Any] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    test_seconds: float = math.nan

    def save(self, cell: Path, opponent: Any) -> None:
        """Keeps all but the run. `opponent` is the description of the one in the test."""
        arrays, columns = {}, dict[str, Any]()
        for place, (label, values) in enumerate(self.columns.items()):
            is_uniform = set(map(type, values)) in ({bool}, {int}, {float})
            if is_uniform and (array := np.array(values)).dtype.kind in "bif":
                arrays[str(place)], columns[label] = array, str(place)
            else:
                columns[label] = list(map(_plain, values))
        header = {
            "tested": _tested(self.run, opponent),
            "results": {label: _plain(value) for label, value in self.results.items()},
            "columns": columns,
            "failures": self.failures,
            "seconds": self.test_seconds,
        }
        files.write(_path(cell), "test", header, arrays)

    @classmethod
    def load(cls, cell: Path, run: Run | None, opponent: Any) -> "Record":
        """The cell's record, without any test that was of a shorter run or another opponent."""
        if _path(cell).exists():
            header, arrays = files.read(_path(cell), "test")
            with files.blamed(_path(cell), "test"):
                if header["tested"] == _tested(run, opponent):
                    columns = {
                        label: arrays[values].tolist() if isinstance(values, str) else values
                        for label, values in header["columns"].items()
                    }
                    failures = [Failure(*failure) for failure in header["failures"]]
                    return cls(run, header["results"], columns, failures, header["seconds"])
        return cls(run) if run else cls(failures=[UNFINISHED])


def _path(cell: Path) -> Path:
    return cell.with_name(f"{cell.name}-test.npz")


def _tested(run: Run | None, opponent: Any) -> list[Any] | None:
    return None if run is None else [run.generations, repr(run.best_score), opponent]


def _plain(value: Any) -> Any:
    return value if value is None or isinstance(value, str | int | float) else str(value)
