"""The same work in snntorch, for one genome or many, and generations of DEAP and EvoTorch on it."""

import logging
import multiprocessing
from contextlib import contextmanager
from functools import partial

import numpy as np
import snntorch
import torch
from deap import algorithms, base, creator, tools
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from timing import CORES, fastest
from workloads import EPISODES, LOGIT_GAIN

creator.create("Fitness", base.Fitness, weights=(1.0,))
creator.create("Individual", np.ndarray, fitness=creator.Fitness)
_worker = {}


class Scorer:
    """Scores one genome's genes, or a matrix. It reuses its neurons, and multiplies inputs once."""

    def __init__(self, work):
        self.work = work
        self.hidden = snntorch.Leaky(0.5, reset_mechanism="zero", reset_delay=False)
        self.output = snntorch.Leaky(0.5, reset_mechanism="none")

    @torch.inference_mode()
    def __call__(self, genes):
        genes = torch.as_tensor(genes)
        p = {name: part.of(genes) for name, part in self.work.network.segments.items()}
        p = {name: v if v.ndim > genes.ndim else v.unsqueeze(-2) for name, v in p.items()}
        self.hidden.beta, self.hidden.threshold = p["hidden1.beta"], p["hidden1.threshold"]
        self.output.beta = p["output.beta"]
        self.hidden.reset_mem(), self.output.reset_mem()
        return self._balance(p, genes.shape[:-1]) if self.work.x is None else self._classify(p)

    def _tick(self, p, current, spikes):
        if "hidden1.recurrent" in p and spikes is not None:
            current = current + spikes @ p["hidden1.recurrent"]
        spikes, _ = self.hidden(current)
        return spikes, self.output(spikes @ p["output.weight"] + p["output.bias"])[1]

    def _classify(self, p):
        work, spikes, total = self.work, None, 0
        currents = torch.from_numpy(work.x).flatten(0, -2) @ p["hidden1.weight"] + p["hidden1.bias"]
        currents = currents.split(len(work.y), dim=-2)
        for step in range(work.steps):
            spikes, output = self._tick(p, currents[step % len(currents)], spikes)
            total = total + output
        log_probabilities = (LOGIT_GAIN * total / work.steps).log_softmax(-1)
        return log_probabilities[..., np.arange(len(work.y)), work.y].mean(-1)

    def _balance(self, p, genomes):
        """All episodes at once, in Gymnasium's vectorised CartPole."""
        shape, (offset, scale) = (*genomes, EPISODES), self.work.network.scaling
        environment = CartPoleVectorEnv(int(np.prod(shape)))
        (seen, _), alive, total = environment.reset(seed=0), True, 0
        for _ in range(self.work.steps):
            x = torch.from_numpy((seen - offset) * scale).view(*shape, -1)
            _, output = self._tick(p, x @ p["hidden1.weight"] + p["hidden1.bias"], None)
            action = (output[..., 1] > output[..., 0]).long().numpy().ravel()
            seen, reward, fell, *_ = environment.step(action)
            total, alive = total + alive * reward, alive & ~fell
        return torch.from_numpy(total).view(shape).mean(-1)


def _start_worker(work):
    torch.set_num_threads(1)
    _worker["score"] = Scorer(work)


def _evaluate(genes):
    return (float(_worker["score"](genes)),)


@contextmanager
def deap_generation(work):
    """Tournaments and NumPy mutation, with DEAP's own way to use every core: a pool's `map`."""
    rng, population = (
        np.random.default_rng(0),
        [creator.Individual(work.genes[0])] * len(work.genes),
    )

    def mutate(individual):
        individual += work.spread * rng.standard_normal(len(individual), np.float32)
        return (individual,)

    def advance():
        children = algorithms.varAnd(
            tools.selTournament(population, len(population), 5), toolbox, 0, 1
        )
        scores = pool.map(_evaluate, map(np.asarray, children))
        for child, score in zip(children, scores, strict=True):
            child.fitness.values = score
        return np.ravel(scores)

    toolbox = base.Toolbox()
    toolbox.register("mutate", mutate)
    with multiprocessing.get_context("spawn").Pool(CORES, _start_worker, [work]) as pool:
        yield advance


def evotorch_generation(work):
    """PGPE on a vectorised problem, which scores as many genomes at once as is fastest."""
    from evotorch import Problem
    from evotorch.algorithms import PGPE

    logging.getLogger("evotorch").setLevel(logging.WARNING)
    score, genes = Scorer(work), torch.tensor(work.genes)

    def in_parts(size, genes=genes):
        return torch.cat([score(part) for part in genes.split(size)])

    sizes = [len(genes)] if work.x is None else [8, 32, len(genes)]
    best = fastest([partial(in_parts, size) for size in sizes])
    problem = Problem("max", best, solution_length=genes.shape[1], vectorized=True)
    searcher = PGPE(
        problem,
        popsize=len(genes),
        center_init=genes[0],
        stdev_init=torch.tensor(work.spread),
        center_learning_rate=1e-4,
        stdev_learning_rate=1e-4,
    )

    def advance():
        searcher.step()
        return searcher.population.evals.numpy()

    return advance
