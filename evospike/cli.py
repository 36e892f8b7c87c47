"""The `evospike` command."""

import argparse
import re
import secrets
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import evospike as es
from evospike.support import files
from evospike.support.checks import optional_module
from evospike.support.display import as_text

_TASKS: dict[str, Callable[[], es.tasks.Task]] = {
    "cartpole": es.tasks.CartPole,
    "cartpole-no-velocities": partial(es.tasks.CartPole, velocities=False),
    "acrobot": es.tasks.Acrobot,
    "mountain-car": es.tasks.MountainCar,
    "mountain-car-continuous": es.tasks.MountainCarContinuous,
    "pendulum": es.tasks.Pendulum,
    "slime-volley": es.tasks.SlimeVolley,
    "spread": es.tasks.Spread,
}
_ALGORITHMS = {"es": es.ES, "ga": es.GA, "cmaes": es.CMAES}
_INTERRUPTED = 130
_COMMAND = "command.json"  # In a run's folder, so that --resume needs no option again.
_REMEMBERED = (
    "task",
    "hidden",
    "algorithm",
    "population",
    "generations",
    "seconds",
    "steps",
    "target",
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Gives the exit code: 0, or 1 for an error, 2 for bad usage, and 130 after Ctrl-C."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.command is _run and options.task is None and not options.resume:
        parser.error("run needs a task")
    try:
        return options.command(options)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        message = " ".join([str(error) or type(error).__name__, *getattr(error, "__notes__", ())])
        print("evospike: error:", *message.split(), file=sys.stderr)
        return 1


def _run(options: argparse.Namespace) -> int:
    if options.resume and not options.folder:
        raise ValueError("--resume needs the --folder of the run")
    given = {name: getattr(options, name) for name in _REMEMBERED}
    given = {name: value for name, value in given.items() if value is not None}
    if options.resume:
        with suppress(FileNotFoundError, ValueError):  # The run checks its own settings.
            stored = files.read_json(options.folder / _COMMAND, "command")["options"]
            vars(options).update(given := stored | given)
    if options.task is None:
        raise ValueError(f"{options.folder} does not say which task it is for; name the task")
    task, target = _task(options.task), options.target
    if target is None and isinstance(task, es.tasks.CartPole):
        target = task.max_steps  # Nothing can do better.
    limits = ((es.Target, target), (es.TimeLimit, options.seconds), (es.StepLimit, options.steps))
    stop = [rule(limit) for rule, limit in limits if limit is not None]
    network = es.Network(task.inputs, options.hidden, task.outputs) if options.hidden else None
    kind = _ALGORITHMS[options.algorithm or "es"]
    sizes = [] if options.population is None else [options.population]
    algorithm = kind(*sizes) if options.algorithm or sizes else None
    folder = options.folder or _new_folder(options.task)

    @cache  # Once, when the folder has taken the run.
    def remember() -> None:
        files.write_json(folder / _COMMAND, "command", {"options": given})

    def after_generation(_: es.Run) -> None:
        with suppress(OSError):  # The run reports a failing disk itself.
            remember()

    run = es.evolve(
        es.TaskEvaluator(task),
        network,
        algorithm,
        stop=stop,
        generations=options.generations,
        seed=options.seed,
        folder=folder,
        resume=options.resume,
        workers=options.workers,
        callbacks=after_generation,
        progress=not options.quiet,
    )
    saved = es.load(folder)
    if (saved.generations, saved.stop_reason) != (run.generations, run.stop_reason):
        raise OSError(
            f"the run could not be saved: {folder} holds {saved.generations} of its "
            f"{run.generations} generations, without their end"
        )
    print(as_text(f"Run in {folder}", run.summary()))
    return _INTERRUPTED if run.stop_reason == "interrupted" else 0


def _new_folder(task: str) -> Path:
    name = re.sub(r"[^\w.-]", "-", task)
    return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")


def _task(name: str) -> es.tasks.Task:
    if name in _TASKS:
        return _TASKS[name]()
    gymnasium = optional_module("gymnasium", extra="gym")
    try:
        return es.tasks.Gym(name)
    except gymnasium.error.UnregisteredEnv as error:
        raise ValueError(f"{error} The built-in tasks are {', '.join(_TASKS)}.") from error


def _show(options: argparse.Namespace) -> int:
    stored = _stored(options.path)
    print(as_text(f"{type(stored).__name__} in {options.path}", stored.summary()))
    return 0


def _export(options: argparse.Namespace) -> int:
    stored, output = _stored(options.path), options.output
    genome = stored.best if isinstance(stored, es.Run) else stored
    if genome is None:
        raise ValueError(f"the run in {options.path} has no champion yet")
    if output.exists() and not options.force:
        raise FileExistsError(f"{output} exists; pass --force to replace it")
    match output.suffix.lower():
        case ".nir":
            optional_module("nir", extra="nir").write(output, es.to_nir(genome))
        case ".genome" | ".npz" | "":
            genome.save(output)
        case _:
            raise ValueError(f"there is no {output.suffix} format; end the name in .nir or .genome")
    return 0


def _stored(path: Path) -> es.Run | es.Genome:
    return es.load(path) if path.is_dir() else es.Genome.load(path)


def _path(text: str) -> Path:
    """A shell leaves the tilde in `--folder=~/run`."""
    return Path(text).expanduser()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="evospike", description="Evolve spiking neural networks.")
    parser.add_argument("--version", action="version", version=es.__version__)
    commands = parser.add_subparsers(required=True, metavar="command")

    def command(
        function: Callable[[argparse.Namespace], int], purpose: str
    ) -> Callable[..., object]:
        sub = commands.add_parser(function.__name__[1:], help=purpose, description=purpose)
        sub.set_defaults(command=function)
        return sub.add_argument

    add = command(_run, "evolve a network for a task, and keep the run in a folder")
    add("task", nargs="?", help=f"{', '.join(_TASKS)}, or a Gymnasium id such as LunarLander-v3")
    add("--hidden", type=int, nargs="+", metavar="SIZE", help="hidden layers (default: the task's)")
    add("--algorithm", choices=_ALGORITHMS, help="(default: es)")
    add("--population", type=int, metavar="N", help="genomes in a generation (default: 128)")
    add("--generations", type=int, metavar="N", help="stop after this many")
    add("--seconds", type=float, metavar="S", help="stop after this long")
    add("--steps", type=int, metavar="N", help="stop after this many steps of the environment")
    add("--target", type=float, metavar="SCORE", help="stop at this validation score")
    add("--seed", type=int, metavar="N", help="repeats a run (default: a fresh one)")
    add("--folder", type=_path, help="where to keep the run (default: a new one under runs/)")
    add("--resume", action="store_true", help="continue the run in --folder, as it was begun")
    add("--workers", type=int, metavar="N", help="processes that score; worth it for Gymnasium ids")
    add("--quiet", action="store_true", help="show no progress")
    add = command(_show, "summarise a run folder or a genome file")
    add("path", type=_path)
    add = command(_export, "write a run's champion, or a genome, as a NIR file or a genome file")
    add("path", type=_path, help="a run folder or a genome file")
    add("output", type=_path, help="a name that ends in .nir or .genome")
    add("--force", action="store_true", help="replace the output if it exists")
    return parser
