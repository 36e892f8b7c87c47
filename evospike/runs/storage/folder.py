"""A run's folder: which files it has, and how they are written and read."""

import os
import platform
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

from llvmlite.binding import get_host_cpu_name

from evospike.evaluators import schedules
from evospike.runs.run import Run
from evospike.runs.storage import history
from evospike.runs.storage.checkpoint import Checkpoint
from evospike.runs.storage.description import as_stored
from evospike.runs.storage.guards import locked
from evospike.support import files
from evospike.support.settings import restore

_PACKAGES = ("evospike", "numpy", "numba", "deap", "torch", "snntorch", "gymnasium")


class Folder:
    """Anyone may read at any time. Writing needs `claimed`."""

    def __init__(self, path: files.PathLike) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise TypeError(f"folder must be a path, not {path!r}")
        self.path = Path(path).expanduser().absolute()
        if self.path.is_file():
            raise NotADirectoryError(f"{self.path} is a file, but a run is kept in a folder")
        self.description_path = self.path / "run.json"
        self._history = self.path / "history.csv"
        self._listed = self._checkpoints()  # As they were when this last looked.
        self._sound: list[Path] = []  # The newest known to be sound, and the one before it.
        self._exported = (0, 0, -1)  # The generations, later columns and bytes of our history.

    def is_used(self) -> bool:
        """Whether there is a result to lose."""
        return self._history.exists() or bool(self._checkpoints() or self._champions())

    def description(self) -> dict[str, Any] | None:
        """What `run.json` says, for a run that has no checkpoint yet."""
        if not self.description_path.exists():
            return None
        description = files.read_json(self.description_path, "run")
        with files.blamed(self.description_path, "run"):
            blank_run(description)
        return description

    def newest(self) -> Checkpoint | None:
        """The newest sound checkpoint, or `None` if the folder holds no result."""
        faults: list[str] = []
        self._listed = self._checkpoints()
        for place, path in reversed([*enumerate(self._listed)]):
            try:
                checkpoint = Checkpoint.read(path)
                with files.blamed(path, "checkpoint"):
                    restored_run(blank_run(checkpoint.description), checkpoint)
            except files.NewerFormatError:
                raise
            except FileNotFoundError:
                if self._checkpoints() == self._listed:
                    raise
                return self.newest()  # The run goes on, and has replaced it.
            except ValueError as error:
                faults.append(str(error))
                continue
            if faults:
                message = f"{faults[0]}. Falling back to generation {checkpoint.generations}."
                warnings.warn(message, RuntimeWarning, stacklevel=3)
            self._sound = self._listed[: place + 1][-2:]
            return checkpoint
        if self.is_used():
            if self._checkpoints() != self._listed:
                return self.newest()  # The run has just saved its first.
            raise ValueError(
                f"{self.path} holds results but no sound checkpoint{': ' * bool(faults)}"
                f"{'; '.join(faults)}. To go on from its champion, pass another folder and "
                "start=Genome.load(...) of its best.genome"
            )
        return None

    @property
    def has_fallen_back(self) -> bool:
        return self._sound[-1:] != self._listed[-1:]

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with locked(self.path):
            if self._checkpoints() != self._listed:
                raise BlockingIOError(f"{self.path} is in use: another run has just written to it")
            for draft in self.path.glob(files.DRAFTS):
                draft.unlink()
            yield

    def write_description(self, description: Mapping[str, Any]) -> None:
        files.write_json(self.description_path, "run", description)

    def save(self, checkpoint: Checkpoint, objects: Mapping[str, Any]) -> None:
        """Adds a checkpoint, and keeps the one before it to fall back to."""
        path = self.path / f"checkpoint-{checkpoint.generations:09}.npz"
        checkpoint.write(path, objects)
        self._sound = sorted({*self._sound, path})[-2:]
        for other in self._checkpoints():
            if other > path or (other not in self._sound and len(self._sound) == 2):
                other.unlink()

    def export_history(self, checkpoint: Checkpoint) -> None:
        """Extends the history file. One that somebody has changed is set aside, and made anew."""
        (done, width, size), path = self._exported, self._history
        is_ours = path.exists() and path.stat().st_size == size
        if is_ours and width == len(checkpoint.later_columns):
            with path.open("ab") as file:
                file.write(history.as_csv(checkpoint.history(done), done))
        else:
            whole = history.as_csv(checkpoint.history())
            if not is_ours and path.exists() and not whole.startswith(path.read_bytes()):
                self._set_aside(path, "history-earlier")
            files.write_bytes(path, whole)
        self._exported = checkpoint.generations, len(checkpoint.later_columns), path.stat().st_size

    def save_champions(self, run: Run) -> None:
        for seat, genome in enumerate(run.best_team, start=1):
            genome.save(self.path / ("best.genome" if seat == 1 else f"best-{seat}.genome"))

    def keep_champions(self, generations: int) -> None:
        """Copies the champions' files to names that no later champion takes."""
        for path in self._champions():
            self._set_aside(path, f"generation-{generations}-{path.stem}")

    def _set_aside(self, path: Path, stem: str) -> None:
        content = path.read_bytes()
        for number in count(1):
            copy = path.with_stem(stem if number == 1 else f"{stem}.{number}")
            if not copy.exists() or copy.read_bytes() == content:
                files.write_bytes(copy, content)
                return

    def _checkpoints(self) -> list[Path]:
        return sorted(self.path.glob(f"checkpoint-{'[0-9]' * 9}.npz"))

    def _champions(self) -> list[Path]:
        return [*self.path.glob("best.genome"), *self.path.glob("best-[0-9]*.genome")]


@dataclass
class StoredSchedule(schedules.Schedule):
    """Stands in for a user's own schedule in a loaded run. It holds the best team."""

    name: str = ""

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise TypeError(f"{self.name} was loaded without its code; pass an instance of your own")

    prepare = fitness = validate = _refuse


def load(folder: files.PathLike) -> Run:
    """The run in a folder, as of its last checkpoint. It may have ended or crashed, or go on.

    None of the code that made the run is needed, and nothing in the files is executed.

    Returns:
        The run, whose `stop_reason` is `None` unless it came to an end.

    Raises:
        FileNotFoundError: If the folder holds no run.
        ValueError: If it has no sound checkpoint, or a later evospike wrote it.
    """
    stored = Folder(folder)
    if checkpoint := stored.newest():
        with files.blamed(stored.path, "checkpoint"):
            return ended(restored_run(blank_run(checkpoint.description), checkpoint), checkpoint)
    if description := stored.description():
        return blank_run(description)
    raise FileNotFoundError(f"{stored.path} holds no run: it has no checkpoint and no run.json")


def blank_run(description: Mapping[str, Any]) -> Run:
    """A run with the stored settings and no state yet, built without the code that made it."""
    settings = description["settings"]["schedule"]
    schedule = as_stored(None, settings, schedules) or StoredSchedule(settings["class"])
    return Run(int(description["seed"]), schedule, tuple(map(float, description["signs"])))


def restored_run(run: Run, checkpoint: Checkpoint) -> Run:
    """`run`, brought to the checkpoint, without the closing validation."""
    run.records, run.later_columns = checkpoint.records, dict(checkpoint.later_columns)
    run.held_archives = checkpoint.archives
    restore(run, checkpoint.parts["run"])
    restore(run.schedule, checkpoint.parts["schedule"])
    return run


def ended(run: Run, checkpoint: Checkpoint) -> Run:
    """`run`, with the checkpoint's ending if that has one."""
    if ending := checkpoint.ending:
        run.stop_reason = ending["stop_reason"]
        run.close_with(*(ending.get(name, run.last(name)) for name in ("validation", "steps")))
        restore(run.schedule, ending.get("schedule", {}))
        run.rescorings = ending.get("rescorings", run.rescorings)
        run.held_archives = ending.get("archives", run.held_archives)
    return run


def versions() -> dict[str, str]:
    """Of Python, the processor, and those packages in use whose arithmetic may decide a run."""
    found = {"python": platform.python_version(), "processor": platform.machine()}
    found["cpu"] = get_host_cpu_name()
    for name in _PACKAGES:
        with suppress(KeyError):
            found[name] = str(sys.modules[name].__version__)
    return found
