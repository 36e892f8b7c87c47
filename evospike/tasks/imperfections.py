"""Device mismatch and input noise, as a setting of any task."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from evospike.backends import Brains
from evospike.backends.kernel.noise import InputNoise
from evospike.backends.mismatched import MismatchedBrains
from evospike.support.checks import as_floats, number
from evospike.support.randomness import derive_seed


@dataclass(frozen=True)
class Imperfections:
    """The device mismatch and input noise of a task's brains.

    Each case draws its own, and all genomes meet the same. `with_imperfections` gives them to a
    task.

    Args:
        mismatch: From 0 to 1: the standard deviation of a log-normal factor with a mean of 1, by
            which each weight, bias and neuron's gene is off. A gene that ranges from 0 to 1 is
            taken for a decay, and the factor applies to its distance from 1. Neurons' genes stay
            within their ranges. Delays and the genes of plasticity are exact.
        input_noise: The standard deviation of the noise on each input, in the input's own units:
            one number, or one for each input. It is new at each step, unless the input is held.

    Raises:
        ValueError: For a value outside its range.
    """

    mismatch: float = 0.0
    input_noise: Any = 0.0

    def __post_init__(self) -> None:
        deviations = as_floats(self.input_noise, "input_noise")
        if (deviations < 0).any() or not deviations.size:
            raise ValueError(f"input_noise must be at least 0, not {self.input_noise!r}")
        noise = [float(str(each)) for each in deviations.flat]  # 0.1 stays 0.1.
        vars(self).update(
            mismatch=number(self.mismatch, "mismatch", 0, 1),
            input_noise=tuple(noise) if len(noise) > 1 else noise[0],
        )

    def check(self, inputs: int) -> None:
        """Raises `ValueError` unless the noise suits a network with this number of `inputs`."""
        if np.size(self.input_noise) not in (1, inputs):
            raise ValueError(
                f"input_noise has {np.size(self.input_noise)} values, but there are {inputs} inputs"
            )

    def applied(self, brains: Brains, seed: int, seat: int = 0) -> Brains:
        """Gives the imperfect brains to run in place of ideal ones.

        Args:
            brains: Brains that have not run yet.
            seed: Decides the mismatch and the noise.
            seat: The player's number in a game. Each seat gets its own draws.
        """
        if self.mismatch:
            own = derive_seed(seed, "mismatch", seat)
            brains = brains.rebuilt(partial(MismatchedBrains, mismatch=self.mismatch, seed=own))
        if np.any(self.input_noise) and not brains.script:
            self.check(inputs := brains.network.inputs)
            deviations = np.full(inputs, self.input_noise, np.float32)
            brains.noise = InputNoise(deviations, derive_seed(seed, "input noise", seat))
        return brains


def imperfections_seed(phase: str = "test", seed: int = 0, generation: int = 0) -> int:
    """That of a scoring. A test has the same one in every run."""
    return derive_seed(seed, f"{phase} imperfections", generation)
