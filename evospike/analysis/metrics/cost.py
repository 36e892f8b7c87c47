"""Stock metrics of what a brain costs. Where NeuroBench defines one, this is its definition."""

import math
from dataclasses import dataclass

import numpy as np

from evospike.analysis.metrics.meter import Activity
from evospike.analysis.metrics.metric import DataclassMetric, MeanMetric
from evospike.analysis.metrics.trial import Case, Trial
from evospike.genomes.genome import Genome
from evospike.model.network import Network
from evospike.tasks import Task


class Spikes(MeanMetric):
    """Measures the `spikes` of all neurons in a case, and the brain's `steps` in it.

    The aggregate of each column is its mean over the cases.
    """

    @dataclass
    class CaseResult:
        spikes: int
        steps: int

    def measure(self, case: Case, context: object) -> CaseResult:
        return self.CaseResult(case.activity.spikes, case.steps)


class SynapticOperations(MeanMetric):
    """Counts the synaptic operations in a case, as NeuroBench defines them.

    `effective_acs` are the non-zero weights that a spike crossed, and `effective_macs` those that a
    non-zero input or membrane crossed. `dense_ops` is all weights times the steps. The aggregate of
    each column is its mean over the cases.
    """

    @dataclass
    class CaseResult:
        effective_acs: int
        effective_macs: int
        dense_ops: int

    def measure(self, case: Case, context: object) -> CaseResult:
        activity = case.activity
        return self.CaseResult(activity.effective_acs, activity.effective_macs, activity.dense_ops)


class ActivationSparsity(DataclassMetric[list[Activity]]):
    """Measures `activation_sparsity`, the share of zeros among the outputs of spiking neurons.

    The aggregate is over all steps of all cases.
    """

    @dataclass
    class Result:
        activation_sparsity: float

    CaseResult = Result

    def suits(self, task: Task | None) -> bool:
        return task is not None

    def measure(self, case: Case, context: list[Activity]) -> Result | None:
        context.append(case.activity)
        return self.aggregate(context[-1:])

    def aggregate(self, context: list[Activity]) -> Result | None:
        total = sum(case.activations for case in context)
        return self.Result(1 - sum(case.spikes for case in context) / total) if total else None


class _OfTheTeam(DataclassMetric[list[Genome]]):
    """Needs no cases, and counts every member of the team."""

    def create_context(self, trial: Trial) -> list[Genome]:
        return trial.team

    def synapses(self, team: list[Genome]) -> tuple[int, int]:
        """Counts the weights of `team` that are not zero or can learn not to be, and then all."""
        matrices = [
            link.present(genes)
            for genome in team
            for genes in [genome.network.expressed(genome.genes)]
            for link in genome.network.links
        ]
        return int(sum(map(np.count_nonzero, matrices))), sum(map(np.size, matrices))


class ConnectionSparsity(_OfTheTeam):
    """Measures `connection_sparsity`, the share of weights that are zero. Biases do not count."""

    @dataclass
    class Result:
        connection_sparsity: float

    def aggregate(self, context: list[Genome]) -> Result:
        non_zero, total = self.synapses(context)
        return self.Result(1 - non_zero / total)


class Size(_OfTheTeam):
    """Measures how large the champion is, or all members of a team together.

    Its columns are the `neurons`, the non-zero weights as `synapses`, the torch module's
    `parameters` and `footprint_bytes`, and the `packed_bytes` that the genes take with each weight
    in `weight_bits` bits. It loads torch.
    """

    @dataclass
    class Result:
        neurons: int
        synapses: int
        parameters: int
        footprint_bytes: int
        packed_bytes: int

    def aggregate(self, context: list[Genome]) -> Result:
        brains = [genome.brain() for genome in context]
        parameters = [tensor for brain in brains for tensor in brain.parameters()]
        buffers = [tensor for brain in brains for tensor in brain.buffers()]
        return self.Result(
            neurons=sum(layer.size for genome in context for layer in genome.network.layers),
            synapses=self.synapses(context)[0],
            parameters=sum(tensor.numel() for tensor in parameters),
            footprint_bytes=sum(tensor.nbytes for tensor in parameters + buffers),
            packed_bytes=sum(_packed_bytes(genome.network) for genome in context),
        )


def _packed_bytes(network: Network) -> int:
    """Each weight in `weight_bits` bits; all other genes, and any input scaling, in float32."""
    sizes = [math.prod(link.segment.shape) for link in network.links]
    scaling = len(network.input_offset or ()) + len(network.input_scale or ())
    matrices = sum(math.ceil(size * (network.weight_bits or 32) / 8) for size in sizes)
    return matrices + 4 * (network.gene_count - sum(sizes) + scaling)
