"""Studies in folders: opened with `load`, and worked on by several jobs."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_studies import CONDITIONS, TASKS, X, assert_same, small

import evospike as es
from evospike.analysis.studies import locks
from evospike.analysis.studies.folder import StudyFolder
from evospike.cli import main

ONE = {"conditions": {"GA": es.GA(4)}, "tasks": {"sum": TASKS["sum"]}}


@contextmanager
def another_job_has(folder, key):
    cell = StudyFolder(folder).of_cell(key)
    with locks.claim(cell.with_name(f".{cell.name}.lock")):
        yield


def test_a_finished_study_loads_as_it_was_returned(tmp_path):
    found, loaded = small(folder=tmp_path), es.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.results, found.results)
    pd.testing.assert_frame_equal(loaded.cases, found.cases)
    assert loaded.runs["GA", "sum", 1].best == found.runs["GA", "sum", 1].best


@pytest.mark.filterwarnings("ignore:The cell")
def test_a_partial_study_loads_with_what_became_of_each_cell(tmp_path, capsys):
    def trouble(run):
        if run.seed in (1, 2):
            raise RuntimeError("boom") if run.seed == 1 else KeyboardInterrupt

    small(**ONE, seeds=4, folder=tmp_path, callbacks=trouble)
    loaded = es.load(tmp_path)
    errors = ["", "RuntimeError: boom", "unfinished", "unfinished"]
    assert loaded.results["error"].fillna("").tolist() == errors
    assert loaded.unfinished == [("GA", "sum", 2), ("GA", "sum", 3)]
    assert loaded.table("reward").iloc[0, 0].endswith(" (1 failed) (2 unfinished)")
    assert main(["show", str(tmp_path)]) == 0
    assert "1 finished, 1 failed, 2 unfinished" in capsys.readouterr().out


def test_a_loaded_study_shows_nothing_stale_and_survives_damage(tmp_path):
    small(**ONE, seeds=3, folder=tmp_path)
    with another_job_has(tmp_path, ("GA", "sum", 0)):
        small(**ONE, seeds=3, folder=tmp_path, resume=True, wait=False, generations=4)
    next(tmp_path.glob("*/seed-2-test.npz")).write_bytes(b"")
    first, second, third = es.load(tmp_path).results.to_dict("records")
    assert (first["error"], second["generations"]) == ("unfinished", 4)
    assert "seed-2-test.npz is damaged" in third["error"]
    assert np.isnan([first["reward"], third["reward"]]).all()


def test_a_study_of_format_1_loads_without_its_tests(tmp_path, capsys):
    folder = shutil.copytree(Path(__file__).parent / "format1/defaults/study", tmp_path / "s")
    loaded = es.load(folder)
    assert list(loaded.runs) == [("small", "table", 0), ("small", "pole", 0)]
    assert loaded.results["validation"].tolist() == [r.best_score for r in loaded.runs.values()]
    assert main(["show", str(folder)]) == 0
    assert "untested" in capsys.readouterr().out


@pytest.mark.parametrize("workers", [None, ThreadPoolExecutor(2)])
def test_a_job_leaves_the_cell_of_another_and_takes_it_once_it_is_free(
    workers, tmp_path, monkeypatch
):
    options = {"folder": tmp_path, "resume": True, "workers": workers}
    other = another_job_has(tmp_path, key := ("GA", "sum", 0))
    other.__enter__()
    assert small(**ONE, **options, wait=False).unfinished == [key]
    assert not StudyFolder(tmp_path).of_cell(key).exists()
    monkeypatch.setattr("time.sleep", lambda _: other.__exit__(None, None, None))
    assert_same(small(**ONE, **options), small(**ONE))
    with another_job_has(tmp_path, key):  # As when it only reads the cell.
        assert not small(**ONE, **options, wait=False).failures


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"resume": False}, "already holds a study"),
        ({"conditions": {"GA": es.GA(8)}}, "population_size was 4.*another job"),
        ({"generations": 4}, "generations was 3"),
        ({"tasks": {"sum": es.tasks.Regression(X, X[:, 0], test=0.25)}}, "evaluator.task.splits"),
    ],
)
def test_jobs_must_agree_even_before_a_cell_has_begun(change, message, tmp_path):
    options = ONE | {"seeds": 1, "folder": tmp_path, "resume": True, "wait": False}
    with another_job_has(tmp_path, ("GA", "sum", 0)):
        small(**options)
    with locks.presence(tmp_path), pytest.raises((ValueError, FileExistsError), match=message):
        small(**options | change)
    assert not small(**options | change).failures


def test_a_cell_that_another_job_scored_otherwise_is_refused(tmp_path, monkeypatch):
    def job(hook):
        evaluator = es.CustomEvaluator(hook, TASKS["sum"])
        return small(es.GA(4), {"sum": evaluator}, seeds=1, folder=tmp_path, resume=True)

    def meanwhile(_):
        other.__exit__(None, None, None)
        job(lambda rollout: rollout.reward - 1)

    other = another_job_has(tmp_path, ("GA", "sum", 0))
    other.__enter__()
    monkeypatch.setattr("time.sleep", meanwhile)
    with pytest.raises(ValueError, match="no longer gives the stored scores"):
        job(lambda rollout: rollout.reward)


HOOKS = """
import os, time
import numpy as np
from evospike import tasks

x = np.load("x.npy")
sign = tasks.Classification(x, x[:, 0] > 0, test=0.25)
total = tasks.Regression(x, x.sum(axis=1), test=0.25)

def note(run):
    with open("generations.log", "a") as log:
        log.write(".")
    if "VICTIM" in os.environ and run.generations == 2:
        open("stuck", "w").close()
        time.sleep(600)
"""
PLAN = """
seeds = 2
generations = 3
save_every = 1
callbacks = { python = "shared_hooks:note" }
tasks = { sign.python = "shared_hooks:sign", sum.python = "shared_hooks:total" }
conditions.GA = { kind = "GA", population_size = 16 }
conditions.random = { kind = "RandomSearch", population_size = 16 }
"""


def test_three_jobs_finish_a_study_while_one_is_killed(tmp_path):
    def start(**variables):
        command = [sys.executable, "-m", "evospike.cli", "study", "plan.toml", "--quiet"]
        environment = os.environ | {"PYTHONPATH": str(Path(es.__file__).parents[1])} | variables
        jobs.append(subprocess.Popen(command, cwd=tmp_path, env=environment))

    def wait_for(pattern, count):
        deadline = time.monotonic() + 300
        while len(list(tmp_path.glob(pattern))) < count:
            assert time.monotonic() < deadline
            assert all(job.poll() is None for job in jobs)
            time.sleep(0.02)

    alone, jobs = small(CONDITIONS), []
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "shared_hooks.py").write_text(HOOKS)
    (tmp_path / "plan.toml").write_text(PLAN)
    try:
        start(VICTIM="1")
        wait_for("stuck", 1)
        start()
        start()
        wait_for("runs/plan/*/*-test.npz", 7)
        jobs[0].kill()
        assert [job.wait(300) for job in jobs[1:]] == [0, 0]
    finally:
        for job in jobs:
            job.kill()
            job.wait()
    assert_same(es.load(tmp_path / "runs/plan"), alone)
    assert len((tmp_path / "generations.log").read_text()) in (24, 25)  # The kill may lose one.
    assert len(pd.read_csv(tmp_path / "runs/plan/tables/results.csv")) == 8
