"""Two hunters against two runners. Each evolved side, and a random one, then meets random play."""

import numba
import numpy as np

import evospike as es


class Tag(es.tasks.CompiledTask):
    """In a square, a runner pays both hunters 1 for each step within the reach of one."""

    players, rivals, max_steps = 4, True, 40
    actions = es.tasks.Actions.continuous([-1, -1], [1, 1])

    def reset(self, rng):
        places, seen = rng.uniform(-1, 1, 8), np.zeros(32)
        self.step(places, np.zeros(8), seen, np.zeros(4))
        return places, seen

    @staticmethod
    @numba.njit
    def step(places, action, seen, reward):
        for n in range(8):  # Runners are faster.
            places[n] = min(max(places[n] + (0.08 if n < 4 else 0.1) * action[n], -1), 1)
        for n in range(32):  # Its own place, and from there its mate's and its rivals'.
            player, other, axis = n // 8, n // 2 % 4, n % 2
            seen[n] = places[2 * (player ^ other) + axis] - (other > 0) * places[2 * player + axis]
        reward[:] = 0
        for runner in (2, 3):
            x, y, u, v = seen[8 * runner + 4 : 8 * runner + 8]
            if min(x * x + y * y, u * u + v * v) < 0.3**2:
                reward[:2] += 1
                reward[runner] = -1
        return False


tag, idle = Tag(), ["random"] * 2
chance = es.play(tag, idle + idle)
for seed in range(3):
    run = es.evolve(es.TaskEvaluator(tag), schedule=es.TeamVsTeam(), generations=1000, seed=seed)
    hunters = es.play(tag, run.best_team[:2] + idle)[:2].mean()
    runners = es.play(tag, idle + run.best_team[2:])[2:].mean()
    print(f"seed {seed}: hunters {hunters:.2f}, random hunters {chance[:2].mean():.2f}")
    print(f"seed {seed}: runners {runners:.2f}, random runners {chance[2:].mean():.2f}")
