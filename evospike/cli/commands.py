"""The command's arguments, and its exit code."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import evospike as es
from evospike.cli import naming, tasks
from evospike.cli.plans import INTERRUPTED, study
from evospike.cli.running import run
from evospike.cli.stored import export, show
from evospike.search import Algorithm


def main(arguments: Sequence[str] | None = None) -> int:
    """Gives the exit code: 0, or 1 for an error, 2 for bad usage, and 130 after Ctrl-C."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.command is run and options.task is None and not options.resume:
        parser.error("run needs a task")
    try:
        return options.command(options)
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        message = " ".join([str(error) or type(error).__name__, *getattr(error, "__notes__", ())])
        print("evospike: error:", *message.split(), file=sys.stderr)
        return 1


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
        sub = commands.add_parser(function.__name__, help=purpose, description=purpose)
        sub.set_defaults(command=function)
        return sub.add_argument

    add = command(run, "evolve a network for a task, and keep the run in a folder")
    add(
        "task",
        nargs="?",
        help=f"{', '.join(tasks.built_in())}, a Gymnasium id such as LunarLander-v3, a PettingZoo "
        "game such as mpe2.simple_tag_v4, or a .csv file",
    )
    add("--hidden", type=int, nargs="+", metavar="SIZE", help="hidden layers (default: the task's)")
    add("--algorithm", metavar="NAME", help=f"{', '.join(naming.kinds(Algorithm))} (default: ES)")
    add("--population", type=int, metavar="N", help="genomes in a generation (default: 128)")
    add("--generations", type=int, metavar="N", help="stop after this many")
    add("--seconds", type=float, metavar="S", help="stop after this long")
    add("--steps", type=int, metavar="N", help="stop after this many steps of the environment")
    add("--target", help="stop at this validation score; for a .csv, the column to predict")
    add(
        "--set",
        action="append",
        metavar="KEY=VALUE",
        help="any option, named as in a plan: network.recurrent=true, algorithm.sigma=0.2, "
        "task.episodes=4, schedule.kind=Teams",
    )
    add("--seed", type=int, metavar="N", help="repeats a run (default: a fresh one)")
    add("--folder", type=_path, help="where to keep the run (default: a new one under runs/)")
    add("--resume", action="store_true", help="continue the run in --folder, as it was begun")
    add("--workers", type=int, metavar="N", help="processes that score; worth it for Gymnasium ids")
    add("--quiet", action="store_true", help="show no progress")
    add = command(study, "run or continue the study in a plan; several jobs may do so at once")
    add("plan", type=_path, help="a TOML file")
    add("--folder", type=_path, help="where to keep the study (default: runs/NAME beside the plan)")
    add("--workers", type=int, metavar="N", help="processes that evolve cells")
    add("--set", action="append", metavar="KEY=VALUE", help="change a key of the plan: seeds=10")
    add("--no-wait", action="store_false", dest="wait", help="end when other jobs have the rest")
    add("--check", action="store_true", help="only check the plan")
    add("--quiet", action="store_true", help="show no progress")
    add = command(show, "summarise a run folder, a study folder or a genome file")
    add("path", type=_path)
    add("--metric", metavar="NAME", help="which of a study's tables to show (default: the first)")
    add("--latex", action="store_true", help="print only that table, as LaTeX")
    add = command(export, "write a run's champion, or a genome, as C, as NIR or as a genome file")
    add("path", type=_path, help="a run folder or a genome file")
    add("output", type=_path, help="a name that ends in .c, .nir or .genome")
    add("--target", choices=("snntorch", "norse"), help="for NIR: the importer that will read it")
    add("--name", help="for C: what every name in the file begins with (default: brain)")
    add("--force", action="store_true", help="replace the output if it exists")
    return parser
