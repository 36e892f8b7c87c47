"""Sequences with a target for each step: reading those targets, splitting in time, and excerpts.

A split holds such targets as a row of objects, with an array (steps, ...) for each sample. A step
that is not scored holds NaN, or `NO_LABEL` where targets are whole numbers.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from evospike.support.checks import Array, Floats, as_array, read_only
from evospike.tasks.data.labels import is_missing
from evospike.tasks.data.samples import Samples, Split, column_order
from evospike.tasks.tables import columns_of
from evospike.tasks.task import Phase

NO_LABEL = -1
FEWEST_TO_HOLD_OUT = 10  # Of fewer sequences, the end of each is held out instead.

_LONGEST_UNCUT, _EXCERPT = 1000, 192  # In steps.
_VALUES_IN_CACHE, _FEWEST_GENOMES = 2**17, 16  # That are rewarded at once.


class ScoredSteps(NamedTuple):
    """The scored steps of some samples, one sample after another."""

    places: Array  # In an array (steps, samples) that has been flattened.
    targets: Array
    counts: Array  # For each sample.


def has_step_targets(samples: Samples, y: Any) -> bool:
    """Whether `y` has a target for each step of these samples, and not one for each sample.

    Raises:
        ValueError: If it can be read in both ways.
    """
    lengths = samples.lengths
    rows = _rows(y, lengths) if lengths.max() > 1 else None
    if rows is None or not len(rows) or _steps_in(rows[0]) is None:
        return False
    if len(getattr(rows[0], "shape", ())) > 1:
        return True
    if (counts := [*map(_steps_in, rows)]) != lengths.tolist():
        # Ragged fractions are no labels, and no table. They get an error about their steps.
        return (
            len(set(counts)) > 1 and as_array(rows[0], "y").dtype.kind == "f" and len(rows[0]) > 0
        )
    is_nested = _steps_in(next(iter(rows[0]))) is not None
    if is_nested or len(rows) == 1 or lengths.min() < lengths.max():
        return True
    if is_missing(as_array(rows, "y")).any():
        return True
    raise ValueError(
        f"y is ambiguous: it has {lengths[0]} columns, and x has as many steps; pass "
        'answer="each" for a target at each step, or answer="mean" for several targets a sample'
    )


def end_to_end(y: Any, samples: Samples) -> Any:
    """The targets of all steps, in a form that the targets of a table's rows might have."""
    rows, lengths = _rows(y, samples.lengths), samples.lengths.tolist()
    if samples.is_table:
        raise ValueError(
            'answer="each" needs sequences (samples, steps, features), but x is a table; pass a '
            "single series (steps, features) as x[None]"
        )
    if rows is None or len(rows) != len(lengths):
        found = "no row for each" if rows is None else len(rows)
        raise ValueError(f"x has {len(lengths)} samples, but y has {found}; samples come first")
    for number, (row, length) in enumerate(zip(rows, lengths, strict=True)):
        if (count := _steps_in(row)) != length:
            raise ValueError(
                f"sample {number} has {length} steps in x, but {count or 'one target'} in y; give "
                "y as (samples, steps) or (samples, steps, targets), with NaN for unscored steps"
            )
    if all(isinstance(row, list | tuple) for row in rows):
        return [target for row in rows for target in row]
    if all(tables := [columns_of(row) for row in rows]):
        return _joined_by_name(tables)  # type: ignore[arg-type]
    arrays = [as_array(row, "y") for row in rows]
    if len({array.shape[1:] for array in arrays}) > 1:
        raise ValueError("the samples of y differ in their number of targets a step")
    return np.concatenate(arrays)


def by_sample(values: Array, lengths: Array) -> Array:
    """The values of all steps, as a row of objects with a read-only array for each sample."""
    return _objects(np.split(values, lengths.cumsum()[:-1]))


def is_scored(targets: Array) -> Array:
    """For each step of (steps, ...)."""
    is_given = targets == targets if targets.dtype.kind == "f" else targets != NO_LABEL
    return is_given.reshape(len(targets), -1).any(axis=1)


def scored_targets(targets: Array) -> Array:
    """The targets of all samples, or of all their scored steps, end to end."""
    return scored_steps(targets).targets


def scored_steps(targets: Array) -> ScoredSteps:
    """A sample with a single target counts as one step."""
    if targets.dtype != object:
        return ScoredSteps(np.arange(len(targets)), targets, np.ones(len(targets), np.int64))
    lengths = np.fromiter(map(len, targets), np.int64, len(targets))
    joined = np.concatenate(list(targets))
    scored = np.flatnonzero(is_scored(joined))
    samples = np.arange(len(targets)).repeat(lengths)[scored]
    steps = scored - (lengths.cumsum() - lengths)[samples]
    counts = np.bincount(samples, minlength=len(targets))
    return ScoredSteps(steps * len(targets) + samples, joined[scored], counts)


def summed_losses(
    rewards_of: Callable[[Floats, Array], Array], outputs: Floats, scored: ScoredSteps
) -> Array:
    """1 minus the reward, summed over each run of `scored.counts` steps: (genomes, runs).

    Args:
        rewards_of: Gives (genomes, steps), for outputs (genomes, steps, outputs) and targets.
        outputs: (genomes, steps, samples, outputs).
    """
    outputs = outputs.reshape(len(outputs), -1, outputs.shape[-1])
    losses, are_scored = np.zeros((len(outputs), len(scored.counts))), scored.counts > 0
    starts = (scored.counts.cumsum() - scored.counts)[are_scored]
    size = max(_FEWEST_GENOMES, _VALUES_IN_CACHE // (1 + len(scored.places) * outputs.shape[-1]))
    for first in range(0, len(outputs) if len(starts) else 0, size):
        some = slice(first, first + size)
        rewards = rewards_of(outputs[some].take(scored.places, axis=1), scored.targets)
        losses[some, are_scored] = np.add.reduceat(1 - rewards, starts, axis=1)
    return losses


def split_in_time(main: Split, shares: Mapping[Phase, float]) -> dict[Phase, Split] | None:
    """Holds out the last scored steps of each sequence; `None` if there are too few for that.

    A held-out part begins where its sequence does, and its earlier steps are not scored. So it
    meets a brain in the state in which `predict` on the whole sequence would.
    """
    spans: dict[Phase, list[tuple[int, ...]]] = {phase: [] for phase in (*shares, "training")}
    for row, targets in enumerate(main.targets):
        left, stop = np.flatnonzero(is_scored(targets)), len(targets)
        counts = {phase: round(share * len(left)) for phase, share in shares.items()}
        for phase, count in counts.items():
            if 0 < count < len(left):
                spans[phase].append((row, 0, left[-count], stop))
                left, stop = left[:-count], left[-count]
        spans["training"].append((row, 0, 0, stop))
    return {p: _cut(main, own) for p, own in spans.items()} if all(spans.values()) else None


def default_excerpt(main: Split) -> int | None:
    """Targets that are few and far between may depend on what came long before, and stay uncut."""
    lengths = main.samples.lengths
    is_dense = 2 * len(scored_targets(main.targets)) >= lengths.sum()
    return _EXCERPT if lengths.max() > _LONGEST_UNCUT and is_dense else None


def excerpts(split: Split, length: int) -> Split:
    """The sequences in overlapping parts of at most `length` steps, which score each step once.

    A brain starts each part from rest, so the first third of a part only warms it up.
    """
    warm_up, spans = length // 3, []
    for row, targets in enumerate(split.targets):
        scored = is_scored(targets)
        for first in range(0, max(len(targets) - warm_up, 1), length - warm_up):
            scored_from, stop = first and first + warm_up, min(first + length, len(targets))
            if scored[scored_from:stop].any():
                spans.append((row, first, scored_from, stop))
    return _cut(split, spans)


def _cut(split: Split, spans: Sequence[tuple[int, ...]]) -> Split:
    """Each span has a sample's row, the first step, the first scored step and the stop."""
    targets = []
    for row, first, scored_from, stop in spans:
        own = split.targets[row][first:stop].copy()
        own[: scored_from - first] = np.nan if own.dtype.kind == "f" else NO_LABEL
        targets.append(own)
    rows, firsts, _, stops = np.array(spans).T
    return Split(split.samples.cut(rows, firsts, stops), _objects(targets))


def _rows(y: Any, lengths: Array) -> Any:
    """What `y` holds for each sample. For a single sample, that may be `y` itself."""
    if len(lengths) == 1 and _steps_in(y) == lengths[0] > 1:
        return [y]
    if isinstance(y, list | tuple):
        return y
    array = as_array(None if isinstance(y, Mapping) else y, "y")
    return array if array.ndim else None


def _steps_in(row: Any) -> int | None:
    """The length of a list or an array. Anything else is a single target."""
    if isinstance(row, list | tuple):
        return len(row)
    return row.shape[0] if len(getattr(row, "shape", ())) else None


def _joined_by_name(tables: list[list[tuple[Any, Any]]]) -> dict[Any, Array]:
    names, parts = [name for name, _ in tables[0]], []
    for table in tables:
        order = column_order([str(name) for name, _ in table], [*map(str, names)], "y")
        parts.append([as_array(table[place][1], "y") for place in order])
    return dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))


def _objects(arrays: Sequence[Array]) -> Array:
    return read_only(np.fromiter(map(read_only, arrays), object, len(arrays)))
