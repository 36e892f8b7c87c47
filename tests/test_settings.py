"""Which changes to an evaluator count as changed settings."""

import json
import logging
import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
import torch

import evospike as es
from evospike.runs.storage.description import describe, differences

X, Y = np.random.default_rng(0).random((40, 3)), np.arange(40) % 2


def changes(first, second):
    return differences(json.loads(json.dumps(describe(first), allow_nan=False)), describe(second))


class Holder:
    def __init__(self, value):
        self.value = value

    @cached_property
    def cache(self):
        return object()

    @property
    def unfit_to_call(self):
        raise AssertionError


def linear(value):
    module = torch.nn.Linear(2, 2, bias=False)
    torch.nn.init.constant_(module.weight, value)
    return module


@pytest.mark.parametrize(
    "make",
    [
        lambda n: es.DefaultEvaluator(np.full((2, 2, 2), n)),
        lambda n: es.tasks.Classification(X * n, Y),
        lambda n: es.tasks.Classification(X, Y, seed=n),
        lambda n: es.tasks.Regression(X, Y * n),
        lambda n: es.tasks.Gym(["Pendulum-v1", "MountainCarContinuous-v0"][n - 1]),
        lambda n: Holder({"deep": [(np.float32(n), float("nan"))]}),
        lambda n: Holder(dict.fromkeys(range(n))),
        lambda n: Holder([*range(1000), n]),
        lambda n: Holder({"a", "b", n}),
        lambda n: Holder(pd.DataFrame({"name": ["a", "b"], "size": [0, n]})),
        lambda n: Holder(torch.full((3,), n)),
        lambda n: Holder(linear(n)),
        lambda n: type("Constants", (Holder,), {"penalty": n})(None),
        lambda n: type("Installed", (es.DefaultEvaluator,), {"__module__": "numpy", "n": n})(),
    ],
)
def test_equal_settings_match_and_others_do_not(make):
    assert changes(make(1), make(1)) == []
    assert changes(make(1), make(2))


@pytest.mark.parametrize(
    "task",
    [es.tasks.CartPole(), es.tasks.Gym("CartPole-v1"), es.tasks.Classification(X, Y)],
    ids=repr,
)
def test_use_changes_no_setting(task):
    before = describe(task)
    es.evolve(es.TaskEvaluator(task), algorithm=es.GA(4), generations=1, seed=0, progress=False)
    assert differences(before, describe(task)) == []


def test_caches_notes_and_handles_are_not_settings():
    def make():
        calls, notes = 0, []

        def count():
            nonlocal calls
            calls += 1
            notes.append(calls)

        holder = Holder([count, threading.Lock(), logging.getLogger()])
        holder.itself = holder
        return holder

    used = make()
    used.value[0]()
    used._scratch = used.cache
    assert changes(make(), used) == []


def test_a_setting_that_is_newer_than_the_file_must_be_at_its_default():
    @dataclass
    class Method:
        size: int = 1
        newer: float = 0.5

    stored = {"class": "Method", "size": 1}
    assert differences(stored, describe(Method())) == []
    (found,) = differences(stored, describe(Method(newer=0.7)))
    assert str(found) == "newer was unset and is now 0.7"


def test_a_new_option_of_a_task_counts_only_if_it_is_chosen():
    stored = describe(es.tasks.SlimeVolley())
    del stored["drills"]
    assert not differences(stored, describe(es.tasks.SlimeVolley()))
    assert differences(stored, describe(es.tasks.SlimeVolley(drills=0.5)))
