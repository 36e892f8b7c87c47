"""A player without a brain: one that moves at random, or as a function says."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evospike.backends.actions import Actions
from evospike.backends.brains import Answer, Brains
from evospike.model.network import Network
from evospike.support.checks import Array, Floats, as_array
from evospike.support.randomness import derive_seed, seeded_globals, stream


class Script:
    """Makes a seat's moves. Its luck depends only on the case and the step, so all meet the same.

    Attributes:
        function: From an observation, and its info if it takes one, to an action. With `None`,
            each legal move is as likely as any other.
    """

    def __init__(self, function: Callable[..., Any] | None) -> None:
        self.function, self._takes_info = function, _takes_info(function)
        self._starts = self._cases = 0

    def start(self, cases: int) -> None:
        self._starts, self._cases = self._starts + 1, cases

    def act(
        self,
        step: int,
        slots: Array,
        actions: Actions,
        observations: Sequence[Any] | Array,
        infos: Sequence[Any] = (),
        legal: Array | None = None,
    ) -> Array:
        """A row of decoded actions for each slot, which counts line-ups and then cases.

        Raises:
            ValueError: If the function gives anything but a legal action.
        """
        if self.function is None:
            return actions.decode(self.noise(step, slots, actions.outputs), "membrane", legal)
        rows = self.answers(step, observations, infos, len(actions.heads))
        return actions.checked(rows, legal, "the opponent")

    def noise(self, step: int, slots: Array, outputs: int) -> Array:
        """Random outputs in the range of a membrane: (slots, outputs)."""
        rng = stream(0, "random opponent", self._starts, step)
        return rng.uniform(-1, 1, (self._cases, outputs))[slots % self._cases]

    def answers(
        self, step: int, observations: Sequence[Any] | Array, infos: Sequence[Any], size: int
    ) -> Array:
        """What the function gives for each observation: (observations, size)."""
        assert self.function is not None
        columns = [observations, infos or [{}] * len(observations)][: 1 + self._takes_info]
        with seeded_globals(derive_seed(0, "scripted opponent", self._starts, step)):
            answers = list(map(self.function, *columns))
        rows = np.empty((len(answers), size))
        for row, answer in zip(rows, answers, strict=True):
            numbers = as_array(answer, "the opponent's action")
            if numbers.size != size or numbers.dtype.kind not in "biuf" or np.isnan(numbers).any():
                raise ValueError(f"the opponent must return {size} number(s), not {answer!r}")
            row[:] = numbers.ravel()
        return rows


class Scripted(Brains):
    """Holds a seat for a script.

    The built-in games ask `script` for actions. A task that steps the brains itself gets outputs.
    """

    script: Script

    def __init__(self, network: Network, genes: Floats, members: Array, script: Script) -> None:
        super().__init__(network, genes, members)
        self.script = script

    def activity(self) -> Array:
        return np.zeros((len(self), sum(self.network.sizes)), np.int64)

    def neurons(self) -> tuple[Floats, Floats]:
        raise ValueError("a scripted opponent has no neurons")

    def rebuilt(self, wrap: Callable[[Brains], Brains]) -> Brains:
        return self

    def _run(self, x: Floats, lengths: Array, frames: int, answer: Answer = "mean") -> Floats:
        raise ValueError(
            'a function or "random" can be the opponent only where the task calls start and step; '
            "pass a genome"
        )

    def _start(self) -> None:
        self.script.start(self._cases)
        self._moves = 0

    def _step(self, x: Floats, live: Array, ticks: int) -> Floats:
        script, size = self.script, self.network.outputs
        outputs = np.zeros((*live.shape, size), np.float32)
        if script.function is None:
            outputs[live] = script.noise(self._moves, np.flatnonzero(live), size)
        else:
            outputs[live] = script.answers(self._moves, x[live], (), size)
        self._moves += 1
        return outputs


def _takes_info(function: Callable[..., Any] | None) -> bool:
    """Whether it has a second parameter that needs a value, or is called `info`."""
    parameters = inspect.signature(function).parameters.values() if function else ()
    plain = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return any(p.default is p.empty or p.name == "info" for p in plain[1:2])
