"""`evospike study`: reads a plan, and runs it."""

import argparse
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import evospike as es
from evospike.analysis.studies import locks, measuring
from evospike.analysis.studies.folder import StudyFolder
from evospike.analysis.studies.loading import load_study
from evospike.analysis.studies.plan import SETTINGS, arms_of, seeds_of
from evospike.cli import naming
from evospike.cli.naming import KIND, PYTHON, Place
from evospike.cli.settings import assign, each, read_genomes, read_settings
from evospike.cli.stored import study_text
from evospike.cli.tasks import read_task

_OWN_KEYS = ("tasks", "conditions", "seeds", "metrics", "opponents", "folder", "workers")
_AT_THE_TOP = "The keys of a whole plan go above its first [table]."
INTERRUPTED = 130


def study(options: argparse.Namespace) -> int:
    arguments = read_plan(options.plan, options.set)
    arguments |= {key: value for key in ("folder", "workers") if (value := vars(options)[key])}
    if options.check:
        print(f"{options.plan} has {_checked(**arguments)} cells, for {arguments['folder']}")
        return 0
    found = es.study(**arguments, resume=True, wait=options.wait, progress=not options.quiet)
    print(study_text(found, arguments["folder"]))
    if (found.results["error"] == "interrupted").any():
        return INTERRUPTED
    if not found.unfinished:
        with locks.turn(tables := arguments["folder"] / "tables"):
            load_study(arguments["folder"]).to_csv(tables)  # Other jobs may have other seeds.
        print(f"\nThe tables are in {tables}")
    return int(len(found.failures) > len(found.unfinished))


def read_plan(path: Path, changes: list[str] | None = None) -> dict[str, Any]:
    """The arguments of `study`. All keys are checked before anything is made or imported.

    Args:
        path: A TOML file. The paths in it start from its folder.
        changes: Lines of `--set`.
    """
    try:
        plan = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as that") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    assign(plan, changes or ())
    try:
        return naming.built(_read(plan, path))
    except naming.UnknownNameError as error:
        if error.name in (*_OWN_KEYS, *SETTINGS):
            error.add_note(_AT_THE_TOP)
        raise


def _read(plan: dict[str, Any], path: Path) -> dict[str, Any]:
    place = Place(path.parent)
    arguments = read_settings(plan, place, _OWN_KEYS)
    if "tasks" not in plan:
        raise ValueError(f'{path} has no tasks; name some, as in tasks = ["cartpole"]')
    arguments |= {
        "tasks": _by_name(plan["tasks"], place / "tasks", read_task),
        "conditions": _by_name(
            plan.get("conditions", {"default": {}}), place / "conditions", _condition
        ),
        "folder": (place / "folder").path(plan.get("folder", f"runs/{path.stem}")),
    }
    if "metrics" in plan:
        arguments["metrics"] = each(_metric)(plan["metrics"], place / "metrics")
    if "opponents" in plan:
        there = place / "opponents"
        naming.check_keys(there.table(plan["opponents"]), arguments["tasks"], there)
        arguments["opponents"] = _by_name(plan["opponents"], there, each(_opponent))
    return arguments | {key: plan[key] for key in ("seeds", "workers") if key in plan}


def _by_name(value: Any, place: Place, read: Callable[[Any, Place], Any]) -> dict[str, Any]:
    """A table by name, or a list of words that are their own names."""
    if not isinstance(value, dict):
        words = value if isinstance(value, list) else [value]
        if not all(isinstance(word, str) for word in words) or len(set(words)) < len(words):
            raise place.error(
                f"give a list of different names, or a table [{place.keys}.NAME] each"
            )
        value = {word: word for word in words}
    return {name: read(item, place / name) for name, item in value.items()}


def _condition(value: Any, place: Place) -> dict[str, Any]:
    """A table of settings; or an algorithm, as in `study`."""
    if isinstance(value, str) or (isinstance(value, dict) and value.keys() & {KIND, PYTHON}):
        value = {"algorithm": value}
    if not isinstance(value, dict):
        raise place.error(f"a condition is a name or a table, not {value!r}. {_AT_THE_TOP}")
    return read_settings(value, place, (KIND, PYTHON))


def _metric(value: Any, place: Place) -> Any:
    return naming.read_thing(value, place, es.metrics.Metric)


def _opponent(value: Any, place: Place) -> Any:
    if isinstance(value, dict):
        return naming.read_code(value, place)
    return value if value == "random" else read_genomes(value, place)


def _checked(
    conditions: Any,
    tasks: Any,
    folder: Path,
    seeds: Any = 5,
    metrics: Any = None,
    opponents: Any = None,
    workers: Any = None,
    **settings: Any,
) -> int:
    """Makes the checks with which `study` begins, and counts the cells."""
    arms = arms_of(conditions, tasks, opponents, settings)
    with measuring.opened(metrics) as given:
        measuring.chosen(given, [arm.test for arm in arms.values()])
    StudyFolder(folder).check(arms, resume=True)
    return len(arms) * len(seeds_of(seeds))
