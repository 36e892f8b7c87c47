"""Checks the arguments of `study`, and crosses its conditions with its tasks."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from evospike.analysis.studies.held_out import HeldOutTest
from evospike.evaluators import BaseEvaluator
from evospike.evaluators.opponents import Players
from evospike.runs import setup
from evospike.runs.launch import evolve
from evospike.search import Algorithm
from evospike.support.checks import one_of, whole
from evospike.tasks import Task

Pair = tuple[str, str]  # The names of a condition and a task.
Key = tuple[str, str, int]  # Those, and a seed: one cell.

_THE_STUDYS_OWN = ("seed", "folder", "resume", "workers", "progress")
SETTINGS = [name for name in inspect.signature(evolve).parameters if name not in _THE_STUDYS_OWN]


class Arm(NamedTuple):
    """A condition on a task: all that its cells need but their seeds."""

    test: HeldOutTest
    settings: dict[str, Any]  # For `evolve`.


def arms_of(
    conditions: Any, tasks: Any, opponents: Mapping[str, Players] | None, shared: dict[str, Any]
) -> dict[Pair, Arm]:
    conditions, tasks = _named(conditions, "condition"), _named(tasks, "task")
    if not isinstance(opponents, Mapping | None):
        raise TypeError("opponents must be a dict from a task's name to its opponent")
    for name in opponents or ():
        one_of(name, "a key of opponents", tasks)
    shared, arms = _checked(shared), {}
    for condition, given in conditions.items():
        if not isinstance(given, Algorithm | Mapping):
            raise TypeError(
                f"the condition {condition!r} must be an algorithm such as GA(), or a dict of "
                f"evolve's settings, not {given!r}"
            )
        own = _checked(given if isinstance(given, Mapping) else {"algorithm": given})
        for name, task in tasks.items():
            try:
                arms[condition, name] = _arm(task, (opponents or {}).get(name), shared | own)
            except Exception as error:
                error.add_note(f"In the condition {condition!r}, on the task {name!r}.")
                raise
    return arms


def seeds_of(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(whole(seeds, "seeds")))
    listed = [whole(seed, "a seed", minimum=0) for seed in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds must be a count, or a list of different seeds, not {listed}")
    return listed


def _arm(given: Any, opponent: Players | None, settings: dict[str, Any]) -> Arm:
    if not isinstance(given, Task | BaseEvaluator):
        raise TypeError(f"a task must be an instance such as tasks.CartPole(), not {given!r}")
    task = given if isinstance(given, Task) else given.task
    if (make := settings.pop("evaluator", None)) is not None:
        if not callable(make):
            raise TypeError(f"evaluator must be a function that takes the task, not {make!r}")
        given = make(task)
        if getattr(given, "task", None) is not task:
            raise ValueError("evaluator must give an evaluator of the very task that it is given")
    if callable(settings.get("network")):
        settings["network"] = settings["network"](task)
    return Arm(HeldOutTest(given, opponent, settings.get("backend", "kernel")), settings)


def _checked(given: Mapping[str, Any]) -> dict[str, Any]:
    for name in given:
        one_of(name, "a setting", SETTINGS)
    # Every cell reads the settings again, which would use up an iterator.
    settings = {k: list(v) if hasattr(v, "__next__") else v for k, v in given.items()}
    if callable(settings.get("callbacks")):
        settings["callbacks"] = [settings["callbacks"]]
    for name in ("generations", "eval_frequency", "save_every"):
        if settings.get(name) is not None:
            settings[name] = whole(settings[name], name)
    setup.chosen_stops(settings.get("stop"), None)
    return settings


def _named(given: Any, kind: str) -> dict[str, Any]:
    """A dict by name. Without names, each item goes by its class's."""
    if isinstance(given, Mapping):
        pairs = [(str(name), item) for name, item in given.items()]
    else:
        items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        pairs = [(type(getattr(item, "task", None) or item).__name__, item) for item in items]
    names = [name for name, _ in pairs]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"give at least one {kind}, in a dict of different names, not {names}")
    return dict(pairs)
