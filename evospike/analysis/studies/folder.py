"""A study's folder: `study.json`, and a run's folder for each cell."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from evospike.analysis.studies.plan import Arm, Key, Pair
from evospike.runs.storage.description import Difference, describe, differences
from evospike.runs.storage.folder import Folder
from evospike.runs.storage.guards import locked
from evospike.support import files

_FREE_TO_CHANGE = ("callbacks", "save_every")


class StudyFolder:
    def __init__(self, path: files.PathLike) -> None:
        self._as_run = Folder(path)
        self.path = self._as_run.path
        self._index = self.path / "study.json"

    def of_cell(self, key: Key) -> Path:
        return self.path / _name(key[:2]) / f"seed-{key[2]}"

    def check(self, arms: Mapping[Pair, Arm], resume: bool) -> dict[str, Any]:
        """Refuses a folder that holds another study. Gives the arms that have begun here."""
        if self._as_run.description_path.exists():
            raise FileExistsError(f"{self.path} holds a single run; choose another folder")
        used = {run.parent.name for run in self.path.glob("*/seed-*/") if Folder(run).is_used()}
        if used and not resume:
            raise FileExistsError(
                f"{self.path} already holds a study; pass resume=True to continue it, or choose "
                "another folder"
            )
        if not used or not self._index.exists():  # Each cell also knows its own settings.
            return {}
        index = files.read_json(self._index, "study")
        with files.blamed(self._index, "study"):
            stored = {name: arm for name, arm in index["arms"].items() if name in used}
            changes = [
                f"in {pair[0]!r} on {pair[1]!r}, {change}"
                for pair, arm in arms.items()
                if _name(pair) in stored
                for change in _changes(stored[_name(pair)]["settings"], _settings(arm))
            ]
        if changes:
            raise refusal(self.path, changes)
        return stored

    @contextmanager
    def claimed(self, arms: Mapping[Pair, Arm], resume: bool) -> Iterator[None]:
        """Holds the folder for these arms."""
        with locked(self.path):
            stored = self.check(arms, resume)  # Another process may have come between.
            for pair, arm in arms.items():
                stored[_name(pair)] = {
                    "condition": pair[0],
                    "task": pair[1],
                    "settings": _settings(arm),
                }
            files.write_json(self._index, "study", {"arms": stored})
            yield


def refusal(folder: Path, changes: list[str]) -> ValueError:
    return ValueError(
        f"cannot resume {folder}: {'; '.join(changes[:4])}. Undo the change, give the condition a "
        "new name, or choose another folder"
    )


def _settings(arm: Arm) -> dict[str, Any]:
    """Without the evaluator, which each cell checks by its scores."""
    fixed = {name: value for name, value in arm.settings.items() if name not in _FREE_TO_CHANGE}
    if fixed.get("stop") is not None:  # No cell stores these, so even a default must stay the same.
        stop = fixed["stop"]
        fixed["stop"] = [*map(replace, stop)] if isinstance(stop, Iterable) else replace(stop)
    return describe(fixed)


def _changes(stored: dict[str, Any], current: dict[str, Any]) -> list[Difference]:
    stored = {name: value for name, value in stored.items() if name != "evaluator"}
    before, now = stored.get("generations"), current.get("generations")
    if before and now and now > before:  # Cells can go on, but not back.
        stored["generations"] = now
    return differences(stored, current)


def _name(pair: Pair) -> str:
    """Readable, legal on any system, and different for any two pairs of names."""
    words = "-".join(re.findall("[A-Za-z0-9]+", " ".join(pair)))[:60]
    return f"{words}-{hashlib.sha256(ascii(pair).encode()).hexdigest()[:8]}".lstrip("-")
