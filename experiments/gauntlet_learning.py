"""The gauntlet's rows on data sets. Scores are those of the test set: accuracy, or R²."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import gauntlet_data as data
import numpy as np
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import evospike as es

COLUMNS = ("Task", "Seconds", "Evolution", "Linear", "Surrogate gradients")


def by_evolution(task, seconds, seed):
    stop = es.TimeLimit(seconds)
    return es.evolve(es.TaskEvaluator(task), stop=stop, seed=seed, progress=False).best


def by_gradients(task, seconds, seed):
    return es.pretrain(task, seconds=seconds, seed=seed, progress=False)


def in_two_bits(task, seconds, seed):
    network = es.Network(task.inputs, 128, task.outputs, weight_bits=2)
    return es.pretrain(task, network, seconds=seconds, seed=seed, progress=False)


def with_half_the_operations(task, seconds, seed):
    """Gradients get half of the time. Evolution then pays for operations above nearly half."""
    start = in_two_bits(task, seconds / 2, seed)
    rollout = es.TaskEvaluator(task).rollout
    before = rollout(start).synops
    frugal = es.CustomEvaluator(lambda r: r.reward - 2 * max(r.synops / before - 0.495, 0), task)
    stop = es.TimeLimit(seconds / 2)
    best = es.evolve(frugal, start=start, stop=stop, seed=seed, progress=False).best
    print(
        f"Seed {seed} keeps {rollout(best).synops / before:.1%} of the operations.", file=sys.stderr
    )
    return best


class Row(NamedTuple):
    load: Callable
    seconds: float
    kind: type = es.tasks.Classification
    evolve: Callable = by_evolution
    train: Callable = by_gradients
    seeds: range = range(3)


def rows_in(folder):
    def archived(name):
        return Row(partial(data.archive, name), 15)

    def bundled(load, kind=es.tasks.Classification):
        return Row(partial(data.from_scikit_learn, load, kind is es.tasks.Classification), 15, kind)

    return {
        "Randman": Row(data.randman, 10),
        "Spoken digits": Row(partial(data.spoken_digits, folder), 60),
        "Fashion-MNIST": Row(partial(data.fashion_mnist, folder), 60),
        "Yin-Yang": Row(partial(data.yin_yang, folder), 15),
        **{name: archived(name) for name in ("GunPoint", "ItalyPowerDemand", "JapaneseVowels")},
        "Digits": bundled(datasets.load_digits),
        "Mackey-Glass": Row(data.mackey_glass, 15, es.tasks.Regression),
        "2-bit Fashion, half the operations": Row(
            partial(data.fashion_mnist, folder),
            120,
            evolve=with_half_the_operations,
            train=in_two_bits,
        ),
        **{name: archived(name) for name in ("ArrowHead", "BasicMotions", "OSULeaf")},
        "Breast cancer": bundled(datasets.load_breast_cancer),
        "Diabetes": bundled(datasets.load_diabetes, es.tasks.Regression),
    }


def score(row, predicted, y):
    if row.kind is es.tasks.Classification:
        return np.mean(predicted == y)
    return r2_score(y[~np.isnan(y)], predicted[~np.isnan(y)])


def linear_score(row, x, y, x_test, y_test, lags=48):
    """On whole samples, stretched to one length; or for a target a step, on the latest inputs."""
    length = int(np.median([len(sample) for sample in x]))

    def flat(x):
        if y.ndim == 3:
            padded = np.pad(x[..., 0], ((0, 0), (lags - 1, 0)), "edge")
            return np.lib.stride_tricks.sliding_window_view(padded, lags, 1).reshape(-1, lags)
        return np.array([s[np.arange(length) * len(s) // length].ravel() for s in x], float)

    if row.kind is es.tasks.Classification:
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=200))
        with warnings.catch_warnings(action="ignore"):  # That it would go on converging.
            return score(row, model.fit(flat(x), y).predict(flat(x_test)), y_test)
    is_scored, model = ~np.isnan(y.ravel()), make_pipeline(StandardScaler(), RidgeCV())
    model.fit(flat(x)[is_scored], y.ravel()[is_scored])
    return score(row, model.predict(flat(x_test)), y_test.ravel())


def cells(row, seeds, gradient_seeds):
    x, y, x_test, y_test = row.load()

    def scores(method, seeds):
        found = []
        for seed in seeds:
            task = row.kind(x, y, seed=seed)
            found.append(score(row, task.predict(method(task, row.seconds, seed), x_test), y_test))
        return found

    def shown(found):
        form = ".1%" if row.kind is es.tasks.Classification else ".4f"
        each = f" ({', '.join(f'{value:{form}}' for value in found)})" * (len(found) > 1)
        return f"{np.mean(found):{form}}{each}" if found else "not run"

    evolved, linear = scores(row.evolve, seeds), [linear_score(row, x, y, x_test, y_test)]
    return [str(row.seconds), *map(shown, (evolved, linear, scores(row.train, gradient_seeds)))]
