"""Tasks by name: built-in ones, Gymnasium's, PettingZoo's, and tables in CSV files."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import evospike as es
from evospike.cli import csv_files, naming
from evospike.cli.naming import KIND, PYTHON, Place, Recipe
from evospike.support.checks import optional_module
from evospike.tasks import Dataset, Gym, LinkPrediction, PettingZoo, Task

_SHORTHANDS = {"cartpole-no-velocities": {KIND: "CartPole", "velocities": False}}
_GAME_MODULE = r"(\w+\.)+\w+_v\d+"
_WITH_A_SOURCE = (Gym, PettingZoo, Dataset, LinkPrediction)


def built_in() -> list[str]:
    """The names that are a task on their own."""
    names = [name for name, kind in _kinds().items() if not issubclass(kind, _WITH_A_SOURCE)]
    spelt = (
        re.sub("(?<=.)([A-Z])", r"-\1", name.replace("CartPole", "cartpole")) for name in names
    )
    return sorted([*map(str.lower, spelt), *_SHORTHANDS], key=lambda n: (n[:8] != "cartpole", n))


def is_csv(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv"))


def spelt_out(value: Any, place: Place) -> dict[str, Any]:
    """A task as a table, in which an id or a file's name has moved from `kind` to its own key."""
    if not isinstance(value, str | dict):
        raise place.error(
            f"a task is a name or a table, not {value!r}. Settings of a whole plan go above its "
            "first [table]"
        )
    table = {KIND: value} if isinstance(value, str) else dict(value)
    name = table.get(KIND)
    if not isinstance(name, str) or naming.kind_named(name, _kinds()):
        return table
    del table[KIND]
    if is_csv(name):
        return {"file": name} | table
    if re.fullmatch(_GAME_MODULE, name) or _registered_game(name):
        return {KIND: "PettingZoo", "game": name} | table
    if shorthand := naming.kind_named(name, _SHORTHANDS):
        return shorthand | table
    if not name or (not re.search(r"-v\d+$|:", name) and naming.nearest(name, _kinds(), 0.8)):
        raise place.error(_no_task(name))
    return {KIND: "Gym", "id": name} | table


def read_task(value: Any, place: Place) -> Recipe:
    table = spelt_out(value, place)
    if PYTHON in table:
        return Recipe(place, _called, {"made": naming.read_code(table, place)})
    if KIND not in table and any(naming.nearest(key, ("file", "target"), 0.7) for key in table):
        return _read_csv(None, table, place)
    kind, table = naming.read_kind(table, place, _kinds())
    if issubclass(kind, Dataset):
        return _read_csv(kind, table, place)
    if issubclass(kind, LinkPrediction):
        known = {"file": None, **naming.parameters_of(kind)[0]}
        del known["triples"]
        options = _with_source("file", naming.read_options(table, known, place), place)
        for key in ("file", "validation", "test"):
            if isinstance(options.get(key), str):
                options[key] = place.path(options[key])
        return Recipe(place, partial(kind, options.pop("file")), options)
    if issubclass(kind, Gym | PettingZoo):
        # Their other keys are known only to the environment, so `built` checks those.
        key, make = ("id", _gym) if issubclass(kind, Gym) else ("game", _game)
        name = _with_source(key, table, place).pop(key)
        return Recipe(place, partial(make, kind, str(name), table, place), {})
    return naming.read_call(kind, table, place)


def _kinds() -> dict[str, type]:
    return {name: kind for name, kind in naming.kinds(Task).items() if kind is not es.tasks.Probe}


def _with_source(key: str, table: dict[str, Any], place: Place) -> dict[str, Any]:
    if key not in table:
        for given in table:
            if naming.nearest(given, [key], 0.6):
                raise naming.UnknownNameError("key", given, [key], place)
        raise place.error(f"it needs the key {key!r}")
    return table


def _called(made: Any) -> Any:
    return made if isinstance(made, Task | es.BaseEvaluator) or not callable(made) else made()


def _read_csv(kind: type | None, table: dict[str, Any], place: Place) -> Recipe:
    reading = naming.parameters_of(csv_files.Layout)[0]
    known = {KIND: None, "file": None, **reading}
    known |= naming.parameters_of(kind or es.tasks.Classification)[0]
    del known["x"], known["y"]
    options = _with_source("file", naming.read_options(table, known, place), place)
    path = place.path(options.pop("file"))
    layout = csv_files.Layout(**{key: options.pop(key) for key in reading if key in options})
    return Recipe(place, partial(csv_files.task_from, path, layout, kind), options)


def _gym(kind: type, name: str, table: dict[str, Any], place: Place) -> Task:
    gymnasium = optional_module("gymnasium", extra="gym")
    module, _, bare_name = name.rpartition(":")
    if module:
        naming.offer_modules(place)
        import_module(module)
    # Gymnasium also finds ids that lack a version. For those, any key may be right.
    creator = getattr(gymnasium.registry.get(bare_name), "entry_point", None)
    if isinstance(creator, str):
        creator = gymnasium.envs.registration.load_env_creator(creator)
    own, theirs = _split(table, kind, creator, place)
    try:
        return kind(name, **own, **theirs)
    except gymnasium.error.UnregisteredEnv as error:
        raise place.error(_no_task(name, list(gymnasium.registry))) from error


def _game(kind: type, name: str, table: dict[str, Any], place: Place) -> Task:
    optional_module("pettingzoo", extra="games")
    if registered := _registered_game(name):
        module = import_module(registered)
    else:
        naming.offer_modules(place)
        module = import_module(name)
    makers = ("env",) if issubclass(kind, es.tasks.BoardGame) else ("parallel_env", "env")
    make = next((getattr(module, maker) for maker in makers if hasattr(module, maker)), None)
    if make is None:
        raise place.error(f"{name} is no PettingZoo game: it has no {' or '.join(makers)}")
    own, theirs = _split(table, kind, getattr(module, "raw_env", make), place)
    return kind(partial(make, **theirs) if theirs else make, **own)


def _registered_game(name: str) -> str | None:
    """The module of a game that comes with PettingZoo, by an id such as `classic/chess-v6`."""
    if "/" in name and not is_csv(name) and find_spec("pettingzoo"):
        registry = import_module("pettingzoo").aec_registry
        if spec := registry.get(re.sub(r"_(v\d+)$", r"-\1", name)):
            entry = spec.entry_point
            return entry.partition(":")[0] if isinstance(entry, str) else None
    return None


def _split(
    table: dict[str, Any], kind: type, creator: Callable[..., Any] | None, place: Place
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The task's options, and the environment's. The task's first argument is its source."""
    _, *own = (ours := naming.parameters_of(kind)[0])
    theirs, takes_others = naming.parameters_of(creator) if creator else ({}, True)
    known: dict[str, Any] = theirs | {key: ours[key] for key in own}
    if issubclass(kind, Gym):
        known["max_episode_steps"] = None  # Of `gymnasium.make` itself.
    if takes_others:  # Then only a near miss shows a key to be misspelt.
        known |= {key: None for key in table if not naming.nearest(key, known, 0.8)}
    options = naming.built(naming.read_options(table, known, place))
    return {key: options.pop(key) for key in own if key in options}, options


def _no_task(name: str, ids: Sequence[str] = ()) -> str:
    games = import_module("pettingzoo").aec_registry if ids and find_spec("pettingzoo") else ()
    close = naming.nearest(name, [*_kinds(), *_SHORTHANDS, *ids, *games])
    return (
        f"unknown task {name!r}; the nearest is {close!r}. The built-in tasks are "
        f"{', '.join(built_in())}. Others are a Gymnasium id, a PettingZoo game such as "
        "mpe2.simple_tag_v4, or a .csv file."
    )
