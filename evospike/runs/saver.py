"""Keeps a run in its folder: holds a checkpoint of the last whole generation, and saves it."""

import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from evospike.evaluators.scorer import Scorer
from evospike.evaluators.state.snapshots import EvaluatorState, Snapshot, changed
from evospike.runs.resuming import Scorers, StoredEvaluator, present_scores
from evospike.runs.run import Run
from evospike.runs.storage.checkpoint import Checkpoint, Replay, Unfinished, Values
from evospike.runs.storage.encoding import Encoder
from evospike.runs.storage.folder import Folder
from evospike.runs.storage.guards import exit_on_sigterm
from evospike.search import Algorithm
from evospike.support.settings import state_of
from evospike.support.variables import ABSENT

_WORK_PER_SAVE = 100  # The run goes on for this many times as long as the last save took.
# A small run is first saved after one generation, and a large one by a guess at the disk's speed.
_SMALL, _BYTES_PER_SECOND = 2**22, 5e8
_REPLAYED = 32  # The line-ups of each phase that a resume scores again.


class Saver:
    """Can save at any moment, since it notes each generation as that becomes whole.

    Attributes:
        snapshot: The evaluator's state at the checkpoint.
    """

    def __init__(
        self,
        folder: Folder,
        description: dict[str, Any],
        run: Run,
        algorithms: list[Algorithm],
        state: EvaluatorState,
        scorers: Scorers,
        save_every: int | None,
    ) -> None:
        self.folder, self.run, self.snapshot = folder, run, state.initial
        self._description, self._algorithms = description, algorithms
        self._state, self._scorers, self._save_every = state, scorers, save_every
        size = sum(4 * a.population_size * a.network.gene_count for a in algorithms)
        wait = 0 if size < _SMALL else _WORK_PER_SAVE * size / _BYTES_PER_SECOND
        self._due = time.perf_counter() + wait
        self._checkpoint: Checkpoint | None = None
        self._saved: Checkpoint | None = None
        self._replays: dict[str, Replay] = {}  # The newest of each phase.
        self._changed: set[str] = set()  # The variables that have ever changed.
        self._caches: set[str] = set()  # Those that no file can hold, and that change no score.
        self._caches_checked_at = (0, 0)
        self._champions: tuple[object, object] = (None, None)
        self._returned: tuple[int, object] | None = None  # A generation, and its champions.
        self._is_failing = False

    def resume(self, stored: StoredEvaluator, is_same_evaluator: bool) -> None:
        """Goes on from the folder's checkpoint. The run and the evaluator are there already."""
        checkpoint, self._changed = stored.checkpoint, stored.names
        self._replays = {each.case_seed.phase: each for each in stored.replays if is_same_evaluator}
        if self.folder.has_fallen_back:
            self._returned = checkpoint.generations, None
        elif checkpoint.ending:
            schedule = checkpoint.ending.get("schedule", checkpoint.parts["schedule"])
            self._returned = checkpoint.generations, schedule["best_team"]
        self.note(self._state.snapshot(), checkpoint.unfinished)
        self._saved = self._checkpoint

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Holds the folder. However the block ends, the run is saved."""
        with self.folder.claimed(), exit_on_sigterm():
            self.folder.write_description(self._description)
            try:
                yield
            except BaseException:
                self._save(is_last=True)
                raise

    def keep_replay(self, scorer: Scorer, before: Snapshot) -> None:
        """Keeps the first scores that `scorer` gave, starting from this state."""
        if scorer.first:
            self._changed.update(changed(self.snapshot, before))
            self._replays[scorer.case_seed.phase] = Replay(scorer.case_seed, before, *scorer.first)

    def note(self, snapshot: Snapshot, unfinished: Unfinished) -> None:
        """Takes the run as it stands for the checkpoint."""
        run = self.run
        parts = {"run": state_of(run), "schedule": state_of(run.schedule)}
        parts["algorithms"] = [state_of(algorithm) for algorithm in self._algorithms]  # type: ignore[assignment]
        checkpoint = Checkpoint(self._description, run.generations, run.records, parts)
        checkpoint.later_columns = dict(run.later_columns)
        self._hold(checkpoint, snapshot, unfinished)

    def amend(self, snapshot: Snapshot, unfinished: Unfinished) -> None:
        """Gives the checkpoint this state of the evaluator, and leaves the rest as it was."""
        self._hold(self._checkpoint, snapshot, unfinished)

    def _hold(self, base: Checkpoint | None, snapshot: Snapshot, unfinished: Unfinished) -> None:
        self._changed.update(changed(self.snapshot, snapshot))
        replays = list(self._replays.values())

        def evaluator(_: Mapping[str, Any]) -> tuple[Values, list[Replay]]:
            return self._values(snapshot), [self._shortened(replay) for replay in replays]

        checkpoint = base and replace(base, unfinished=unfinished, evaluator=evaluator)
        self._checkpoint, self.snapshot = checkpoint, snapshot  # Together, in case of Ctrl-C.

    def save_if_due(self) -> None:
        """A checkpoint that has been amended since it was saved is due at once."""
        generations = self.run.generations
        if self._save_every:
            is_due = generations % self._save_every == 0
        else:
            is_due = time.perf_counter() >= self._due
        if is_due or (self._saved and self._saved.generations == generations):
            self._check_unsavable()
            self._save()

    def end(self) -> None:
        """Saves, with the reason for the end and the closing validation."""
        if self._checkpoint is None:
            return
        run = self.run
        self.amend(self.snapshot, self._checkpoint.unfinished)  # For the last replay.
        ending: dict[str, Any] = {"stop_reason": run.stop_reason}
        if self._checkpoint.generations == run.generations:
            ending |= {"validation": run.last("validation"), "rescorings": run.rescorings}
            ending |= {"steps": run.last("steps"), "schedule": state_of(run.schedule)}
            if run.held_archives and run.held_archives != self._checkpoint.archives:
                ending["archives"] = run.held_archives
        self._checkpoint = replace(self._checkpoint, ending=ending)
        self._save(is_last=True)

    def _values(self, snapshot: Snapshot) -> Values:
        """The changed variables, as far as a file can hold them."""
        values: Values = {name: [] for name in sorted(self._changed)}
        for name, change in self._state.changes(snapshot, self._changed - self._caches).items():
            value = self._state.value(snapshot, name)
            if not self._why_unsavable(value):
                values[name] = [change.in_place] + ([] if value is ABSENT else [value])
        return values

    def _shortened(self, replay: Replay) -> Replay:
        state, lineups = self._values(replay.state), replay.lineups.take(slice(_REPLAYED))
        return replay._replace(state=state, lineups=lineups, scores=replay.scores[:_REPLAYED])

    def _why_unsavable(self, value: Any) -> TypeError | None:
        try:
            Encoder(self._state.objects).encode(None if value is ABSENT else value)
        except TypeError as error:
            return error
        return None

    def _check_unsavable(self) -> None:
        """Refuses state that no file can hold, unless it is a cache."""
        state, replays = self._state, [*self._replays.values()]
        # What changed no score may do so in validation, or later.
        if self._caches_checked_at != (age := (len(replays), self.run.generations.bit_length())):
            self._caches, self._caches_checked_at = set(), age
        replays = [each._replace(lineups=each.lineups.take(slice(_REPLAYED))) for each in replays]
        for name in sorted(self._changed - self._caches):
            if cause := self._why_unsavable(state.value(self.snapshot, name)):
                if state.changes_scores(
                    [name], state.initial, lambda: present_scores(replays, self._scorers)
                ):
                    self._checkpoint = self._saved
                    raise TypeError(
                        f"{state.label(name)} has changed and the scores depend on it, but "
                        f"{cause}. Keep such state in numbers, strings, arrays, genomes and the "
                        "usual collections of them; make tasks and functions before the run, for "
                        "a callback to choose among; or run without folder="
                    )
                self._caches.add(name)

    def _save(self, is_last: bool = False) -> None:
        """A disk that fails costs a warning, never the run."""
        if is_last:  # The same objects may resume, and what the run did to them is no new setting.
            self._changed.update(changed(self.snapshot, self._state.snapshot()))
        checkpoint, schedule = self._checkpoint, self.run.schedule
        if checkpoint is None or checkpoint is self._saved:
            return
        began = time.perf_counter()
        try:
            if self._returned and self._returned[1] != schedule.best_team:
                self.folder.keep_champions(self._returned[0])
                self._returned = None
            # An object goes by its first name, and one that has changed may mean another next time.
            objects = sorted(self._state.objects.items(), key=lambda item: item[0] in self._changed)
            self.folder.save(checkpoint, dict(objects))
            self._saved, self._is_failing = checkpoint, False
            if self._champions != (champions := (schedule.best_team, schedule.best_scores)):
                self.folder.save_champions(self.run)
                self._champions = champions
            self.folder.export_history(checkpoint)
        except OSError as error:
            if is_last or not self._is_failing:
                held = f"generation {self._saved.generations}" if self._saved else "the start"
                warnings.warn(
                    f"Could not save generation {checkpoint.generations} in "
                    f"{self.folder.path}: {error}. The folder falls back to {held}"
                    + ("." if is_last else "; the run goes on, and will try again."),
                    RuntimeWarning,
                    stacklevel=2,
                )
            self._is_failing = True
        self._due = began + (time.perf_counter() - began) * _WORK_PER_SAVE
