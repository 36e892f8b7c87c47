"""`load`: opens a run's folder or a study's."""

from pathlib import Path
from typing import Any

from evospike.analysis.studies.cells import finished_run
from evospike.analysis.studies.folder import StudyFolder
from evospike.analysis.studies.records import Failure, Record
from evospike.analysis.studies.tables import Study
from evospike.runs.run import Run
from evospike.runs.storage.folder import load as load_run
from evospike.support import files


def load(folder: files.PathLike) -> Run | Study:
    """Opens a stored run or study as it stands, whether it has ended, has crashed or goes on.

    None of the code that made it is needed, and nothing in the files is executed.

    Args:
        folder: What `evolve` or `study` was given as `folder`.

    Returns:
        A `Run` as of its last checkpoint, whose `stop_reason` is `None` unless it came to an end.
        For a study's folder, it is a `Study` with each cell's latest test, where a damaged cell
        counts as failed.

    Raises:
        FileNotFoundError: If the folder holds neither.
        ValueError: If a run has no sound checkpoint, a study's index is damaged, or a later
            evospike wrote the files.
    """
    return load_study(folder) if StudyFolder(folder).index_path.exists() else load_run(folder)


def load_study(folder: files.PathLike) -> Study:
    stored = StudyFolder(folder)
    index, records = files.read_json(stored.index_path, "study"), {}
    with files.blamed(stored.index_path, "study"):
        arms = {(arm["condition"], arm["task"]): arm for arm in index["arms"].values()}
        begun = {pair: stored.seeds_begun(pair) for pair in arms}
        anywhere = sorted(set().union(*begun.values()))  # Format 1 did not list the seeds.
        for pair, arm in arms.items():
            planned = arm.get("seeds", anywhere)
            for seed in planned if begun[pair] <= {*planned} else sorted({*planned, *begun[pair]}):
                key = (*pair, int(seed))
                records[key] = _record(stored.of_cell(key), arm)
        return Study(records, index.get("labels", ()), index.get("case_labels", ()))


def _record(cell: Path, arm: dict[str, Any]) -> Record:
    generations = arm["settings"].get("generations")
    try:
        return Record.load(cell, finished_run(cell, generations), arm.get("opponent"))
    except files.NewerFormatError:
        raise
    except (ValueError, OSError) as error:
        return Record(failures=[Failure.of(error)])
