"""Where the usual values of each feature lie, whatever its outliers do."""

from typing import Any

import numpy as np

from evospike.support.checks import Array
from evospike.support.precision import FARTHEST, in_units
from evospike.tasks.data.samples import VALUES_AT_ONCE, Samples
from evospike.tasks.scaling import standardisation

_TYPICAL, _REACH = 0.9, 4  # An outlier is 4 times as far out as nine values in ten: 6.6 sigmas.
_FEWEST_TO_JUDGE = 10  # With fewer values off the median, none is called an outlier.
_FEWEST_SURVEYED = 32  # Samples, however long they are.
_FINEST_SPAN = 2.0**-13  # Relative to its size; float32 then tells 1,000 values apart.
_SPARSE = 0.3  # Sequences with at most this share of non-zero values are taken as spike trains.
_FEWEST_RELATED, _SAME_SPAN = 16, 1.5
_FAINTEST = 20  # A feature whose span is this many times smaller has a unit of its own.
_MARGIN = 5  # Outliers widen a range by this many times their share of the samples.


def usual_range(
    lows: Array, highs: Array, quantile: float = _TYPICAL, reach: float = _REACH
) -> tuple[Array, Array]:
    """The lowest and highest value of each column, leaving out the samples that are outliers.

    Args:
        lows: Each sample's lowest values: (samples, columns).
        highs: Its highest.
        quantile: Picks the typical one among the samples' non-zero distances from the median.
        reach: An outlier is more than this many typical distances away.
    """
    centre = np.quantile(lows / 2 + highs / 2, 0.5, axis=0, method="lower")
    distances = np.maximum(highs - centre, centre - lows)
    off = np.count_nonzero(distances, axis=0)
    places = len(distances) - off + np.floor(quantile * (off - 1)).astype(int)
    typical = np.take_along_axis(np.sort(distances, axis=0), places[None], axis=0)[0]
    is_usual = (distances / reach <= typical) | (off < _FEWEST_TO_JUDGE)
    return (
        lows.min(axis=0, where=is_usual, initial=np.inf),
        highs.max(axis=0, where=is_usual, initial=-np.inf),
    )


class Survey:
    """What scaling needs to know of the training samples. Of very many, it looks at a part.

    Attributes:
        units: What `precision.in_units` needs, if float32 would blur a feature; or else `None`.
    """

    def __init__(self, samples: Samples) -> None:
        frames, lengths = _part_of(samples)
        self._is_table, self._starts = samples.is_table, lengths.cumsum() - lengths
        with np.errstate(over="ignore"):
            self.units = self._units(frames)
            frames = in_units(frames, self.units) if self.units else frames.real
            # The statistics are those of the values that a brain will get.
            self._frames = frames.clip(-(FARTHEST**2), FARTHEST**2).astype(np.float32)

    def encoder_range(self) -> list[list[float]]:
        """Each feature's lowest usual value, and the span from there to its highest."""
        lows, highs = self._extremes(self._frames)
        low, high = usual_range(lows, highs)
        # A rare class may lie far out, and then needs room to differ from the usual values.
        margin = _MARGIN * np.where(high > low, high - low, 1)
        low, high = (
            low - margin * (lows < low).mean(axis=0, dtype=np.float32),
            high + margin * (highs > high).mean(axis=0, dtype=np.float32),
        )
        return [low.tolist(), np.where(high > low, high - low, 1).tolist()]

    def scaling(self) -> tuple[Any, Any]:
        """The offset and scale for features that are fed as they are."""
        frames = self._frames
        if not self._is_table and 0 < np.count_nonzero(frames) <= _SPARSE * frames.size:
            spikes = frames[frames != 0]
            spikes = spikes[
                abs(spikes) <= _REACH * np.quantile(abs(spikes), _TYPICAL, method="lower")
            ]
            if spikes.min() > 0:  # Without an offset, the kernel skips the silence between them.
                return 0, 0.5 / np.linalg.norm(spikes.astype(float)) * frames.size**0.5
        low, high = usual_range(*self._extremes(frames))
        usual = frames.clip(low, high)
        offset, scale = standardisation(usual)
        # A value that is rare in its own feature is no outlier if most features reach as far.
        span = np.median(high - low)
        frames = np.where((frames >= high - span) & (frames <= low + span), frames, usual)
        if (related := _in_one_unit(frames)).any():
            values = frames[:, related]
            offset[related] = values.mean(axis=0, dtype=np.float64)
            scale[related] = values.var(axis=0, dtype=np.float64).mean() ** -0.5
        return offset, scale

    def _extremes(self, frames: Array) -> tuple[Array, Array]:
        if len(frames) == len(self._starts):
            return frames, frames
        return np.minimum.reduceat(frames, self._starts), np.maximum.reduceat(frames, self._starts)

    def _units(self, frames: Array) -> list[list[float]] | None:
        if frames.dtype == np.uint8:
            return None
        middle = len(frames) // 2
        origin = np.partition(frames, middle, axis=0)[middle].astype(complex)
        distances = (frames.real - origin.real) + (frames.imag - origin.imag)
        low, high = usual_range(*self._extremes(distances))
        span, size = high - low, abs(origin.real)
        # The last digits of a fraction may differ by rounding alone, as in 0.1 + 0.2 and 0.3.
        span[(span <= 4 * np.spacing(size)) & (span < 1)] = 0
        is_fine = (span > 0) & (span < np.maximum(size * _FINEST_SPAN, 1 / FARTHEST))
        needs_units = is_fine | (size + span > FARTHEST)
        if not needs_units.any():
            return None
        units = [origin.real, origin.imag, np.where(span > 0, span, size)]
        return np.where(needs_units, units, [[0], [0], [1]]).tolist()


def _in_one_unit(frames: Array) -> Array:
    """Flags for features that, like pixels, are many and span about the same range.

    Scaled one by one, those that seldom change would be blown up into noise.
    """
    spans = np.ptp(frames, axis=0)
    usual = np.median(spans)
    is_near = (spans >= usual / _SAME_SPAN) & (spans <= usual * _SAME_SPAN)
    are_many = usual > 0 and is_near.sum() >= max(_FEWEST_RELATED, 2 / 3 * len(spans))
    # A narrower feature that keeps changing is no dim pixel: it is in another unit.
    is_mostly_blank = (frames == frames.min(axis=0)).mean(axis=0) > 0.5
    is_dim = (spans >= usual / _FAINTEST) & (spans < usual) & is_mostly_blank
    return (is_near | is_dim) & are_many


def _part_of(samples: Samples) -> tuple[Array, Array]:
    """The frames and lengths of as many samples as one block holds."""
    count = int(VALUES_AT_ONCE / (samples.lengths.mean() * samples.features))
    count = max(count, _FEWEST_SURVEYED)
    if count >= len(samples):
        return samples.joined(slice(None)), samples.lengths
    rows = np.random.default_rng(0).choice(len(samples), count, replace=False)
    # A feature that is rarely active may be silent in the part, so the extremes join it.
    ends = np.array([(f.min(axis=0), f.max(axis=0)) for f in map(samples.joined, samples.blocks())])
    frames = np.vstack([samples.joined(rows), ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])
    return frames, np.append(samples.lengths[rows], [1, 1])
