"""Kills runs at random moments. Each folder must open, and each run must end as an unbroken one.

Usage: python experiments/sigkill.py [kills]
"""

import itertools
import random
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import evospike as es

CONDITIONS = list(itertools.product(["GA", "ES"], ["Solo", "Competitive", "Teams"]))
KILLS_PER_RUN = 10
LATEST_KILL = 0.15  # Seconds after `evolve` is called.


def evolve(algorithm, schedule, **options):
    return es.evolve(
        es.TaskEvaluator(es.tasks.CartPole(episodes=1, validation_episodes=4)),
        algorithm=getattr(es, algorithm)(16),
        schedule=getattr(es, schedule)(),
        eval_frequency=3,
        seed=0,
        progress=False,
        **options,
    )


def be_killed(algorithm, schedule, folder):
    """Saves every generation, so that most kills land in the middle of writing."""
    evolve(algorithm, schedule, generations=3)  # Loads the kernels.
    print("ready", flush=True)
    evolve(algorithm, schedule, generations=10**6, folder=folder, resume=True, save_every=1)


def kill_once(condition, folder, delay):
    command = [sys.executable, __file__, *condition, folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        time.sleep(delay)
        if child.poll() is not None:
            sys.exit("the run ended before it was killed")
        child.kill()


def is_same(first, second):
    tables = [run.history.drop(columns="seconds") for run in (first, second)]
    return (
        tables[0].equals(tables[1])
        and first.best_team == second.best_team
        and list(first.population) == list(second.population)
    )


def main(kills):
    warnings.simplefilter("error")  # A kill must not even cost a fall back to an older checkpoint.
    rng, torn = random.Random(0), 0
    for first, condition in zip(range(0, kills, KILLS_PER_RUN), itertools.cycle(CONDITIONS)):
        with tempfile.TemporaryDirectory() as name:
            folder, reached = Path(name), [0]
            for _ in range(min(KILLS_PER_RUN, kills - first)):
                kill_once(condition, folder, rng.uniform(0, LATEST_KILL))
                torn += any(folder.glob(".*.draft"))
                has_begun = any(folder.glob("[!.]*"))
                reached.append(es.load(folder).generations if has_begun else 0)
            total = reached[-1] + 5
            resumed = evolve(*condition, generations=total, folder=folder, resume=True)
            if reached != sorted(reached):
                sys.exit(f"{condition}: progress was lost: {reached}")
            if not is_same(resumed, evolve(*condition, generations=total)):
                sys.exit(f"{condition}: the resumed run differs from the unbroken one")
            print(*condition, "was killed after generations", *reached[1:], "and ended the same")
    print(
        f"{kills} kills, {torn} with a file half written: every folder opened and resumed exactly"
    )


if __name__ == "__main__":
    if len(sys.argv) == 4:
        be_killed(*sys.argv[1:])
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 100)
