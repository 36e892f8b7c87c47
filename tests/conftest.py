import os
import signal

import pytest
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # torch's threads only slow such small tensors down.
# A shell's background job ignores Ctrl-C, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


_ENVIRONMENT = dict(os.environ)


@pytest.fixture(autouse=True)
def _share_local_workers(monkeypatch):
    """pytest, torch and Dask change the environment, and each change would start new workers."""
    monkeypatch.setattr("evospike.runs.workers.executors.environ", _ENVIRONMENT)
