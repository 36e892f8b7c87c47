"""The smooth reward for picking the right one of several options."""

import numpy as np

from evospike.backends.kernel import code
from evospike.backends.kernel.block import jobs
from evospike.backends.kernel.code import FLOAT, Value, Variable, loop, value
from evospike.backends.kernel.compiler import WIDTH, compiled
from evospike.backends.kernel.helpers import WORK_PER_HELPER, run_together
from evospike.backends.kernel.memory import Float32s, Ints
from evospike.model import ops
from evospike.support.checks import Array, Floats
from evospike.support.compiled.threads import thread_count

COST_OF_LOGIT = 50  # In multiply-adds.
_LOWEST = float(np.finfo(np.float32).min)


def log_probabilities(scores: Floats, right: Array, gain: float = 1, shares: bool = True) -> Array:
    """The log-probability of each case's right option under a softmax: (genomes, cases).

    Args:
        scores: (genomes, cases, options). Minus infinity rules an option out.
        right: The number of each case's right option.
        gain: Turns scores into logits.
        shares: Whether the work may be shared among threads.
    """
    scores, cost = np.ascontiguousarray(scores, np.float32), scores.size * COST_OF_LOGIT
    gaps, totals = np.empty((2, *scores.shape[:2]), np.float32)
    given = (scores, *scores.shape, np.append(right, gain).astype(np.float32), gaps, totals)
    threads = min(thread_count(cost, WORK_PER_HELPER), len(scores)) if shares else 1
    run_together(_sum_exponentials(), [given] * threads, cost)
    return np.subtract(gaps, np.log(totals, out=totals), dtype=np.float64)


@compiled
def _sum_exponentials(
    counter: Ints, scores: Float32s, genomes: Value, cases: Value, options: Value,
    right_and_gain: Float32s, gaps: Float32s, totals: Float32s,
) -> None:  # fmt: skip
    """Relative to each case's highest logit: the right one, and the sum of all exponentials.

    A vector's lanes are cases, so few options waste none of them.
    """
    tile, gain = Float32s.local(WIDTH * WIDTH), right_and_gain[cases]
    for genome in jobs(counter, genomes):
        for first in loop(0, cases, WIDTH):
            right = right_and_gain.load_some(first, WIDTH, cases - first)
            highest, total, chosen = (Variable(value(v, FLOAT, WIDTH)) for v in (_LOWEST, 0, 0))
            for column in loop(0, options, WIDTH):
                rows = [genome * cases + ops.minimum(first + n, cases - 1) for n in range(WIDTH)]
                count, before = ops.minimum(options - column, WIDTH), highest.value
                own = [scores.load_some(row * options + column, WIDTH, count) for row in rows]
                for n, vector in enumerate(code.transposed(own)):
                    tile[n * WIDTH] = vector * gain
                for n in loop(count):
                    logit = tile.load(n * WIDTH, WIDTH)
                    highest.value = ops.maximum(highest.value, logit)
                    chosen.value = ops.where(right == (column + n).to(FLOAT), logit, chosen.value)
                total.value *= ops.exp(before - highest.value)
                for n in loop(count):
                    total.value += ops.exp(tile.load(n * WIDTH, WIDTH) - highest.value)
            gaps.store_some(genome * cases + first, chosen.value - highest.value, cases - first)
            totals.store_some(genome * cases + first, total.value, cases - first)
