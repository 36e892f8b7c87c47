"""`history.csv`, which is written for people and their tools. The run itself does not need it."""

import csv
import io
from array import array
from pathlib import Path

from evospike.runs.run import COLUMNS
from evospike.support.checks import Array


def as_csv(columns: dict[str, Array], first: int = 0) -> bytes:
    """The lines for columns that begin after generation `first`; from 0, with the header."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    if not first:
        writer.writerow(["generation", *columns])
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    writer.writerows([number, *row] for number, row in enumerate(rows, first + 1))
    return text.getvalue().encode()


def from_csv(path: Path, generations: int) -> "array[float]":
    """The records in a file, which a spreadsheet may have saved. What it lacks is NaN."""
    import pandas as pd

    options = {"sep": None, "engine": "python", "encoding": "utf-8-sig", "dtype": str}
    table = pd.read_csv(path, **options).rename(columns=str.lower)  # type: ignore[call-overload]
    table = table.dropna(subset="generation").replace(",", ".", regex=True)
    table = table.set_index(table["generation"].map(float))
    cells = table.reindex(range(1, generations + 1), columns=COLUMNS).map(float)
    return array("d", cells.to_numpy(float).tobytes())
