"""`pretrain`: surrogate gradients on a data set, for evolution to continue from."""

import math
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evospike.genomes.genome import Fitness, Genome
from evospike.model.network import Network
from evospike.model.stock import Leaky
from evospike.runs.progress import open_bar
from evospike.support.checks import Array, Floats, number, one_of, whole
from evospike.support.randomness import derive_seed, resolve_seed, stream
from evospike.tasks import Dataset
from evospike.tasks.data.dataset import MiniBatch
from evospike.tasks.data.estimates import chance_gap

if TYPE_CHECKING:
    from evospike.backends.torch.learner import Learner

_EPOCHS, _FEWEST_UPDATES = 10, 1000  # The default budget is whichever is more.
_BATCH_SIZE = 128
_MOST_NEURON_STEPS = 2**22  # In a batch. The backward pass keeps about 50 bytes for each.
_LENGTH_JITTER = 0.5  # In the logarithm of a length. It keeps the batches changing.
_MOST_DECAY = 0.03  # For few targets alone. Noisy ones add up to the next.
_MOST_FOR_NOISE, _DECAY_FOR_NOISE = 1.0, 200
_WARM_UP = 20  # The updates over which the rate rises.
_CHECKS = 20
_BRIEF_UPDATES = 100  # A shorter training is not expected to have learnt.
_PRUNING = (0.1, 0.6)  # The shares of the budget between which a sparse network is thinned.
_DENSITY, _FEWEST_SYNAPSES = 0.1, 200


class _Check(NamedTuple):
    genome: Genome
    rewards: Array  # In validation.


def pretrain(
    task: Dataset,
    network: Network | Genome | None = None,
    *,
    epochs: int | None = None,
    seconds: float | None = None,
    seed: int | None = None,
    learning_rate: float = 0.1,
    batch_size: int | None = None,
    density: float | None = None,
    progress: bool = True,
) -> Genome:
    """Trains a genome by surrogate gradients, for `evolve(start=)` or to use as it is.

    It uses the task's splits, encoder, answer, class weights and training reward. The rate falls
    to zero over the budget. Low-bit weights are rounded in every forward pass. Ctrl-C returns
    what has been learnt so far.

    Args:
        task: A `Classification` or a `Regression`.
        network: The network to train, by default the task's suggestion. It may also be a genome,
            which is trained further; a sparse one keeps its synapses.
        epochs: The passes over the training samples. Without a budget there are 10, or as many as
            give 1,000 updates.
        seconds: A budget of wall time, in place of `epochs` or beside it.
        seed: Decides the result, for a number of torch's threads, unless `seconds` is given.
        learning_rate: AdamW's highest rate, in units of `network.mutation_scale`.
        batch_size: The samples in an update. By default 128, or fewer if they are very long.
        density: For a sparse network, the share of its possible synapses that pruning leaves. By
            default it is a tenth, but no fewer than 200 synapses or half of them, whichever is
            less.
        progress: Whether to show a progress bar.

    Returns:
        The newest genome that does not validate clearly worse than an earlier one. Its `fitness` is
        its validation score.

    Raises:
        TypeError: For any other kind of task.
        ValueError: If the network does not fit the task, or its gradient is not finite.
    """
    if not isinstance(task, Dataset):
        raise TypeError(
            "gradients need a target for each sample, so pretrain takes a Classification or a "
            f"Regression, not {task!r}; use evolve for any other task"
        )
    epochs = None if epochs is None else whole(epochs, "epochs")
    seconds = None if seconds is None else number(seconds, "seconds", 1e-3, 1e9)
    learning_rate, seed = number(learning_rate, "learning_rate", 0, 100), resolve_seed(seed)
    one_of(progress, "progress", (False, True))
    is_fresh = not isinstance(network, Genome)
    first = _first_genome(task, network, seed)
    network, synapses = first.network, _synapses_to_keep(first.network, density, is_fresh)
    size = _batch_size(task, network) if batch_size is None else whole(batch_size, "batch_size")
    per_epoch = math.ceil(len(task.splits["training"].samples) / size)
    default = math.inf if seconds else max(_EPOCHS * per_epoch, _FEWEST_UPDATES)
    updates = epochs * per_epoch if epochs else default

    import torch

    from evospike.backends.torch.learner import Learner

    decay = _decay(task, network, seed)
    learner, checks, done = Learner(network, first.genes, is_fresh, decay), [], 0.0
    if not is_fresh and not synapses:
        checks.append(_Check(first, task.validation_rewards(first)))
    title = f"Gradients train {'-'.join(map(str, network.sizes))} for {task}, with seed {seed}"
    total = None if seconds else int(updates)
    with open_bar(title, total, "update", progress) as bar, torch.enable_grad():
        began, update, validated = time.perf_counter(), 0, ""
        with suppress(KeyboardInterrupt):
            for update, batch in enumerate(_batches(task, per_epoch, seed), start=1):
                rate = learning_rate * min(update / _WARM_UP, 1) * math.cos(math.pi / 2 * done) ** 2
                learner.learn(loss := task.loss(learner, batch), rate)
                spent = (time.perf_counter() - began) / (seconds or math.inf)
                before, done = done, max(update / updates, spent)
                if done >= 1:
                    break
                if synapses and int(done * 100) > int(before * 100):
                    learner.prune(_synapses_left(network, synapses, done))
                is_pruned = not synapses or before > _PRUNING[1]
                if is_pruned and int(done * _CHECKS) > int(before * _CHECKS):
                    checks.append(_check(task, learner))
                    validated = f", validation {checks[-1].rewards.mean():.4g}"
                bar.set_postfix_str(f"loss {loss.item():.4g}{validated}", refresh=False)
                bar.update(update - bar.n)
            bar.update(update - bar.n)
    if synapses:
        learner.prune(synapses)
    genome = _chosen([*checks, _check(task, learner)])
    estimate = task.estimate(genome)
    if progress:
        print(f"The genome has {estimate}: {estimate.verdict()}.", file=bar.fp)
    if estimate.is_trivial and update >= _BRIEF_UPDATES:
        warnings.warn(estimate.complaint(), RuntimeWarning, stacklevel=2)
    return genome


def _first_genome(task: Dataset, given: Network | Genome | None, seed: int) -> Genome:
    if isinstance(given, Genome):
        task.check(given.network)
        interface = given.network.interface or task.interface()
        return Genome(replace(given.network, interface=interface), given.genes)
    network = task.network() if given is None else task.adapt(given)
    has_time = task.splits["training"].samples.lengths.max() > 1
    if has_time and (guidance := task.guidance(network, None, stream(seed, "guidance"))):
        return Genome(network, _with_unit_thresholds(network, guidance.start))
    # Gradients cannot grow synapses, so a sparse network begins with all, and is pruned.
    dense = replace(network, sparse=False).population(1, derive_seed(seed, "pretraining"))
    return Genome(network, dense.genes[0])


def _with_unit_thresholds(network: Network, genes: Floats) -> Floats:
    """The same neurons in units of their thresholds, for which the surrogate has its width."""
    for layer in network.layers:
        if isinstance(layer.stock, Leaky):
            values = layer.of(genes)
            for name in (*(link.name for link in layer.links), "bias"):
                values[name][:] /= values["threshold"]
            values["threshold"][:] = 1
    return network.clipped(genes)


def _decay(task: Dataset, network: Network, seed: int) -> float:
    """Few targets are easily learnt by heart, and noisy ones must not be."""
    preview = task.preview(network, stream(seed, "guidance"))
    for_noise = min(_DECAY_FOR_NOISE * preview.target_noise(network), _MOST_FOR_NOISE)
    return min(len(preview.targets) ** -0.5, _MOST_DECAY) + for_noise


def _synapses_to_keep(network: Network, density: float | None, is_fresh: bool) -> int | None:
    """`None` if nothing is to be pruned."""
    room = int(network.is_weight.sum())
    if density is not None:
        if not network.sparse:
            raise ValueError("density would have no effect, since the network is not sparse")
        return max(1, round(number(density, "density", 0, 1) * room))
    usual = max(round(_DENSITY * room), min(_FEWEST_SYNAPSES, -(-room // 2)))
    return usual if network.sparse and is_fresh else None


def _synapses_left(network: Network, at_last: int, done: float) -> int:
    """Pruning is quick at first, while many synapses are spare."""
    left = 1 - float(np.interp(done, _PRUNING, (0, 1)))
    return round(at_last + (int(network.is_weight.sum()) - at_last) * left**3)


def _batch_size(task: Dataset, network: Network) -> int:
    steps = int(task.splits["training"].samples.lengths.max()) * task.steps
    # The backward pass keeps about a neuron's bytes for a plastic synapse, or for 8 delayed ones.
    synapses = sum(k.size // (1 if k.rule else 8) for k in network.links if k.has_memory)
    neurons = sum(network.sizes[1:]) + synapses
    return max(1, min(_BATCH_SIZE, _MOST_NEURON_STEPS // (steps * neurons)))


def _batches(task: Dataset, per_epoch: int, seed: int) -> Iterator[MiniBatch]:
    split = task.splits["training"]
    for epoch in count():
        rng = stream(seed, "pretraining", epoch)
        # A batch runs for as long as its longest sample, so its samples are of similar lengths.
        lengths = np.log(split.samples.lengths) + _LENGTH_JITTER * rng.random(len(split.samples))
        batches = np.array_split(lengths.argsort(), per_epoch)
        for place in rng.permutation(per_epoch):
            yield MiniBatch("training", split, batches[place], True)


def _check(task: Dataset, learner: "Learner") -> _Check:
    genome = Genome(learner.network, learner.genes())
    return _Check(genome, task.validation_rewards(genome))


def _chosen(checks: list[_Check]) -> Genome:
    peak = max((check.rewards for check in checks), key=np.mean)
    genome, rewards = next(
        check
        for check in reversed(checks)
        if peak.mean() - check.rewards.mean() <= chance_gap(peak, check.rewards)
    )
    genome.fitness = Fitness([float(rewards.mean())])
    return genome
