"""Tasks in which a brain acts step by step, and the policy that does so anywhere."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from evospike.backends import Actions, backend_named
from evospike.backends.actions import Decoder
from evospike.backends.stepper import Stepper
from evospike.genomes.genome import Genome, checked_genomes
from evospike.genomes.population import gather
from evospike.model.network import Network
from evospike.support.checks import MAX_STEPS, Array, as_floats, whole
from evospike.support.defaults import left_to_default, notes_defaults
from evospike.support.randomness import seeded_globals, stream
from evospike.tasks.scaling import Explorer
from evospike.tasks.task import Phase, Task

MAX_EPISODES, MAX_EPISODE_STEPS = 10**6, 10**7
_LIMITS = {
    "episodes": MAX_EPISODES,
    "validation_episodes": MAX_EPISODES,
    "ticks": MAX_STEPS,
    "max_steps": MAX_EPISODE_STEPS,
}
_EXPLORED_EPISODES = 16


class Control(Task):
    """A task whose cases are episodes. A setting that is assigned later is checked as well.

    Args:
        episodes: The episodes that each genome plays in a generation, up to a million. By default
            there are 16, unless a subclass says otherwise.
        validation_episodes: The episodes of a validation, and of a test, up to a million. By
            default there are 256, unless a subclass says otherwise.
        ticks: The brain's steps for each step of the environment, up to a million and by default 1.
            It acts on their mean output.
        start_seeds: A seed, or several. Training and validation then always play just those
            episodes, and there is no test.

    Attributes:
        actions: How outputs become actions.
        environment_id: The Gymnasium environment that can draw this task, if there is one.

    Raises:
        ValueError: If a setting is out of range, or `start_seeds` comes with a number of episodes.
    """

    actions: Actions
    environment_id: str | None = None
    episodes, validation_episodes, ticks = 16, 256, 1  # Defaults, which a subclass may change.
    start_seeds: Any = None
    _scalings: Sequence[tuple[Array, Array] | None] = ()
    _are_ticks_chosen = False

    @notes_defaults
    def __init__(
        self,
        *,
        episodes: int | None = None,
        validation_episodes: int | None = None,
        ticks: int | None = None,
        start_seeds: int | Sequence[int] | None = None,
    ) -> None:
        if start_seeds is not None and (episodes is not None or validation_episodes is not None):
            raise ValueError("start_seeds decides the episodes, so leave their numbers out")
        self.start_seeds = self.start_seeds if start_seeds is None else start_seeds
        given = {"episodes": episodes, "validation_episodes": validation_episodes, "ticks": ticks}
        for name, value in given.items():
            setattr(self, name, getattr(self, name) if value is None else value)
        self._are_ticks_chosen = ticks is not None
        if self.start_seeds:  # A subclass may have set them.
            self.has_test_cases = False
        if isinstance(steps := getattr(type(self), "max_steps", None), int):
            self._checked("max_steps", steps)

    def __setattr__(self, name: str, value: Any) -> None:
        value = self._checked(name, value)
        if name == "ticks" and vars(self).get(name, value) != value:
            self._are_ticks_chosen = True
        if name == "start_seeds" and value != self.start_seeds:
            self.has_test_cases = value is None and type(self).has_test_cases
        super().__setattr__(name, value)

    def _checked(self, name: str, value: Any) -> Any:
        """The clean form of a value for an attribute. Raises if the value cannot take effect."""
        if name == "start_seeds" and value is not None:
            seeds = list(value) if np.iterable(value) else [value]
            whole(len(seeds), "the number of start_seeds", maximum=MAX_EPISODES)
            return tuple(whole(seed, "a start seed", 0, 2**32 - 1) for seed in seeds)
        return whole(value, name, maximum=_LIMITS[name]) if name in _LIMITS else value

    def resume_with(self, stored: Mapping[str, Any]) -> None:
        if "start_seeds" in left_to_default(self) and isinstance(stored.get("start_seeds"), list):
            self.start_seeds = stored["start_seeds"]
        super().resume_with(stored)

    def episode_count(self, phase: Phase) -> int:
        """Gives the number of episodes that each genome plays in `phase`."""
        if self.start_seeds:
            return len(self.start_seeds)
        return self.episodes if phase == "training" else self.validation_episodes

    def scaling(self) -> tuple[Array, Array] | None:
        """Measures the offset and the scale on what a few episodes of random play observe."""
        if not self._scalings:
            rng = stream(0, "exploration")
            seats = [Explorer(role.inputs, role.outputs, rng) for role in self.roles]
            with seeded_globals(0):  # An environment may draw from them.
                for _ in range(-(-_EXPLORED_EPISODES // self.episode_count("training"))):
                    self.play(seats, self.cases("training", rng))
            self._scalings = [explorer.scaling() for explorer in seats]
        return self._scalings[self.roles.index(self)]

    def interface(self) -> dict[str, Any]:
        actions = self.actions.as_interface() if hasattr(self, "actions") else {}
        return {"ticks": self.ticks} | actions

    def ticks_of(self, network: Network) -> int:
        """Gives the brain's steps for each step of the environment, for genomes of `network`.

        A genome keeps the ticks that it evolved with, so that it earns its score anywhere.

        Raises:
            ValueError: If the task was given other `ticks`.
        """
        ticks = whole(network.interface.get("ticks", self.ticks), "ticks", maximum=MAX_STEPS)
        if self._are_ticks_chosen and ticks != self.ticks:
            raise ValueError(
                f"{self!r} was given ticks={self.ticks}, but this genome keeps the {ticks} that it "
                "evolved with; leave ticks as they are, or evolve new genomes with the new ticks"
            )
        return ticks

    def policy(self, genome: Genome, backend: str = "kernel") -> "Policy":
        """Makes a function from raw observations to actions, for an environment of your own.

        Args:
            genome: Who acts. The policy keeps a copy.
            backend: What simulates the brains: `"kernel"`, `"snntorch"`, or `"snntorch:"` and a
                torch device.

        Raises:
            ValueError: If the genome does not fit the task.
        """
        return Policy(self, genome, backend)

    def flatten(self, observation: Any) -> Any:
        """Turns an `observation`, as the environment gives it, into a row of `inputs` numbers."""
        return observation

    def legal(self, observation: Any, info: Any) -> Array | None:
        """Says which choices are allowed, given an `observation` and the `info` that came with it.

        Returns:
            A flag for each output, or `None` if all are allowed.
        """
        return None

    def unflatten(self, action: Array) -> Any:
        """Turns an `action` from a row of numbers into the form that the environment takes."""
        if not self.actions.are_whole:
            return action.astype(np.float32)
        return int(action[0]) if len(action) == 1 else action.astype(np.int64)


class Seat(Protocol):
    """What a policy needs to know of its place: a `Control` task, or one role in a game."""

    actions: Actions

    def check(self, network: Network) -> None: ...
    def ticks_of(self, network: Network) -> int: ...
    def flatten(self, observation: Any) -> Any: ...
    def legal(self, observation: Any, info: Any) -> Array | None: ...
    def unflatten(self, action: Array) -> Any: ...


class Policy:
    """A genome as a function from raw observations to actions. `task.policy(genome)` makes one.

    Call `reset()` when an episode starts, and then `action = policy(observation, info)` at each
    step.

    Args:
        task: The control task, or the role in a game, that says how to read observations and
            outputs.
        genome: Who acts. The policy keeps a copy.
        backend: What simulates the brains: `"kernel"`, `"snntorch"`, or `"snntorch:"` and a torch
            device.

    Raises:
        ValueError: If the genome does not fit the task.
    """

    def __init__(self, task: Seat, genome: Genome, backend: str) -> None:
        checked_genomes([genome])
        task.check(genome.network)
        self._task, self._genome, self._backend = task, genome.copy(), backend
        brain = backend_named(backend)(*gather([self._genome]))
        self._stepper = Stepper(brain, task.ticks_of(genome.network))
        self._decoder = Decoder(task.actions, genome.network.outputs, genome.network.readout)

    def reset(self) -> None:
        """Puts the brain at rest."""
        self._stepper.reset()

    def __call__(self, observation: Any, info: Any = None) -> Any:
        """Gives the next action, as the environment takes it. A mask never rules it out.

        Args:
            observation: As the environment gives it.
            info: What came with it. It is needed only where it holds an `"action_mask"`.

        Raises:
            ValueError: If the observation does not fit, or an `info` that is needed is missing.
        """
        task, network = self._task, self._genome.network
        x = as_floats(task.flatten(observation), "the observation")
        if x.shape != (network.inputs,):
            raise ValueError(f"an observation must have shape ({network.inputs},), not {x.shape}")
        legal = task.legal(observation, info)
        return task.unflatten(self._decoder.one(self._stepper._advance(x), legal))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts at rest."""
        return type(self), (self._task, self._genome, self._backend)
