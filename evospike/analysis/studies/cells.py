"""Evolves a study's cells, here or on workers. No cell depends on another, or can harm it."""

import math
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from evospike.analysis.studies.folder import refusal
from evospike.analysis.studies.plan import Arm, Key, Pair
from evospike.analysis.studies.records import Failure
from evospike.evaluators.scorer import Scorer
from evospike.evaluators.state.snapshots import EvaluatorState
from evospike.runs.launch import evolve
from evospike.runs.resuming import ResumeError, StoredEvaluator
from evospike.runs.run import Run
from evospike.runs.storage.checkpoint import Checkpoint
from evospike.runs.storage.folder import Folder, load
from evospike.runs.storage.guards import claim
from evospike.runs.workers import Pool

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5  # Seconds between looks at the cells of other jobs.


class Cell(NamedTuple):
    key: Key
    folder: Path | None
    is_checked: bool = False  # Whether its stored scores are known to be this evaluator's.


class Change(NamedTuple):
    """How the evaluator differs from the one with which another job has finished a cell."""

    causes: str


Outcome = Run | Failure | Change | None  # `None` while another job has the cell.


def evolved(
    arms: Mapping[Pair, Arm],
    cells: Sequence[Cell],
    pool: Pool | None,
    wait: bool,
    report: Callable[[str], object],
) -> Generator[tuple[Key, Run | Failure], None, None]:
    """Each cell's outcome, as it ends.

    Args:
        wait: Whether to come back to the cells of other jobs until those are finished or free.
        report: Is told what the job is waiting for.
    """
    left, pause = dict.fromkeys(cells), _FIRST_PAUSE

    def settled(outcomes: Iterator[tuple[Cell, Outcome]]) -> Iterator[tuple[Key, Run | Failure]]:
        for cell, outcome in outcomes:
            if isinstance(outcome, Change):
                raise _refusal(cell, outcome.causes)
            if outcome is not None:
                del left[cell]
                report("")
                yield cell.key, outcome

    while left:
        before = len(left)
        with closing(_attempts(arms, list(left), pool)) as attempts:
            yield from settled(attempts)
        if len(left) < before:
            pause = _FIRST_PAUSE
        elif wait:
            report(f"other jobs have {len(left)}")
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        else:  # Another job may hold a finished cell, just to read it.
            yield from settled((cell, _stored(arms, cell)) for cell in list(left))
            return


def _attempts(
    arms: Mapping[Pair, Arm], cells: Sequence[Cell], pool: Pool | None
) -> Generator[tuple[Cell, Outcome], None, None]:
    if pool is None:
        yield from ((cell, _evolve_cell(arms, cell)) for cell in cells)
        return
    left = dict.fromkeys(cells)
    while left:
        jobs = list(left)
        try:
            for index, outcome in pool.completed(_evolve_cell, jobs):
                del left[jobs[index]]
                yield jobs[index], outcome
        except Exception:
            # A cell that kills its worker takes its neighbours along. Alone, it shows which it is.
            for cell in list(left)[: pool.size]:
                del left[cell]
                yield cell, _alone(pool, cell)


def _alone(pool: Pool, cell: Cell) -> Outcome:
    try:
        return pool.map(_evolve_cell, [cell])[0]
    except Exception as error:
        return Failure.of(error)


def _evolve_cell(arms: Mapping[Pair, Arm], cell: Cell) -> Outcome:
    """The process that evolves a cell holds its claim, so the two end together."""
    try:
        if cell.folder is None:
            return _evolve(arms, cell)
        with claim(cell.folder.with_name(f".{cell.folder.name}.lock")) as is_ours:
            return (_stored(arms, cell) or _evolve(arms, cell)) if is_ours else None
    except Exception as error:
        return Failure.of(error)


def _evolve(arms: Mapping[Pair, Arm], cell: Cell) -> Run:
    test, settings = arms[cell.key[:2]]
    test.warm_up()
    settings = settings | {"seed": cell.key[2], "folder": cell.folder, "resume": bool(cell.folder)}
    with test.leaving_no_trace(settings.get("callbacks", ())) as champions:
        run = evolve(test.evaluator, **settings, progress=False)
        champions += run.best_team
    return run


def _stored(arms: Mapping[Pair, Arm], cell: Cell) -> Outcome:
    """The outcome of a cell that needs no more evolving."""
    try:
        generations = arms[cell.key[:2]].settings.get("generations")
        run = finished_run(cell.folder, generations) if cell.folder else None
        causes = _change(arms, cell) if run and not cell.is_checked else None
    except Exception as error:
        return Failure.of(error)
    return Change(causes) if causes else run


def finished_run(folder: Path, generations: int | None) -> Run | None:
    """The folder's run, unless it has further to go toward so many generations."""
    if not Folder(folder).is_used():
        return None
    run = load(folder)
    wants_more = run.generations < (generations or math.inf)
    is_open = run.stop_reason in (None, "interrupted", "generations" if wants_more else None)
    return None if is_open else run


def refuse_changed(arms: Mapping[Pair, Arm], cells: Sequence[Cell], pool: Pool | None) -> None:
    """Raises if the evaluator of a cell that has begun is no longer the one that it stored."""
    changes = pool.map(_change, cells) if pool else (_change(arms, cell) for cell in cells)
    for cell, change in zip(cells, changes, strict=True):
        if change:
            raise _refusal(cell, change)


def _refusal(cell: Cell, causes: str) -> ValueError:
    assert cell.folder
    return refusal(cell.folder.parents[1], [f"in {cell.key[0]!r} on {cell.key[1]!r}, {causes}"])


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
