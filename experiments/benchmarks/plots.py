"""Times the figures of a 10,000-generation run and of a 1,000-neuron brain, and saves them."""

import sys
import time
from pathlib import Path

from matplotlib import pyplot

import evospike as es

folder = Path(sys.argv[1] if sys.argv[1:] else "build")
folder.mkdir(exist_ok=True)
pendulum = es.TaskEvaluator(es.tasks.Pendulum(episodes=1, validation_episodes=8))
run = es.evolve(pendulum, es.Network(3, 8, 1), es.ES(8), generations=10_000, seed=0, progress=False)
genome = pendulum.task.adapt(es.Network(3, 1000, 1, recurrent=True)).population(1, seed=0)[0]
rollout = pendulum.rollout(genome)
for plot, subject in [
    ("fitness", run),
    ("raster", rollout),
    ("membrane", rollout),
    ("wiring", genome),
]:
    began = time.perf_counter()
    getattr(es.plots, plot)(subject).figure.savefig(folder / f"{plot}.png")
    print(f"{plot}: {time.perf_counter() - began:.2f} s")
    pyplot.close()
