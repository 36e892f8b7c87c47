"""How much a score on a few held-out samples says about new ones."""

import math
from typing import NamedTuple

import numpy as np

from evospike.support.checks import Array

_Z_95 = 1.96
_MARGIN = 2  # In standard errors: a smaller gap between two scores may well be chance.


class Estimate(NamedTuple):
    """A genome's validation score, with its 95% interval and the score to beat.

    Attributes:
        measure: What the score is, such as `"accuracy"`.
        samples: What it was measured on, such as `"7 validation samples"`.
        is_held_out: Whether those were kept from training. If not, the interval says nothing.
        trivial_answer: What takes no learning, such as `"the commonest class"`.
        trivial: The score of that answer.
    """

    measure: str
    score: float
    low: float
    high: float
    samples: str
    is_held_out: bool
    trivial_answer: str
    trivial: float

    @property
    def is_trivial(self) -> bool:
        """Whether the score is within chance of the trivial one, and nearer to that than to 1."""
        return self.low <= self.trivial and self.score < (self.trivial + 1) / 2

    def verdict(self) -> str:
        """How the score stands to the trivial one."""
        how = "not clearly better" if self.score > self.trivial + 1e-9 else "no better"
        how = how if self.is_trivial else "better"
        return f"{how} than {self.trivial_answer}, which scores {self.trivial:.3f}"

    def complaint(self) -> str:
        """The warning for a trivial result."""
        return (
            f"The result is {self.verdict()}: it has {self}. Check that x and y are paired, and "
            "that the task's repr shows the steps and features that you meant. Then try more time, "
            "more samples, another encoder or answer, or class_weight for a rare class."
        )

    def __str__(self) -> str:
        interval = f"95% interval {self.low:.3f} to {self.high:.3f}"
        note = interval if self.is_held_out else "new samples will score less"
        return f"{self.measure} {self.score:.3f} on {self.samples} ({note})"


def chance_gap(first: Array, second: Array) -> float:
    """How far apart two equally good genomes may score, given their rewards on the same samples.

    Only the samples on which they differ count, as in McNemar's test.
    """
    return _MARGIN * math.sqrt(np.square(first - second).sum()) / len(first)


def share_interval(share: float, count: float) -> tuple[float, float]:
    """Wilson's interval, which stays wide where a few samples are all right."""
    pull = _Z_95**2 / count
    reach = math.sqrt(pull * (max(share * (1 - share), 0) + pull / 4))
    return (share + pull / 2 - reach) / (1 + pull), (share + pull / 2 + reach) / (1 + pull)


def loss_interval(losses: Array) -> tuple[float, float]:
    """For the mean of squared errors. Those are skewed, so it is symmetric in their logarithm."""
    from scipy.special import stdtrit

    count, mean = len(losses), float(losses.mean())
    if count < 2 or not mean:
        return 0, math.inf if mean else 0
    factor = math.exp(stdtrit(count - 1, 0.975) * losses.std(ddof=1) / math.sqrt(count) / mean)
    return mean / factor, mean * factor
