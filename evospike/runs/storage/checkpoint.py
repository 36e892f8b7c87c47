"""A checkpoint: all that a run needs to go on, in one file."""

import warnings
from array import array
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from evospike.evaluators.context import CaseSeed
from evospike.evaluators.hooks import Hook
from evospike.genomes.lineups import Lineups
from evospike.model.network import Network
from evospike.runs.run import COLUMNS
from evospike.runs.storage import history
from evospike.runs.storage.encoding import Decoder, Encoder
from evospike.search.diversity.archive import Archive
from evospike.support import files
from evospike.support.checks import Array

# By variable, the places in it that changed in place, and its value unless it was deleted.
# Nothing for a cache that no file can hold.
Values = dict[str, list[Any]]
Unfinished = Literal["callbacks", "rescoring"] | None


class Replay(NamedTuple):
    """Scores that the run was given, with all that is needed to ask for them again."""

    case_seed: CaseSeed
    state: Any  # The evaluator's, just before: a snapshot in a run, and `Values` in a file.
    hook: Hook
    lineups: Lineups
    scores: Array


@dataclass
class Checkpoint:
    """A run's state after a generation.

    Attributes:
        description: The seed, signs, settings and versions.
        records: The history, which may have grown since.
        parts: The state of the run, the schedule and the algorithms.
        ending: Why the run ended here, if it did, and what its closing validation gave. That
            validation is no part of a longer run.
        unfinished: What was still due after the generation.
        evaluator: Gives its state and the replays, from the objects that it holds by name.
        version: The format of the file that this was read from.
        later_columns: The rest of the history, which may have grown too.
    """

    description: dict[str, Any]
    generations: int
    records: "array[float]"
    parts: dict[str, Any]
    ending: dict[str, Any] | None = None
    unfinished: Unfinished = None
    evaluator: Callable[[Mapping[str, Any]], tuple[Values, list[Replay]]] = lambda _: ({}, [])
    version: int = files.FORMAT_VERSION
    later_columns: "dict[str, array[float]]" = field(default_factory=dict)

    @property
    def networks(self) -> list[Network]:
        """Each population's."""
        return [algorithm["network"] for algorithm in self.parts["algorithms"]]

    @property
    def archives(self) -> list[Archive | None]:
        """Each population's. A user's algorithm may have other state of that name."""
        held = (algorithm.get("archive") for algorithm in self.parts["algorithms"])
        return [own if isinstance(own, Archive) else None for own in held]

    def history(self, first: int = 0) -> dict[str, Array]:
        """Each column, for the generations after `first`."""
        width, last = len(COLUMNS), self.generations
        records = np.array(self.records[first * width : last * width]).reshape(-1, width)
        later = {name: np.array(own[first:last]) for name, own in self.later_columns.items()}
        return dict(zip(COLUMNS, records.T, strict=True)) | later

    def write(self, path: Path, objects: Mapping[str, Any]) -> None:
        encoder, (state, replays) = Encoder(objects), self.evaluator(objects)
        header = {
            "description": self.description,
            "history": encoder.encode(self.history()),
            "parts": {name: encoder.encode(part) for name, part in self.parts.items()},
            "ending": encoder.encode(self.ending),
            "unfinished": self.unfinished,
            "state": encoder.encode(state),
            "replays": encoder.encode([_listed(replay) for replay in replays]),
            "networks": [network.settings() for network in encoder.networks],
        }
        files.write(path, "checkpoint", header, encoder.arrays)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """A damaged, foreign or newer file raises `ValueError`."""
        header, arrays = files.read(path, "checkpoint")
        with files.blamed(path, "checkpoint"):
            networks = [Network(**settings) for settings in header["networks"]]
            decode = Decoder(arrays, networks).decode
            parts = {name: decode(part) for name, part in header["parts"].items()}
            if header["version"] == 1:
                return _from_format_1(path.parent, header, parts, decode(header["ending"]))
            columns = decode(header["history"])
            missing = np.full(len(columns["seconds"]), np.nan)
            table = np.column_stack([columns.get(name, missing) for name in COLUMNS])

            def evaluator(objects: Mapping[str, Any]) -> tuple[Values, list[Replay]]:
                own = Decoder(arrays, networks, objects).decode
                return own(header["state"]), [_replay(each) for each in own(header["replays"])]

            records, ending = array("d", table.tobytes()), decode(header["ending"])
            about = (header["description"], len(table), records, parts)
            later = {
                name: array("d", np.reshape(own, len(table)).tolist())
                for name, own in columns.items()
                if name not in COLUMNS
            }
            return cls(*about, ending, header["unfinished"], evaluator, later_columns=later)


def _listed(replay: Replay) -> list[Any]:
    case_seed, state, hook, lineups, scores = replay
    return [list(case_seed), state, hook, list(lineups.seats), lineups.rows, scores]


def _replay(listed: list[Any]) -> Replay:
    case_seed, state, hook, seats, rows, scores = listed
    return Replay(CaseSeed(*case_seed), state, hook, Lineups(seats, rows).take(...), scores)


def _from_format_1(
    folder: Path, header: dict[str, Any], parts: dict[str, Any], ending: dict[str, Any] | None
) -> Checkpoint:
    """Format 1 kept the settings in `run.json` alone, and the history in `history.csv` alone."""
    description = files.read_json(folder / "run.json", "run")
    generations = header["history"]["generations"]
    try:
        records = history.from_csv(folder / "history.csv", generations)
    except Exception as error:  # Whatever has become of the file, the rest of the run is sound.
        message = f"{folder / 'history.csv'} cannot be read ({error}), so the history is blank."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        records = array("d", [np.nan] * generations * len(COLUMNS))
    attributes = parts.pop("evaluator")
    state: Values = {f"evaluator.{name}": [[], value] for name, value in attributes.items()}
    replays = [] if state else list(_replays_in_format_1(description, generations, parts, ending))
    about = (description, generations, records, parts, ending)
    return Checkpoint(*about, evaluator=lambda _: (state, replays), version=1)


def _replays_in_format_1(
    description: dict[str, Any], generations: int, parts: dict[str, Any], ending: Any
) -> Iterator[Replay]:
    """It stored none, but for an evaluator without state some of its scores serve."""
    seed, kind = description["seed"], description["settings"]["schedule"]["class"]
    if kind == "Solo":
        ((population, scores),) = parts["run"]["scored"]
        case_seed, lineups = CaseSeed("training", seed, generations - 1), Lineups([population])
        yield Replay(case_seed, {}, "evaluate_team", lineups.take(...), scores[:, None])
    schedule = (ending or {}).get("schedule", parts["schedule"])
    if kind in ("Solo", "Teams") and schedule["best_team"]:
        lineups = Lineups.of([schedule["best_team"]]).take(...)
        scores = np.array([[schedule["best_scores"]]])
        yield Replay(CaseSeed("validation", seed), {}, "evaluate_team", lineups, scores)
