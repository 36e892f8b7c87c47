"""The task of pyribs' tutorial: land on one start in 2,500 ways, by place and speed of impact.

`lunar_lander.py [seed] [generations]` evolves spiking brains, in 44,928 episodes by default.
`lunar_lander.py --linear [seed]` runs the tutorial's linear policy through pyribs instead.
"""

import sys
import time

import numpy as np

import evospike as es

START, RANGES, CELLS = 52, [(-1, 1), (-3, 0)], [50, 50]


def impact(seen):
    """Where and how fast a leg first touched; or else the last place and the fastest fall."""
    touches = np.flatnonzero(seen[:, 6:].any(axis=1))
    return seen[touches[0], [0, 3]] if len(touches) else [seen[-1, 0], seen[:, 3].min()]


def landing(rollout):
    seen = np.vstack([rollout.observations[1:, 0], rollout.final_observations])
    return {"score": rollout.reward, "measures": impact(seen)}


def spiking(seed=0, generations=351):
    evaluator = es.CustomEvaluator(landing, es.tasks.Gym("LunarLander-v3", start_seeds=START))
    search = es.MAPElites(RANGES, CELLS)
    run = es.evolve(evaluator, algorithm=search, generations=generations, seed=seed)
    print(run.history[["max", "elites", "elite_mean", "seconds"]][9::10].to_string())
    es.plots.archive(run, ["place of impact", "speed of impact"]).figure.savefig("lander.png")
    return len(run.archive), run.best_score


# The peer.
def linear(seed=0, generations=300):
    """The tutorial's CMA-ME: 5 emitters of 30 samples, from zero, with a sigma of 1."""
    import gymnasium
    from ribs import archives, emitters, schedulers

    def play(weights):
        with gymnasium.make("LunarLander-v3") as world:
            seen, total, is_over = [world.reset(seed=START)[0]], 0.0, False
            while not is_over:
                latest, reward, *ends, _ = world.step((weights.reshape(4, 8) @ seen[-1]).argmax())
                seen.append(latest)
                total, is_over = total + reward, any(ends)
        return total, impact(np.array(seen[1:]))

    grid = archives.GridArchive(solution_dim=32, dims=CELLS, ranges=RANGES, seed=seed)
    settings = {"x0": np.zeros(32), "sigma0": 1.0, "ranker": "2imp", "batch_size": 30}
    own = [emitters.EvolutionStrategyEmitter(grid, seed=5 * seed + n, **settings) for n in range(5)]
    scheduler = schedulers.Scheduler(grid, own)
    for _ in range(generations):
        scheduler.tell(*zip(*map(play, scheduler.ask()), strict=True))
    return len(grid), grid.stats.obj_max


if __name__ == "__main__":
    began, numbers = time.perf_counter(), [int(word) for word in sys.argv[1:] if word.isdigit()]
    cells, best = (linear if "--linear" in sys.argv else spiking)(*numbers)
    print(f"{cells} of 2,500 cells, a best of {best:.1f}, in {time.perf_counter() - began:.0f} s")
