"""One genome's view of a batch's results."""

from typing import Any

import numpy as np

from evospike.backends.logs import Detail
from evospike.evaluators.batch import Batch
from evospike.genomes.genome import Genome
from evospike.support.checks import Array, Floats, read_only


class Rollout:
    """One genome's read-only result on the present cases. Each part is computed on demand.

    An evaluator's `rollout` gives one, and a `CustomEvaluator` passes one to its function. A step
    is live until its episode or sample has ended.
    """

    __slots__ = ("_batch", "_lineup", "_reader", "_readers", "_seat")

    def __init__(
        self, batch: Batch, lineup: int, seat: int, readers: set[int], reader: int = 0
    ) -> None:
        self._batch, self._lineup, self._seat = batch, lineup, seat
        self._readers, self._reader = readers, reader

    def _read(self) -> Batch:
        """The batch, for a result that takes simulation. Only those that are read count steps."""
        self._readers.add(self._reader)
        return self._batch

    @property
    def genome(self) -> Genome:
        """The genome that played."""
        return self._batch.lineups[self._lineup][self._seat]

    @property
    def cases(self) -> Any:
        """What the task drew, such as start states or a mini-batch."""
        return self._batch.cases

    @property
    def reward(self) -> float:
        """The task's reward, as a mean per case."""
        return self._read().mean_rewards.item(self._lineup, self._seat)

    @property
    def rewards(self) -> Array:
        """The reward of each case, of shape (cases,)."""
        return self._read().outcome[1][self._lineup, self._seat]

    @property
    def spike_count(self) -> float:
        """The spikes of all neurons, as a mean per live step."""
        return float(self._read().spike_counts[self._seat][self._lineup])

    @property
    def synops(self) -> float:
        """Non-zero weights crossed by a spike or a non-zero input, as a mean per live step."""
        return float(self._read().synops[self._seat][self._lineup])

    @property
    def lengths(self) -> Array:
        """The brain's steps in each case, ticks included: (cases,). Traces are zero after them."""
        return self._read().lengths[self._seat][self._lineup]

    @property
    def episode_lengths(self) -> Array:
        """The environment's steps in each case, or in a game this player's moves: (cases,)."""
        log, row = self._read().log(Detail.ENDS, self._lineup, self._seat)
        return read_only(log.counts[row])

    @property
    def observations(self) -> Floats:
        """What each action was chosen on, flat but not scaled: (steps, cases, inputs).

        This, `actions` and `infos` have an entry for each step of the environment. The arrays are
        zero after a case's `episode_lengths`.

        Raises:
            ValueError: If the task plays no environment.
            MemoryError: If one genome's episodes would not fit.
        """
        return self._steps_of("observations")

    @property
    def final_observations(self) -> Floats:
        """What followed each episode's last action: (cases, inputs). It costs next to nothing."""
        log, row = self._read().log(Detail.ENDS, self._lineup, self._seat)
        return read_only(log.ends[row])

    @property
    def actions(self) -> Floats:
        """The choices or values that the environment was given: (steps, cases, n)."""
        return self._steps_of("actions")

    @property
    def infos(self) -> list[list[dict[str, Any]]]:
        """The environment's info dicts. `infos[step][case]` followed that action, or is empty."""
        log, row = self._read().log(Detail.INFOS, self._lineup, self._seat)
        infos = np.zeros((log.counts.shape[1], steps := log.counts[row].max()), object)
        infos[:, : log.infos.shape[2]] = log.infos[row, :, :steps]
        return [[info or {} for info in step] for step in infos.T.tolist()]

    def _steps_of(self, name: str) -> Floats:
        log, row = self._read().log(Detail.STEPS, self._lineup, self._seat)
        return read_only(getattr(log, name)[row, :, : log.counts[row].max()].swapaxes(0, 1))

    @property
    def output(self) -> Floats:
        """The brain's output at each of its steps: (steps, cases, outputs)."""
        return self._read().trace("output", self._lineup, self._seat)

    @property
    def spikes(self) -> Floats:
        """The spikes, with the layers side by side: (steps, cases, spiking neurons)."""
        return self._read().trace("spikes", self._lineup, self._seat)

    @property
    def membrane(self) -> Floats:
        """The membranes, with the layers side by side and outputs last: (steps, cases, neurons)."""
        return self._read().trace("membrane", self._lineup, self._seat)
