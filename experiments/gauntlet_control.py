"""The gauntlet's rows of control and games, which are scored in the outside packages."""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple

import gauntlet_games as games
import linear_search
import numpy as np
from gymnasium_score import mean_return
from linear_search import Settings

import evospike as es

COLUMNS = ("Task", "Budget", "Median", "Each seed", "Linear random search")
EPISODES = 100


class Row(NamedTuple):
    """`evolve` and `baseline` give the score of a seed."""

    budget: str
    evolve: Callable
    baseline: Callable | None = None
    form: str = ".1f"
    seeds: range = range(3)


def evolved(task, stop, seed):
    run = es.evolve(es.TaskEvaluator(task), stop=stop, seed=seed, progress=False)
    validated = run.history.validation.count()
    print(
        f"{task}, seed {seed}: {run.steps:,} steps, {run.generations:,} generations and "
        f"{validated} checks in {run.history.seconds.iloc[-1]:.0f} s",
        file=sys.stderr,
    )
    return mean_return(task.policy(run.best), task.environment_id, EPISODES)


def by_steps(environment_id, steps, seed):
    """The limit leaves room for a last generation, its survey and the closing validation."""
    task = es.tasks.Gym(environment_id)
    episodes = task.default_population_size(task.network()) + 2 + task.validation_episodes
    return evolved(task, es.StepLimit(steps - episodes * task.max_steps), seed)


def by_linear_search(environment_id, steps, settings, seed):
    policy = linear_search.search(environment_id, settings, steps, seed)
    return mean_return(policy, environment_id, EPISODES)


def robot(environment_id, steps, settings=None, **options):
    """The linear search has settings of its own for each robot."""
    baseline = settings and partial(by_linear_search, environment_id, steps, settings)
    evolve = partial(by_steps, environment_id, steps)
    return Row(f"{steps / 1e6:g}M steps", evolve, baseline, ",.0f", **options)


def timed(make_task, seconds, **options):
    return Row(
        f"{seconds} s", lambda seed: evolved(make_task(), es.TimeLimit(seconds), seed), **options
    )


def game(play, seconds, form):
    return Row(f"{seconds} s", partial(play, seconds=seconds), form=form)


ROWS = {
    "InvertedDoublePendulum": robot(
        "InvertedDoublePendulum-v5", 500_000, Settings(0.02, 0.03, 8, 4)
    ),
    "Swimmer": robot("Swimmer-v5", 2_000_000, Settings(0.02, 0.1, 8, 4)),
    "Hopper": robot("Hopper-v5", 4_000_000, Settings(0.01, 0.025, 8, 4, bonus=1)),
    "HalfCheetah": robot("HalfCheetah-v5", 8_000_000, Settings(0.02, 0.03, 32, 4)),
    "Walker2d": robot("Walker2d-v5", 20_000_000, seeds=range(1)),
    "LunarLander": timed(partial(es.tasks.Gym, "LunarLander-v3"), 120),
    "Pendulum swing-up": timed(es.tasks.Pendulum, 10, seeds=range(10)),
    "Acrobot": timed(es.tasks.Acrobot, 20),
    "SlimeVolley, against the built-in opponent": game(games.slime_volley, 300, ".2f"),
    "Spread": game(games.spread, 120, ".1f"),
    "Tic-tac-toe, losses to random play": game(games.tic_tac_toe, 180, ".1%"),
}


def cells(row, seeds, baseline_seeds):
    def listed(scores):
        return ", ".join(f"{score:{row.form}}" for score in scores)

    scores, baseline = list(map(row.evolve, seeds)), ""
    if row.baseline and baseline_seeds:
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            others = list(pool.map(row.baseline, baseline_seeds))
        baseline = f"{listed([np.median(others)])} ({listed(others)})"
    return [row.budget, listed([np.median(scores)]), listed(scores), baseline]
