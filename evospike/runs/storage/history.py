"""`history.csv`, which is written for people and their tools. The run itself does not need it."""

from array import array
from pathlib import Path

import numpy as np

from evospike.runs.run import COLUMNS


def as_csv(records: "array[float]", first: int, last: int) -> bytes:
    """The lines for the generations after `first` up to `last`; from 0, with the header."""
    width = len(COLUMNS)
    rows = np.reshape(records[first * width : last * width], (-1, width)).tolist()
    lines = [] if first else [",".join(["generation", *COLUMNS])]
    lines += [",".join(map(repr, [n, *row])) for n, row in enumerate(rows, first + 1)]
    return "".join(f"{line}\n" for line in lines).encode()


def from_csv(path: Path, generations: int) -> "array[float]":
    """The records in a file, which a spreadsheet may have saved. What it lacks is NaN."""
    import pandas as pd

    options = {"sep": None, "engine": "python", "encoding": "utf-8-sig", "dtype": str}
    table = pd.read_csv(path, **options).rename(columns=str.lower)  # type: ignore[call-overload]
    table = table.dropna(subset="generation").replace(",", ".", regex=True)
    table = table.set_index(table["generation"].map(float))
    cells = table.reindex(range(1, generations + 1), columns=COLUMNS).map(float)
    return array("d", cells.to_numpy(float).tobytes())
