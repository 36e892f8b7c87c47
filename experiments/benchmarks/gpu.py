"""Checks `"snntorch:cuda"` against the kernel, and races it against JAX on the same card."""

import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Leaves memory for torch.

import jax
import numpy as np
import peer_jax
import torch
from timing import CORES, generation_ms, median_ms, report
from workloads import WORKLOADS

print(f"{torch.cuda.get_device_name()}; JAX on {jax.default_backend()}; {CORES} cores")
for name, make in WORKLOADS.items():
    work = make()
    difference = np.abs(work.scores("snntorch:cuda") / work.scores() - 1).max()
    print(f"{name}: scores differ from the kernel's by at most {difference:.1e} of their size")
    theirs = median_ms(peer_jax.Peer(work).es_generation())
    for backend in ("snntorch:cuda", "kernel"):
        report(
            f"generation on {backend}, evosax + JAX",
            generation_ms(work, backend=backend)[0],
            theirs,
        )
