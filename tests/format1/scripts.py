"""The scripts behind `defaults/`, which leave nearly everything to its default.

Version 0.2.0 made those folders by running this file. Never run it again.
"""

import json
from pathlib import Path

import numpy as np

import evospike as es

FOLDERS = Path(__file__).parent / "defaults"
GENERATIONS = 13


def control():
    return {"evaluator": es.TaskEvaluator(es.tasks.Pendulum())}


def table():
    """Five classes of one size, so that the split has ties to break."""
    y = np.arange(120) % 5
    x = np.random.default_rng(0).normal(size=(120, 3)) + np.c_[y, y % 2, 100 + 0 * y]
    task = es.tasks.Classification(x, np.array(list("abcde"))[y], test=0.15)
    return {"evaluator": es.TaskEvaluator(task), "algorithm": es.ES(8)}


def sequences():
    rng = np.random.default_rng(1)
    x = [rng.normal(size=(3 + row % 4, 2)) for row in range(150)]
    task = es.tasks.Regression(x, [sample[:, 0].mean() for sample in x], encoder="population")
    return {"evaluator": es.TaskEvaluator(task), "algorithm": es.ES(4)}


def self_play():
    return {"evaluator": es.TaskEvaluator(es.tasks.SlimeVolley()), "algorithm": es.ES(6)}


def front():
    evaluator = es.CustomEvaluator(
        lambda r: (r.reward, r.spike_count), es.tasks.CartPole(), directions=("max", "min")
    )
    return {"evaluator": evaluator, "network": es.Network(4, 4, 2)}


def study(**settings):
    tasks = {"table": table()["evaluator"].task, "pole": es.tasks.CartPole()}
    return es.study({"small": es.GA(4)}, tasks, seeds=1, progress=False, **settings)


RUNS = {script.__name__: script for script in (control, table, sequences, self_play, front)}

if __name__ == "__main__":
    expected = {}
    for name, script in RUNS.items():
        arguments = script()
        run = es.evolve(**arguments, generations=GENERATIONS, seed=3, folder=FOLDERS / name)
        splits = getattr(arguments["evaluator"].task, "splits", {})
        expected[name] = {
            "best_score": run.best_score,
            "best_genes": sum(run.best),
            "mean": run.history["mean"].tolist(),
            "front": [genome.fitness.values for genome in run.front],
            "targets": {phase: split.targets.ravel().tolist() for phase, split in splits.items()},
        }
    results = study(generations=GENERATIONS, folder=FOLDERS / "study").results
    expected["study"] = results[["task", "reward", "validation"]].to_dict("list")
    (FOLDERS / "expected.json").write_text(json.dumps(expected) + "\n")
    for path in [*FOLDERS.rglob(".lock"), *FOLDERS.rglob("checkpoint-*")]:
        if path.name != f"checkpoint-{GENERATIONS:09}.npz":
            path.unlink()
