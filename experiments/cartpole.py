"""Evolves a spiking network for CartPole, and tests its snntorch brain in Gymnasium.

python experiments/cartpole.py [seed ...]
"""

import sys

from gymnasium_score import mean_return

import evospike as es

task = es.tasks.CartPole()
print("The first run compiles the kernel, which takes about ten seconds.")
for seed in map(int, sys.argv[1:] or [0]):
    run = es.evolve(es.TaskEvaluator(task), stop=es.Target(500), seed=seed)
    print("Testing the champion's snntorch brain on 100 fresh episodes in Gymnasium ...")
    score = mean_return(task.policy(run.best, backend="snntorch"), "CartPole-v1", 100)
    print(f"Seed {seed}: {score:.1f} of 500 steps, after {run.generations} generations")
