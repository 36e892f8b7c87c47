"""Evolves a study's cells, here or on workers. No cell depends on another, or can harm it."""

import math
import traceback
import warnings
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from evospike.analysis.studies.folder import refusal
from evospike.analysis.studies.plan import Arm, Key, Pair
from evospike.evaluators.scorer import Scorer
from evospike.evaluators.state.snapshots import EvaluatorState
from evospike.runs.launch import evolve
from evospike.runs.resuming import ResumeError, StoredEvaluator
from evospike.runs.run import Run
from evospike.runs.storage.checkpoint import Checkpoint
from evospike.runs.storage.folder import Folder, load
from evospike.runs.workers import Pool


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
    (test, settings), seed, folder = arms[cell.key[:2]], cell.key[2], cell.folder
    try:
        if folder and Folder(folder).is_used():
            run = load(folder)
            wants_more = run.generations < (settings.get("generations") or math.inf)
            if run.stop_reason not in (None, "interrupted", "generations" if wants_more else None):
                return run
        test.warm_up()
        settings = settings | {"seed": seed, "folder": folder, "resume": bool(folder)}
        with test.leaving_no_trace(settings.get("callbacks", ())) as champions:
            run = evolve(test.evaluator, **settings, progress=False)
            champions += run.best_team
        return run
    except Exception as error:
        return Failure.of(error)


def refuse_changed(arms: Mapping[Pair, Arm], cells: Sequence[Cell], pool: Pool | None) -> None:
    """Raises if the evaluator of a cell that has begun is no longer the one that it stored."""
    changes = pool.map(_change, cells) if pool else (_change(arms, cell) for cell in cells)
    for cell, change in zip(cells, changes, strict=True):
        if change and cell.folder:
            raise refusal(
                cell.folder.parents[1], [f"in {cell.key[0]!r} on {cell.key[1]!r}, {change}"]
            )


def _change(arms: Mapping[Pair, Arm], cell: Cell) -> str | None:
    (test, settings), checkpoint = arms[cell.key[:2]], stored_checkpoint(cell)
    if checkpoint and cell.folder:
        scorers = partial(Scorer, test.evaluator, backend=test.backend)
        state = EvaluatorState(test.evaluator, settings.get("callbacks", ()))
        try:
            StoredEvaluator(cell.folder, checkpoint, state, scorers).check()
        except ResumeError as error:
            return error.causes
    return None


def stored_checkpoint(cell: Cell) -> Checkpoint | None:
    """`None` too for a damaged cell, which will fail alone."""
    with suppress(ValueError, OSError), warnings.catch_warnings(action="ignore"):
        return Folder(cell.folder).newest() if cell.folder else None
    return None
