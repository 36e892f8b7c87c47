"""The batched extension point: a task scores many brains on the same cases."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from difflib import get_close_matches
from functools import reduce
from typing import Any, Literal, TypeVar

import numpy as np

from evospike.backends import Brains, backend_named
from evospike.genomes.genome import Genome
from evospike.genomes.population import gather
from evospike.model.guidance import Guidance
from evospike.model.network import Network
from evospike.support.checks import Array, Floats
from evospike.support.defaults import left_to_default
from evospike.support.introspection import is_built_in
from evospike.tasks.imperfections import Imperfections, imperfections_seed

Phase = Literal["training", "validation", "test"]
SomeTask = TypeVar("SomeTask", bound="Task")


class Role:
    """What one player's network must be like. A task whose players are all alike is its own role.

    Attributes:
        inputs: The inputs that a brain must have.
        outputs: The outputs that a brain must have.
    """

    inputs: int
    outputs: int

    def network(self) -> Network:
        """Gives the network that `evolve` uses when it is given none."""
        return self.adapt(Network(self.inputs, 32, self.outputs))

    def scaling(self) -> tuple[Any, Any] | None:
        """Gives the offset and the scale that bring raw inputs to about unit size, or `None`.

        Each is one number, or one for each input.
        """
        return None

    def interface(self) -> dict[str, Any]:
        """Gives JSON data to keep with a genome, on how its inputs are fed and its outputs read."""
        return {}

    def default_population_size(self, network: Network) -> int:
        """Gives the size of the `ES` that `evolve` uses for `network` if given no algorithm."""
        return 128

    def guidance(
        self, network: Network, founder: Floats | None, rng: np.random.Generator
    ) -> Guidance | None:
        """Advises a search on where to begin and how far to step.

        Args:
            network: The network that is searched.
            founder: The genes that the search continues from, or `None` for a fresh search.
            rng: The source of any chance in the advice.

        Returns:
            The advice, or `None` if the task has none.
        """
        return None

    def adapt(self, network: Network) -> Network:
        """Gives `network` with this task's interface, and with its scaling if it has none.

        Raises:
            TypeError: If it is not a `Network`.
            ValueError: If it does not fit the task.
        """
        if not isinstance(network, Network):
            raise TypeError(f"network must be a Network, not {network!r}")
        self.check(network)
        if network.input_offset is None and network.input_scale is None:
            offset, scale = self.scaling() or (None, None)
            network = replace(network, input_offset=offset, input_scale=scale)
        return replace(network, interface=network.interface | self.interface())

    def check(self, network: Network) -> None:
        """Raises `ValueError` if `network` does not fit, as when it has other inputs or outputs."""
        if (network.inputs, network.outputs) != (self.inputs, self.outputs):
            raise ValueError(
                f"{self!r} needs a network with {self.inputs} inputs and {self.outputs} outputs, "
                f"not {network.inputs} and {network.outputs}"
            )


class Task(Role, ABC):
    """Draws cases, such as episodes or samples, and rewards brains on them.

    A subclass sets `inputs` and `outputs`, and writes `cases` and `play`.

    Attributes:
        players: How many brains take part in one case.
        rivals: Whether several players compete, rather than form a team.
        has_test_cases: False if a test would reuse cases that evolution has seen.
        imperfections: The device mismatch and input noise that evaluators give its brains, if any.
        inputs: The number of inputs that a brain must have.
        outputs: The number of outputs that a brain must have.
    """

    players: int = 1
    rivals: bool = False
    has_test_cases: bool = True
    imperfections: Imperfections | None = None
    _is_costly = False  # Whether playing twice costs far more than keeping a log.
    _as_in_format_1: tuple[tuple[str, Any], ...] = ()  # Settings that a stored run may lack.

    def default_eval_frequency(self) -> int:
        """Gives the generations between validations, for a run without an `eval_frequency`."""
        return 10

    def validation_share(self) -> float | None:
        """Gives the share of a run's steps that validation may take, or `None` for no limit.

        A run without an `eval_frequency` skips checks to keep to it.
        """
        return None

    @property
    def roles(self) -> Sequence[Role]:
        """For each player, the object that suggests, adapts and checks its network."""
        return [self] * self.players

    @property
    def side_sizes(self) -> list[int]:
        """For each player, how many copies of its brain run in one case. They lie side by side."""
        return [1] * self.players

    @property
    def runs_outside_code(self) -> bool:
        """Whether playing may draw from the global generators, which must then be seeded."""
        return not is_built_in(type(self))

    @property
    def factory(self) -> Any:
        """What makes its environments, if anything. The variables that it reads count as state."""
        return None

    @abstractmethod
    def cases(self, phase: Phase, rng: np.random.Generator) -> Any:
        """Draws the cases that every genome will face.

        Args:
            phase: `"training"`, `"validation"` or `"test"`.
            rng: The source of all chance. It is new for each generation of training, and the same
                at every validation or test.

        Returns:
            The cases, in any form that `play` understands.
        """

    @abstractmethod
    def play(self, seats: Sequence[Brains], cases: Any) -> Array:
        """Runs brains on cases, and rewards them.

        A line-up is the genomes that play together, one for each player. A reward must depend on
        its line-up and its case alone.

        Args:
            seats: A `Brains` for each player, with one brain for each line-up.
            cases: What `cases` drew.

        Returns:
            The rewards, of shape (line-ups, players, cases), or (line-ups, cases) for one player.
        """

    def count_steps(self, seats: Sequence[Brains], cases: Any) -> Array | int:
        """Counts the steps that `play` has just taken with these `seats` and `cases`.

        By default a step is a sample given to `forward` or `respond`, or a live case in a call of
        `step`. Players are taken to move at once, so the one with the most steps counts.

        Returns:
            An array of shape (line-ups,), or one number that holds for each.
        """
        return reduce(np.maximum, [seat.steps for seat in seats])

    def resume_with(self, stored: Mapping[str, Any]) -> None:
        """Takes a stored run's value for each setting that the script left to its default.

        Args:
            stored: The task's public attributes, as the run's folder describes them.
        """
        values = {**dict(self._as_in_format_1), **stored}
        for name in left_to_default(self) & values.keys():
            if isinstance(values[name], int | float):
                setattr(self, name, values[name])
            if name not in stored:  # It must still count as left out, or it would be a difference.
                vars(self)["_left_out"][name] = values[name]

    def _tested_brain(self, genome: Genome, backend: str) -> Brains:
        """With the very imperfections that it meets in a test."""
        brain, imperfections = backend_named(backend)(*gather([genome])), self.imperfections
        return imperfections.applied(brain, imperfections_seed()) if imperfections else brain

    def __setattr__(self, name: str, value: Any) -> None:
        """A built-in task may be given state of your own, but not under a misspelt setting."""
        if name == "imperfections" and not isinstance(value, Imperfections | None):
            raise TypeError(f"imperfections must be es.Imperfections(...) or None, not {value!r}")
        if is_built_in(type(self)) and name[0] != "_" and name not in (known := dir(self)):
            for meant in get_close_matches(name, known, 1, cutoff=0.85):
                if meant[0] != "_":
                    raise AttributeError(f"{type(self).__name__} has no {name}; is it {meant}?")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def with_imperfections(task: SomeTask, *, mismatch: float = 0, input_noise: Any = 0) -> SomeTask:
    """Makes a copy of a task whose brains have device mismatch and noisy inputs in every phase.

    Args:
        task: Any task. It stays as it is, and shares its data with the copy.
        mismatch: From 0 to 1: the relative deviation of each weight, bias and neuron's gene, as
            `Imperfections` describes.
        input_noise: The standard deviation of the noise, in the inputs' own units: one number, or
            one for each input.

    Raises:
        ValueError: For a value outside its range, or noise for another number of inputs.
        TypeError: If `task` is not a task.
    """
    if not isinstance(task, Task):
        raise TypeError(f"with_imperfections takes a task, not {task!r}")
    imperfect = copy(task)
    imperfect.imperfections = Imperfections(mismatch, input_noise)
    for role in task.roles:
        if hasattr(role, "inputs"):
            imperfect.imperfections.check(role.inputs)
    return imperfect
