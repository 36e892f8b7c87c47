"""Compares GA, ES, CMA-ES and random search on three tasks over five seeds, at equal budgets."""

from sklearn.datasets import load_wine

import evospike as es

algorithms = {"GA": es.GA(), "ES": es.ES(), "CMA-ES": es.CMAES(), "Random": es.RandomSearch()}
tasks = {
    "CartPole without velocities": es.tasks.CartPole(velocities=False),
    "Acrobot": es.tasks.Acrobot(),
    "Wine": es.tasks.Classification(*load_wine(return_X_y=True), validation=0.2, test=0.3),
}
study = es.study(
    algorithms,
    tasks,
    seeds=5,
    generations=100,
    network=lambda task: es.Network(task.inputs, 16, task.outputs),  # Small enough for CMA-ES.
)
for metric in ("reward", "evolution_seconds"):
    print(metric, study.table(metric).to_string(), sep="\n")
study.to_csv("build/compare_algorithms")
