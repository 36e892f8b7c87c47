"""A batch of brains as tasks see it, whatever back end runs them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from evospike.backends.kernel.noise import InputNoise
from evospike.backends.logs import Log, Request
from evospike.model.graph import Group
from evospike.model.network import Network
from evospike.support.checks import (
    MAX_CASES,
    MAX_STEPS,
    Array,
    Floats,
    as_array,
    as_floats,
    one_of,
    read_only,
    require_memory,
    whole,
)
from evospike.support.compiled.jit import index, kernel

Answer = Literal["mean", "last", "max"]  # What stands for an output over a sample's steps.

ANSWERS: tuple[Answer, ...] = get_args(Answer)
MAX_INPUT_VALUES = 2**32 - 2


def nan_error(group: Group) -> ValueError:
    for link in group.links:
        if link.rule:
            return ValueError(
                f"the state of {group.name} became NaN: its plasticity rule {link.rule.name} "
                "diverged, unless its neurons did. Hold the rule's variables in range with "
                "ops.clip, keep it from dividing 0 by 0, or narrow the genes' ranges"
            )
    return ValueError(
        f"the state of {group.name}'s {group.equations.name} neurons became NaN: their dynamics "
        "overflowed, or divided 0 by 0. Hold the variable in range with ops.minimum and "
        "ops.maximum, narrow the genes' ranges, or scale the inputs down"
    )


def answer_of(trace: Floats, lengths: Array, answer: Answer) -> Floats:
    """(genomes, batch, outputs), from what `Brains.forward` gives for samples of these lengths."""
    if answer == "mean":
        return trace.sum(axis=1) * (1 / lengths[:, None].astype(np.float32))
    if answer == "last":
        return trace[:, lengths - 1, np.arange(len(lengths))]
    is_live = np.arange(trace.shape[1])[:, None] < lengths
    return trace.max(axis=1, where=is_live[..., None], initial=-np.inf)


def fan_out(network: Network, genes: Floats) -> Array:
    """The non-zero weights that leave each node: (genomes, nodes)."""
    counts = np.zeros((len(genes), sum(network.sizes)), np.int32)
    genes = read_only(np.ascontiguousarray(genes))
    for link in network.links:
        if link.rule or link.patches:
            counts[:, link.source.nodes] += link.fan_out(genes)
        else:  # The same, many times quicker.
            first = link.source.first
            _count_weights(genes, link.segment.start, *link.segment.shape, first, counts)
    return counts


@kernel
def _count_weights(
    genes: Floats, start: int, sources: int, targets: int, first_node: int, counts: Array
) -> None:
    for row in range(len(genes)):
        own, weights = counts[row, first_node:], genes[row, start:]
        for source in range(sources):
            count = 0
            for gene in range(index(source * targets), index((source + 1) * targets)):
                count += weights[gene] != 0
            own[source] += count


class Brains(ABC):
    """Brains of one network that run together, and count their activity as they go.

    A task's `play` is given one for each player. `forward` and `respond` run whole sequences from
    rest. `start` and `step` run a closed loop.

    Attributes:
        network: The network that all share.
        genes: A checked gene matrix, with weights as `network.expressed` gives them.
        members: The row of `genes` for each brain.
        steps: The samples and the steps of an environment that each brain has taken so far, of
            however many ticks: (genomes,), or one number for all.
        script: What makes the moves in place of a network, for a scripted opponent.
        noise: What is added to the inputs that a task gives.
        request: What the task is to put in `log`, if it plays an environment.
    """

    steps: Array | int = 0
    script: Any = None
    noise: InputNoise | None = None
    request: Request = Request()
    log: Log | None = None

    def __init__(self, network: Network, genes: Floats, members: Array) -> None:
        if genes.shape[1] != network.gene_count:
            raise ValueError(f"{network} has {network.gene_count} genes, not {genes.shape[1]}")
        self.network, self.genes, self.members = network, read_only(genes), members
        self._lengths: list[Array] = []  # (genomes, cases), or (cases,) for all alike.
        self._cases = 0

    def __len__(self) -> int:
        return len(self.members)

    def forward(self, x: Any, steps: int | None = None, lengths: Any = None) -> Floats:
        """Runs every brain from rest on the same samples.

        Args:
            x: Raw inputs of shape (steps, batch, inputs), or (batch, inputs) to hold for `steps`.
            steps: For how long a held input lasts.
            lengths: How many steps of each sample count, of shape (batch,). Later outputs are zero.

        Returns:
            Every output at every step, of shape (genomes, steps, batch, outputs).

        Raises:
            ValueError: If `x` is not finite, or does not fit the network, `steps` or `lengths`.
            MemoryError: If the output would not fit.
        """
        x, lengths, steps = self._checked(x, steps, lengths)
        size = 4 * len(self) * steps * len(lengths) * self.network.outputs
        require_memory(size, "the output", "simulate fewer genomes or samples at a time")
        self.count(len(lengths))
        return self._run(x, lengths, steps)

    def respond(
        self, x: Any, steps: int | None = None, lengths: Any = None, answer: Answer = "mean"
    ) -> Floats:
        """Runs every brain from rest, and gives one answer for each sample.

        It takes `x`, `steps` and `lengths` as `forward` does.

        Args:
            answer: What stands for an output over a sample's steps: its `"mean"`, its `"last"`
                value or its `"max"`.

        Returns:
            An array of shape (genomes, batch, outputs).
        """
        one_of(answer, "answer", ANSWERS)
        x, checked, _ = self._checked(x, steps, lengths)
        self.count(len(checked))
        if lengths is None and len(x) == 1 and answer == "mean":
            return self._run_held(x, checked, 1)[:, 0]
        return self._run(x, checked, 1, answer)[:, 0]

    def start(self, cases: int) -> None:
        """Begins a closed loop, in which every brain has `cases` independent copies at rest."""
        self._cases = whole(cases, "cases", maximum=MAX_CASES)
        self._lengths.append(np.zeros((len(self), cases), np.int64))
        self._elapsed = self._lengths[-1]
        self._start()

    def step(self, x: Any, live: Any = None, ticks: int = 1) -> Floats:
        """Advances the closed loop that `start` began by one step of the environment.

        Args:
            x: Raw inputs of shape (genomes, cases, inputs).
            live: Flags of shape (genomes, cases). Where one is false, nothing advances and the
                output is zero.
            ticks: The brain's steps for which `x` is held.

        Returns:
            The mean output over the ticks, of shape (genomes, cases, outputs).

        Raises:
            RuntimeError: Before `start`.
            ValueError: If `x` is not finite, or `x` or `live` has another shape.
        """
        if not self._cases:
            raise RuntimeError("call start(cases) before step")
        x, shape = as_floats(x, "the observation"), (len(self), self._cases, self.network.inputs)
        if x.shape != shape:
            raise ValueError(f"step needs (genomes, cases, inputs) = {shape}, not {x.shape}")
        live = np.ones(shape[:2], bool) if live is None else np.array(live, bool, order="C")
        if live.shape != shape[:2]:
            raise ValueError(f"live must have shape {shape[:2]}, not {live.shape}")
        if type(ticks) is not int or not 0 < ticks <= MAX_STEPS:  # Spares most steps the call.
            ticks = whole(ticks, "ticks", maximum=MAX_STEPS)
        self.count(live.sum(axis=1))
        return self._step(self.with_noise(x), live, ticks)

    def with_noise(self, x: Floats) -> Floats:
        """Gives the inputs `x` of the next `step` with any input noise added."""
        if self.noise is None:
            return x
        return self.noise.added(x, np.arange(-self._cases, 0) + self.cases_so_far, self._elapsed)

    @property
    def cases_so_far(self) -> int:
        """The samples and episodes that each brain has begun."""
        return sum(part.shape[-1] for part in self._lengths)

    def keep(self, log: Log) -> None:
        """Adds the cases of another `log` to that of these brains."""
        self.log = log if self.log is None else Log.joined([self.log, log], axis=1)

    def rebuilt(self, wrap: Callable[["Brains"], "Brains"]) -> "Brains":
        """Gives these brains, with `wrap` applied to the innermost ones, which a back end runs."""
        return wrap(self)

    def alike(self, network: Network, genes: Floats, members: Array) -> "Brains":
        """Makes brains on the same back end from another `network`, `genes` and `members`."""
        raise NotImplementedError

    def on_kernel(self, cases: int) -> Any:
        """Gives the kernel's brains that can play so many further `cases` for these, if any."""
        return None

    def count(self, steps: Array | int) -> None:
        """Adds `steps` to the count of that name: one number for all brains, or one for each."""
        self.steps = self.steps + steps if "steps" in vars(self) else steps

    def _step_on(self, x: Floats, ticks: int) -> Callable[[], Floats]:
        """A function that steps all cases on what `x` then holds. It may reuse its result."""
        return partial(self._step, x, np.ones(x.shape[:2], bool), ticks)

    @property
    def lengths(self) -> Array:
        """The ticks that each brain has run on each case so far: (genomes, cases)."""
        for_each = np.zeros((len(self), 1), np.int64)
        return np.concatenate(
            [for_each[:, :0], *(for_each + part for part in self._lengths)], axis=1
        )

    def spike_rates(self) -> Array:
        """Gives the share of live ticks on which each spiking neuron fired: (genomes, neurons)."""
        spikes = self._spikes()[:, : self.network.spiking_neurons]
        return spikes / np.maximum(self._ticks(), 1)[:, None]

    def firing_rates(self) -> Array:
        """Gives each brain's mean of `spike_rates`, or NaN if it has not run or cannot fire."""
        spikes = self._spikes().sum(axis=1)
        chances = self._ticks() * self.network.spiking_neurons
        return spikes / np.where(chances, chances, np.nan)

    def synops(self) -> Array:
        """Counts the non-zero weights that a spike or a non-zero input crossed, per live tick.

        Returns:
            An array of shape (genomes,).
        """
        rates = self.activity() / np.maximum(self._ticks(), 1)[:, None]
        return (rates * self._fan_out()).sum(axis=1)

    def _fan_out(self) -> Array:
        return fan_out(self.network, self.genes)[self.members]

    def _spikes(self) -> Array:
        """The neurons' part of `activity`."""
        return self.activity()[:, self.network.sizes[0] :]

    def _ticks(self) -> Array:
        return sum((part.sum(axis=-1) for part in self._lengths), np.zeros(len(self), np.int64))

    def _checked(self, x: Any, steps: int | None, lengths: Any) -> tuple[Floats, Array, int]:
        """`x` in three dimensions, where a single step is held; each sample's length; steps."""
        x = as_floats(x, "x")
        steps = self.network.count_steps(x.shape, steps)
        batch = whole(x.shape[-2], "the batch size of x")
        if x.size > MAX_INPUT_VALUES:
            raise ValueError(f"x has {x.size:,} values; the limit is {MAX_INPUT_VALUES:,} a call")
        x = x.reshape(-1, *x.shape[-2:])
        if self.noise:
            x = self.noise.added(x, self.cases_so_far + np.arange(batch), np.c_[: len(x)])
        if lengths is None:
            return x, np.full(batch, steps), steps
        lengths = as_array(lengths, "lengths")
        if lengths.shape != (batch,) or (lengths.astype(np.int64).clip(1, steps) != lengths).any():
            raise ValueError(f"lengths must be {batch} whole numbers from 1 to {steps}")
        return x, lengths.astype(np.int64), steps

    @abstractmethod
    def activity(self) -> Array:
        """Counts how often each input was non-zero, and then each neuron fired: (genomes, n)."""

    @abstractmethod
    def neurons(self) -> tuple[Floats, Floats]:
        """Gives the spikes and the membranes after the last `step`: (genomes, cases, neurons)."""

    @abstractmethod
    def _run(self, x: Floats, lengths: Array, frames: int, answer: Answer = "mean") -> Floats:
        """(genomes, frames, batch, outputs), where a single frame is the `answer`."""

    def _run_held(self, x: Floats, lengths: Array, frames: int) -> Floats:
        """`_run` for the mean under one input that all samples hold equally long."""
        return self._run(x, lengths, frames)

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _step(self, x: Floats, live: Array, ticks: int) -> Floats: ...
