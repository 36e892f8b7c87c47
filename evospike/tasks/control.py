"""Tasks in which a brain acts step by step, and the policy that does so anywhere."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evospike.checks import Array, as_floats, whole
from evospike.defaults import notes_defaults
from evospike.genome import Genome, checked_genomes
from evospike.network import Network
from evospike.population import gather
from evospike.randomness import seeded_globals, stream
from evospike.simulation import Actions, backend_named
from evospike.tasks.scaling import Explorer
from evospike.tasks.task import Phase, Task

_EXPLORED_EPISODES = 16


class Control(Task):
    """A task whose cases are episodes.

    Args:
        episodes: The episodes that each genome plays in a generation.
        validation_episodes: The episodes of a validation, and of a test.
        ticks: The brain's steps for each step of the environment. It acts on their mean output.

    Attributes:
        actions: How outputs become actions.
        environment_id: The Gymnasium environment that can draw this task, if there is one.
    """

    actions: Actions
    environment_id: str | None = None
    episodes, validation_episodes, ticks = 16, 256, 1  # Defaults, which a subclass may change.
    _scalings: Sequence[tuple[Array, Array] | None] = ()

    @notes_defaults
    def __init__(
        self,
        *,
        episodes: int | None = None,
        validation_episodes: int | None = None,
        ticks: int | None = None,
    ) -> None:
        given = {"episodes": episodes, "validation_episodes": validation_episodes, "ticks": ticks}
        for name, value in given.items():
            setattr(self, name, whole(getattr(self, name) if value is None else value, name))

    def episode_count(self, phase: Phase) -> int:
        return self.episodes if phase == "training" else self.validation_episodes

    def scaling(self) -> tuple[Array, Array] | None:
        """From the observations of a few episodes of random play."""
        if not self._scalings:
            rng = stream(0, "exploration")
            seats = [Explorer(role.inputs, role.outputs, rng) for role in self.roles]
            with seeded_globals(0):  # An environment may draw from them.
                for _ in range(-(-_EXPLORED_EPISODES // self.episodes)):
                    self.play(seats, self.cases("training", rng))
            self._scalings = [explorer.scaling() for explorer in seats]
        return self._scalings[self.roles.index(self)]

    def interface(self) -> dict[str, Any]:
        return {"ticks": self.ticks}

    def ticks_of(self, network: Network) -> int:
        """A genome keeps the ticks that it evolved with."""
        return whole(network.interface.get("ticks", self.ticks), "ticks")

    def policy(self, genome: Genome, backend: str = "kernel") -> "Policy":
        """The genome as a function from raw observations to actions."""
        return Policy(self, genome, backend)

    def flatten(self, observation: Any) -> Any:
        """An observation as the environment gives it, as a row of `inputs` numbers."""
        return observation

    def unflatten(self, action: Array) -> Any:
        """A row of numbers from `actions`, as the environment takes it."""
        if not self.actions.are_whole:
            return action.astype(np.float32)
        return int(action[0]) if len(action) == 1 else action.astype(np.int64)


class Policy:
    """Call `reset()` when an episode starts, and then `action = policy(observation)`."""

    def __init__(self, task: Control, genome: Genome, backend: str) -> None:
        checked_genomes([genome])
        task.check(genome.network)
        self._task, self._genome, self._backend = task, genome.copy(), backend
        self._ticks = task.ticks_of(genome.network)
        self.reset()

    def reset(self) -> None:
        """Puts the brain at rest."""
        self._brain = backend_named(self._backend)(*gather([self._genome]))
        self._brain.start(1)

    def __call__(self, observation: Any) -> Any:
        task, readout = self._task, self._genome.network.readout
        return task.unflatten(task.actions.decode(self._output(observation), readout))

    def _output(self, observation: Any) -> Array:
        task, network = self._task, self._genome.network
        x = as_floats(task.flatten(observation), "the observation")
        if x.shape != (network.inputs,):
            raise ValueError(f"an observation must have shape ({network.inputs},), not {x.shape}")
        return self._brain.step(x[None, None], ticks=self._ticks)[0, 0]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts at rest."""
        return type(self), (self._task, self._genome, self._backend)
