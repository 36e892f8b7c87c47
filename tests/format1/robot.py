"""Version 0.2.0 made the folder `robot` by running this script. Never run it again."""

from pathlib import Path

import evospike as es

FOLDER = Path(__file__).parent / "robot"


def arguments():
    task = es.tasks.Gym("Hopper-v5", max_steps=30)
    return {
        "evaluator": es.TaskEvaluator(task),
        "network": es.Network(11, 4, 3),
        "algorithm": es.ES(4),
    }


if __name__ == "__main__":
    es.evolve(**arguments(), generations=3, seed=3, folder=FOLDER)
    for path in [FOLDER / ".lock", *sorted(FOLDER.glob("checkpoint-*"))[:-1]]:
        path.unlink()
