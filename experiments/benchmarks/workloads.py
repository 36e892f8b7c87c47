"""The work that evospike and its peers race on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

import evospike as es

LOGIT_GAIN = 4.0  # What `Classification` multiplies the outputs by.
EPISODES, EPISODE_STEPS = 8, 500


@dataclass
class Workload:
    """Genomes and their task. A classifier scores the mean log-probability of the right class."""

    genomes: list
    task: es.tasks.Task
    sigma: float  # Small, so that a search stays near the firing rate that it starts with.
    x: np.ndarray | None = None  # (samples, inputs) held for `steps`, or (steps, samples, inputs).
    y: np.ndarray | None = None
    steps: int = EPISODE_STEPS

    @property
    def network(self):
        return self.genomes[0].network

    @cached_property
    def genes(self):
        return np.array([genome.genes for genome in self.genomes])

    @cached_property
    def spread(self):
        """Each gene's deviation in a search."""
        return self.sigma * self.network.mutation_scale

    def scores(self):
        toolbox = es.toolbox(es.TaskEvaluator(self.task), self.network)
        return np.ravel(toolbox.map(toolbox.evaluate, self.genomes))


def classifier(network, samples, steps, *, held=True, genomes=128, firing=None):
    """Fresh genomes on one batch, of values from 0 to 1 or of spikes on 15% of steps."""
    rng, y = np.random.default_rng(0), np.arange(samples) % network.outputs
    if held:
        x = rng.random((samples, network.inputs), np.float32)
        task = es.tasks.Classification(x, y, steps=steps, batch_size=samples, validation=0)
    else:
        x = np.float32(rng.random((steps, samples, network.inputs)) < 0.15)
        task = es.tasks.Classification(x.swapaxes(0, 1), y, batch_size=samples, validation=0)
    network = task.adapt(es.Network(**network.settings() | {"input_scale": 1}))
    population = list(network.population(genomes, seed=0))
    if firing:
        shift = _shift_for(firing, task, population[0])
        population = list(es.Population(network, [_shifted(g, shift).genes for g in population]))
    return Workload(population, task, 0.05, x, y, steps)


def _shift_for(firing, task, genome):
    def excess(shift):
        spikes = es.TaskEvaluator(task).rollout(_shifted(genome, shift)).spike_count
        return spikes / genome.network.spiking_neurons - firing

    return brentq(excess, -4, 4, xtol=0.01)


def _shifted(genome, shift):
    genome = genome.copy()
    genome["hidden1.bias"] += shift
    return genome


def cartpole():
    """Copies of a champion, near which every episode runs to its full length."""
    return control(es.tasks.CartPole(episodes=EPISODES), 64, generations=100, genomes=256)


def control(task, hidden, generations=0, genomes=128):
    """Genomes near the champion of some generations. With none, near a fresh genome."""
    network = task.adapt(es.Network(task.inputs, hidden, task.outputs))
    first = network.population(1, seed=0)[0]
    if generations:
        settings = {"generations": generations, "seed": 0, "progress": False}
        first = es.evolve(es.TaskEvaluator(task), network, **settings).best
    steps = getattr(task, "training_steps", task.max_steps)
    return Workload(list(es.Population(network, [first.genes] * genomes)), task, 0.001, steps=steps)


class Tiring(es.Neuron):
    """A neuron of three variables, written outside the package."""

    genes = {  # noqa: RUF012
        "alpha": es.Gene(0, 1, start=(0, 0.6)),
        "beta": es.Gene(0, 1, start=(0.8, 0.95)),
        "rho": es.Gene(0, 1, start=0.98),
    }
    state = {"synapse": 0.0, "membrane": 0.0, "fatigue": 0.0}  # noqa: RUF012

    def step(self, genes, state, current):
        synapse = genes.alpha * state.synapse + current
        membrane = genes.beta * state.membrane + synapse
        spike = es.ops.fire(membrane - 1 - state.fatigue)
        fatigue = genes.rho * state.fatigue + 0.1 * spike
        return spike, {"synapse": synapse, "membrane": membrane * (1 - spike), "fatigue": fatigue}


WORKLOADS = {
    "small": lambda: classifier(es.Network(8, 32, 4), 8, 25),
    "wide": lambda: classifier(es.Network(64, 128, 10), 256, 25),
    "recurrent": lambda: classifier(es.Network(32, 256, 8, recurrent=True), 16, 100, held=False),
    "cartpole": cartpole,
}
