"""Digits with 2-bit weights, and a front of accuracy against synaptic operations.

    python experiments/frugal_digits.py bits --seeds 0 1 2 3 4
    python experiments/frugal_digits.py front --seeds 0 1 2 3 4

Operations include the multiply-adds on the analog inputs, and there are no direct synapses.
"""

import argparse

import numpy as np
from gauntlet_data import from_scikit_learn
from sklearn.datasets import load_digits

import evospike as es

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("kind", choices=["bits", "front"])
parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
parser.add_argument("--seconds", type=float, default=120)
arguments = parser.parse_args()
x, y, x_test, y_test = from_scikit_learn(load_digits, has_classes=True)


def evolve(task, share, *settings, fn=None, **options):
    """Runs for a share of the seconds allowed."""
    evaluator = (
        es.CustomEvaluator(fn, task, directions=("max", "min")) if fn else es.TaskEvaluator(task)
    )
    stop = es.TimeLimit(share * arguments.seconds)
    return es.evolve(evaluator, *settings, stop=stop, seed=seed, progress=False, **options)


def test(task, genome):
    rollout = es.TaskEvaluator(task).rollout(genome)
    return rollout.reward, rollout.synops


def front_of(task):
    """A dense champion, and the front that grows from pruning and tuning it step by step."""
    dense = evolve(task, 0.35).best
    ladder = [dense.converted(sparse=True)]
    for kept, share in ((0.55, 0.2), (0.28, 0.3), (0.05, 0.1)):
        genome, weights = ladder[-1].copy(), ladder[-1]["hidden1.weight"]
        genome["hidden1.weight"] = weights * (
            np.abs(weights) > np.quantile(np.abs(weights), 1 - kept)
        )
        ladder.append(evolve(task, share, None, es.ES(keep_structure=True), start=genome).best)
    # A short run: a long one would fit its front to the luck of a small validation split.
    run = evolve(task, 0.05, fn=lambda r: (r.reward, r.synops), start=ladder, generations=3)
    return dense, run.front


for seed in arguments.seeds:
    task = es.tasks.Classification(x, y, test=(x_test, y_test), seed=seed)
    if arguments.kind == "bits":
        genome = evolve(task, 1, es.Network(64, 64, 10, weight_bits=2)).best
        print(f"seed {seed}: {test(task, genome)[0]:.1%}", flush=True)
        continue
    dense, front = front_of(task)
    accuracy, operations = test(task, dense)
    print(f"seed {seed}: dense {accuracy:.1%} with {operations:.0f} operations a step")
    for saving in (3, 10):  # The choice is by validation: the front is sorted best first.
        genome = next((g for g in front if saving * g.fitness.values[1] <= operations), front[-1])
        frugal, fewer = test(task, genome)
        print(f"  {frugal:.1%} with {operations / fewer:.1f}x fewer", flush=True)
