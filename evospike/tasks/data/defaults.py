"""The default network and batch for a data set, from its shape alone."""

import math

import numpy as np

from evospike.model.network import Network
from evospike.model.window import MAX_WINDOW
from evospike.tasks.data.samples import Samples

# A wider layer overfits less, and on few frames there is time for it. A narrow table keeps
# the smaller one, whose genes are few enough for CMAES.
_HIDDEN, _WIDER, _FEW_FRAMES = 64, 128, 4000
_MOST_CHANNELS = 64  # With more, a window would give the network too many inputs.
_LONGEST_WINDOW, _WINDOW_FOR_EACH = 512, 48  # In frames: for one answer, and for one a step.
_FRAMES_A_BATCH, _BATCH_SIZES = 640, (8, 128)
_POPULATION_SIZES = (128, 512)


def default_network(
    samples: Samples, inputs: int, outputs: int, steps: int, answer: str, are_currents: bool
) -> Network:
    """Leaky neurons for a table; with a window for a series; and synaptic ones for spikes.

    A synapse keeps its current through a spike, so it remembers for longer than a membrane does.

    Args:
        are_currents: Whether the inputs are the samples' own values, and those are no spikes.
    """
    is_table = samples.lengths.max() == 1
    is_wide = samples.lengths.sum() < _FEW_FRAMES and (inputs >= _HIDDEN or not is_table)
    hidden = _WIDER if is_wide else _HIDDEN
    if is_table:
        return Network(inputs, hidden, outputs)
    if not are_currents or inputs > _MOST_CHANNELS:
        return Network(inputs, hidden, outputs, neuron="synaptic")
    longest = _WINDOW_FOR_EACH if answer == "each" else _LONGEST_WINDOW
    window = min(math.ceil(samples.lengths.mean()), longest) * steps
    return Network(inputs, hidden, outputs, window=min(window, MAX_WINDOW))


def default_batch_size(samples: Samples) -> int:
    """Small, since many noisy steps beat few exact ones, but worth a generation's overhead."""
    return int(np.clip(_FRAMES_A_BATCH / samples.lengths.mean(), *_BATCH_SIZES))


def default_population_size(network: Network) -> int:
    """The product with many inputs costs as much as many genomes do, which then share it."""
    least, most = _POPULATION_SIZES
    size = 2 ** int(math.log2(network.sizes[0]))
    return least if network.weight_bits else min(max(size, least), most)


def default_eval_frequency(validated: Samples, batch_size: int) -> int:
    """So that validation takes about a twentieth of the time, or less."""
    # A lone genome pays for reading its inputs, which a population shares.
    inputs = validated.features
    generations = len(validated) * (2 + inputs / 20) / np.clip(inputs, *_POPULATION_SIZES)
    return 10 * math.ceil(2 * generations / batch_size)
