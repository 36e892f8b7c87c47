"""One genome on the kernel, in a loop that the user writes."""

from typing import Any

import numpy as np

from evospike.backends.brains import Brains
from evospike.support.checks import MAX_STEPS, Floats, as_floats, whole
from evospike.support.precision import network_inputs


class Stepper:
    """Call `reset()` when an episode starts, and then `output = stepper(x)` at each step."""

    def __init__(self, brain: Brains, ticks: int) -> None:
        self._brain, self._ticks = brain, whole(ticks, "ticks", maximum=MAX_STEPS)
        self.reset()

    def reset(self) -> None:
        """Puts this stepper, and no other, at rest."""
        self._shape: tuple[int, ...] | None = None

    def __call__(self, x: Any) -> Floats:
        """Takes a step on raw inputs, as `brain.step` does.

        Args:
            x: (inputs,), or (batch, inputs) for that many independent copies of the brain.

        Returns:
            (outputs,) or (batch, outputs).

        Raises:
            ValueError: If `x` is not finite, does not fit, or changes its shape without a reset.
        """
        x = as_floats(network_inputs(x, self._brain.network.interface), "x")
        if x.shape != self._shape:
            self._start(x.shape)
        output = self._brain._step(x, self._live, self._ticks)
        return output[0] if x.ndim == 2 else output[0, 0]

    def _start(self, shape: tuple[int, ...]) -> None:
        self._brain.network.check_step(shape)
        if self._shape is not None:
            raise ValueError("the batch size changed between steps; call reset() first")
        cases = whole(shape[0], "the batch size of x") if len(shape) == 2 else 1
        self._brain._lengths.clear()  # Nobody reads them, and they would pile up.
        self._brain.start(cases)
        self._shape, self._live = shape, np.ones((1, cases), bool)
