"""A run's folder: which files it has, and how they are written and read."""

import os
import platform
import sys
import warnings
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evospike import archive
from evospike.network import Network
from evospike.runs import history
from evospike.runs.blank import blank_run
from evospike.runs.encoding import Decoder, Encoder
from evospike.runs.guards import locked
from evospike.runs.run import Run
from evospike.state import restore, state_of

_PACKAGES = ("evospike", "numpy", "numba", "deap", "torch", "snntorch", "gymnasium")


@dataclass
class Checkpoint:
    """A run's state after a generation.

    Attributes:
        records: The history, which may have grown since.
        parts: Each owner's state, by name.
        ending: Why the run ended here, if it did, and what its closing validation gave. That
            validation is no part of a longer run, so `load` reads this and resuming does not.
    """

    generations: int
    records: "array[float]"
    parts: dict[str, Any]
    ending: dict[str, Any] | None = None


class Folder:
    """Anyone may read at any time. Writing needs `claimed`."""

    def __init__(self, path: archive.PathLike) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise TypeError(f"folder must be a path, not {path!r}")
        self.path = Path(path).expanduser().absolute()
        if self.path.is_file():
            raise NotADirectoryError(f"{self.path} is a file, but a run is kept in a folder")
        self.description_path = self.path / "run.json"
        self._history = self.path / "history.csv"
        # The last checkpoint known to be sound, and the history that it vouches for.
        self._sound: tuple[list[Path], history.Extent] = [], history.Extent()

    def is_used(self) -> bool:
        """Whether there is progress to lose."""
        return self._history.exists() or bool(self._checkpoints())

    def description(self) -> dict[str, Any] | None:
        """The seed, signs, settings and versions, or `None` if no run has begun here."""
        if not self.description_path.exists():
            if self.is_used():
                raise FileNotFoundError(f"{self.path} has a run's files, but lacks its run.json")
            return None
        description = archive.read_json(self.description_path, "run")
        with archive.blamed(self.description_path, "run"):
            blank_run(description)
        return description

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with locked(self.path):
            for draft in self.path.glob(archive.DRAFTS):
                draft.unlink()
            yield

    def write_description(self, run: Run, settings: Any) -> None:
        header = {"seed": run.seed, "signs": run.signs, "versions": versions()}
        archive.write_json(self.description_path, "run", {**header, "settings": settings})

    def save(self, checkpoint: Checkpoint) -> None:
        """Adds a checkpoint, and keeps the one before it to fall back to."""
        kept, extent = self._sound
        extent = history.extend(self._history, extent, checkpoint.records, checkpoint.generations)
        encoder = Encoder()
        header = {
            "history": extent._asdict(),
            "parts": {name: encoder.encode(part, name) for name, part in checkpoint.parts.items()},
            "ending": encoder.encode(checkpoint.ending, "ending"),
            "networks": [network.settings() for network in encoder.networks],
        }
        path = self.path / f"checkpoint-{checkpoint.generations:09}.npz"
        archive.write(path, "checkpoint", header, encoder.arrays)
        kept = sorted({*kept, path})[-2:]
        self._sound = kept, extent
        if len(kept) == 2:
            for other in set(self._checkpoints()).difference(kept):
                other.unlink()

    def save_champions(self, run: Run) -> None:
        for seat, genome in enumerate(run.best_team, start=1):
            genome.save(self.path / ("best.genome" if seat == 1 else f"best-{seat}.genome"))

    def recover(self, run: Run, networks: list[Network]) -> Checkpoint | None:
        """Brings `run` to the newest sound checkpoint, and gives that, if there is any.

        Genomes of a network that equals one of `networks` get that very object.
        """
        faults: list[str] = []
        listed = self._checkpoints()
        for path in reversed(listed):
            try:
                checkpoint = self._read(path, run, networks)
            except archive.NewerFormatError:
                raise
            except FileNotFoundError:
                if self._checkpoints() == listed:
                    raise
                return self.recover(run, networks)  # The run goes on, and has replaced it.
            except ValueError as error:
                faults.append(str(error))
                continue
            if faults:
                message = f"{faults[0]}. Falling back to generation {checkpoint.generations}."
                warnings.warn(message, RuntimeWarning, stacklevel=3)
            return checkpoint
        if faults:
            raise ValueError(f"{self.path} has no sound checkpoint: {'; '.join(faults)}")
        return None

    def drop_later_files(self) -> None:
        """Forgets what came after the recovered checkpoint, since it is about to be done again."""
        kept, extent = self._sound
        for path in self._checkpoints():
            if path > kept[-1]:
                path.unlink()
        os.truncate(self._history, extent.size)

    def _read(self, path: Path, run: Run, known: list[Network]) -> Checkpoint:
        header, arrays = archive.read(path, "checkpoint")
        with archive.blamed(path, "checkpoint"):
            networks = [Network(**settings) for settings in header["networks"]]
            decoder = Decoder(
                arrays, [known[known.index(n)] if n in known else n for n in networks]
            )
            parts = {name: decoder.decode(part) for name, part in header["parts"].items()}
            extent = history.Extent(*(header["history"][name] for name in history.Extent._fields))
            ending = decoder.decode(header["ending"])
            run.records = history.read(self._history, extent)
            restore(run, parts["run"])
            restore(run.schedule, parts["schedule"])
        earlier = [other for other in self._checkpoints() if other < path]
        self._sound = [*earlier[-1:], path], extent
        return Checkpoint(extent.generations, run.records, parts, ending)

    def _checkpoints(self) -> list[Path]:
        return sorted(self.path.glob(f"checkpoint-{'[0-9]' * 9}.npz"))


def load(folder: archive.PathLike) -> Run:
    """The run in a folder, as of its last checkpoint. It may have ended or crashed, or go on.

    None of the code that made the run is needed, and nothing in the files is executed.
    `stop_reason` is `None` unless the run came to an end.
    """
    files = Folder(folder)
    description = files.description()
    if description is None:
        raise FileNotFoundError(f"{files.path} holds no run: it has no run.json")
    run = blank_run(description)
    checkpoint = files.recover(run, [])
    if checkpoint and checkpoint.ending:
        with archive.blamed(files.path, "checkpoint"):
            run.stop_reason = checkpoint.ending["stop_reason"]
            run.close_with(checkpoint.ending.get("validation", run.last("validation")))
            restore(run.schedule, checkpoint.ending.get("schedule", {}))
    return run


def run_parts(run: Run) -> dict[str, Any]:
    """The parts of a checkpoint that `load` needs."""
    return {"run": state_of(run), "schedule": state_of(run.schedule)}


def versions() -> dict[str, str]:
    """Of Python, and of those packages in use whose arithmetic may decide a run."""
    found = {"python": platform.python_version(), "processor": platform.machine()}
    for name in _PACKAGES:
        with suppress(KeyError):
            found[name] = str(sys.modules[name].__version__)
    return found
