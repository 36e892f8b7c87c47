"""Finds samples that are copies of others, and tells them from those that repeat by chance.

In a small discrete table, the same row turns up again and again, in any split. Detailed samples,
such as measurements or images, do so only if their source has duplicates, which then show within
each split too.
"""

import math

import numpy as np

from evospike.support.checks import Array
from evospike.tasks.data.samples import Samples, Split

_FEWEST_DISTINCT, _MOST_EXAMINED = 20, 500  # To tell whether samples are detailed.
_TOLERATED = 0.01  # Published splits often share a stray sample, which moves no score by much.
_MOST_TWINS = 0.4  # Some tables of measurements repeat a third of their rows; oversampling, more.


def originals(split: Split) -> Array:
    """For each sample, the first row of which it is a copy, or else its own row."""
    _, firsts, groups = np.unique(
        _fingerprints(split, split.samples.store.dtype), return_index=True, return_inverse=True
    )
    rows = np.arange(len(groups))
    if len(firsts) == len(rows) or not _are_detailed(split.samples, firsts):
        return rows
    return np.where(_are_plain(split.samples, groups), rows, firsts[groups])


def refuse_overlap(main: Split, held: Split, main_name: str, held_name: str) -> None:
    """Raises `ValueError` if `held` has more of the samples of `main` than chance explains."""
    kinds = {main.samples.store.dtype, held.samples.store.dtype}
    # A copy stays a copy when it is rounded to float32.
    kind = np.float32 if np.dtype(np.float32) in kinds else np.result_type(*kinds)
    ours, theirs = _fingerprints(main, kind), _fingerprints(held, kind)
    shared = np.isin(theirs, ours)
    if not shared.any():
        return
    distinct, firsts, groups, counts = np.unique(
        ours, return_index=True, return_inverse=True, return_counts=True
    )
    # A new sample repeats one of `main` about as often as those repeat one another.
    repeats = counts[counts > 1].sum()
    if np.array_equal(np.sort(ours), np.sort(theirs)):
        allowed = 0.0
    elif _are_detailed(main.samples, firsts):
        plain = _are_plain(main.samples, groups, np.isin(ours, theirs) | (counts[groups] > 1))
        shared &= ~np.isin(theirs, ours[plain])
        repeats -= np.count_nonzero(plain & (counts[groups] > 1))
        allowed = _upper_bound(len(theirs) * _upper_bound(repeats) / len(ours))
        allowed = np.clip(allowed, _TOLERATED * len(theirs), _MOST_TWINS * len(theirs))
    else:
        allowed = _upper_bound(len(theirs) * (repeats + 4 * math.sqrt(2 * repeats) + 6) / len(ours))
    if shared.sum() > allowed:
        row = shared.argmax()
        raise ValueError(
            f"the {held_name} and {main_name} samples overlap: {shared.sum():,} of the "
            f"{len(theirs):,} in {held_name} are copies, as its sample {row} is of {main_name} "
            f"sample {firsts[distinct.searchsorted(theirs[row])]}, so its score would not be one "
            f"on unseen samples; drop them from one side, or pass a share such as {held_name}=0.2 "
            "(validation=0 validates on the training samples)"
        )


def _upper_bound(expected: float) -> float:
    """A count that chance hardly ever exceeds."""
    return expected + 4 * math.sqrt(expected)


def _fingerprints(split: Split, kind: np.typing.DTypeLike) -> Array:
    """A number for each sample and its target, which equal ones share within this process."""
    samples, found = split.samples, []
    is_real, target_kind = np.dtype(kind).kind != "c", np.float32 if kind is np.float32 else float
    for block in samples.blocks():
        frames = samples.joined(block)
        with np.errstate(over="ignore"):
            frames = (frames.real if is_real else frames).astype(kind, copy=False)
            labels = [np.asarray(own, target_kind).tobytes() for own in split.targets[block]]
        content = frames.tobytes()
        ends = (samples.lengths[block].cumsum() * frames[0].nbytes).tolist()
        found += [
            hash((content[start:end], label))
            for start, end, label in zip([0, *ends], ends, labels, strict=False)
        ]
    return np.array(found)


def _are_detailed(samples: Samples, distinct: Array) -> bool:
    """Whether half of a sample's values, either half, already tell it from nearly all others."""
    if len(distinct) < max(_FEWEST_DISTINCT, len(samples) / 4):
        return False
    rows = np.sort(distinct)[:: -(-len(distinct) // _MOST_EXAMINED)]
    for half in (0, 1):
        seen = {hash(samples.joined(row).ravel()[half::2].tobytes()) for row in rows[:, None]}
        if len(seen) < 0.99 * len(rows):
            return False
    return True


def _are_plain(samples: Samples, groups: Array, suspects: Array | None = None) -> Array:
    """The samples that repeat by nature even among detailed ones: blank or very common ones."""
    counts = np.bincount(groups)[groups]
    plain = counts >= max(10, len(groups) / 50)
    for row in np.flatnonzero(~plain & (counts > 1 if suspects is None else suspects)):
        plain[row] = not samples.joined(slice(row, row + 1)).any()
    return plain
