"""Checks that a script is the one whose run a folder holds, and brings its evaluator there."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evospike import search
from evospike.evaluators import BaseEvaluator
from evospike.evaluators.context import CaseSeed
from evospike.evaluators.scorer import Scorer, signs_of
from evospike.evaluators.state.callbacks import PREFIX
from evospike.evaluators.state.copies import is_explored
from evospike.evaluators.state.snapshots import Change, EvaluatorState, Snapshot
from evospike.model.network import Network
from evospike.runs.storage.checkpoint import Checkpoint, Replay, Values
from evospike.runs.storage.description import DIGEST, Difference, as_stored, describe, differences
from evospike.runs.storage.folder import versions
from evospike.search import Algorithm
from evospike.support.checks import Array
from evospike.support.variables import ABSENT

Scorers = Callable[[CaseSeed], Scorer]

_ROUNDING = 1e-5  # A hook's own sums may depend on its number of threads.
_OTHER_ARITHMETIC = 2e-3  # Under other versions. Where a spike flips, a score differs by far more.


class ResumeError(ValueError):
    """The folder holds another run than the script describes."""

    def __init__(self, folder: Path, causes: Iterable[object], is_evaluator: bool = False) -> None:
        self.causes = "; ".join(list(map(str, causes))[:6])
        accept = ' To go on with this evaluator, pass resume="changed_evaluator".' * is_evaluator
        remedy = f"Undo the change, or choose another folder.{accept}"
        super().__init__(f"cannot resume {folder}: {self.causes}. {remedy}")


def take_stored_defaults(evaluator: BaseEvaluator, checkpoint: Checkpoint) -> None:
    """Gives the task its stored value for each setting that the script left out."""
    stored = checkpoint.description["settings"]["evaluator"].get("task")
    if evaluator.task is not None and stored and stored["class"] == type(evaluator.task).__name__:
        evaluator.task.resume_with(stored)


@dataclass
class StoredEvaluator:
    """The evaluator of a checkpoint, beside the script's.

    Attributes:
        snapshot: The stored state, for the script's evaluator.
        names: The variables that the run has changed.
        replays: With their states as snapshots.
        is_exact: After `check`, whether the evaluator gave all stored scores bit for bit.
    """

    folder: Path
    checkpoint: Checkpoint
    state: EvaluatorState
    scorers: Scorers

    def __post_init__(self) -> None:
        try:
            values, replays = self.checkpoint.evaluator(self.state.objects)
        except KeyError as error:
            raise ResumeError(
                self.folder, [f"its state refers to {error}, which is gone"]
            ) from None
        self.names = {name for name in values if self.state.has(name)}
        self._unsaved = sorted(name for name in self.names if not values[name])
        self.snapshot = self._snapshot(values)
        self.replays = [each._replace(state=self._snapshot(each.state)) for each in replays]
        self.is_exact = False

    def check(self) -> None:
        """Raises `ResumeError` if the settings differ, or the stored scores are not given again."""
        description = self.checkpoint.description
        stored, evaluator = description["settings"]["evaluator"], self.state.evaluator
        check_directions(self.folder, description, evaluator)
        found = differences(stored, describe(evaluator), "evaluator")
        if found := [difference for difference in found if self._counts(difference)]:
            raise ResumeError(self.folder, found, is_evaluator=True)
        changed = changed_versions(description)
        self.is_exact = bool(self.replays)
        for place, replay in enumerate(self.replays):
            scores = replayed(replay, self.state, self.scorers)
            self.replays[place] = replay._replace(scores=scores)  # Under these versions.
            self.is_exact &= np.array_equal(scores, replay.scores)
            if _agree(scores, replay.scores, strictly=not changed.keys() - {"python"}):
                continue
            if not np.array_equal(scores, replayed(replay, self.state, self.scorers)):
                self._warn_unchecked()
                return
            raise ResumeError(self.folder, [self._mismatch(replay, scores)], is_evaluator=True)

    def restore(self) -> None:
        """Brings the script's evaluator to the stored state."""
        self.state.refuse_generators()
        if lost := [name for name in self._unsaved if name.startswith(PREFIX)]:
            message = f"No file could hold {', '.join(lost)}, so the callback goes on without it."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        self.state.restore_but_logs(
            self.snapshot, lambda: present_scores(self.replays, self.scorers)
        )

    def _snapshot(self, values: Values) -> Snapshot:
        changes = {}
        for name in filter(self.state.has, filter(values.get, values)):
            in_place, *value = values[name]
            data, held, _ = self.state.copy(value[0] if value else ABSENT)
            changes[name] = Change(data, held, in_place)
        return self.state.with_changes(self.state.initial, changes)

    def _counts(self, difference: Difference) -> bool:
        """State is no setting, and format 1 took its digests of data in another form."""
        if self.checkpoint.version == 1 and DIGEST in str(difference.stored):
            return False
        paths = {name.replace(".__class__", "").partition("[")[0] for name in self.names}
        paths = {re.split(r"\._(?:parameters|modules)", path)[0] for path in paths}  # In torch.
        name = f"{difference.name}."
        return not any(name.startswith((f"{path}.", f"{path}[")) for path in paths)

    def _warn_unchecked(self) -> None:
        unseen = [name for name, thing in self.state.objects.items() if not is_explored(thing)]
        names = ", ".join(map(self.state.label, unseen[:4]))
        warnings.warn(
            f"{type(self.state.evaluator).__name__} does not repeat its scores, so nothing shows "
            "that it still scores as it did. The champion is scored again."
            + (f" Any state in {names} has not been carried over." if names else ""),
            RuntimeWarning,
            stacklevel=2,
        )

    def _mismatch(self, replay: Replay, scores: Array) -> str:
        signs = signs_of(self.state.evaluator)
        then, now = (replay.scores * signs).ravel(), (scores * signs).ravel()
        at = np.abs(np.nan_to_num(then / 2) - np.nan_to_num(now / 2)).argmax()
        return (
            f"{type(self.state.evaluator).__name__} no longer gives the stored scores: a genome "
            f"that scored {then[at]:.8g} in {replay.case_seed.phase} now scores {now[at]:.8g}, so "
            "its code, its data or a variable that it reads has changed"
        )


def check_directions(folder: Path, description: dict[str, Any], evaluator: BaseEvaluator) -> None:
    if found := differences(description["signs"], signs_of(evaluator).tolist(), "the direction"):
        raise ResumeError(folder, found)


def stored_algorithms(given: Any, checkpoint: Checkpoint) -> Any:
    """The script's algorithm or algorithms, with the stored settings that they left out."""
    stored = checkpoint.description["settings"]["algorithm"]
    if not isinstance(given, list | tuple) and not isinstance(stored, list):
        return as_stored(given, stored, search)
    stored, listed = _for_each(stored, checkpoint), _for_each(given, checkpoint)
    if len(listed) != len(stored):
        return given  # That is refused later, with the cause.
    return [as_stored(*pair, search) for pair in zip(listed, stored, strict=True)]


def _for_each(value: Any, checkpoint: Checkpoint) -> list[Any]:
    """One value for all populations, or one for each, as a list."""
    return list(value) if isinstance(value, list | tuple) else [value] * len(checkpoint.networks)


def check_settings(folder: Path, checkpoint: Checkpoint, settings: dict[str, Any]) -> None:
    """Of all but the evaluator and the networks."""
    stored = dict(checkpoint.description["settings"])
    if list in (type(stored["algorithm"]), type(settings["algorithm"])):
        stored["algorithm"] = _for_each(stored["algorithm"], checkpoint)
        settings["algorithm"] = _for_each(settings["algorithm"], checkpoint)
    if not any(settings["start"]):  # Founders matter only at first, and need not be given again.
        settings["start"] = stored["start"]
    names = [name for name in settings if name not in ("evaluator", "network")]
    if found := [d for name in names for d in differences(stored[name], settings[name], name)]:
        raise ResumeError(folder, found)


def check_networks(
    folder: Path, stored: Sequence[Network], algorithms: Sequence[Algorithm], given: Any
) -> None:
    """A scaling that the task filled in is the stored one, and so is all of an interface's data."""
    chosen = given if isinstance(given, list | tuple) else [given] * len(stored)
    found = []
    for then, algorithm, own in zip(stored, algorithms, chosen, strict=True):
        theirs, ours = describe(then.settings()), describe(algorithm.network.settings())
        if own is None or (own.input_offset is None and own.input_scale is None):
            ours |= {name: theirs[name] for name in ("input_offset", "input_scale")}
        ours["interface"] = theirs["interface"] | {
            name: value for name, value in ours["interface"].items() if name in ("ticks", "steps")
        }
        found += differences(theirs, ours, "network")
    if found:
        raise ResumeError(folder, found)


def replayed(replay: Replay, state: EvaluatorState, scorers: Scorers) -> Array:
    """What the evaluator gives for a replay's line-ups, in the state of that time."""
    with state.restored():
        state.restore(replay.state)
        scores = _scores(replay, scorers)
    return scores[:, : replay.scores.shape[1]]


def _scores(replay: Replay, scorers: Scorers) -> Array:
    scorer = scorers(replay.case_seed)
    return scorer.with_violations(scorer.score(replay.hook, replay.lineups), replay.lineups)


def present_scores(replays: Sequence[Replay], scorers: Scorers) -> list[Any]:
    """What the evaluator gives for the replays' line-ups, in its present state."""
    return [_scores(each, scorers).tolist() for each in replays]


def changed_versions(description: dict[str, Any]) -> dict[str, str]:
    then = description["versions"]
    return {
        name: f"{name} was {then[name]} and is now {now}"
        for name, now in versions().items()
        if then.get(name, now) != now
    }


def warn_of_versions(description: dict[str, Any]) -> None:
    if changed := changed_versions(description):
        message = "; ".join(changed.values())
        message += ", so the resumed run may differ from an unbroken one."
        warnings.warn(message, RuntimeWarning, stacklevel=2)


def _agree(scores: Array, stored: Array, strictly: bool) -> bool:
    size = np.abs(np.where(np.isfinite(stored), stored, 0)).mean(axis=0)
    if strictly:
        return bool(np.isclose(scores, stored, _ROUNDING, _ROUNDING * size).all())
    close = np.isclose(scores, stored, _OTHER_ARITHMETIC, _OTHER_ARITHMETIC * size)
    return bool((close.mean(axis=0) >= 0.25).all())
