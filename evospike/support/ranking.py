"""From scores to ranks, and from ranks to MRR, hits and AMRI."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from evospike.support.checks import Array, as_array

_HITS = re.compile(r"hit_at_([1-9][0-9]*)")
_BLOCK = 2**15  # Ranks that stay in the cache from their checks to their sums.


def ranks_from_scores(positive: Any, negatives: Any, keep: Any = None) -> Array:
    """Ranks the score of each true edge among the scores of its negatives.

    Args:
        positive: The raw scores of the true edges, of any shape. Higher is better.
        negatives: Scores of that shape with a last axis of negatives, or one row that all positives
            share.
        keep: Booleans that broadcast to `negatives`. Those marked false are filtered out.

    Returns:
        The mid-ranks, in the shape of `positive`. Each is 1, plus the negatives above it, plus half
        of those equal to it.

    Raises:
        TypeError: If the scores are not real numbers.
        ValueError: If a score is NaN, or the shapes do not fit.
    """
    positive, negatives = _scores(positive, "positive"), _scores(negatives, "negatives")
    if not negatives.ndim or (negatives.ndim > 1 and negatives.shape[:-1] != positive.shape):
        raise ValueError(
            f"negatives must have the shape of positive, {positive.shape}, and one more axis, "
            f"not {negatives.shape}"
        )
    above, equal = negatives > positive[..., None], negatives == positive[..., None]
    if keep is not None:
        keep = as_array(keep, "keep").astype(bool, copy=False)
        above &= keep
        equal &= keep
    return 1 + np.count_nonzero(above, axis=-1) + np.count_nonzero(equal, axis=-1) / 2


def checked_metrics(names: str | Iterable[str]) -> list[str]:
    """Distinct names, each `"mrr"`, `"amri"` or `"hit_at_K"`."""
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in ("mrr", "amri") and not _HITS.fullmatch(str(name)):
            raise ValueError(
                f'unknown metric {name!r}; use "mrr", "amri" or "hit_at_K", such as "hit_at_10"'
            )
    if not names or len(set(names)) < len(names):
        raise ValueError(f"give at least one metric, and each only once, not {names}")
    return names


def score_ranks(metrics: Sequence[str], ranks: Any, sizes: Any, what: str) -> dict[str, float]:
    """Each metric over one list of ranks, which errors call `what`.

    `sizes` is `None`, or the number of candidates, positive included: one, or one for each rank.
    """
    ranks = _row(ranks, f"the ranks of {what}")
    if sizes is not None:
        sizes = _row(sizes, f"the candidate sizes of {what}")
        if len(sizes) not in (1, len(ranks)):
            raise ValueError(f"{what} has {len(ranks)} ranks, but {len(sizes)} candidate sizes")
    elif "amri" in metrics:
        raise ValueError(f"amri needs candidate sizes, and none were given for {what}")
    totals, negatives = dict.fromkeys(metrics, 0.0), 0.0
    for first in range(0, len(ranks), _BLOCK):
        block = ranks[first : first + _BLOCK]
        limits = sizes if sizes is None or len(sizes) == 1 else sizes[first : first + _BLOCK]
        _check_range(block, limits, what)
        for name in metrics:
            totals[name] += _total(name, block)
        if "amri" in metrics:
            negatives += _sum(limits) * (len(block) // len(limits)) - len(block)
    scores = {name: total / len(ranks) for name, total in totals.items()}
    if "amri" in metrics:
        if not negatives:
            raise ValueError(f"amri is undefined for {what}: every list has a single candidate")
        scores["amri"] = 1 - 2 * totals["amri"] / negatives
    return scores


def _total(name: str, ranks: Array) -> float:
    if name == "mrr":
        copy = ranks.astype(np.float64)
        return _sum(np.divide(1, copy, out=copy))
    if name == "amri":
        return _sum(ranks) - len(ranks)
    return int(np.count_nonzero(ranks <= int(name.removeprefix("hit_at_"))))


def _sum(values: Array) -> float:
    # NumPy widens small integers by itself, but would add float32 in float32.
    return float(values.sum(dtype=np.float64 if values.dtype.kind == "f" else None))


def _check_range(ranks: Array, sizes: Array | None, what: str) -> None:
    if not ranks.min() >= 1:  # Written as a negation to catch NaN.
        raise ValueError(f"ranks start at 1, but {what} has a rank of {ranks.min()}")
    if ranks.dtype.kind == "f" and ranks.max() == np.inf:
        raise ValueError(f"{what} has an infinite rank")
    if sizes is None:
        return
    if sizes.dtype.kind == "f" and not (np.isfinite(sizes) & (np.floor(sizes) == sizes)).all():
        raise ValueError(f"the candidate sizes of {what} must be whole numbers")
    if (beyond := ranks > sizes).any():
        at = beyond.argmax()
        raise ValueError(
            f"{what} has a rank of {ranks[at]} among only {sizes[at % len(sizes)]} candidates; "
            "a candidate size counts the positive too"
        )


def _numbers(values: Any, name: str) -> Array:
    array = as_array(values, name)
    if array.dtype == object:
        array = as_array(array.tolist(), name)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be real numbers, not {array.dtype}")
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _scores(values: Any, name: str) -> Array:
    array = _numbers(values, name)
    if np.isnan(array).any():
        raise ValueError(f"{name} holds a NaN score")
    return array


def _row(values: Any, name: str) -> Array:
    array = _numbers(values, name)
    if not array.size:
        raise ValueError(f"{name} are empty")
    if np.squeeze(array).ndim > 1:
        raise ValueError(f"{name} must be one list, not of shape {array.shape}")
    return array.reshape(-1)
