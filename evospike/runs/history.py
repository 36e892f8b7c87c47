"""The history file. It only grows, so a save costs the same however long the run has been."""

import os
from array import array
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np

from evospike.runs.run import COLUMNS


class Extent(NamedTuple):
    """The part of the file that a checkpoint vouches for. Whatever follows it does not count."""

    generations: int = 0
    size: int = 0
    crc32: int = 0
    columns: tuple[str, ...] = COLUMNS


def extend(path: Path, extent: Extent, records: "array[float]", generations: int) -> Extent:
    """Writes the rows that come after `extent`, up to `generations`."""
    width = len(COLUMNS)
    rows = np.reshape(records[extent.generations * width : generations * width], (-1, width))
    rows = rows[:, [COLUMNS.index(name) for name in extent.columns]].tolist()
    lines = [] if extent.size else [",".join(["generation", *extent.columns])]
    lines += [",".join(map(repr, [n, *row])) for n, row in enumerate(rows, extent.generations + 1)]
    text = "".join(f"{line}\n" for line in lines).encode()
    if text:
        with path.open("r+b" if extent.size else "wb") as file:
            file.seek(extent.size)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
    return Extent(generations, extent.size + len(text), crc32(text, extent.crc32), extent.columns)


def read(path: Path, extent: Extent) -> "array[float]":
    """The records within `extent`. A column that is newer than the file is NaN."""
    with path.open("rb") as file:
        text = file.read(min(extent.size, path.stat().st_size))
    if crc32(text) != extent.crc32:
        raise ValueError(f"{path.name} no longer matches it")
    table = np.loadtxt(text.decode().splitlines(), delimiter=",", skiprows=1, ndmin=2)
    records = np.full((extent.generations, len(COLUMNS)), np.nan)
    records[:, [COLUMNS.index(name) for name in extent.columns]] = table[:, 1:]
    return array("d", records.tobytes())
