"""The work that evospike and its peers race on, and how it is timed."""

import os
import statistics
import time
from dataclasses import dataclass

import numpy as np

import evospike as es

CORES = len(os.sched_getaffinity(0))


@dataclass
class Workload:
    """A population to score on one batch, by the mean log-probability of the right class."""

    genomes: list
    task: es.tasks.Task
    x: np.ndarray  # Scaled: (samples, inputs) held for `steps`, or (steps, samples, inputs).
    y: np.ndarray
    steps: int

    @property
    def network(self):
        return self.genomes[0].network

    @property
    def genes(self):
        return np.array([genome.genes for genome in self.genomes])


SHAPES = {  # Network, samples, steps.
    "small": (es.Network(8, 32, 4, input_scale=1), 8, 25),
    "wide": (es.Network(64, 128, 10, input_scale=1), 256, 25),
    "recurrent": (es.Network(32, 256, 8, recurrent=True, input_scale=1), 16, 100),
}


def workload(name, threshold=1.0):
    """128 fresh genomes. A higher threshold makes their neurons fire less."""
    network, samples, steps = SHAPES[name]
    rng = np.random.default_rng(0)
    y = np.arange(samples) % network.outputs
    if network.recurrent:
        x = np.float32(rng.random((steps, samples, network.inputs)) < 0.15)
        task = es.tasks.Classification(x.swapaxes(0, 1), y, batch_size=samples, validation=0)
    else:
        x = rng.random((samples, network.inputs), np.float32)
        task = es.tasks.Classification(x, y, steps=steps, batch_size=samples, validation=0)
    genomes = list(task.adapt(network).population(128, seed=0))
    for genome in genomes:
        genome["hidden1.threshold"] = threshold
    return Workload(genomes, task, x, y, steps)


def median_ms(function, seconds=1.0):
    """The median of at least three calls, after one to warm up."""
    function()
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def generation_ms(evaluator, network, algorithm, seconds=2.0, **settings):
    """The time of a whole generation through `evolve`, validation included, and the run."""
    run = es.evolve(evaluator, network, algorithm, generations=10, progress=False, **settings)
    generations = 10 * max(3, round(seconds / run.history.seconds.iloc[-1]))
    run = es.evolve(
        evaluator, network, algorithm, generations=generations, progress=False, **settings
    )
    return 1e2 * run.history.seconds[9::10].diff().median(), run
