"""Evolves controllers with default settings, and scores each in Gymnasium on fresh episodes.

python experiments/control.py acrobot pendulum --seeds 0 1 2
"""

import argparse

from gymnasium_score import mean_return

import evospike as es

TASKS = {  # How to make the task, its Gymnasium id, and the seconds allowed.
    "cartpole-no-velocities": (lambda: es.tasks.CartPole(velocities=False), "CartPole-v1", 60),
    "acrobot": (es.tasks.Acrobot, "Acrobot-v1", 60),
    "mountain-car": (es.tasks.MountainCar, "MountainCar-v0", 60),
    "mountain-car-continuous": (es.tasks.MountainCarContinuous, "MountainCarContinuous-v0", 60),
    "pendulum": (es.tasks.Pendulum, "Pendulum-v1", 60),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tasks", nargs="+", choices=TASKS)
parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
parser.add_argument("--seconds", type=float, help="instead of the task's own time limit")
arguments = parser.parse_args()

for name in arguments.tasks:
    make, environment_id, seconds = TASKS[name]
    task, stop = make(), [es.EarlyStop(), es.TimeLimit(arguments.seconds or seconds)]
    for seed in arguments.seeds:
        run = es.evolve(es.TaskEvaluator(task), stop=stop, seed=seed, progress=False)
        score = mean_return(task.policy(run.best), environment_id, 1000)
        history = run.history
        waits = history.validation.dropna().cummax().reset_index(drop=True).drop_duplicates().index
        print(
            f"{name}, seed {seed}: {score:.1f}; {run.stop_reason} after {run.generations} "
            f"generations and {history.seconds.iloc[-1]:.0f} s; the longest wait for a new best "
            f"was {max(waits[1:] - waits[:-1], default=0)} checks",
            flush=True,
        )
