"""A study's folder: `study.json`, and a run's folder and a test for each cell."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from evospike.analysis.studies import locks
from evospike.analysis.studies.plan import Arm, Key, Pair
from evospike.runs.storage.description import Difference, describe, differences
from evospike.runs.storage.folder import Folder
from evospike.support import files

_FREE_TO_CHANGE = ("callbacks", "save_every")


class StudyFolder:
    def __init__(self, path: files.PathLike) -> None:
        self._as_run = Folder(path)
        self.path = self._as_run.path
        self.index_path = self.path / "study.json"

    def of_cell(self, key: Key) -> Path:
        return self.path / _name(key[:2]) / f"seed-{key[2]}"

    def seeds_begun(self, pair: Pair) -> set[int]:
        names = (path.name for path in (self.path / _name(pair)).glob("seed-*"))
        return {int(name[5:]) for name in names if re.fullmatch("seed-[0-9]+", name)}

    def check(
        self, arms: Mapping[Pair, Arm], resume: bool, is_shared: bool = False
    ) -> dict[str, Any]:
        """Refuses a folder that holds another study. Gives the arms that have begun here.

        While other jobs are at work, which `is_shared` says, all their arms count as begun.
        """
        if self._as_run.description_path.exists():
            raise FileExistsError(f"{self.path} holds a single run; choose another folder")
        used = {run.parent.name for run in self.path.glob("*/seed-*/") if Folder(run).is_used()}
        if (used or is_shared) and not resume:
            raise FileExistsError(
                f"{self.path} already holds a study; pass resume=True to continue it, or choose "
                "another folder"
            )
        if not (used or is_shared) or not self.index_path.exists():
            return {}  # Each cell also knows its own settings.
        index = files.read_json(self.index_path, "study")
        with files.blamed(self.index_path, "study"):
            stored = {name: a for name, a in index["arms"].items() if is_shared or name in used}
            changes = [
                f"in {pair[0]!r} on {pair[1]!r}, {change}"
                + (", and another job is at work" if is_shared else "")
                for pair, arm in arms.items()
                if _name(pair) in stored
                for change in _changes(stored[_name(pair)], arm, is_shared)
            ]
        if changes:
            raise refusal(self.path, changes)
        return stored

    @contextmanager
    def joined(
        self,
        arms: Mapping[Pair, Arm],
        seeds: list[int],
        labels: Mapping[str, list[str]],
        resume: bool,
    ) -> Iterator[None]:
        """Enters these arms in the index, and counts as a job at work until the block ends."""
        with ExitStack() as stack:
            with locks.turn(self.path):
                is_shared = locks.has_jobs(self.path)
                stored = self.check(arms, resume, is_shared)  # Others may have come between.
                entries = {}
                for pair, arm in arms.items():
                    theirs = stored.pop(_name(pair), {}).get("seeds", []) if is_shared else []
                    entries[_name(pair)] = {
                        "condition": pair[0],
                        "task": pair[1],
                        "seeds": list(dict.fromkeys([*theirs, *seeds])),
                        "settings": _settings(arm),
                        "evaluator": describe(arm.test.evaluator),
                        "opponent": arm.test.opponent_description,
                    }
                entries |= {name: arm for name, arm in stored.items() if name not in entries}
                files.write_json(self.index_path, "study", {"arms": entries, **labels})
                stack.enter_context(locks.presence(self.path))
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


def _changes(entry: dict[str, Any], arm: Arm, is_shared: bool) -> list[Difference]:
    """Jobs that work together must agree in everything, since each takes the others' cells."""
    stored = {name: value for name, value in entry["settings"].items() if name != "evaluator"}
    current = _settings(arm)
    before, now = stored.get("generations"), current.get("generations")
    if is_shared and "evaluator" in entry:
        stored |= {"evaluator": entry["evaluator"], "opponent": entry["opponent"]}
        current["evaluator"] = describe(arm.test.evaluator)
        current["opponent"] = arm.test.opponent_description
    elif before and now and now > before:  # Cells can go on, but not back.
        stored["generations"] = now
    return differences(stored, current)


def _name(pair: Pair) -> str:
    """Readable, legal on any system, and different for any two pairs of names."""
    words = "-".join(re.findall("[A-Za-z0-9]+", " ".join(pair)))[:60]
    return f"{words}-{hashlib.sha256(ascii(pair).encode()).hexdigest()[:8]}".lstrip("-")
