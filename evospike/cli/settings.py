"""The settings of `evolve`, from a plan's tables or from `--set`."""

import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import evospike as es
from evospike.analysis.studies.plan import SETTINGS
from evospike.cli import naming
from evospike.cli.naming import KIND, PYTHON, Place, Recipe
from evospike.evaluators.schedules import Schedule
from evospike.runs.storage.folder import load
from evospike.search import Algorithm
from evospike.search.stopping import StopRule
from evospike.tasks.task import Role, Task

_SET_BY_THE_TASK = ("inputs", "outputs", "interface")


def read_settings(
    table: Mapping[str, Any], place: Place, others: Collection[str] = ()
) -> dict[str, Any]:
    """Reads those of the table's keys that are settings. Any that are not must be `others`.

    Once built, `network` and `evaluator` are functions of the task, as `study` takes them.
    """
    naming.check_keys(table, [*others, *SETTINGS], place)
    return {
        key: _READERS.get(key, naming.read_value)(value, place / key)
        for key, value in table.items()
        if key in SETTINGS
    }


def assign(table: dict[str, Any], lines: Iterable[str]) -> None:
    """Applies lines of `--set`. Each is TOML, in which a value that is not counts as text."""
    for line in lines:
        path, equals, text = (part.strip() for part in line.partition("="))
        try:
            change = tomllib.loads(f"{path} = 0")
        except tomllib.TOMLDecodeError:
            change = {}
        if not (change and equals):
            raise ValueError(f"--set takes KEY=VALUE, such as algorithm.sigma=0.2, not {line!r}")
        inner = table
        while True:
            ((key, change),) = change.items()
            if not change:
                break
            if isinstance(inner.setdefault(key, {}), str):
                inner[key] = {KIND: inner[key]}
            if not isinstance(inner := inner[key], dict):
                raise ValueError(f"--set {line}: {key} is no table, so set it as a whole")
        value = _value(text, line)
        # An algorithm's name leaves the options that are there, such as that of --population.
        is_kind = key == "algorithm" and isinstance(value, str) and isinstance(inner.get(key), dict)
        inner[key] = inner[key] | {KIND: value} if is_kind else value


def _value(text: str, line: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError as error:
        if text.startswith(("[", "{")):
            raise ValueError(f"--set {line} is not TOML, in which text needs quotes") from error
        return {"true": True, "false": False}.get(text.lower(), text)


def each(read: Callable[[Any, Place], Any]) -> Callable[[Any, Place], Any]:
    """A reader that takes a list of values as well as one."""

    def read_each(value: Any, place: Place) -> Any:
        if isinstance(value, list):
            return [read(item, place / i) for i, item in enumerate(value)]
        return read(value, place)

    return read_each


def read_genomes(value: Any, place: Place) -> Recipe:
    """A genome file, or a run's folder for its champion."""
    path = place.path(value)

    def stored() -> es.Genome | list[es.Genome]:
        team = load(path).best_team if path.is_dir() else [es.Genome.load(path)]
        if not team:
            raise ValueError(f"the run in {path} has no champion yet")
        return team[0] if len(team) == 1 else team

    return Recipe(place, stored, {})


def _read_network(value: Any, place: Place) -> Recipe:
    def read(item: Any, place: Place) -> Any:
        if PYTHON in place.table(item):
            return naming.read_code(item, place)
        known = naming.parameters_of(es.Network)[0]
        known = {key: known[key] for key in known if key not in _SET_BY_THE_TASK}
        return naming.read_options(item, known, place)

    return Recipe(
        place, lambda given: partial(_networks, given), {"given": each(read)(value, place)}
    )


def _networks(given: Any, task: Task) -> Any:
    """One for each population, where the players differ or `given` is a list."""
    if isinstance(given, list):
        roles = task.roles if len(given) == task.players else [task] * len(given)
        return [_network(item, role) for item, role in zip(given, roles, strict=True)]
    if isinstance(given, dict) and any(role is not task.roles[0] for role in task.roles):
        return [_network(given, role) for role in task.roles]
    return _network(given, task)


def _network(given: Any, role: Role) -> Any:
    """Options without `hidden` change the network that the task suggests."""
    if not isinstance(given, dict):
        return given(role) if callable(given) else given
    base: dict[str, Any] = {"inputs": role.inputs, "outputs": role.outputs}
    if "hidden" not in given:
        base = role.network().settings() | {"input_offset": None, "input_scale": None}
        base |= {"interface": None, "direct": base["direct"] or None}
    return es.Network(**base | given)


def _read_evaluator(value: Any, place: Place) -> Recipe:
    if isinstance(value, dict) and PYTHON in value:
        return naming.read_code(value, place, given_later=True)
    kinds = naming.kinds(es.BaseEvaluator)
    kinds = {name: kind for name, kind in kinds.items() if "task" in naming.parameters_of(kind)[0]}
    call = naming.read_call(*naming.read_kind(value, place, kinds), place, "task")
    return Recipe(place, lambda **own: lambda task: call.function(task=task, **own), call.options)


_READERS: dict[str, Callable[[Any, Place], Any]] = {
    "algorithm": each(partial(naming.read_thing, base=Algorithm, default=es.ES)),
    "schedule": partial(naming.read_thing, base=Schedule),
    "stop": each(partial(naming.read_thing, base=StopRule)),
    "network": _read_network,
    "evaluator": _read_evaluator,
    "start": each(read_genomes),
    "callbacks": each(naming.read_code),
}
