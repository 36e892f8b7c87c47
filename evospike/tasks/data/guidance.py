"""Where a search on a data set begins, and how far it steps, from the inputs that brains hear.

The constants were chosen on inner splits of all the gauntlet's data sets at once.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from evospike.backends import Brains, backend_named
from evospike.model.graph import Group
from evospike.model.guidance import Guidance
from evospike.model.network import Network
from evospike.model.stock import Leaky
from evospike.model.window import bin_edges, binned
from evospike.support.checks import Array, Floats
from evospike.support.compiled.threads import one_blas_thread
from evospike.tasks.data.ranges import usual_range

# The scale of a step: by how much it changes currents of unit size, or the answers.
_WEIGHT_STEP, _BIAS_STEP, _READOUT_STEP, _READOUT_BIAS_STEP = 0.5, 0.1, 0.1, 0.04
_NEURON_STEP = 0.02  # As a share of a gene's `mutation_scale`.
_MEMORY_STEP = 0.1  # On sequences, as a share of the leak.
_LEAST_UNLEARNT = 0.1  # A founder's steps shrink with the square of its loss, down to this share.
_ROUNDED_GENES, _GRID_STEP = 3000, 0.25  # Among more low-bit genes, fewer may flip in a sample.
_LEARNING_RATE, _SETTLING, _WEIGHT_DECAY = 5.0, 10.0, 0.001
# Against overfitting, on a tenth of the ample targets or fewer: wider samples, and more decay.
_AMPLE_TARGETS, _MOST_NOISE, _MOST_DECAY = 5000, 2.2, 0.002
_FEW_INPUTS = 16  # Among fewer, boundaries can be drawn finely, so the samples spread less.

_FIRING_RATE, _BIAS_SPREAD, _RECURRENT_GAIN = 0.2, 0.2, 0.3
# Where one answer sums a sequence up, a spike should mark an event: a few in each sample.
_SPIKES_A_SAMPLE, _LEAST_FIRING_RATE = 3, 0.07
_READOUT_MEMORY = 5  # This and the next are in steps.
_SHORT_MEMORIES = {"alpha": (1, 2), "beta": (1, 2)}
_HELD_MEMORIES = {"alpha": (1, 2), "beta": (4, 8)}
_LONG_MEMORIES = {"alpha": (0.07, 0.35), "beta": (0.04, 0.2)}  # As shares of a sample's length.
_LONGEST = 200  # In steps. Longer samples get no longer memories.
_HEARD_TOGETHER = 0.15  # The share of a sample over which such neurons blend their inputs.

_FEWEST_FOR_AXES, _MOST_AXES, _MOST_FOR_COVARIANCE = 8, 256, 1024
_WHITENING, _FLOOR = 0.4, 0.01
_NO_VARIANCE = 1e-4  # As a share of the mean. Rounding alone leaves less.
_MANY_INPUTS = 200  # Among more, axes with less than the mean variance are mostly noise.
_TRIED_READOUTS, _SHARED_DISCOUNT = 4, 0.9
_OUTLIER = 3  # A value counts as at most this many times the usual peak of nine inputs in ten.
_SURVEYED_ROWS = 256
_CALIBRATED_SAMPLES, _HALVINGS, _MOST_TARGETS = 64, 8, 10_000


class Preview(NamedTuple):
    """Some training samples as brains get them.

    Attributes:
        x: (steps, samples, inputs), where a single step is held.
        lengths: Each sample's steps.
        answer: What is read of the outputs.
        targets: Those of all training samples that are scored, with a sample's steps in order.
    """

    x: Floats
    lengths: Array
    answer: Any
    targets: Array

    @property
    def length(self) -> float:
        return min(float(self.lengths.mean()), _LONGEST)

    def shown_to(self, network: Network, genes: Floats) -> tuple[Brains, Floats]:
        """Brains that have run on the first few samples, and their (genomes, answers, outputs)."""
        x, lengths = self.x[:, :_CALIBRATED_SAMPLES], self.lengths[:_CALIBRATED_SAMPLES]
        brains = backend_named("kernel")(network, genes, np.arange(len(genes)))
        x, steps = (x[0], int(lengths.max())) if len(x) == 1 else (x, None)
        if self.answer != "each":
            return brains, brains.respond(x, steps, lengths, self.answer)
        trace = brains.forward(x, steps, lengths)
        return brains, trace[:, np.arange(trace.shape[1])[:, None] < lengths]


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
    heard, first = _heard(network, preview), network.links[0].segment
    start = network.fresh_genes(1, rng)[0] if founder is None else founder.copy()
    scarcity = float(np.clip(np.log10(_AMPLE_TARGETS / len(preview.targets)), 0, 1))
    noise = (1 + (_MOST_NOISE - 1) * scarcity) * min(network.sizes[0] / _FEW_INPUTS, 1) ** 0.5
    decay = 0 if network.top_level else _WEIGHT_DECAY + (_MOST_DECAY - _WEIGHT_DECAY) * scarcity
    head_start = _SETTLING * (min(max(unlearnt, _LEAST_UNLEARNT), 1) ** -4 - 1)
    with one_blas_thread():
        pace = (_LEARNING_RATE / noise, decay, _SETTLING, head_start, scarcity)
        is_whole_table = len(preview.x) == 1 and len(heard) == len(preview.targets)
        found = Guidance(start, np.empty_like(start), *pace, *_axes(heard, is_whole_table))
        size = _root_mean_square(heard)
        if founder is None:
            weights = rng.standard_normal(first.shape[::-1], np.float32) * (first.scale / size)
            first.of(start)[:] = found.reshaped(weights).T
        current = _root_mean_square(heard @ first.of(network.expressed(start)))
    if founder is None:
        for layer in network.layers:
            _prepare(layer, network, start, preview, rng)
    for layer in network.layers:
        own = current if layer is network.layers[0] else 1
        own = own if layer.fires else _readout_size(network, start, preview, rng)
        _set_steps(layer, start, found.scale, preview, own)
    first.of(found.scale)[:] /= size if network.layers[0].fires else 1
    found.scale[:] *= noise
    for link in network.links:
        if link.scale:  # Any flip is a large change, however small the step that causes it.
            share = min(1, _ROUNDED_GENES / network.gene_count)
            link.segment.of(found.scale)[:] = share * link.segment.scale
            link.scale.of(found.scale)[:] = _GRID_STEP * link.scale.of(start)
    return found


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.square(values, dtype=np.float64).mean())) or 1.0


def _needs_memory(network: Network, preview: Preview) -> bool:
    return len(preview.x) > 1 and network.window == 1


def _heard(network: Network, preview: Preview) -> Floats:
    """Rows of scaled inputs, blended over about as long as the first layer blends them."""
    offset, scale = network.scaling
    x = (preview.x - offset) * scale
    if network.window > 1:
        x = binned(x, bin_edges(network.window))
    size = int(_HEARD_TOGETHER * preview.length) if _needs_memory(network, preview) else 1
    size = max(size, 1)
    means = x[: len(x) // size * size].reshape(-1, size, *x.shape[1:]).mean(axis=1)
    rows = means[np.arange(len(means))[:, None] < np.maximum(preview.lengths // size, 1)]
    active = np.flatnonzero(rows.any(axis=1))
    if not len(active):
        return rows
    few = rows[active[:: -(-len(active) // _SURVEYED_ROWS)]]
    peaks = np.abs(usual_range(few, few)).max(axis=0)
    limit = _OUTLIER * np.quantile(peaks[peaks > 0], 0.9, method="lower")
    return rows.clip(-limit, limit)


def _axes(heard: Floats, is_whole_table: bool) -> tuple[Floats | None, Floats | None]:
    """The inputs' principal axes, with gains that keep the strongest from drowning the rest."""
    inputs = heard.shape[1]
    if inputs < _FEWEST_FOR_AXES or not heard.any():
        return None, None
    heard = heard / np.float32(abs(heard).max())
    if inputs <= _MOST_FOR_COVARIANCE:
        variances, axes = np.linalg.eigh((heard.T @ heard).astype(np.float64))
        variances, axes = variances[::-1].clip(0), axes.T[::-1]
    else:
        rows = heard[:: -(-len(heard) // (2 * _MOST_AXES))]
        _, deviations, axes = np.linalg.svd(rows, full_matrices=False)
        variances = np.append(deviations**2, np.zeros(inputs - len(deviations)))
    variances, kept = variances / variances.mean(), min(len(axes), _MOST_AXES)
    gains = (variances + _FLOOR) ** (-_WHITENING / 2)
    if inputs > _MANY_INPUTS:
        gains *= np.sqrt((variances + _FLOOR) / (variances + 1))
    if is_whole_table and len(heard) < min(inputs, 2 * _MOST_AXES):
        # Weights along an axis that no sample has cannot be learnt, and would only add noise.
        kept = int((variances > _NO_VARIANCE).sum()) + 1
        axes, gains[kept - 1] = np.pad(axes[: kept - 1], ((0, 1), (0, 0))), 0
    gains[kept:] = gains[kept - 1]
    gains /= np.sqrt(np.mean(gains**2 * variances))
    return np.array(axes[:kept], np.float32, order="C"), gains[:kept].astype(np.float32)


def _prepare(
    layer: Group, network: Network, genes: Floats, preview: Preview, rng: np.random.Generator
) -> None:
    """Gives a fresh layer memories that suit the samples. The readout begins with no opinion."""
    values = layer.of(genes)
    if not layer.fires:
        for part in values.values():
            part[:] = 0
        values["beta"][:] = 1 - 1 / _readout_memory(preview)
        return
    if "recurrent" in values:
        values["recurrent"][:] *= _RECURRENT_GAIN
    if not isinstance(layer.stock, Leaky):
        return
    values["bias"][:] = _BIAS_SPREAD * rng.standard_normal(layer.size)
    memories: Mapping[str, Any] = _SHORT_MEMORIES if len(preview.x) > 1 else _HELD_MEMORIES
    if _needs_memory(network, preview):
        shares = _LONG_MEMORIES if "alpha" in values else {"beta": _LONG_MEMORIES["alpha"]}
        memories = {name: np.multiply(span, preview.length) for name, span in shares.items()}
        if preview.answer == "each":  # Such a target may also follow the very latest input.
            memories = {name: (1, longest) for name, (_, longest) in memories.items()}
    for name in sorted(memories.keys() & values.keys()):
        shortest, longest = np.log(np.maximum(memories[name], 1))
        values[name][:] = 1 - np.exp(-rng.uniform(shortest, longest, layer.size))
    _calibrate(layer, network, network.clipped(genes), preview)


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


def _calibrate(layer: Group, network: Network, genes: Floats, preview: Preview) -> None:
    """Finds by bisection the thresholds at which the layer's neurons fire at the wanted rate."""
    segment, first = layer.segments["threshold"], layer.first - network.sizes[0]
    wanted = _FIRING_RATE
    if len(preview.x) > 1 and preview.answer != "each":
        wanted = min(max(_SPIKES_A_SAMPLE / preview.length, _LEAST_FIRING_RATE), wanted)
    logarithms = np.full(layer.size, 4.0)
    for step in 4 * 0.5 ** np.arange(_HALVINGS):
        segment.of(genes)[:] = np.exp(logarithms)
        brain, _ = preview.shown_to(network, genes[None])
        rates = brain.spike_rates()[0, first : first + layer.size]
        logarithms += np.where(rates > wanted, step, -step)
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
