"""Made this folder's files, which every later evospike must read. Never run it again.

A later format gets a folder of its own. Usage: python tests/format1/make.py
"""

import json
from pathlib import Path

import evospike as es

HERE = Path(__file__).parent
NETWORK = es.Network(4, 3, 2, input_offset=0, input_scale=(1, 1, 10, 1))

if __name__ == "__main__":
    run = es.evolve(
        es.TaskEvaluator(es.tasks.CartPole(episodes=2, validation_episodes=3)),
        NETWORK,
        es.GA(8),
        schedule=es.Competitive(),
        generations=5,
        eval_frequency=2,
        seed=1,
        folder=HERE / "run",
        save_every=1,
    )
    (HERE / "run" / ".lock").unlink()
    run.best.save(HERE / "champion.genome")
    expected = {
        "best_score": run.best_score,
        "genes": list(run.best),
        "population": run.population.genes.sum(axis=1, dtype=float).tolist(),
        "mean": run.history["mean"].tolist(),
        "output": run.best.forward([[0.5, -1, 0.1, 2]], steps=8).ravel().tolist(),
    }
    (HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
