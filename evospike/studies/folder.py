"""A study's folder: `study.json`, and a run's folder for each cell."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evospike import archive
from evospike.runs import describe, differences, locked
from evospike.runs.folder import Folder
from evospike.studies.plan import Arm, Key, Pair

_FREE_TO_CHANGE = ("callbacks", "save_every")


class StudyFolder:
    def __init__(self, path: archive.PathLike) -> None:
        self._as_run = Folder(path)
        self.path = self._as_run.path
        self._index = self.path / "study.json"

    def of_cell(self, key: Key) -> Path:
        return self.path / _name(key[:2]) / f"seed-{key[2]}"

    @contextmanager
    def claimed(self, arms: Mapping[Pair, Arm], resume: bool) -> Iterator[None]:
        """Holds the folder for these arms. One that holds another study is refused, untouched."""
        ours = {
            _name(pair): {"condition": pair[0], "task": pair[1], "settings": _settings(arm)}
            for pair, arm in arms.items()
        }
        self._stored(ours, resume)
        with locked(self.path):
            stored = self._stored(ours, resume)  # Another process may have come between.
            archive.write_json(self._index, "study", {"arms": stored | ours})
            yield

    def _stored(self, ours: dict[str, Any], resume: bool) -> dict[str, Any]:
        """The arms that have made progress here, which ours must agree with."""
        if self._as_run.description_path.exists():
            raise FileExistsError(f"{self.path} holds a single run; choose another folder")
        used = {run.parent.name for run in self.path.glob("*/seed-*/") if Folder(run).is_used()}
        if not used:
            return {}
        if not resume:
            raise FileExistsError(
                f"{self.path} already holds a study; pass resume=True to continue it, or choose "
                "another folder"
            )
        index = archive.read_json(self._index, "study")
        with archive.blamed(self._index, "study"):
            stored = {name: arm for name, arm in index["arms"].items() if name in used}
            changes = [
                f"in {arm['condition']!r} on {arm['task']!r}, {change}"
                for name, arm in ours.items()
                if name in stored
                for change in _changes(stored[name]["settings"], arm["settings"])
            ]
        if changes:
            raise ValueError(
                f"cannot resume {self.path}: {'; '.join(changes[:4])}. Undo the change, give the "
                "condition a new name, or choose another folder"
            )
        return stored


def _settings(arm: Arm) -> dict[str, Any]:
    fixed = {name: value for name, value in arm.settings.items() if name not in _FREE_TO_CHANGE}
    return describe({"evaluator": arm.exam.evaluator, **fixed})


def _changes(stored: dict[str, Any], current: dict[str, Any]) -> list[str]:
    before, now = stored.get("generations"), current.get("generations")
    if before and now and now > before:  # Cells can go on, but not back.
        stored = stored | {"generations": now}
    return differences(stored, current)


def _name(pair: Pair) -> str:
    """Readable, legal on any system, and different for any two pairs of names."""
    words = "-".join(re.findall("[A-Za-z0-9]+", " ".join(pair)))[:60]
    return f"{words}-{hashlib.sha256(ascii(pair).encode()).hexdigest()[:8]}".lstrip("-")
