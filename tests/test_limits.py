"""Stated limits, long calls that can be ended, and machines with little room."""

import signal
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest

import evospike as es
from evospike.backends import KernelBrains, backend_named
from evospike.support import memory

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
    "tournament_size": lambda n: es.GA(tournament_size=n),
    "team_size": es.Teams,
    "rounds": lambda n: es.Teams(rounds=n),
    "hall_of_fame": lambda n: es.Competitive(hall_of_fame=n).prepare(2, 8),
    "round robin": lambda n: es.Competitive("all").prepare(2, n),
    "draws": lambda n: es.toolbox(es.DefaultEvaluator(), NETWORK, draws=n),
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


GIB = 2**30
CGROUPS = {
    "version 1": (
        "5:cpu,cpuacct:/\n4:memory:/job/step\n0::/",
        {
            "memory/job/memory.limit_in_bytes": GIB,
            "memory/job/memory.usage_in_bytes": GIB,
            "memory/job/memory.stat": f"inactive_file 0\ntotal_inactive_file {GIB // 4}",
            "memory/job/step/memory.limit_in_bytes": 2**63 - 4096,
            "memory/job/step/memory.usage_in_bytes": GIB,
        },
    ),
    "version 2": (
        "0::/job/step",
        {
            "job/memory.max": GIB,
            "job/memory.current": GIB,
            "job/memory.stat": f"anon 1\nactive_file {GIB // 8}\ninactive_file {GIB // 8}",
            "job/step/memory.max": "max",
            "job/step/memory.current": GIB,
        },
    ),
    "a container that sees only its own group": (
        "0::/docker/4f2a",
        {"memory.max": GIB // 2, "memory.current": GIB // 4},
    ),
}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="caps are read on Linux")


@on_linux
@pytest.mark.parametrize(("memberships", "files"), CGROUPS.values(), ids=CGROUPS)
def test_the_memory_guard_reads_a_cgroups_cap(memberships, files, tmp_path, monkeypatch):
    for name, content in (files | {"memberships": memberships}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    with pytest.raises(MemoryError, match=r"0\.25 GiB is free under the cap of this container"):
        es.Network(100, 1000, 2).population(1000)


@on_linux
@pytest.mark.parametrize(("name", "used", "flag"), [("AS", "vms", "v"), ("DATA", "data", "d")])
def test_the_memory_guard_reads_a_ulimit(name, used, flag):
    process, kind = psutil.Process(), getattr(psutil, f"RLIMIT_{name}")
    before = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), used) + GIB // 4, before[1]))
    try:
        with pytest.raises(MemoryError, match=f"free under ulimit -{flag}"):
            es.Network(100, 1000, 2).population(1000)
    finally:
        process.rlimit(kind, before)


READ_ONLY = """
import errno, os, sys

def refuse_writes(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        raise OSError(errno.EROFS, "Read-only file system")

sys.addaudithook(refuse_writes)  # Unlike permissions, this binds root too.
import evospike as es
from evospike.support.compiled.jit import kernel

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
