"""Python environments move to all cores by themselves, and nothing but the time changes."""

import os
import threading
import time
from functools import partial

import gymnasium
import numba
import numpy as np
import pytest
from bad_environments import TugOfWar, Walk
from gymnasium.envs.classic_control import cartpole
from small_runs import outcome

import evospike as es
from evospike.runs.workers import cores

DRIVER = os.getpid()
settings = {"wind": 0.0}
visits = []


@pytest.fixture
def shared(monkeypatch, request):
    """Makes every batch worth sharing. Gives the count of parts of each that was."""
    hangs = "hangs" in request.node.name
    counts, share, start = [], cores.Cores._shared, cores.Cores._start

    def counting(self, batch, count):
        played = share(self, batch, count)
        counts.append(count)
        return played

    def start_and_wait(self, count):
        start(self, count)
        while not (hangs or self._is_ready()):
            time.sleep(0.01)

    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    monkeypatch.setattr(cores, "_START_SECONDS", 0)
    monkeypatch.setattr(cores, "_PART_SECONDS", 1e-9)
    monkeypatch.setattr(cores.Cores, "_shared", counting)
    monkeypatch.setattr(cores.Cores, "_start", start_and_wait)
    return counts


def both_ways(monkeypatch, make, **options):
    """The outcomes of a run that may share its episodes, and of one that never does."""

    def evolve():
        settings["wind"] = 0.0
        visits.clear()
        given = {"algorithm": es.ES(6), "generations": 5, "eval_frequency": 2} | options
        return outcome(es.evolve(make(), seed=0, progress=False, **given)), visits[:]

    found = evolve()
    monkeypatch.setattr(cores, "_START_SECONDS", np.inf)
    return found, evolve()


def frugal(rollout):
    visits.append(os.getpid())
    walked = rollout.observations.sum() + rollout.actions[-1].sum() + len(rollout.infos)
    return (
        walked + rollout.rewards.min() - rollout.synops - rollout.spike_count + rollout.lengths[-1]
    )


class Windy(Walk):
    def step(self, action):
        return super().step(action + settings["wind"])


class Logging(Walk):
    def reset(self, *, seed=None, options=None):
        visits.append(seed)
        return super().reset(seed=seed)


class Homebound(Walk):
    def __init__(self, fault, driver):
        super().__init__()
        self.fault, self.is_away = fault, os.getpid() != driver

    def step(self, action):
        if self.is_away and self.fault == "raises":
            raise OSError("the device is busy")
        if self.is_away and self.fault == "hangs":
            threading.Event().wait()
        return super().step(-action if self.is_away else action)


@pytest.mark.parametrize("fault", ["none", "remembers", "global in step, rarely"])
@pytest.mark.parametrize("episodes", [1, 9])
def test_the_run_is_the_same_and_hooks_stay_here(shared, monkeypatch, fault, episodes):
    def make():
        task = es.tasks.Gym(partial(Walk, fault), episodes=episodes, validation_episodes=5)
        return es.CustomEvaluator(frugal, task)

    found, wanted = both_ways(monkeypatch, make)
    assert found == wanted
    assert set(found[1]) == {DRIVER}
    assert len(shared) >= 5


def test_a_game_is_the_same(shared, monkeypatch):
    def make():
        return es.TaskEvaluator(es.tasks.PettingZoo(TugOfWar, rivals=True, random_moves=0.3))

    found, wanted = both_ways(monkeypatch, make)
    assert found == wanted
    assert shared


def test_a_curriculum_reaches_the_workers(shared, monkeypatch):
    def blow(run):
        settings["wind"] += 0.3

    found, wanted = both_ways(
        monkeypatch, lambda: es.TaskEvaluator(es.tasks.Gym(Windy)), callbacks=blow
    )
    assert found == wanted
    assert len(shared) >= 5


@pytest.mark.parametrize("owner", [cartpole, cartpole.CartPoleEnv])
def test_a_change_to_a_library_brings_the_episodes_back(shared, monkeypatch, owner):
    def change(run):
        if run.generations == 3:
            monkeypatch.setattr(owner, "LATE_BONUS", 1, raising=False)
        visits.append(len(shared))

    visits.clear()
    evaluator = es.TaskEvaluator(es.tasks.Gym("CartPole-v1", validation_episodes=4))
    es.evolve(evaluator, algorithm=es.ES(6), generations=5, callbacks=change, progress=False)
    assert 0 < visits[2] == visits[-1]


@pytest.mark.parametrize(
    "factory",
    [
        Logging,
        *(
            pytest.param(partial(Homebound, x, DRIVER), id=x)
            for x in ("differs", "raises", "hangs")
        ),
        partial(lambda lock: Walk(), threading.Lock()),
        partial(Walk, "shares its position"),
    ],
)
def test_an_environment_that_cannot_leave_runs_here(shared, monkeypatch, factory):
    found, wanted = both_ways(monkeypatch, lambda: es.TaskEvaluator(es.tasks.Gym(factory)))
    assert found[0] == wanted[0]
    assert set(found[1]) >= set(wanted[1])
    assert not shared


def test_an_environments_own_error_is_raised_as_usual(shared):
    def tip_over(run):
        settings["wind"] = "gale" if run.generations == 3 else 0.0

    with pytest.raises(TypeError, match="unsupported operand"):
        es.evolve(es.TaskEvaluator(es.tasks.Gym(Windy)), callbacks=tip_over, progress=False)
    settings["wind"] = 0.0
    assert shared


def test_a_short_run_starts_no_process(monkeypatch):
    monkeypatch.setattr(cores, "_START_SECONDS", 600)
    monkeypatch.setattr(cores.Cores, "_start", lambda *_: visits.append("started"))
    visits.clear()
    task = es.tasks.Gym(lambda: gymnasium.make("CartPole-v1"))
    es.evolve(es.TaskEvaluator(task), generations=2, progress=False)
    assert not visits
