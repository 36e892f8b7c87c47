"""Times `fit` against making the same task and calling `evolve`, which gives the same champion.

python experiments/benchmarks/estimator.py
"""

import argparse
import time

import numpy as np
from sklearn.datasets import load_diabetes, load_digits, load_iris

import evospike as es

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--repeats", type=int, default=9)
repeats = parser.parse_args().repeats

rng = np.random.default_rng(0)
kinds = rng.integers(2, size=200)
waves = np.sin(np.arange(80) / (3 + kinds[:, None]) + rng.uniform(0, 7, (200, 1)))[:, :, None]
CASES = {
    "iris": (es.SpikingClassifier, es.tasks.Classification, *load_iris(return_X_y=True)),
    "digits": (es.SpikingClassifier, es.tasks.Classification, *load_digits(return_X_y=True)),
    "diabetes": (es.SpikingRegressor, es.tasks.Regression, *load_diabetes(return_X_y=True)),
    "waves": (es.SpikingClassifier, es.tasks.Classification, waves, kinds),
}


def by_fit(estimator, task, x, y):
    return estimator(random_state=0).fit(x, y).genome_


def by_evolve(estimator, task, x, y):
    evaluator, generations = es.TaskEvaluator(task(x, y)), estimator().generations
    return es.evolve(evaluator, generations=generations, seed=0, progress=False).best


for name, case in CASES.items():
    assert np.array_equal(by_fit(*case).genes, by_evolve(*case).genes)  # It compiles, too.
    seconds = {by_fit: [], by_evolve: []}
    for repeat in range(repeats):
        for way in [*seconds][:: 1 if repeat % 2 else -1]:
            start = time.perf_counter()
            way(*case)
            seconds[way].append(time.perf_counter() - start)
    fit, evolve = map(np.median, seconds.values())
    print(f"{name}: fit {fit:.3f} s, evolve {evolve:.3f} s: {fit / evolve - 1:+.1%}", flush=True)
