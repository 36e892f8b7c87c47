import os

from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # torch's threads only slow such small tensors down.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
