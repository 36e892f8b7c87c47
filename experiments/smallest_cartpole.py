"""Grows the smallest network that balances CartPole, and scores it in Gymnasium.

    python experiments/smallest_cartpole.py [--no-velocities] --seeds 0 1 2 3 4

There are no direct synapses, so every path from an input to an output crosses a spiking neuron.
The champion is also exported as C and compiled with -Os, and that code is measured and scored.
"""

import argparse
import ctypes
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from gymnasium_score import mean_return

import evospike as es

COMPILE = [os.environ.get("CC", "cc"), "-std=c99", "-Os", "-fno-asynchronous-unwind-tables"]
DRIVER = """
#define BRAIN_DECLARATIONS_ONLY
#include "brain.c"
static brain_state state;
int state_bytes(void) { return sizeof state; }
void reset(void) { brain_reset(&state); }
int act(const float *observation) { return brain_act(&state, observation, NULL); }
void replay(const float *observations, int steps) {
    for (int step = 0; step < steps; step++) act(observations + step * BRAIN_INPUTS);
}
"""


class CPolicy:
    """Plays a genome's C file, and keeps what it has seen."""

    def __init__(self, genome, task):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "brain.c").write_text(es.to_c(genome, task))
            Path(folder, "driver.c").write_text(DRIVER)
            for arguments in ("-c brain.c", "-shared -fPIC -Wl,-Bsymbolic driver.c brain.c"):
                subprocess.run([*COMPILE, *arguments.split()], cwd=folder, check=True)
            sizes = subprocess.check_output(["size", "brain.o"], cwd=folder, text=True)
            self._library = ctypes.CDLL(str(Path(folder, "a.out")))
        self.code_and_data = int(sizes.splitlines()[1].split()[3])
        self.state_bytes, self.reset = self._library.state_bytes(), self._library.reset
        self._task, self._seen = task, []

    def __call__(self, observation):
        self._seen.append(np.array(self._task.flatten(observation), np.float32))
        return self._library.act(self._seen[-1].ctypes)

    def nanoseconds(self):
        """For a step: the median of 21 passes over all observations so far, inside C."""
        seen, seconds = np.array(self._seen), []
        for _ in range(21):
            start = time.perf_counter()
            self._library.replay(seen.ctypes, len(seen))
            seconds.append(time.perf_counter() - start)
        return 1e9 * np.median(seconds) / len(seen)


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
    policy = CPolicy(genome, task)
    score = mean_return(policy, "CartPole-v1", 200)
    print(
        f"  in C: {score:.1f}, from {policy.code_and_data} bytes of code and data and "
        f"{policy.state_bytes} of state, at {policy.nanoseconds():.0f} ns a step",
        flush=True,
    )
