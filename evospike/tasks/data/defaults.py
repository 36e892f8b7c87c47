"""The default network and batch for a data set, from its shape alone."""

import math

import numpy as np

from evospike.model.network import Network
from evospike.model.window import MAX_WINDOW
from evospike.tasks.data.samples import Samples

_HIDDEN = 64
_FEW_CHANNELS = 8  # Up to here, one frame says too little, and a network needs a window.
_LONGEST_WINDOW, _WINDOW_FOR_EACH = 512, 48  # In frames: for one answer, and for one a step.
_FRAMES_A_BATCH, _FEWEST_SEQUENCES = 1024, 8
_ROWS_A_BATCH, _MOST_ROWS, _BATCHES_IN_DATA = 128, 512, 32


def default_network(
    samples: Samples, inputs: int, outputs: int, steps: int, answer: str, are_currents: bool
) -> Network:
    """Leaky neurons for a table; with a window for few channels; and else synaptic neurons.

    A synapse keeps its current through a spike, so it remembers for longer than a membrane does.

    Args:
        are_currents: Whether the inputs are the samples' own values, and those are no spikes.
    """
    if samples.lengths.max() == 1:
        return Network(inputs, _HIDDEN, outputs)
    if not are_currents or inputs > _FEW_CHANNELS:
        return Network(inputs, _HIDDEN, outputs, neuron="synaptic")
    longest = _WINDOW_FOR_EACH if answer == "each" else _LONGEST_WINDOW
    window = min(math.ceil(samples.lengths.mean()), longest) * steps
    return Network(inputs, _HIDDEN, outputs, window=min(window, MAX_WINDOW))


def default_batch_size(samples: Samples) -> int:
    """Small, since many noisy steps beat few exact ones, but worth a generation's overhead."""
    if samples.lengths.max() == 1:
        return int(np.clip(len(samples) // _BATCHES_IN_DATA, _ROWS_A_BATCH, _MOST_ROWS))
    return int(np.clip(_FRAMES_A_BATCH / samples.lengths.mean(), _FEWEST_SEQUENCES, _ROWS_A_BATCH))


def default_eval_frequency(validated: Samples, batch_size: int) -> int:
    """So that validation takes about a twentieth of the time, or less."""
    # A lone genome pays for reading its inputs, which a population of 128 shares.
    generations = len(validated) * (2 + validated.features / 20) / (128 * batch_size)
    return 10 * math.ceil(2 * generations)
