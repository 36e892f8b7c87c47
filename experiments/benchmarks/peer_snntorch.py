"""The same brains in snntorch: genome by genome through DEAP, and a population at once."""

import multiprocessing
from contextlib import contextmanager

import snntorch
import torch
from deap import base
from workloads import CORES

LOGIT_GAIN = 4.0
_worker = {}


class Scorer:
    """Reuses its neurons, and multiplies the inputs of all steps in one product."""

    def __init__(self, segments, x, y, steps):
        self.segments, self.steps = segments, steps
        self.x, self.y = torch.tensor(x), torch.tensor(y)
        self.hidden = snntorch.Leaky(0.5, reset_mechanism="zero", reset_delay=False)
        self.output = snntorch.Leaky(0.5, reset_mechanism="none")

    @torch.inference_mode()
    def __call__(self, genes):
        """For one genome's genes, or for a matrix."""
        p = {name: torch.tensor(part.of(genes)) for name, part in self.segments.items()}
        p = {name: v if v.ndim > genes.ndim else v.unsqueeze(-2) for name, v in p.items()}
        self.hidden.beta, self.hidden.threshold = p["hidden1.beta"], p["hidden1.threshold"]
        self.output.beta = p["output.beta"]
        currents = self.x.flatten(0, -2) @ p["hidden1.weight"] + p["hidden1.bias"]
        currents = currents.split(len(self.y), dim=-2)
        membrane, output, total = self.hidden.reset_mem(), self.output.reset_mem(), 0
        spikes = torch.zeros_like(currents[0])
        for step in range(self.steps):
            current = currents[step % len(currents)]
            if "hidden1.recurrent" in p:
                current = current + spikes @ p["hidden1.recurrent"]
            spikes, membrane = self.hidden(current, membrane)
            _, output = self.output(spikes @ p["output.weight"] + p["output.bias"], output)
            total = total + output
        log_probabilities = (LOGIT_GAIN * total / self.steps).log_softmax(-1)
        return log_probabilities[..., torch.arange(len(self.y)), self.y].mean(-1).tolist()


def _job(work):
    return dict(work.network.segments), work.x, work.y, work.steps


def _start_worker(*job):
    torch.set_num_threads(1)
    _worker["score"] = Scorer(*job)


def _evaluate(genes):
    return _worker["score"](genes)


@contextmanager
def with_deap(work):
    """DEAP's own way to use every core: a process pool's `map` in the toolbox."""
    with multiprocessing.get_context("spawn").Pool(CORES, _start_worker, _job(work)) as pool:
        toolbox, individuals = base.Toolbox(), list(work.genes)
        toolbox.register("evaluate", _evaluate)
        toolbox.register("map", pool.map)
        yield lambda: toolbox.map(toolbox.evaluate, individuals)


def batched(work):
    score, genes = Scorer(*_job(work)), work.genes
    return lambda: score(genes)
