"""`evospike run`."""

import argparse
import re
import secrets
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import evospike as es
from evospike.cli import naming, tasks
from evospike.cli.naming import Place
from evospike.cli.plans import INTERRUPTED
from evospike.cli.settings import assign, read_settings
from evospike.runs.storage.folder import load
from evospike.support import files
from evospike.support.display import as_text

_COMMAND = "command.json"  # In a run's folder, so that --resume needs no option again.
_REMEMBERED = ("task", "seconds", "steps", "target")
_SHORT_FOR = {
    "hidden": "network.hidden",
    "algorithm": "algorithm.kind",
    "population": "algorithm.population_size",
    "generations": "generations",
}


def run(options: argparse.Namespace) -> int:
    if options.resume and not options.folder:
        raise ValueError("--resume needs the --folder of the run")
    given = _with_stored(options)
    if "task" not in given:
        raise ValueError(f"{options.folder} does not say which task it is for; name the task")
    try:
        evaluator, settings = _arguments(given)
    except ValueError as error:
        if "set the task's" in str(error).lower():
            error.add_note("Use --set task.KEY=VALUE for that.")
        elif isinstance(error, naming.UnknownNameError) and error.name in vars(options):
            error.add_note(f"There is also the option --{error.name}.")
        raise
    folder = options.folder or _new_folder(given["task"])

    @cache  # Once, when the folder has taken the run.
    def remember() -> None:
        files.write_json(folder / _COMMAND, "command", {"options": given})

    def after_generation(_: es.Run) -> None:
        with suppress(OSError):  # The run reports a failing disk itself.
            remember()

    settings["callbacks"] = [after_generation, *_listed(settings.get("callbacks", []))]
    run = es.evolve(
        evaluator,
        **settings,
        seed=options.seed,
        folder=folder,
        resume=options.resume,
        workers=options.workers,
        progress=not options.quiet,
    )
    saved = load(folder)
    if (saved.generations, saved.stop_reason) != (run.generations, run.stop_reason):
        raise OSError(
            f"the run could not be saved: {folder} holds {saved.generations} of its "
            f"{run.generations} generations, without their end"
        )
    print(as_text(f"Run in {folder}", run.summary()))
    return INTERRUPTED if run.stop_reason == "interrupted" else 0


def _with_stored(options: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, over those of the run to resume."""
    given = {name: value for name in _REMEMBERED if (value := vars(options)[name]) is not None}
    stored: dict[str, Any] = {}
    if options.resume:
        with suppress(FileNotFoundError, ValueError):  # The run checks its own settings.
            stored = files.read_json(options.folder / _COMMAND, "command")["options"]
    if "task" in given or not Path(stored.get("directory", "")).is_dir():
        given["directory"] = str(Path.cwd())  # Where the paths among the options start.
    lines = [*_lines(stored), *_lines(vars(options))]
    kept = {name: stored[name] for name in (*_REMEMBERED, "directory") if name in stored}
    return kept | given | {"set": list(dict.fromkeys(lines[::-1]))[::-1]}


def _lines(options: dict[str, Any]) -> list[str]:
    """Those of `--set`, after the options that are short for one."""
    short = [(key, options.get(name)) for name, key in _SHORT_FOR.items()]
    lines = [f"{key}={value}" for key, value in short if value is not None]
    return lines + (options.get("set") or [])


def _arguments(given: dict[str, Any]) -> tuple[es.BaseEvaluator, dict[str, Any]]:
    """The evaluator and the other settings."""
    place = Place(Path(given.get("directory", "")))
    table: dict[str, Any] = {"task": tasks.spelt_out(given["task"], place)}
    target = given.get("target")
    if tasks.is_csv(given["task"]) and target is not None:
        table["task"]["target"], target = target, None
    assign(table, given["set"])
    settings = read_settings(table, place, ["task"])
    subject, settings = naming.built([tasks.read_task(table["task"], place / "task"), settings])

    evaluator = subject if isinstance(subject, es.BaseEvaluator) else es.TaskEvaluator(subject)
    task, is_plain = evaluator.task, type(evaluator) is es.TaskEvaluator
    if make := settings.pop("evaluator", None):
        evaluator, is_plain = make(task), False
    if "network" in settings:
        settings["network"] = settings["network"](task)
    stop = _listed(settings.get("stop", []))
    if target is None and isinstance(task, es.tasks.CartPole) and is_plain:
        target = task.max_steps  # Nothing can do better.
    if target is not None:
        stop.append(es.Target(_score(target)))
    limits = ((es.TimeLimit, "seconds"), (es.StepLimit, "steps"))
    stop += [rule(given[option]) for rule, option in limits if option in given]
    return evaluator, settings | {"stop": stop}


def _score(target: Any) -> float:
    try:
        return float(target)
    except ValueError:
        raise ValueError(
            f"--target must be a score, not {target!r}; only a .csv has columns"
        ) from None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _new_folder(task: str) -> Path:
    name = re.sub(r"[^\w.-]", "-", Path(task).stem if tasks.is_csv(task) else task)
    return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")
