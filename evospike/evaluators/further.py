"""The further keys of hooks' dicts, from one line-up's notes to a value for each genome."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from evospike.genomes.genome import Genome
from evospike.genomes.lineups import Lineups
from evospike.genomes.population import rows_in
from evospike.support.checks import Array, as_array

MEASURES, VIOLATION = "measures", "violation"
# The columns that a run makes itself, in its history and in `run.scores`.
_TAKEN = re.compile(
    r"generation|max|mean|min|validation|firing_rate|seconds|steps|diversity|feasible"
    r"|elites|elite_mean"
    r"|population|genome|score|(objective|measure)_\d+|population\d+_.*"
)
_FLOATS = frozenset({float, np.float32, np.float64})

Note = tuple[int, int, str, Any]  # A line-up's number, a seat, a name and its value.
Further = dict[str, Array]  # By name, a value for each genome. Its measures are a row.


class HookError(ValueError):
    """A hook returned something that breaks its contract.

    The message names the evaluator, the hook and the genome, and `lineup` holds the genomes that
    were being scored.
    """


def team_entries(result: Mapping[Any, Any], size: int) -> Iterator[tuple[int, str, Any]]:
    """Each member's place, with its further names and values."""
    for key, value in result.items():
        if not isinstance(key, str) or key in ("team_score", "individual_scores"):
            continue
        name = key.removeprefix("individual_")
        if name != key and _has_length(value, size):
            yield from ((place, name, own) for place, own in enumerate(value))
        elif name != key and name in (MEASURES, VIOLATION):
            raise HookError(f"{key} must list a value for each of {size} members, not {value!r}")
        elif not _has_length(result.get(f"individual_{key}"), size):
            yield from ((place, key, value) for place in range(size))


def match_entries(result: Mapping[Any, Any]) -> Iterator[tuple[int, str, Any]]:
    """Each rival's place, with its further names and values."""
    for key, value in result.items():
        if not isinstance(key, str) or key in ("genome1_score", "genome2_score"):
            continue
        if key.startswith(("genome1_", "genome2_")):
            yield int(key[6]) - 1, key[8:], value
        else:
            yield from ((n, key, value) for n in range(2) if f"genome{n + 1}_{key}" not in result)


def _has_length(value: Any, size: int) -> bool:
    is_listed = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    return is_listed and len(value) == size


def cleaned(name: str, value: Any) -> float | tuple[float, ...] | None:
    """A value as it is noted, or `None` for one that is the user's own affair, such as a text."""
    if name == MEASURES:
        if type(value) is np.ndarray and value.ndim == 1 and value.dtype.char in "fd":
            measures = tuple(value.tolist())
        elif type(value) in (list, tuple) and _FLOATS.issuperset(map(type, value)):
            measures = tuple(map(float, value))
        elif value is None or isinstance(value, str | Mapping):
            return None
        else:
            measures = _numbers(name, value)
        if not measures or not all(map(math.isfinite, measures)):
            raise HookError(f"measures must be one or more finite numbers, not {value!r}")
        return measures
    if name == VIOLATION:
        amounts = _numbers(name, value)
        if any(map(math.isnan, amounts)):
            raise HookError("violation is NaN; give 0 for a feasible genome, or how far off it is")
        return float(sum(amount for amount in amounts if amount > 0))
    if type(value) is float:
        return value
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    return float(value) if isinstance(value, Real) else None


def _numbers(name: str, value: Any) -> tuple[float, ...]:
    if type(value) is float:
        return (value,)
    with suppress(TypeError, ValueError):
        numbers = as_array(value, name)
        if numbers.ndim < 2 and numbers.dtype.kind in "biuf":
            return tuple(numbers.astype(float).ravel().tolist())
    raise HookError(f"{name} must be a number or a flat list of numbers, not {value!r}")


def complain(message: str, is_strict: bool) -> None:
    """A class's hooks have always been free to return any further keys, so they get a warning."""
    if is_strict:
        raise HookError(message)
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def comes_and_goes(name: str, evaluator: str, is_strict: bool) -> None:
    remedies = {MEASURES: "", VIOLATION: ", as 0 for a feasible genome"}
    remedy = remedies.get(name, ", as NaN where it has no value")
    message = f"{evaluator} gives {name!r} only now and then; give it every time{remedy}"
    complain(message, is_strict or name in remedies)


class Column(NamedTuple):
    """The notes of one name."""

    lineups: Array
    seats: Array
    values: Array


class Report(NamedTuple):
    """A table's notes. A row of -1 in `lineups` is a seat whose notes count for nobody."""

    lineups: Lineups
    columns: dict[str, Column]

    @classmethod
    def of(cls, lineups: Lineups, notes: list[Note], evaluator: str, is_strict: bool) -> "Report":
        """Checks what only a whole table can show."""
        by_name: dict[str, list[Note]] = {}
        for note in notes:
            by_name.setdefault(note[2], []).append(note)
        columns = {}
        for name, own in by_name.items():
            numbers, seats, _, values = zip(*own, strict=True)
            if name == MEASURES:
                check_lengths({len(value) for value in values}, evaluator)
            # A seat may have keys of its own, as a hunter has its catches.
            if len(set(zip(numbers, seats, strict=True))) < len(lineups) * len(set(seats)):
                comes_and_goes(name, evaluator, is_strict)
            if _TAKEN.fullmatch(name):
                kept = "" if is_strict else f" Until then its column is 'hook_{name}'."
                clash = f"{evaluator} gives {name!r}, which is a column of the run's own"
                complain(f"{clash}; rename the key.{kept}", is_strict)
                name = f"hook_{name}"
            columns[name] = Column(np.array(numbers), np.array(seats), np.array(values))
        return cls(lineups, columns)

    def violations(self) -> Array | None:
        """(line-ups, seats), if the hooks gave any."""
        if VIOLATION not in self.columns:
            return None
        (numbers, seats, values), shape = self.columns[VIOLATION], self.lineups.rows.shape
        means = _means(numbers * shape[1] + seats, values, math.prod(shape))
        return np.where(np.isnan(means), 0, means).reshape(shape)


def check_lengths(lengths: set[int], evaluator: str) -> None:
    if len(lengths) > 1:
        raise HookError(
            f"{evaluator} gives measures of the lengths {sorted(lengths)}; they need one length"
        )


def per_genome(reports: Sequence[Report], population: Sequence[Genome]) -> Further:
    """Each genome's means over the line-ups that count for it. NaN is left out of a mean."""
    found: dict[str, list[tuple[Array, Array]]] = {}
    for lineups, columns in reports:
        places = zip(lineups.seats, lineups.rows.T, strict=True)
        owners = np.column_stack(
            [np.append(rows_in(population, pool), -1)[rows] for pool, rows in places]
        )
        for name, (numbers, seats, values) in columns.items():
            members = owners[numbers, seats]
            if (is_ours := members >= 0).any():
                found.setdefault(name, []).append((members[is_ours], values[is_ours]))
    further, size = {}, len(population)
    for name, parts in found.items():
        members, values = map(np.concatenate, zip(*parts, strict=True))
        if name == MEASURES:
            further[name] = np.column_stack([_means(members, own, size) for own in values.T])
        else:
            further[name] = _means(members, values, size)
    if VIOLATION in further:  # A genome whose seats had no constraint breaks none.
        further[VIOLATION][np.isnan(further[VIOLATION])] = 0
    return further


def _means(places: Array, values: Array, size: int) -> Array:
    is_known = ~np.isnan(values)
    counts = np.bincount(places[is_known], minlength=size)
    return np.bincount(places[is_known], values[is_known], size) / np.where(counts, counts, np.nan)
