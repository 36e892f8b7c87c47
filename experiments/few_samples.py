"""How well a run's reported score foretells its test score, where validation has few samples.

Each run is also judged by the genome with the highest validation score, which luck has chosen.
The noisy data have 12 features, of which 4 and much noise decide the label.
"""

import argparse
import warnings

import numpy as np
from sklearn.datasets import load_digits

import evospike as es


def noisy(count, rng):
    x = rng.normal(size=(count + 2000, 12))
    return x, x[:, 0] + 0.7 * x[:, 1] * x[:, 2] + 0.5 * x[:, 3] + rng.normal(size=len(x)) > 0


def digits(count, rng):
    x, y = load_digits(return_X_y=True)
    order = rng.permutation(len(y))
    return x[order], y[order]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--generations", type=int, default=300)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "The result is no")
    print("data, samples: champion reported, tested; highest reported, tested; intervals that hold")
    for make, count in [(noisy, 70), (noisy, 300), (digits, 70), (digits, 300)]:
        rows = []
        for seed in range(arguments.seeds):
            x, y = make(count, np.random.default_rng(seed))
            task = es.tasks.Classification(x[:count], y[:count], test=(x[count:], y[count:]))
            evaluator = es.TaskEvaluator(task)
            run = es.evolve(evaluator, generations=arguments.generations, seed=seed, progress=False)
            champion, highest = (
                evaluator.rollout(genome).reward for genome in (run.best, run.schedule.peak_team[0])
            )
            holds = run.estimate.low <= champion <= run.estimate.high
            rows.append((run.best_score, champion, run.schedule.peak_score, highest, holds))
        print(f"{make.__name__}, {count}:", *np.mean(rows, axis=0).round(3), flush=True)
