"""Small runs for the tests of saving and of workers, and what it means for two to be the same."""

import inspect
import itertools
import os
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import evospike as es
from evospike.evaluators.schedules import Schedule
from evospike.search import Algorithm

TESTS = Path(__file__).parent
NETWORK = es.Network(4, 6, 2)


def exported(base):
    kinds = [getattr(es, name) for name in es.__all__]
    kinds = [kind for kind in kinds if inspect.isclass(kind) and issubclass(kind, base)]
    return {kind.__name__: kind for kind in kinds if not inspect.isabstract(kind)}


def sized(kind, size, **settings):
    """An algorithm, with what it cannot do without."""
    grid = {"ranges": [(-1, 1)], "cells": 6} if kind is es.MAPElites else {}
    return kind(population_size=size, **grid, **settings)


ALGORITHMS = {name: sized(kind, 12) for name, kind in exported(Algorithm).items()}
SCHEDULES = {name: kind() for name, kind in exported(Schedule).items()} | {
    "two-sides": es.Competitive(populations=2),
    "roles": es.Teams(members="roles", credit="marginal"),
}
PAIRINGS = [f"{a} {s}" for a, s in itertools.product(ALGORITHMS, SCHEDULES)]
SOME_PAIRINGS = [  # Each algorithm and each schedule is in one at least.
    f"{[*ALGORITHMS][n % len(ALGORITHMS)]} {[*SCHEDULES][n % len(SCHEDULES)]}"
    for n in range(max(len(ALGORITHMS), len(SCHEDULES)))
]


class Noisy(es.TaskEvaluator):
    """Draws on each source of chance that a hook has, and on who else is in the line-up."""

    describes = False

    def __init__(self, bonus=1.0):
        super().__init__(es.tasks.CartPole(episodes=2, validation_episodes=3))
        self.bonus = bonus

    def _score(self, genome):
        noise = self.rng.random() + random.random() + np.random.random()
        score = self.rollout(genome).reward + self.bonus * noise * float(genome[0])
        score = (score, -abs(genome[1])) if self.directions else score
        return {"score": score, "measures": np.sin(genome[1] + noise)} if self.describes else score


def arguments(pairing="GA Solo"):
    """For `evolve`. An algorithm that takes two objectives gets two."""
    algorithm, schedule = pairing.split()
    evaluator = Noisy()
    if ALGORITHMS[algorithm].needs_measures:
        evaluator.describes = True
    try:
        replace(ALGORITHMS[algorithm]).check_objectives(1)
    except ValueError:
        evaluator.directions = ("max", "min")
    return {
        "evaluator": evaluator,
        "network": NETWORK,
        "algorithm": ALGORITHMS[algorithm],
        "schedule": SCHEDULES[schedule],
        "generations": 10,
        "eval_frequency": 3,
        "seed": 5,
        "progress": False,
    }


def evolve(pairing="GA Solo", **changes):
    return es.evolve(**arguments(pairing) | changes)


def outcome(run):
    """All that a run gives, timings aside, in a form whose `==` is exact."""
    genomes = [
        *run.best_team,
        *itertools.chain(*run.populations, *run.past_teams.values()),
        *(getattr(run, "front", ()) or ()),
        *(run.archive or ()),
    ]
    return {
        "history": run.history.drop(columns="seconds").to_csv(),
        "scores": run.scores.to_csv(),
        "archives": [own.table.to_csv() for own in run.archives if own is not None],
        "genomes": [(g.network, g.genes.tobytes(), g.fitness.values) for g in genomes],
        "ending": (run.best_score, run.stop_reason, run.seed, run.schedule),
    }


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def start_python(*arguments, **options):
    """A new process that can import this module."""
    paths = os.pathsep.join([str(TESTS), str(TESTS.parent)])
    environment = {**os.environ, "PYTHONPATH": paths, **options.pop("env", {})}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, **options)


def python(*arguments, **options):
    """What a new process prints. It must succeed."""
    with start_python(*arguments, **options) as process:
        output = process.communicate()[0]
    assert process.returncode == 0, output
    return output
