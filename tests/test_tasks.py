"""One contract for every task."""

import inspect
import pickle
import random
from functools import cache, partial

import cloudpickle
import numpy as np
import pettingzoo
import pytest
from mpe2 import simple_spread_v4

import evospike as es
from evospike.backends import KernelBrains
from evospike.genomes.population import gather

X = np.random.default_rng(0).normal(size=(40, 3))
ARGUMENTS = {  # A task that needs none joins by being exported.
    "Classification": (X, np.arange(40) % 3),
    "Regression": (X, X.sum(axis=1)),
    "LinkPrediction": ([(f"e{n}", f"r{n % 2}", f"e{n * 7 % 11}") for n in range(40)],),
    "Gym": ("CartPole-v1",),
    "PettingZoo": (partial(simple_spread_v4.parallel_env, max_cycles=3),),
    "BoardGame": (partial(pettingzoo.make, "aec", "classic/tictactoe-v3"),),
}
KINDS = {
    name: kind
    for name, kind in vars(es.tasks).items()
    if inspect.isclass(kind) and issubclass(kind, es.tasks.Task) and not inspect.isabstract(kind)
}
every_task = pytest.mark.parametrize("name", KINDS)


@cache
def made(name):
    """The task, and three genomes for each seat."""
    options = {"max_steps": 4} if name == "BoardGame" else {}
    task = KINDS[name](*ARGUMENTS.get(name, ()), **options)
    networks = [es.Network(3, 9, 2) if name == "Probe" else role.network() for role in task.roles]
    return task, [network.population(3, seat) for seat, network in enumerate(networks)]


def rewards(task, seats):
    brains = [KernelBrains(*gather(genomes)) for genomes in seats]
    found = task.play(brains, task.cases("training", np.random.default_rng(1)))
    return np.reshape(found, (len(seats[0]), task.players, -1))


@every_task
def test_a_reward_depends_on_its_line_up_and_its_case_alone(name):
    task, seats = made(name)
    together = rewards(task, seats)
    assert np.isfinite(together).all()
    np.testing.assert_array_equal(rewards(task, [seat[::-1] for seat in seats]), together[::-1])
    np.testing.assert_array_equal(rewards(task, [seat[1:2] for seat in seats]), together[1:2])


@every_task
def test_a_copy_in_another_process_would_play_alike(name):
    task, seats = made(name)
    np.testing.assert_array_equal(
        rewards(pickle.loads(cloudpickle.dumps(task)), seats), rewards(task, seats)
    )


@every_task
def test_playing_leaves_the_global_generators_alone(name):
    before = pickle.dumps((random.getstate(), np.random.get_state()))
    rewards(*made(name))
    assert pickle.dumps((random.getstate(), np.random.get_state())) == before


@pytest.mark.parametrize("name", [name for name in KINDS if name != "Probe"])
def test_a_network_of_another_size_is_refused(name):
    role = made(name)[0].roles[0]
    with pytest.raises(ValueError, match="inputs"):
        role.adapt(es.Network(role.inputs + 1, 4, role.outputs))
