"""Evolves a study's cells, here or on workers. No cell depends on another, or can harm it."""

import math
import traceback
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from evospike.evolution import evolve
from evospike.runs import Run, load
from evospike.runs.folder import Folder
from evospike.studies.plan import Arm, Key, Pair
from evospike.workers import Pool


class Cell(NamedTuple):
    key: Key
    folder: Path | None


class Failure(NamedTuple):
    """An error as text, which can always travel."""

    summary: str
    trace: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


def evolved(
    arms: Mapping[Pair, Arm], cells: Sequence[Cell], pool: Pool | None
) -> Generator[tuple[Key, Run | Failure], None, None]:
    """Each cell's outcome, as it ends."""
    if pool is None:
        yield from ((cell.key, _evolve_cell(arms, cell)) for cell in cells)
        return
    left = dict.fromkeys(cells)
    while left:
        jobs = list(left)
        try:
            for index, outcome in pool.completed(_evolve_cell, jobs):
                del left[jobs[index]]
                yield jobs[index].key, outcome
        except Exception:
            # A cell that kills its worker takes its neighbours along. Alone, it shows which it is.
            for cell in list(left)[: pool.size]:
                del left[cell]
                yield cell.key, _alone(pool, cell)


def _alone(pool: Pool, cell: Cell) -> Run | Failure:
    try:
        return pool.map(_evolve_cell, [cell])[0]
    except Exception as error:
        return Failure.of(error)


def _evolve_cell(arms: Mapping[Pair, Arm], cell: Cell) -> Run | Failure:
    (exam, settings), seed, folder = arms[cell.key[:2]], cell.key[2], cell.folder
    try:
        if folder and Folder(folder).is_used():
            run = load(folder)
            wants_more = run.generations < (settings.get("generations") or math.inf)
            if run.stop_reason not in (None, "interrupted", "generations" if wants_more else None):
                return run
        exam.warm_up()
        evaluator = exam.fresh_evaluator()
        return evolve(
            evaluator, **settings, seed=seed, folder=folder, resume=bool(folder), progress=False
        )
    except Exception as error:
        return Failure.of(error)
