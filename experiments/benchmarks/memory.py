"""Measures a run's peak memory against its gene matrix, and its growth over 10,000 generations."""

import tracemalloc

import psutil
from workloads import WORKLOADS

import evospike as es

for name in ("wide", "recurrent"):
    work = WORKLOADS[name]()
    evaluator = es.TaskEvaluator(work.task)
    for algorithm in (es.ES(1024), es.GA(1024)):
        es.evolve(evaluator, work.network, type(algorithm)(4), generations=2, progress=False)
        tracemalloc.start()  # It sees every NumPy array, and the kernel allocates nothing else.
        es.evolve(evaluator, work.network, algorithm, generations=4, progress=False)
        peak, matrix = tracemalloc.get_traced_memory()[1], 4 * 1024 * work.network.gene_count
        tracemalloc.stop()
        print(
            f"{name}, {type(algorithm).__name__}: {peak / 1e6:.0f} MB, {peak / matrix:.2f} matrices"
        )


def report(run):
    if run.generations in (100, 1000, 10_000):
        print(f"generation {run.generations}: {psutil.Process().memory_info().rss / 1e6:.1f} MB")


es.evolve(
    es.DefaultEvaluator(),
    es.Network(8, 32, 4),
    generations=10_000,
    callbacks=report,
    progress=False,
)
