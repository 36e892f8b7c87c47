"""One genome on the kernel, in a loop that the user writes."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from evospike.backends.brains import Brains
from evospike.support.checks import MAX_STEPS, Floats, as_floats, whole


class Stepper:
    """A genome on the kernel, one step for each call. `genome.stepper()` makes one.

    Call `reset()` when an episode starts, and then `output = stepper(x)` at each step.
    """

    def __init__(self, brain: Brains, ticks: int) -> None:
        self._brain, self._ticks = brain, whole(ticks, "ticks", maximum=MAX_STEPS)
        self.reset()

    def reset(self) -> None:
        """Puts this stepper, and no other, at rest."""
        self._shape: tuple[int, ...] | None = None

    def __call__(self, x: Any) -> Floats:
        """Takes a step on raw inputs, as `brain.step` does.

        Args:
            x: An array of shape (inputs,), or (batch, inputs) for that many independent copies of
                the brain.

        Returns:
            The output, of shape (outputs,) or (batch, outputs).

        Raises:
            ValueError: If `x` is not finite, does not fit, or changes its shape without a reset.
        """
        x = as_floats(self._brain.network.as_rows(x, (0, 1)), "x")
        output = self._advance(x)
        return (output[0] if x.ndim == 2 else output[0, 0]).copy()

    def _advance(self, x: Floats) -> Floats:
        """The step on checked inputs: (1, batch, outputs), which the next step may overwrite."""
        if x.shape != self._shape:
            self._start(x.shape)
        self._x[...] = x
        return self._step()

    @cached_property
    def _step(self) -> Callable[[], Floats]:
        return self._brain._step_on(self._x, self._ticks)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_step"}

    def _start(self, shape: tuple[int, ...]) -> None:
        self._brain.network.check_step(shape)
        if self._shape is not None:
            raise ValueError("the batch size changed between steps; call reset() first")
        cases = whole(shape[0], "the batch size of x") if len(shape) == 2 else 1
        self._brain._lengths.clear()  # Nobody reads them, and they would pile up.
        self._brain.start(cases)
        self._shape, self._x = shape, np.empty((1, cases, shape[-1]), np.float32)
        vars(self).pop("_step", None)
