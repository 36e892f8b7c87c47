"""The smooth reward for picking the right one of several options."""

from collections.abc import Callable

import numpy as np

from evospike.support.checks import Array, Floats
from evospike.support.compiled.threads import share, thread_count

_LOGITS_IN_CACHE = 2**17
_COST_OF_LOGIT = 50  # In multiply-adds.


def log_probabilities(
    logits_of: Callable[[slice], Floats], genomes: int, options: int, right: Array
) -> Array:
    """The log-probability of each case's right option under a softmax: (genomes, cases).

    Args:
        logits_of: Gives a new array (genomes, options, cases) for a slice of the genomes. It is
            asked for as few at a time as stay in the cache.
        genomes: How many genomes there are.
        options: How many options each case has.
        right: The number of each case's right option.
    """
    cases, rewards = np.arange(len(right)), np.empty((genomes, len(right)))
    size = max(1, _LOGITS_IN_CACHE // (options * len(right)))
    firsts = iter(range(0, genomes, size))  # The threads share it.

    def work(counter: Array) -> None:
        for first in firsts:
            if counter[0]:  # Only a cancellation, as after Ctrl-C, moves it.
                return
            some = slice(first, first + size)
            logits = logits_of(some)
            logits -= logits.max(axis=1, keepdims=True)
            rewards[some] = logits[:, right, cases]
            rewards[some] -= np.log(np.exp(logits, out=logits).sum(axis=1))

    share(work, thread_count(rewards.size * options * _COST_OF_LOGIT))
    return rewards
