"""The `evospike` command."""

import argparse
import re
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import evospike as es
from evospike.checks import optional_module
from evospike.display import as_text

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


def main(arguments: Sequence[str] | None = None) -> int:
    """Gives the exit code: 0, or 1 for an error, 2 for bad usage, and 130 after Ctrl-C."""
    options = _parser().parse_args(arguments)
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
    task = _task(options.task)
    name = re.sub(r"[^\w.-]", "-", options.task)
    folder = options.folder or Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}")
    target = options.target
    if target is None and isinstance(task, es.tasks.CartPole):
        target = task.max_steps  # Nothing can do better.
    limits = ((es.Target, target), (es.TimeLimit, options.seconds))
    network = es.Network(task.inputs, options.hidden, task.outputs) if options.hidden else None
    run = es.evolve(
        es.TaskEvaluator(task),
        network,
        _ALGORITHMS[options.algorithm](options.population),
        stop=[rule(limit) for rule, limit in limits if limit is not None],
        generations=options.generations,
        seed=options.seed,
        folder=folder,
        resume=options.resume,
        workers=options.workers,
        progress=not options.quiet,
    )
    print(as_text(f"Run in {folder}", run.summary()))
    return _INTERRUPTED if run.stop_reason == "interrupted" else 0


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
    if output.suffix == ".nir":
        optional_module("nir", extra="nir").write(output, es.to_nir(genome))
    else:
        genome.save(output)
    return 0


def _stored(path: Path) -> es.Run | es.Genome:
    return es.load(path) if path.is_dir() else es.Genome.load(path)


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
    add("task", help=f"{', '.join(_TASKS)}, or a Gymnasium id such as LunarLander-v3")
    add(
        "--hidden",
        type=int,
        nargs="+",
        metavar="SIZE",
        help="the hidden layers (default: the task's)",
    )
    add("--algorithm", choices=_ALGORITHMS, default="es", help="(default: es)")
    add(
        "--population",
        type=int,
        default=128,
        metavar="N",
        help="genomes in a generation (default: 128)",
    )
    add("--generations", type=int, metavar="N", help="stop after this many")
    add("--seconds", type=float, metavar="S", help="stop after this long")
    add("--target", type=float, metavar="SCORE", help="stop at this validation score")
    add("--seed", type=int, metavar="N", help="repeats a run (default: a fresh one)")
    add("--folder", type=Path, help="where to keep the run (default: a new one under runs/)")
    add("--resume", action="store_true", help="continue the run in --folder")
    add("--workers", type=int, metavar="N", help="processes that score; worth it for Gymnasium ids")
    add("--quiet", action="store_true", help="show no progress")
    add = command(_show, "summarise a run folder or a genome file")
    add("path", type=Path)
    add = command(_export, "write a run's champion, or a genome, as a NIR file or a genome file")
    add("path", type=Path, help="a run folder or a genome file")
    add("output", type=Path, help="NIR if it ends in .nir, and otherwise a genome file")
    add("--force", action="store_true", help="replace the output if it exists")
    return parser
