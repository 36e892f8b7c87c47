"""Grows the smallest network that balances CartPole, and scores it in Gymnasium.

    python experiments/smallest_cartpole.py [--no-velocities] --seeds 0 1 2 3 4

There are no direct synapses, so every path from an input to an output crosses a spiking neuron.
"""

import argparse

from gymnasium_score import mean_return

import evospike as es

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--no-velocities", action="store_true")
parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
parser.add_argument("--seconds", type=float, default=120)
arguments = parser.parse_args()

task = es.tasks.CartPole(velocities=not arguments.no_velocities)
network = es.Network(
    task.inputs, 8, 2, sparse=True, direct=False, recurrent=arguments.no_velocities
)
evaluator = es.CustomEvaluator(
    lambda r: (r.reward, r.genome.live_synapses), task, directions=("max", "min")
)
enough = 490 if arguments.no_velocities else 497  # In validation, with a margin for its noise.
for seed in arguments.seeds:
    run = es.evolve(
        evaluator, network, stop=es.TimeLimit(arguments.seconds), seed=seed, progress=False
    )
    good = [genome for genome in run.front if genome.fitness.values[0] >= enough]
    genome = (good or [run.best])[-1].pruned()
    score = mean_return(task.policy(genome), "CartPole-v1", 200)
    print(
        f"seed {seed}: {score:.1f}, {genome.live_synapses} synapses, {genome.live_neurons} neurons",
        flush=True,
    )
