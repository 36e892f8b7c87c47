"""Three jobs work on one study, and one is killed in the middle of a cell.

The tables must equal those of a single process, apart from the times.

    python experiments/shared_study.py [ROUNDS]
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil

PLAN = """
seeds = 3
generations = 60
tasks = ["cartpole-no-velocities", "pendulum"]
conditions = ["ES", "GA"]
"""


def job(plan: Path, folder: Path) -> psutil.Popen:
    command = [sys.executable, "-m", "evospike.cli", "study", plan, "--folder", folder, "--quiet"]
    return psutil.Popen(command, stdout=subprocess.DEVNULL)


def cell_of(process: psutil.Popen) -> Path | None:
    """The run's folder that the process is writing to, once that has a checkpoint."""
    locks = [Path(file.path) for file in process.open_files() if file.path.endswith("/.lock")]
    return next((lock.parent for lock in locks if any(lock.parent.glob("checkpoint-*"))), None)


def kill_in_a_cell(process: psutil.Popen, rng: random.Random) -> Path:
    while True:
        time.sleep(rng.uniform(0, 0.1))
        process.suspend()
        if cell := cell_of(process):
            process.kill()
            process.wait()
            return cell
        process.resume()
        assert process.poll() is None, "the job ended before it could be killed"


def tables(folder: Path) -> list[pd.DataFrame]:
    results, cases, summary = (
        pd.read_csv(folder / "tables" / f"{name}.csv", dtype=str)
        for name in ("results", "cases", "summary")
    )
    times = ["evolution_seconds", "test_seconds"]
    return [results.drop(columns=times), cases, summary[~summary["metric"].isin(times)]]


with tempfile.TemporaryDirectory() as name:
    (plan := Path(name, "plan.toml")).write_text(PLAN)
    alone = Path(name, "alone")
    assert job(plan, alone).wait() == 0
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 3):
        folder = Path(name, f"shared-{seed}")
        victim, *others = jobs = [job(plan, folder) for _ in range(3)]
        try:
            cell = kill_in_a_cell(victim, random.Random(seed))
            saved = max(cell.glob("checkpoint-*")).stem
            assert [other.wait() for other in others] == [0, 0]
        finally:
            for process in jobs:
                if process.poll() is None:
                    process.kill()
        for found, expected in zip(tables(folder), tables(alone), strict=True):
            pd.testing.assert_frame_equal(found, expected)
        print(f"Killed a job in {cell.relative_to(folder)} after {saved}; the tables are equal.")
