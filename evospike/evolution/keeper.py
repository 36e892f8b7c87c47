"""Keeps a run in its folder: checks that it may go there, resumes it, and decides when to save."""

import copy
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

from evospike import archive
from evospike.algorithms import Algorithm
from evospike.checks import whole
from evospike.evaluators import BaseEvaluator
from evospike.evaluators.referee import declared_state
from evospike.runs import Run, describe, differences, exit_on_sigterm
from evospike.runs.encoding import Encoder
from evospike.runs.folder import Checkpoint, Folder, run_parts, versions
from evospike.state import restore, state_of

Resume = bool | Literal["changed_evaluator"]

_WORK_PER_SAVE = 100  # The run goes on for this many times as long as the last save took.
# A small run is first saved after one generation, and a large one by a guess at the disk's speed.
_SMALL, _BYTES_PER_SECOND = 2**22, 5e8


def stored_seed(folder: Folder, resume: Resume) -> int | None:
    """The seed of the run to resume, if any. Refuses a used folder that is not to be resumed."""
    if not resume and folder.is_used():
        raise FileExistsError(
            f"{folder.path} already holds a run; pass resume=True to continue it, or choose "
            "another folder"
        )
    description = folder.description()
    return description["seed"] if resume and description else None


class Keeper:
    """Holds a snapshot of the last whole generation, so that it can save at any moment."""

    def __init__(
        self,
        folder: Folder,
        run: Run,
        evaluator: BaseEvaluator,
        algorithms: list[Algorithm],
        save_every: int | None,
    ) -> None:
        self.folder, self.run, self.evaluator, self.algorithms = folder, run, evaluator, algorithms
        self._save_every = None if save_every is None else whole(save_every, "save_every")
        size = sum(4 * a.population_size * a.network.gene_count for a in algorithms)
        wait = 0 if size < _SMALL else _WORK_PER_SAVE * size / _BYTES_PER_SECOND
        self._due = time.perf_counter() + wait
        self._snapshot: Checkpoint | None = None
        self._saved: Checkpoint | None = None
        self._champions: object = None
        self._is_failing = False

    @contextmanager
    def keeping(self, resume: Resume, other_settings: dict[str, Any]) -> Iterator[None]:
        """Begins or resumes the run. However the block ends, the run is saved."""
        Encoder().encode(declared_state(self.evaluator), "evaluator")  # Fails now, not later.
        settings = self._settings() | describe(other_settings)
        self._check(resume, settings)  # A refused folder is not even locked.
        with self.folder.claimed(), exit_on_sigterm():
            stored = self._check(resume, settings)  # Another process may have come between.
            if not stored or not self._resume(stored) or resume == "changed_evaluator":
                self.folder.write_description(self.run, settings)
            try:
                yield
            except BaseException:
                self._save(is_last=True)
                raise

    @contextmanager
    def around_callbacks(self) -> Iterator[None]:
        """A generation is whole before its callbacks, unless they may set an evaluator's state."""
        if self.evaluator.state_attributes:
            yield
            self._note_generation()
        else:
            self._note_generation()
            yield

    def end(self) -> None:
        """Saves, with the reason for the end and the closing validation."""
        if self._snapshot is None:
            return
        ending: dict[str, Any] = {"stop_reason": self.run.stop_reason}
        if self._snapshot.generations == self.run.generations:
            ending.update(
                validation=self.run.last("validation"), schedule=state_of(self.run.schedule)
            )
        self._snapshot = replace(self._snapshot, ending=ending)
        self._save(is_last=True)

    def _note_generation(self) -> None:
        """Takes a snapshot, and saves it if a save is due."""
        parts = run_parts(self.run)
        parts["algorithms"] = [state_of(algorithm) for algorithm in self.algorithms]
        # Unlike evospike's own state, a user's may change in place.
        parts["evaluator"] = copy.deepcopy(declared_state(self.evaluator))
        self._snapshot = Checkpoint(self.run.generations, self.run.records, parts)
        if self._save_every:
            if self.run.generations % self._save_every == 0:
                self._save()
        elif time.perf_counter() >= self._due:
            self._save()

    def _save(self, is_last: bool = False) -> None:
        """A disk that fails costs a warning, never the run."""
        if self._snapshot is None or self._snapshot is self._saved:
            return
        began = time.perf_counter()
        try:
            self.folder.save(self._snapshot)
            self._saved, self._is_failing = self._snapshot, False
            if self._champions is not self.run.schedule.best_team:
                self.folder.save_champions(self.run)
                self._champions = self.run.schedule.best_team
        except OSError as error:
            if is_last or not self._is_failing:
                held = f"generation {self._saved.generations}" if self._saved else "the start"
                warnings.warn(
                    f"Could not save generation {self._snapshot.generations} in "
                    f"{self.folder.path}: {error}. The folder falls back to {held}"
                    + ("." if is_last else "; the run goes on, and will try again."),
                    RuntimeWarning,
                    stacklevel=2,
                )
            self._is_failing = True
        self._due = began + (time.perf_counter() - began) * _WORK_PER_SAVE

    def _settings(self) -> dict[str, Any]:
        settings = {
            "evaluator": self.evaluator,
            "network": [algorithm.network for algorithm in self.algorithms],
            "algorithm": self.algorithms[0],
            "schedule": self.run.schedule,
            "seed": self.run.seed,
            "start": [algorithm.founders for algorithm in self.algorithms],
        }
        return describe(settings)

    def _check(self, resume: Resume, settings: dict[str, Any]) -> dict[str, Any] | None:
        """Refuses a folder that holds another run. Gives its description if it holds this one."""
        stored_seed(self.folder, resume)
        description = self.folder.description()
        if description is None or not self.folder.is_used():
            return None
        stored = description["settings"]
        # Founders matter only in the first generation, so they need not be given again.
        ignored = {"start"} if not any(settings["start"]) else set()
        if resume == "changed_evaluator":
            ignored.add("evaluator")
        changes = differences(description["signs"], list(self.run.signs), "the direction")
        for name in (name for name in settings if name in stored and name not in ignored):
            changes += differences(stored[name], settings[name], name)
        if changes:
            remedy = "Undo the change, or choose another folder."
            if all(change.startswith("evaluator") for change in changes):
                remedy += (
                    " List attributes that change during a run in state_attributes. If you mean "
                    'to go on with this evaluator, pass resume="changed_evaluator".'
                )
            raise ValueError(
                f"cannot resume {self.folder.path}: {'; '.join(changes[:6])}. {remedy}"
            )
        return description

    def _resume(self, description: dict[str, Any]) -> bool:
        checkpoint = self.folder.recover(self.run, [a.network for a in self.algorithms])
        if checkpoint is None:
            return False
        with archive.blamed(self.folder.path, "checkpoint"):
            for algorithm, saved in zip(
                self.algorithms, checkpoint.parts["algorithms"], strict=True
            ):
                restore(algorithm, saved)
            for name, value in checkpoint.parts["evaluator"].items():
                if name in self.evaluator.state_attributes:
                    setattr(self.evaluator, name, copy.deepcopy(value))
            then = description["versions"]
        self.folder.drop_later_files()
        self._snapshot = self._saved = checkpoint
        if changes := [
            f"{name} was {then[name]} and is now {now}"
            for name, now in versions().items()
            if then.get(name, now) != now
        ]:
            message = f"{'; '.join(changes)}, so the resumed run may differ from an unbroken one."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return True
