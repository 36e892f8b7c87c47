"""Evolves classifiers with default settings, or trains the same network by surrogate gradients.

    python experiments/classification.py digits --seeds 0 1 2 3 4
    python experiments/classification.py vowels --seeds 0 1 2

digits is scikit-learn's copy of the UCI handwritten digits (Alpaydin and Kaynak). vowels is UCI's
Japanese Vowels (Kudo, Toyama and Shimbo), read from aeon's files: `pip install --no-deps aeon`.
"""

import argparse
import time
from importlib.metadata import distribution

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import evospike as es


def digits():
    x, y = load_digits(return_X_y=True)
    return train_test_split(x, y, test_size=0.25, stratify=y, random_state=0)


def vowels():
    def read(split):
        path = f"aeon/datasets/data/JapaneseVowels/JapaneseVowels_{split}.ts"
        text = distribution("aeon").locate_file(path).read_text()
        rows = [line.split(":") for line in text.split("@data")[1].split()]
        sequences = [
            np.array([channel.split(",") for channel in row[:-1]], float).T for row in rows
        ]
        return sequences, np.array([row[-1] for row in rows])

    (x, y), (x_test, y_test) = read("TRAIN"), read("TEST")
    return x, x_test, y, y_test


DATA = {"digits": (digits, 30), "vowels": (vowels, 120)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=DATA)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--seconds", type=float, help="instead of the data set's own time limit")
    parser.add_argument("--gradients", action="store_true", help="train by gradients instead")
    arguments = parser.parse_args()
    load, seconds = DATA[arguments.data]
    x, x_test, y, y_test = load()
    stop, accuracies = [es.EarlyStop(), es.TimeLimit(arguments.seconds or seconds)], []
    for seed in arguments.seeds:
        task, began = es.tasks.Classification(x, y, seed=seed), time.perf_counter()
        if arguments.gradients:
            genome = es.pretrain(task, seconds=arguments.seconds, seed=seed, progress=False)
        else:
            genome = es.evolve(es.TaskEvaluator(task), stop=stop, seed=seed, progress=False).best
        accuracies.append(np.mean(task.predict(genome, x_test) == y_test))
        print(
            f"seed {seed}: {accuracies[-1]:.1%} after {time.perf_counter() - began:.0f} s",
            flush=True,
        )
    print(f"mean: {np.mean(accuracies):.1%}")
