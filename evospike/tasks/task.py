"""The batched extension point: a task scores many brains on the same cases."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from difflib import get_close_matches
from functools import reduce
from typing import Any, Literal, TypeVar

import numpy as np

from evospike.backends import Brains
from evospike.model.guidance import Guidance
from evospike.model.network import Network
from evospike.support.checks import Array, Floats
from evospike.support.defaults import left_to_default
from evospike.support.introspection import is_built_in
from evospike.tasks.imperfections import Imperfections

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
        """The network that `evolve` uses when it is given none."""
        return self.adapt(Network(self.inputs, 32, self.outputs))

    def scaling(self) -> tuple[Any, Any] | None:
        """The offset and scale that bring raw inputs to about unit size."""
        return None

    def interface(self) -> dict[str, Any]:
        """JSON data to keep with a genome: how its inputs are fed and its outputs read."""
        return {}

    def default_population_size(self, network: Network) -> int:
        """That of the `ES` which `evolve` uses when it is given no algorithm."""
        return 128

    def guidance(
        self, network: Network, founder: Floats | None, rng: np.random.Generator
    ) -> Guidance | None:
        """What the task can measure about a search from fresh genes, or from a founder's."""
        return None

    def adapt(self, network: Network) -> Network:
        """`network`, with this task's interface, and its scaling too if the network has none."""
        if not isinstance(network, Network):
            raise TypeError(f"network must be a Network, not {network!r}")
        self.check(network)
        if network.input_offset is None and network.input_scale is None:
            offset, scale = self.scaling() or (None, None)
            network = replace(network, input_offset=offset, input_scale=scale)
        return replace(network, interface=network.interface | self.interface())

    def check(self, network: Network) -> None:
        """Raises `ValueError` if the network does not fit."""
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
    """

    players: int = 1
    rivals: bool = False
    has_test_cases: bool = True
    imperfections: Imperfections | None = None
    _is_costly = False  # Whether playing twice costs far more than keeping a log.
    _as_in_format_1: tuple[tuple[str, Any], ...] = ()  # Settings that a stored run may lack.

    def default_eval_frequency(self) -> int:
        """The generations between validations, unless `evolve` is told."""
        return 10

    def validation_share(self) -> float | None:
        """If given, checks at the default frequency are skipped to keep to this share of steps."""
        return None

    @property
    def roles(self) -> Sequence[Role]:
        """For each player, what suggests, adapts and checks its network."""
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
        """What every genome will face, in any form that `play` understands.

        `rng` is new for each generation of training, and the same at every validation or test.
        """

    @abstractmethod
    def play(self, seats: Sequence[Brains], cases: Any) -> Array:
        """Each reward: (line-ups, players, cases), or (line-ups, cases) for one player.

        `seats` holds each player's brains, one for each line-up. A reward must depend on its
        line-up and its case alone.
        """

    def count_steps(self, seats: Sequence[Brains], cases: Any) -> Array | int:
        """The steps that `play` has just taken: (line-ups,), or one number for each alike.

        By default a step is a sample given to `forward` or `respond`, or a live case in a call of
        `step`. Players are taken to move at once, so the one with the most steps counts.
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
    """A copy of any task, whose brains have device mismatch and noisy inputs in every phase.

    Args:
        task: It stays as it is, and shares its data with the copy.
        mismatch, input_noise: As for `Imperfections`.

    Raises:
        ValueError: For a value outside its range, or noise for another number of inputs.
    """
    if not isinstance(task, Task):
        raise TypeError(f"with_imperfections takes a task, not {task!r}")
    imperfect = copy(task)
    imperfect.imperfections = Imperfections(mismatch, input_noise)
    for role in task.roles:
        if hasattr(role, "inputs"):
            imperfect.imperfections.check(role.inputs)
    return imperfect
