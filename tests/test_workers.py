"""Workers change nothing but the time, with real processes and a real Dask cluster."""

import contextlib
import importlib
import multiprocessing
import os
import random
import signal
import threading
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from small_runs import (
    NETWORK,
    PAIRINGS,
    SOME_PAIRINGS,
    Noisy,
    evolve,
    outcome,
    python,
    start_python,
)

import evospike as es
from evospike.evaluators.context import CaseSeed
from evospike.evaluators.scorer import Scorer
from evospike.evaluators.state.snapshots import EvaluatorState
from evospike.runs.workers import Pool
from evospike.runs.workers.scoring import RemoteScoring
from evospike.support.compiled.threads import thread_count


@pytest.fixture(scope="module")
def dask():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": True}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, timeout=120) as client,
    ):
        yield client


@pytest.fixture
def workers(request):
    return request.getfixturevalue("dask") if request.param == "dask" else request.param


on_two_and_dask = pytest.mark.parametrize("workers", [2, "dask"], indirect=True)


@pytest.mark.parametrize("workers", ["dask", 3, 1, 2], indirect=True)
def test_every_algorithm_and_schedule_gives_the_serial_run(workers):
    for pairing in PAIRINGS if workers == 2 else SOME_PAIRINGS:
        options = {"generations": 2, "eval_frequency": 1}
        serial, shared = (evolve(pairing, **options, workers=w) for w in (None, workers))
        assert outcome(shared) == outcome(serial), pairing


def test_a_run_resumes_on_other_workers(tmp_path, dask):
    evolve("GA Competitive", generations=4, folder=tmp_path, workers=2)
    resumed = evolve("GA Competitive", folder=tmp_path, resume=True, workers=dask)
    assert outcome(resumed) == outcome(evolve("GA Competitive"))


def test_any_executor_serves_and_is_left_open(dask):
    options = {"evaluator": es.CustomEvaluator(lambda r: r.reward * np.random.random())}
    with ThreadPoolExecutor(3) as threads:
        for executor in (threads, dask.get_executor()):
            assert outcome(evolve(**options, workers=executor)) == outcome(evolve(**options))
            assert executor.submit(abs, -1).result() == 1


def test_dasks_heartbeats_take_nothing_from_a_hooks_generator(dask):
    def draw_after(seconds):
        evaluator = es.CustomEvaluator(lambda _: (time.sleep(seconds), random.random())[1])
        return {"evaluator": evaluator, "algorithm": es.GA(2), "generations": 1}

    assert outcome(evolve(**draw_after(0.6), workers=dask)) == outcome(evolve(**draw_after(0)))


def test_scores_are_the_same_one_by_one_batched_and_on_workers():
    lineups, case_seed = (
        [(genome,) for genome in NETWORK.population(16, 0)],
        CaseSeed("training", 3),
    )
    batched = Scorer(Noisy(), case_seed).teams(lineups)[0].tolist()
    alone = [Scorer(Noisy(), case_seed).teams([lineup])[0][0].tolist() for lineup in lineups]
    shared = (
        RemoteScoring(2, EvaluatorState(Noisy()), "kernel")
        .scorer(case_seed)
        .teams(lineups)[0]
        .tolist()
    )
    assert batched == alone == shared


@pytest.mark.filterwarnings("error")
def test_a_hook_may_import_torch_and_draw_from_it():
    def score(rollout):
        import torch

        return rollout.genome.brain()(torch.rand(5, 2, 4)).sum()

    options = {"evaluator": es.CustomEvaluator(score), "generations": 2}
    assert outcome(evolve(**options, workers=2)) == outcome(evolve(**options))


def test_hooks_that_read_only_traces_give_the_serial_run():
    options = {"evaluator": es.CustomEvaluator(lambda rollout: float(rollout.spikes.mean()))}
    serial = evolve("GA Teams", **options)
    assert outcome(evolve("GA Teams", **options, workers=2)) == outcome(serial)
    solo = evolve(**options).history
    assert solo.firing_rate.tolist() == pytest.approx(solo["mean"].tolist())


@pytest.mark.parametrize("schedule", [es.Competitive(), es.Teams(members="clones")], ids=repr)
def test_a_game_gives_the_serial_run(schedule):
    class Duel(es.tasks.Task):
        inputs, outputs, players = 4, 2, 2

        def cases(self, phase, rng):
            return rng.normal(size=(3, 4))

        def play(self, seats, cases):
            first, second = (seat.forward(cases, 5).mean(axis=(1, 3)) for seat in seats)
            return np.stack([first - second, first * second], axis=1)

    options = {"evaluator": es.TaskEvaluator(Duel()), "schedule": schedule}
    assert outcome(evolve(**options, workers=2)) == outcome(evolve(**options))


def test_a_users_neuron_gives_one_run_on_workers():
    class Delta(es.Neuron):
        state = {"last": 0.0}  # noqa: RUF012

        def step(self, genes, state, current):
            return es.ops.fire(current - state.last), {"last": current}

    evaluator = es.TaskEvaluator(es.tasks.CartPole(episodes=3, validation_episodes=3))
    arguments = (evaluator, es.Network(4, es.Layer(9, neuron=Delta()), 2), es.GA(20))
    options = {"generations": 3, "seed": 0, "progress": False}
    alone, shared = (es.evolve(*arguments, **options, workers=count) for count in (None, 2))
    assert outcome(shared) == outcome(alone)


@on_two_and_dask
def test_shared_data_travels_once_for_each_worker(workers):
    pool, data = Pool(workers, np.ones(2 * 10**6)), 16 * 10**6
    served = set()
    while len(served) < 2:
        served.update(pool.map(lambda shared, _: (time.sleep(0.02), os.getpid())[1], range(2)))
    sent = pool.traffic["shared"]
    for _ in range(5):
        assert pool.map(lambda shared, job: shared.sum() + job, [0, 1]) == [2e6, 2e6 + 1]
    assert data * 2 < sent == pool.traffic["shared"] < data * 3
    assert pool.traffic["results"] < data / 100 > pool.traffic["jobs"]


@on_two_and_dask
def test_each_worker_has_one_compute_thread(workers):
    evolve(generations=1)  # The driver's own threads are no obstacle.

    def threads(*_):
        return thread_count(1e12), os.environ["OMP_NUM_THREADS"], os.environ["MKL_NUM_THREADS"]

    assert Pool(workers).map(threads, range(2)) == [(1, "1", "1")] * 2


class Picky(Exception):
    """Like many errors, it does not survive pickling."""

    def __init__(self, reason, code):
        super().__init__(f"{reason} ({code})")
        self.code, self.lock = code, threading.Lock()


class Accident(Noisy):
    """Calls `_mishap` when it meets one genome of the fifth generation."""

    def __init__(self, action):
        super().__init__()
        self._mishap, self._victim = action, evolve(generations=5).population[9].copy()

    def _score(self, genome):
        if genome == self._victim:
            self._mishap()
        return super()._score(genome)


@on_two_and_dask
def test_an_error_arrives_with_its_traceback_and_genome_after_the_save(tmp_path, workers):
    def complain():
        raise Picky("no good", 7)

    evaluator = Accident(complain)
    with pytest.raises(Picky, match=r"no good \(7\)") as caught:
        evolve(evaluator=evaluator, folder=tmp_path, save_every=100, workers=workers)
    shown = "".join(traceback.format_exception(caught.value))
    assert 'in complain\n    raise Picky("no good", 7)' in shown
    assert "on genome 9 in generation 5" in shown
    assert (caught.value.lineup, caught.value.code) == ([evaluator._victim], 7)
    assert es.load(tmp_path).generations == 4


@on_two_and_dask
def test_the_share_of_a_worker_that_dies_is_retried(tmp_path, workers):
    def die_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)

    assert outcome(evolve(evaluator=Accident(die_once), workers=workers)) == outcome(evolve())
    assert (tmp_path / "died").exists()


def test_workers_that_always_die_end_the_run_after_saving_it(tmp_path):
    with pytest.raises(es.WorkerError, match="each of 3 attempts"):
        evolve(evaluator=Accident(lambda: os._exit(1)), folder=tmp_path, workers=1)
    assert es.load(tmp_path).generations == 4


def test_a_broken_executor_ends_the_run_after_saving_it(tmp_path):
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor,
        pytest.raises(es.WorkerError, match="only its owner can restart"),
    ):
        evolve(evaluator=Accident(lambda: os._exit(1)), folder=tmp_path, workers=executor)
    assert es.load(tmp_path).history["mean"].equals(evolve(generations=4).history["mean"])


def test_workers_never_run_the_old_code_of_an_edited_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for version in (1, 22):
        (path := tmp_path / "edited.py").write_text(f"def version(*_): return {version}")
        os.utime(path, (time.time() + version,) * 2)
        module = importlib.reload(importlib.import_module("edited"))
        assert Pool(1).map(module.version, [None]) == [version]


@pytest.mark.parametrize("workers", [0, -2, 1.5, True, "2"])
def test_bad_workers_are_refused_before_the_folder_is_made(tmp_path, workers):
    with pytest.raises((TypeError, ValueError), match="workers"):
        evolve(workers=workers, folder=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_evaluator_that_cannot_travel_is_refused():
    with pytest.raises(TypeError, match=r"cannot be sent to workers.*lock"):
        evolve(evaluator=Noisy(bonus=threading.Lock()), workers=2)


NOTEBOOK = """from small_runs import *
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Heavy(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.gravity = 20

class Mine(es.CustomEvaluator):
    def _score(self, genome):
        return super()._score(genome) + gymnasium.make("ByName-v0").unwrapped.gravity

gymnasium.register("ByClass-v0", Heavy, max_episode_steps=30)
gymnasium.register("ByName-v0", "__main__:Heavy", max_episode_steps=30)
for environment in ("ByName-v0", lambda: gymnasium.make("ByClass-v0")):
    task = es.tasks.Gym(environment, validation_episodes=2)
    options = {"evaluator": Mine(lambda r: r.reward - r.spike_count, task), "generations": 2}
    print(outcome(evolve(**options, workers=2)) == outcome(evolve(**options)))
"""


def test_a_script_without_a_guard_may_define_classes_lambdas_and_environments(tmp_path):
    (tmp_path / "script.py").write_text(NOTEBOOK)
    assert python(tmp_path / "script.py").split() == ["True", "True"]


def steering(rollout):
    """Needs just one small kernel, so that an empty cache fills quickly."""
    outputs = rollout.genome.genes[None, :1].copy()
    return es.tasks.Actions.continuous(-2, 2).decode(outputs, "membrane").item()


def test_two_workers_can_fill_an_empty_compile_cache_and_use_it(tmp_path, monkeypatch):
    options = {"evaluator": es.CustomEvaluator(steering), "generations": 2}
    for attempt in "12":  # Each new environment starts new workers.
        changes = {"NUMBA_CACHE_DIR": str(tmp_path), "ATTEMPT": attempt}
        monkeypatch.setattr("evospike.runs.workers.executors.environ", {**os.environ, **changes})
        assert outcome(evolve(**options, workers=2)) == outcome(evolve(**options))
        assert list(tmp_path.rglob("*.o"))


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL])
def test_busy_workers_end_with_their_driver(tmp_path, sent):
    script = """from small_runs import *
import time
hang = lambda _: (os.write(1, b"%d\\n" % os.getpid()), time.sleep(600))
evolve(evaluator=es.CustomEvaluator(hang), folder=".", workers=1)"""
    with start_python("-c", script, cwd=tmp_path) as driver:
        worker = psutil.Process(int(driver.stdout.readline()))
        driver.send_signal(sent)
        driver.wait()
        try:
            assert driver.stdout.read() == ""  # It ends when the worker has closed it too.
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                worker.kill()
