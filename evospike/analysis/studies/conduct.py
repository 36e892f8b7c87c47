"""Runs a study from its arguments to its tables."""

import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from evospike.analysis.studies import measuring
from evospike.analysis.studies.cells import Cell, evolved, refuse_changed, stored_checkpoint
from evospike.analysis.studies.folder import StudyFolder
from evospike.analysis.studies.held_out import HeldOutTest
from evospike.analysis.studies.measuring import CheckedMetric, Metrics
from evospike.analysis.studies.plan import Arm, Key, Pair, arms_of, seeds_of
from evospike.analysis.studies.records import INTERRUPTED, UNFINISHED, Failure, Record
from evospike.analysis.studies.tables import Study
from evospike.evaluators import BaseEvaluator
from evospike.evaluators.opponents import Players
from evospike.runs.resuming import take_stored_defaults
from evospike.runs.run import Run
from evospike.runs.storage.guards import exit_on_sigterm
from evospike.runs.workers import Pool, Workers
from evospike.search import Algorithm
from evospike.support.checks import one_of
from evospike.support.files import PathLike
from evospike.tasks import Task

Subject = Task | BaseEvaluator


def study(
    conditions: Mapping[str, Algorithm | Mapping[str, Any]] | Iterable[Algorithm] | Algorithm,
    tasks: Mapping[str, Subject] | Iterable[Subject] | Subject,
    *,
    seeds: int | Iterable[int] = 5,
    metrics: Metrics | None = None,
    opponents: Mapping[str, Players] | None = None,
    folder: PathLike | None = None,
    resume: bool = False,
    wait: bool = True,
    workers: Workers | None = None,
    progress: bool = True,
    **settings: Any,
) -> Study:
    """Evolves every condition on every task with every seed, and tests each champion.

    A cell that fails is reported, and the others go on. Ctrl-C returns the cells so far.

    A cell is one run: a condition on a task with a seed.

    Args:
        conditions: What is compared: a dict that gives each name an algorithm, or a dict of
            `evolve`'s settings. In those, `network` may be a function of the task, and `evaluator`
            must be one. Algorithms may also come alone or in a list.
        tasks: A dict that gives each name a task with test cases, or an evaluator. They may also
            come alone or in a list.
        seeds: How many seeds to run, counting from 0, or a list of them.
        metrics: Metrics, or functions that make them. They stay in this process, and each is closed
            once. By default, the stock ones that suit the tasks.
        opponents: For each game of rivals, by name, whom all champions meet, as for `measure`.
        folder: Keeps every cell's run. One that holds a study already is refused.
        resume: Continues the folder's study, without evolving its finished cells again. Several
            jobs may do so at once: each takes cells that no other has.
        wait: Whether to stay until other jobs' cells are finished too, and take up those of a job
            that is killed. Otherwise such cells are returned as `unfinished`.
        workers: Spreads the cells over processes, a Dask `Client` or an `Executor`.
        progress: Whether to show a progress bar.
        **settings: Arguments of `evolve`, such as `generations`, for each condition that has none
            of its own.

    Returns:
        The tables of results, and each cell's run.

    Raises:
        FileExistsError: If `folder` holds a study or another job, and `resume` is false.
        ValueError: If a task has no test cases or lacks its opponent, a metric suits no task, or
            the folder's study has other settings.
    """
    from tqdm import tqdm

    records: dict[Key, Record] = {}
    with ExitStack() as stack:
        given = stack.enter_context(measuring.opened(metrics))
        arms = arms_of(conditions, tasks, opponents, settings)
        checked = measuring.chosen(given, [arm.test for arm in arms.values()])
        seeds = seeds_of(seeds)
        one_of(resume, "resume", (False, True))
        one_of(wait, "wait", (False, True))
        if resume and folder is None:
            raise ValueError("resume needs the folder= that keeps the study")
        files = None if folder is None else StudyFolder(folder)
        # Seed by seed, so that a study cut short still compares every condition.
        keys = [(*pair, seed) for seed in seeds for pair in arms]
        cells = [Cell(key, files.of_cell(key) if files else None) for key in keys]
        labels = {
            "labels": [label for metric in checked for label in metric.labels],
            "case_labels": [label for metric in checked for label in metric.case_labels],
        }
        begun = _begun(files, arms, cells, resume) if files else set()
        pool = None if workers is None else Pool(workers, arms)
        if files:
            refuse_changed(arms, [cell for cell in cells if cell in begun], pool)
            cells = [cell._replace(is_checked=cell in begun) for cell in cells]
            stack.enter_context(exit_on_sigterm())
            stack.enter_context(files.joined(arms, seeds, labels, resume))
        bar = stack.enter_context(tqdm(total=len(cells), unit=" cell", disable=not progress))
        outcomes = evolved(arms, cells, pool, wait, bar.set_postfix_str)
        missing = INTERRUPTED
        with closing(outcomes), suppress(KeyboardInterrupt):
            for key, outcome in outcomes:
                test = arms[key[:2]].test
                if isinstance(outcome, Failure):
                    records[key] = Record(failures=[outcome])
                elif outcome.stop_reason == "interrupted":
                    break
                else:
                    with test.leaving_no_trace() as champions:
                        records[key] = _tested(key, outcome, test, checked)
                        champions += [] if records[key].failures else outcome.best_team
                if files:
                    _keep(records[key], files.of_cell(key), test)
                for failure in records[key].failures:
                    message = f"The cell {key} failed; the others go on. {failure.summary}"
                    warnings.warn(message, RuntimeWarning, stacklevel=2)
                bar.update()
            else:
                missing = UNFINISHED
    in_order = ((*pair, seed) for pair in arms for seed in seeds)
    return Study({key: records.get(key, Record(failures=[missing])) for key in in_order}, **labels)


def _keep(record: Record, cell: Path, test: HeldOutTest) -> None:
    """A disk that fails costs a warning, never the study."""
    try:
        record.save(cell, test.opponent_description)
    except OSError as error:
        warnings.warn(f"Could not save the test of {cell}: {error}", RuntimeWarning, stacklevel=3)


def _begun(
    files: StudyFolder, arms: Mapping[Pair, Arm], cells: list[Cell], resume: bool
) -> set[Cell]:
    """The cells that the folder holds. Their tasks take the stored settings that they left out."""
    files.check(arms, resume)
    begun = set()
    for cell in cells:
        if checkpoint := stored_checkpoint(cell):
            take_stored_defaults(arms[cell.key[:2]].test.evaluator, checkpoint)
            begun.add(cell)
    return begun


def _tested(key: Key, run: Run, test: HeldOutTest, checked: Sequence[CheckedMetric]) -> Record:
    """A metric that fails loses only its own columns."""
    record, began = Record(run), time.perf_counter()
    try:
        trial, cases = test.play(run.best_team, key=key, run=run)
    except Exception as error:
        record.failures.append(Failure.of(error))
    else:
        record.columns = measuring.case_keys(cases)
        for metric in checked:
            try:
                metric.fill(record.results, record.columns, trial, cases)
            except Exception as error:
                summary, trace = Failure.of(error)
                record.failures.append(Failure(f"{metric.name} raised {summary}", trace))
    record.test_seconds = time.perf_counter() - began
    return record
