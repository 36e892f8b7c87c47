import os

import pytest
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # torch's threads only slow such small tensors down.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _share_local_workers(monkeypatch):
    """pytest names each test in the environment, and a changed one would start new workers."""
    steady = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    monkeypatch.setattr("evospike.runs.workers.executors.environ", steady)
