"""Stated limits, long calls that can be ended, and machines with little room."""

import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import evospike as es
from evospike.simulation import KernelBrains, backend_named

NETWORK = es.Network(3, 8, 2)
X = np.ones((1, 3), np.float32)


def genome():
    return NETWORK.population(1, seed=0)[0]


def brains(backend="kernel"):
    return backend_named(backend)(NETWORK, genome().genes[None], np.arange(1))


def step_for(ticks):
    started = brains()
    started.start(1)
    started.step(X[None], ticks=ticks)


SIZES = {
    "forward": lambda n: genome().forward(X, n),
    "simulate": lambda n: es.simulate([genome()], X, steps=n),
    "brain": lambda n: genome().brain()(X, n),
    "respond": lambda n: brains().respond(X, n),
    "cases": lambda n: brains().start(n),
    "cases in snntorch": lambda n: brains("snntorch").start(n),
    "ticks": step_for,
    "population": NETWORK.population,
    "population_size": es.ES,
}


@pytest.mark.parametrize("size", [10**9, 10**20])
@pytest.mark.parametrize("name", SIZES)
def test_an_absurd_size_is_refused_with_the_limit(name, size):
    with pytest.raises(ValueError, match=r"must be at most [\d,]+, not"):
        SIZES[name](size)


def hold_inputs(large, network, steps):
    inputs = np.ones((20_000 if large else 1, network.inputs), np.float32)
    genes = network.population(1, seed=0).genes
    KernelBrains(network, genes, np.zeros(100 if large else 1, int)).respond(inputs, steps)


def tick(large):
    network = es.Network(3, 500, 2, recurrent=True)
    started = KernelBrains(network, network.population(1, seed=0).genes, np.arange(1))
    started.start(800)
    started.step(np.ones((1, 800, 3)), ticks=10**6 if large else 1)


def swing(large):
    task = es.tasks.Pendulum(episodes=800)
    task.max_steps = 10**6 if large else 1
    es.TaskEvaluator(task).rollout(task.adapt(es.Network(3, 500, 1)).population(1, 0)[0]).reward  # noqa: B018


# Each of these would take many minutes if the signal did not get through.
LONG_CALLS = {
    "sequences": lambda large: hold_inputs(
        large, es.Network(3, (500, 500), 2), 10**6 if large else 2
    ),
    "periods": lambda large: hold_inputs(large, es.Network(3, 20_000, 2), 4000),
    "ticks": tick,
    "episodes": swing,
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_ends_a_long_compiled_call(name, threads, monkeypatch):
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", threads)
    LONG_CALLS[name](large=False)  # Compiles.
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        LONG_CALLS[name](large=True)


READ_ONLY = """
import errno, os, sys

def refuse_writes(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        raise OSError(errno.EROFS, "Read-only file system")

sys.addaudithook(refuse_writes)  # Unlike permissions, this binds root too.
import evospike as es
from evospike.compiled.jit import kernel

@kernel
def never_cached(x):
    return x + 1

run = es.evolve(es.TaskEvaluator(es.tasks.CartPole()), generations=2, seed=0, progress=False)
print(never_cached(1), run.best_score)
"""


def test_it_runs_where_nothing_can_be_written(tmp_path):
    run = es.evolve(es.TaskEvaluator(es.tasks.CartPole()), generations=2, seed=0, progress=False)
    (script := tmp_path / "script.py").write_text(READ_ONLY)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.stdout.split() == ["2", str(run.best_score)], done.stderr
