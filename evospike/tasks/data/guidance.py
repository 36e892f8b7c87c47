"""Where a search on a data set begins, and how far it steps, from the inputs that brains hear.

The constants were chosen on inner splits of all the gauntlet's data sets at once.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from evospike.model.graph import Group
from evospike.model.guidance import Guidance
from evospike.model.initialisation import give_signs
from evospike.model.network import Network
from evospike.model.stock import Leaky
from evospike.support.checks import Array, Floats
from evospike.support.compiled.threads import one_blas_thread
from evospike.tasks.data.axes import Trend, principal_axes
from evospike.tasks.data.preview import Preview

# The scale of a step: by how much it changes currents of unit size, or the answers.
_WEIGHT_STEP, _BIAS_STEP, _READOUT_STEP, _READOUT_BIAS_STEP = 0.5, 0.1, 0.1, 0.04
_NEURON_STEP = 0.02  # As a share of a gene's `mutation_scale`.
_MEMORY_STEP = 0.1  # On sequences, as a share of the leak.
_LEAST_UNLEARNT = 0.1  # A founder's steps shrink with the square of its loss, down to this share.
# Among more low-bit genes, fewer may flip in a sample, and a change of grid must not drown them.
_ROUNDED_GENES, _GRID_STEP = 3000, 0.25
_LEARNING_RATE, _SETTLING, _WEIGHT_DECAY = 5.0, 10.0, 0.001
# Against overfitting, on a tenth of the ample targets or fewer: wider samples, and more decay.
_MOST_NOISE, _SCARCE_DECAY = 2.2, 0.002
_DECAY_FOR_NOISE, _MOST_DECAY = 8, 0.03  # Noisy targets add decay, up to this much in all.
# The trend's share of the variance: in the steps, and in the first weights of most neurons.
_TREND_IN_STEPS, _TREND_AT_START, _LEANING_SHARE = 0.7, 0.9, 2 / 3
_FEW_INPUTS = 16  # Among fewer, boundaries can be drawn finely, so the samples spread less.

_FIRING_RATE, _BIAS_SPREAD, _RECURRENT_GAIN = 0.2, 0.2, 0.3
# Where one answer sums a sequence up, a spike should mark an event: a few in each sample.
_SPIKES_A_SAMPLE, _LEAST_FIRING_RATE = 3, 0.07
_READOUT_MEMORY = 5  # This and the next are in steps.
_SHORT_MEMORIES = {"alpha": (1, 2), "beta": (1, 2)}
_HELD_MEMORIES = {"alpha": (1, 2), "beta": (4, 8)}
_LONG_MEMORIES = {"alpha": (0.07, 0.35), "beta": (0.04, 0.2)}  # As shares of a sample's length.
# On few series, some neurons rest at a middling rate and add the whole sample up. Their spike
# counts are nearly linear in it.
_ADDING_SHARE, _ADDING_MEMORY, _ADDING_BIAS, _ADDING_RATE = 1 / 3, (20, 90), 1.0, 0.25

_TRIED_READOUTS, _SHARED_DISCOUNT = 4, 0.9
_HALVINGS, _MOST_TARGETS = 8, 10_000


def guidance(
    network: Network,
    preview: Preview,
    founder: Floats | None,
    unlearnt: float,
    rng: np.random.Generator,
) -> Guidance:
    """For a dense network. One with low-bit weights or a spike readout needs a founder.

    Args:
        founder: The genes that the search is given, if any.
        unlearnt: The founder's loss over that of no answer at all. The steps shrink with it.
    """
    heard, first = preview.heard(network), network.links[0].segment
    start = network.fresh_genes(1, rng)[0] if founder is None else founder.copy()
    noise = 1 + (_MOST_NOISE - 1) * preview.scarcity
    noise *= min(network.sizes[0] / _FEW_INPUTS, 1) ** 0.5
    fineness = min(1, _ROUNDED_GENES / network.gene_count) ** 0.5 if network.top_level else 1
    head_start = _SETTLING * (min(max(unlearnt, _LEAST_UNLEARNT), 1) ** -4 - 1) * fineness**2
    with one_blas_thread():
        pace = (_LEARNING_RATE / noise, _decay(network, preview), _SETTLING, head_start)
        is_whole_table = len(preview.x) == 1 and len(heard) == len(preview.targets)
        axes = principal_axes(heard, is_whole_table)
        plain = Guidance(start, np.empty_like(start), *pace, preview.scarcity, *axes)
        trend, size = Trend.measured(plain, network, preview, heard), _root_mean_square(heard)
        found = trend.favoured(plain, _TREND_IN_STEPS)
        if founder is None:
            weights = rng.standard_normal(first.shape[::-1], np.float32) * (first.scale / size)
            first.of(start)[:] = plain.reshaped(weights).T
            if trend.trust:
                leaning = weights[: int(_LEANING_SHARE * len(weights))]
                leaning = trend.favoured(plain, _TREND_AT_START).reshaped(leaning)
                first.of(start)[:, : len(leaning)] = leaning.T
            if network.links[0].signs is not None:
                give_signs(network.links[0], start)
            if network.is_constrained:
                network.clipped(start)
        current = _root_mean_square(heard @ first.of(network.expressed(start)))
    if founder is None:
        for layer in network.layers:
            may_add = layer is network.layers[0] and len(preview.x) > 1
            adding = int(_ADDING_SHARE * trend.trust * layer.size) if may_add else 0
            _prepare(layer, network, start, preview, adding, rng)
    for layer in network.layers:
        own = current if layer is network.layers[0] else 1
        own = own if layer.fires else _readout_size(network, start, preview, rng)
        _set_steps(layer, start, found.scale, preview, own)
    first.of(found.scale)[:] /= size if network.layers[0].fires else 1
    found.scale[:] *= noise
    for link in network.links:
        if link.scale:  # Any flip is a large change, however small the step that causes it.
            link.segment.of(found.scale)[:] = fineness * link.segment.scale
            link.scale.of(found.scale)[:] = fineness * _GRID_STEP * link.scale.of(start)
    found.scale[network.is_frozen] = 0
    return found


def _decay(network: Network, preview: Preview) -> float:
    if network.top_level:
        return 0
    usual = _WEIGHT_DECAY + (_SCARCE_DECAY - _WEIGHT_DECAY) * preview.scarcity
    return min(usual + _DECAY_FOR_NOISE * preview.target_noise(network), _MOST_DECAY)


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.square(values, dtype=np.float64).mean())) or 1.0


def _prepare(
    layer: Group,
    network: Network,
    genes: Floats,
    preview: Preview,
    adding: int,
    rng: np.random.Generator,
) -> None:
    """Gives a fresh layer memories that suit the samples. The readout begins with no opinion.

    Args:
        adding: How many of the first neurons add the whole sample up.
    """
    values, (size,) = layer.of(genes), layer.segments["bias"].shape
    if not layer.fires:
        for name, segment in layer.segments.items():
            if segment.role in ("weight", "bias") and not segment.frozen:
                values[name][:] = 0
        values["beta"][:] = 1 - 1 / _readout_memory(preview)
        return
    for link in layer.links:
        if link.delay:
            values[link.name][:] *= _RECURRENT_GAIN
    if not isinstance(layer.stock, Leaky):
        return
    values["bias"][:] = _BIAS_SPREAD * rng.standard_normal(size)
    memories: Mapping[str, Any] = _SHORT_MEMORIES if len(preview.x) > 1 else _HELD_MEMORIES
    if preview.needs_memory(network):
        shares = _LONG_MEMORIES if "alpha" in values else {"beta": _LONG_MEMORIES["alpha"]}
        memories = {name: np.multiply(span, preview.length) for name, span in shares.items()}
        if preview.answer == "each":  # Such a target may also follow the very latest input.
            memories = {name: (1, longest) for name, (_, longest) in memories.items()}
    for name in sorted(memories.keys() & values.keys()):
        shortest, longest = np.log(np.maximum(memories[name], 1))
        values[name][:] = 1 - np.exp(-rng.uniform(shortest, longest, size))
    shortest, longest = np.log(_ADDING_MEMORY)
    values["beta"][:adding] = 1 - np.exp(-rng.uniform(shortest, longest, adding))
    values["bias"][:adding] += _ADDING_BIAS
    rates = np.where(np.arange(size) < adding, _ADDING_RATE, _firing_rate(preview))
    _calibrate(layer, network, network.clipped(genes), preview, rates)


def _firing_rate(preview: Preview) -> float:
    if len(preview.x) == 1 or preview.answer == "each":
        return _FIRING_RATE
    return min(max(_SPIKES_A_SAMPLE / preview.length, _LEAST_FIRING_RATE), _FIRING_RATE)


def _readout_memory(preview: Preview) -> float:
    """For a target at each step, it smooths the spikes only as much as the targets are smooth."""
    if preview.answer == "mean" and len(preview.x) > 1:
        return 1  # Any more would give the last steps, which know the most, the least say.
    if preview.answer != "each":
        return max(_READOUT_MEMORY, preview.length / 3 if preview.answer == "last" else 0)
    targets = preview.targets[:_MOST_TARGETS]
    if targets.ndim == 1:
        targets = targets[:, None] == np.unique(targets)
    targets = targets.astype(np.float64)
    change = np.nansum(np.diff(targets, axis=0) ** 2)
    spread = np.nansum((targets - np.roll(targets, len(targets) // 2, axis=0)) ** 2)
    return float(np.clip((spread / change) ** 0.5, 1, 2 * _READOUT_MEMORY)) if change else 1


def _calibrate(
    layer: Group, network: Network, genes: Floats, preview: Preview, wanted: Array
) -> None:
    """Finds by bisection the thresholds at which the layer's neurons fire at the wanted rates."""
    segment, first = layer.segments["threshold"], layer.first - network.sizes[0]
    logarithms = np.full(segment.shape, 4.0)
    for step in 4 * 0.5 ** np.arange(_HALVINGS):
        segment.of(genes)[:] = np.exp(logarithms)
        brain, _ = preview.shown_to(network, genes[None])
        rates = brain.spike_rates()[0, first : first + layer.size]
        # The neurons of a channel share a threshold, and under a tie all do.
        rates = rates.reshape(-1, 1 if segment.tied else len(wanted)).mean(axis=0)
        logarithms += np.where(rates > (wanted.mean() if segment.tied else wanted), step, -step)
    # A neuron that hardly ever gets a positive current must not become a hair trigger.
    lowest = max(np.exp(np.median(logarithms)) / 2, segment.low)
    segment.of(genes)[:] = np.exp(logarithms).clip(lowest)


def _readout_size(
    network: Network, genes: Floats, preview: Preview, rng: np.random.Generator
) -> float:
    """How far the answers differ from sample to sample, under random weights to the outputs."""
    trials, output = np.tile(genes, (_TRIED_READOUTS, 1)), network.layers[-1]
    output.segments["bias"].of(trials)[:] = 0
    for link in output.links:
        weights = link.segment.of(trials)
        weights[:] = link.segment.scale * rng.standard_normal(weights.shape, np.float32)
    answers = preview.shown_to(network, trials)[1]
    # What all samples share is only noise, but too much of it would drown the rest.
    return _root_mean_square(answers - _SHARED_DISCOUNT * answers.mean(axis=1, keepdims=True))


def _set_steps(layer: Group, genes: Floats, scale: Floats, preview: Preview, size: float) -> None:
    """Fills in the layer's part of `scale`, given the size of its currents or `_readout_size`."""
    values, steps = layer.of(genes), layer.of(scale)
    for name, segment in layer.segments.items():
        steps[name][:] = segment.scale * (_NEURON_STEP if segment.role == "neuron" else 1)
    if layer.stock:
        share = _MEMORY_STEP if len(preview.x) > 1 else _NEURON_STEP
        for name in values.keys() & {"alpha", "beta"}:
            steps[name][:] = share * np.maximum(1 - values[name], 0.01)
    if layer.fires:
        gain, steps["bias"][:] = _WEIGHT_STEP * size, _BIAS_STEP * size
    else:  # An output adds its current up for as long as it remembers.
        leak = np.maximum(1 - values["beta"], 0.01)
        gain, steps["bias"][:] = _READOUT_STEP / size, _READOUT_BIAS_STEP * leak
    for link in layer.links:
        steps[link.name][:] *= gain
