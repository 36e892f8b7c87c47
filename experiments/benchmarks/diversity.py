"""Evaluations a second of MAP-Elites on Pendulum, against pyribs with snntorch and against JAX.

All have a 3-32-1 network, 128 genomes a generation, episodes of 200 steps from fixed starts, and a
grid of 32 by 32 over the last height and speed. `--rows "1 episode"` runs only that row.
"""

from functools import cache

import numpy as np
from timing import chosen, median_ms, run_parts

import evospike as es

RANGES, CELLS, GENOMES = [(-1, 1), (-8, 8)], [32, 32], 128
ROWS = {"1 episode": 1, "8 episodes": 8}


def ending(rollout):
    return {"score": rollout.reward, "measures": rollout.final_observations[0, ::2]}


@cache
def ours(episodes):
    """The task, its network, and the milliseconds of a generation with its share of validation."""
    task = es.tasks.Pendulum(start_seeds=range(episodes))
    network, search = task.adapt(es.Network(3, 32, 1)), es.MAPElites(RANGES, CELLS)
    evaluator = es.CustomEvaluator(ending, task)
    run = es.evolve(evaluator, network, search, generations=1000, seed=0, progress=False)
    return task, network, 1e2 * run.history.seconds[::10].diff().median()


def report(label, episodes, peer_ms):
    own, theirs = (1e3 * GENOMES / ms for ms in (ours(episodes)[2], peer_ms))
    print(f"  {label:50} {own:9,.0f} against {theirs:9,.0f} a second {own / theirs:7.1f}x")


def pyribs():
    from peer_diversity import batched, one_by_one, pyribs_generation

    for name, episodes in chosen(ROWS):
        task, network, _ = ours(episodes)
        for label, play in [("all genomes batched", batched), ("a brain at a time", one_by_one)]:
            # A brain at a time is so slow that a part of a generation is timed.
            size = GENOMES if play is batched else 2
            advance = pyribs_generation(play(task, network), network, RANGES, CELLS, size)
            report(f"pyribs, {label}, {name}", episodes, median_ms(advance) * GENOMES / size)


def jax():
    from peer_diversity import jax_generation_ms

    for name, episodes in chosen(ROWS):
        task, network, _ = ours(episodes)
        ms = jax_generation_ms(task, network, np.float32(RANGES), CELLS, GENOMES)
        report(f"JAX, {name}", episodes, ms)


if __name__ == "__main__":
    run_parts(__doc__, jax, pyribs)
