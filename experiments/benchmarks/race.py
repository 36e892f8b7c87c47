"""Races evospike against its peers, in turn and each on all cores, and prints medians and ratios.

    python experiments/benchmarks/race.py [generations] [forward] [threads] [digits] [cartpole]

The peers come from the `benchmarks` extra. Their scores are checked against evospike's.
"""

import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import to_solution
from timing import CORES, generation_ms, median_ms, report, run_parts
from workloads import WORKLOADS

import evospike as es


def generations():
    import peer_jax
    import peer_snntorch

    for name, make in WORKLOADS.items():
        work = make()
        jax_peer, ours = peer_jax.Peer(work), work.scores()
        np.testing.assert_allclose(jax_peer.scores().ravel(), ours, rtol=0.02)
        np.testing.assert_allclose(peer_snntorch.Scorer(work)(work.genes[:8]), ours[:8], rtol=0.02)
        rate = generation_ms(work)[1].history.firing_rate.mean()
        print(f"{name}: neurons fire on {rate:.0%} of steps")
        report("scoring alone, JAX", median_ms(work.scores), median_ms(jax_peer.scores))
        against(work, "evosax + JAX", jax_peer.es_generation())
        against(work, "EvoTorch + snntorch", peer_snntorch.evotorch_generation(work))
        with peer_snntorch.deap_generation(work) as generation:
            against(work, "DEAP + snntorch", generation)


def against(work, peer, generation):
    report(f"generation, {peer}", generation_ms(work)[0], median_ms(generation, 2))


class ByHand(es.BaseEvaluator):
    """A user's evaluator that runs each genome itself."""

    def __init__(self, work, run):
        self.work, self.run = work, run

    def evaluate_team(self, team):
        scores = [-float(abs(self.run(g, self.work.x, self.work.steps)[-1]).mean()) for g in team]
        return {"team_score": sum(scores), "individual_scores": scores}

    def evaluate_competitive(self, genome1, genome2):
        first, second = self.evaluate_team([genome1, genome2])["individual_scores"]
        return {"genome1_score": first, "genome2_score": second}


def forward():
    """Each gets the better of its own threads and a worker for each core."""
    import torch

    def twin(genome, x, steps):
        with torch.inference_mode():
            return genome.brain()(x, steps)

    def milliseconds(work, function, generations):
        evolve = partial(es.evolve, ByHand(work, function), start=work.genomes[0], progress=False)
        runs = [evolve(generations=generations, workers=workers) for workers in (None, CORES)]
        return 1e3 * min(run.history.seconds.diff().median() for run in runs)

    print("an evaluator that calls genome.forward, against its twin that calls genome.brain()")
    for name in ("small", "wide", "recurrent"):
        work = WORKLOADS[name]()
        report(name, milliseconds(work, es.Genome.forward, 20), milliseconds(work, twin, 4))


def threads():
    def in_own_process(name, count):
        program = f"from race import *; print(generation_ms(WORKLOADS[{name!r}]())[0])"
        environment = os.environ | {"NUMBA_NUM_THREADS": str(count)}
        command = [sys.executable, "-c", program]
        return float(subprocess.check_output(command, env=environment, cwd=Path(__file__).parent))

    print(f"a generation on {CORES} threads, against 1")
    for name in ("wide", "recurrent"):
        pairs = [(in_own_process(name, CORES), in_own_process(name, 1)) for _ in range(3)]
        report(name, *map(statistics.median, zip(*pairs, strict=True)))


if __name__ == "__main__":
    run_parts(__doc__, generations, forward, threads, to_solution.digits, to_solution.cartpole)
