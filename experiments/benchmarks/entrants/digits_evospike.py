"""evospike's default search. Arguments: the data file, a seed and a deadline."""

import sys
import time

import numpy as np

import evospike as es

x, x_test, y, y_test = np.load(sys.argv[1]).values()
seed, deadline = int(sys.argv[2]), float(sys.argv[3])
task = es.tasks.Classification(x, y, validation=0)


def solved(run):
    return run.generations % 10 == 0 and np.mean(task.predict(run.best, x_test) == y_test) >= 0.96


stop = es.TimeLimit(deadline - time.time())
run = es.evolve(
    es.TaskEvaluator(task),
    es.Network(64, 64, 10),  # As the peers have.
    stop=stop,
    callbacks=solved,
    seed=seed,
    progress=False,
)
if run.stop_reason == "callback":
    print(time.time())
