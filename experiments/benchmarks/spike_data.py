"""The memory and time of a data set the size of the Spiking Heidelberg Digits.

It has 8,000 samples of 100 steps and 700 channels, of which 5% are spikes. They are made one at a
time, in float32, as a Tonic data set gives them.
"""

import time
import tracemalloc

import numpy as np

import evospike as es
from evospike.tasks.data.answers import encoded


class Spikes:
    def __len__(self):
        return 8000

    def __getitem__(self, row):
        frames = np.zeros((100, 700), np.float32)
        frames.flat[np.random.default_rng(row).integers(frames.size, size=3590)] = 1
        return frames, row % 20


if __name__ == "__main__":
    tracemalloc.start()
    began = time.perf_counter()
    task = es.tasks.Classification(Spikes(), batch_size=128)
    seconds, (kept, peak) = time.perf_counter() - began, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(f"read in {seconds:.1f} s; {kept / 2**20:.0f} MiB kept, {peak / 2**20:.0f} MiB at most")

    network, rng, times = task.network(), np.random.default_rng(0), []
    for _ in range(20):
        cases, began = task.cases("training", rng), time.perf_counter()
        encoded(cases.split.samples, cases.rows, network.interface, network)
        times.append(time.perf_counter() - began)
    run = es.evolve(es.TaskEvaluator(task), generations=8, seed=0, progress=False)
    generation = np.median(np.diff(run.column("seconds")))
    print(
        f"a batch of 128: {1e3 * np.median(times):.1f} ms; a generation: {1e3 * generation:.0f} ms"
    )
