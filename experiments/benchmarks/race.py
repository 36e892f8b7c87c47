"""Races evospike against its peers, each on all cores, and prints medians and ratios.

    python experiments/benchmarks/race.py [small] [wide] [recurrent] [cartpole] [--threshold 1]

The peers come from the `benchmarks` extra. Every peer's scores are checked against evospike's.
"""

import argparse
from functools import partial

import numpy as np
from workloads import CORES, SHAPES, generation_ms, median_ms, workload

import evospike as es


def report(label, ours, theirs):
    print(
        f"  {label:46} {ours:7.2f} ms against {theirs:8.2f} ms  {theirs / ours:6.1f}x", flush=True
    )


def fastest(forms, genes):
    import peer_jax

    return min(forms, key=lambda form: median_ms(peer_jax.scoring(form, genes), 0.3))


def race_classifier(name, threshold):
    import peer_jax
    import peer_snntorch

    work = workload(name, threshold)
    evaluator = es.TaskEvaluator(work.task)
    toolbox = es.toolbox(evaluator, work.network)
    score = partial(toolbox.map, toolbox.evaluate, work.genomes)
    rate = np.mean([evaluator.rollout(genome).spike_count for genome in work.genomes[:16]])
    print(f"{name}: neurons fire on {rate / work.network.spiking_neurons:.0%} of steps")

    def against(label, peer):
        np.testing.assert_allclose(peer(), np.ravel(score()), rtol=0.02)
        report(f"scoring, {label}", median_ms(score), median_ms(peer))

    form = fastest(peer_jax.forms(partial(peer_jax.classifier, work), 128), work.genes)
    against("best JAX form", peer_jax.scoring(form, work.genes))
    with peer_snntorch.with_deap(work) as peer:
        against("DEAP + snntorch", peer)
    against("snntorch, whole population at once", peer_snntorch.batched(work))
    ours, _ = generation_ms(evaluator, None, es.ES(128, sigma=0.05), start=work.genomes[0], seed=0)
    report(
        "generation, evosax + best JAX form",
        ours,
        median_ms(peer_jax.generation(form, work.genes, 0.01)),
    )


def race_cartpole():
    """Both search so near a champion that episodes run to their full length."""
    import peer_jax

    evaluator = es.TaskEvaluator(es.tasks.CartPole(episodes=8))
    champion = es.evolve(
        evaluator, es.Network(4, 64, 2), generations=100, seed=0, progress=False
    ).best
    ours, run = generation_ms(evaluator, None, es.ES(256, sigma=0.001), start=champion, seed=0)
    genes = np.tile(champion.genes, (256, 1))
    form = fastest(peer_jax.forms(partial(peer_jax.cartpole, champion.network, 8), 256), genes)
    peer = peer_jax.generation(form, genes, 0.0001)
    lengths = run.history["mean"].mean(), peer().mean()
    print("cartpole: episodes last {:.1f} steps, and {:.1f} in gymnax".format(*lengths))
    report("generation, evosax + gymnax", ours, median_ms(peer))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*SHAPES, "cartpole"])
    parser.add_argument("--threshold", type=float, default=1.0, help="raise it for fewer spikes")
    arguments = parser.parse_args()
    print(f"{CORES} cores")
    for name in arguments.workloads:
        race_cartpole() if name == "cartpole" else race_classifier(name, arguments.threshold)
