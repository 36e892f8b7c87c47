"""Runs the kernel in each of its layouts, whichever it would choose."""

from unittest import mock

from evospike.backends import backend_named
from evospike.backends.kernel import brains
from evospike.backends.kernel.compiler import WIDTH
from evospike.backends.kernel.world import Fields, environment_of
from evospike.genomes.population import gather

LAYOUTS = {"neurons": 1, "genomes": WIDTH}  # What the lanes of a vector are.


def in_layout(name):
    return mock.patch.object(brains.KernelBrains, "lanes", return_value=LAYOUTS[name])


def brains_of(genomes, backend):
    return backend_named(backend)(*gather(genomes))


def compiled_step(task, state, action, observation, reward):
    """Does what `task.step` does to these rows, by the machine code that is made from it."""
    at = Fields.of(len(state), len(observation), len(task.actions.heads), task.players)
    environment = environment_of(task.step, at)
    world = environment.world(1)
    episode = environment.view(world)[0, 0]
    episode[: at.rewards], episode[at.going] = [*state, *observation, *action], 1
    environment.advance(world)
    state[:], observation[:] = episode[: at.observations], episode[at.observations : at.actions]
    reward[:] = episode[at.returns : at.going]
    return not episode[at.going]
