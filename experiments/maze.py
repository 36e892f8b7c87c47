"""A deceptive maze: novelty search, beside searches on the reward alone."""

import numba
import numpy as np

import evospike as es

# Each wall runs from (x0, y0) to (x1, y1). The way to the goal first leads away from it, twice.
WALLS = np.array([[0.2, 0.7, 1, 0.72], [0.2, 0.25, 0.22, 0.7], [0.2, 0.25, 0.7, 0.27],
                  [0.45, 0.47, 1, 0.49], [0, 0.83, 0.62, 0.85]])  # fmt: skip


class Maze(es.tasks.CompiledTask):
    """The brain sees its place and picks its velocity. It pays its distance from the goal."""

    actions, max_steps = es.tasks.Actions.continuous([-1, -1], [1, 1]), 300

    def reset(self, rng):
        return [0.4, 0.6, 0], [0.4, 0.6]

    @staticmethod
    @numba.njit
    def step(state, action, seen, reward):
        for axis in range(2):
            seen[axis] = min(max(state[axis] + 0.019 * action[axis], 0), 1)
            for x0, y0, x1, y1 in WALLS:
                if x0 <= seen[0] <= x1 and y0 <= seen[1] <= y1:
                    seen[axis] = state[axis]
        distance = np.hypot(seen[0] - 0.4, seen[1] - 0.93)
        state[0], state[1], state[2] = seen[0], seen[1], state[2] + 1
        is_over = distance < 0.05 or state[2] == 300
        reward[0] = -distance * is_over
        return is_over


def ending(rollout):
    return {"score": rollout.reward, "measures": rollout.final_observations[0]}


if __name__ == "__main__":
    evaluator = es.CustomEvaluator(ending, Maze(start_seeds=0))
    options = {"stop": [es.Target(-0.05), es.TimeLimit(30)], "generations": 1000, "progress": False}
    for search in (es.NoveltySearch(), es.ES(), es.GA(sigma=3)):
        for seed in range(10):
            run = es.evolve(evaluator, algorithm=search, seed=seed, **options)
            print(type(search).__name__, run, f"{run.latest['seconds']:.1f} s", flush=True)
