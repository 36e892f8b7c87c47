"""neat-python on all cores. Arguments: "full" or "no-velocities", a seed and a deadline."""

import os
import sys
import time
from multiprocessing import Pool
from pathlib import Path

import neat
from gymnasium.envs.classic_control import CartPoleEnv

SEEN = slice(None, None, 1 if sys.argv[1] == "full" else 2)
EPISODES = 2

config = neat.Config(
    neat.DefaultGenome,
    neat.DefaultReproduction,
    neat.DefaultSpeciesSet,
    neat.DefaultStagnation,
    Path(__file__).with_name("neat.ini"),
)
if SEEN.step == 2:  # Without velocities a network needs memory.
    vars(config.genome_config).update(num_inputs=2, input_keys=[-1, -2], feed_forward=False)
environment = CartPoleEnv()


def balance(genome, seed):
    kind = neat.nn.FeedForwardNetwork if SEEN.step == 1 else neat.nn.RecurrentNetwork
    network, (seen, _) = kind.create(genome, config), environment.reset(seed=seed)
    for step in range(1, 500):
        (push,) = network.activate((seen * (1, 1, 10, 1))[SEEN].tolist())
        seen, _, fell, *_ = environment.step(int(push > 0))
        if fell:
            return step
    return 500


def is_solved(genome):
    """Gives up as soon as the mean is out of reach."""
    lost = 0
    for first in range(0, 100, 10):
        lost += 5000 - sum(pool.starmap(balance, [(genome, first + n) for n in range(10)]))
        if lost > 2500:
            return False
    return True


def evaluate(numbered, _):
    genomes, first = [genome for _, genome in numbered], 100 + EPISODES * population.generation
    lengths = pool.starmap(balance, [(g, first + n) for g in genomes for n in range(EPISODES)])
    for row, genome in enumerate(genomes):
        genome.fitness = sum(lengths[row * EPISODES :][:EPISODES]) / EPISODES
    best = max(genomes, key=lambda genome: genome.fitness)
    if best.fitness >= 475 and is_solved(best):
        print(time.time())
        sys.exit()


if __name__ == "__main__":
    population = neat.Population(config, seed=int(sys.argv[2]))
    with Pool(len(os.sched_getaffinity(0))) as pool:
        while time.time() < float(sys.argv[3]):
            population.run(evaluate, 1)
