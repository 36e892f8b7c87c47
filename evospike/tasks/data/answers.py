"""Runs brains on raw samples, as a genome's interface says: encodes them, and reads the outputs."""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from evospike.backends import Brains
from evospike.model.network import Network
from evospike.support.checks import Array, Floats, require_memory
from evospike.support.precision import FARTHEST, in_units
from evospike.tasks.data.encoders import encoder_named
from evospike.tasks.data.reading import read_in_parts
from evospike.tasks.data.samples import VALUES_AT_ONCE, Samples

Interface = Mapping[str, Any]
Decode = Callable[[Floats, Network, Interface], Any]  # Of outputs (samples, outputs).


def answer_in(interface: Interface) -> Any:
    """Genomes of version 0.2.0 name no answer, and give the mean."""
    return interface.get("answer", "mean")


def predictions(brain: Brains, x: Any, interface: Interface, decode: Decode) -> Any:
    """What `Dataset.predict` gives, for which a genome needs no task."""
    features, is_table, _ = interface["form"]
    row_size = features if is_table else None
    read = [x] if isinstance(x, Samples) else read_in_parts(x, "x", row_size)
    parts = [
        (outputs[0], samples.lengths, rows)
        for samples in read
        for rows, outputs in answers(brain, samples, np.arange(len(samples)), interface)
    ]
    if answer_in(interface) != "each":
        outputs = parts[0][0] if len(parts) == 1 else np.concatenate([p[0] for p in parts])
        return decode(outputs, brain.network, interface)
    decoded = [
        decode(outputs[:length, place], brain.network, interface)
        for outputs, lengths, rows in parts
        for place, length in enumerate(lengths[rows])
    ]
    is_regular = isinstance(decoded[0], np.ndarray) and len(set(map(len, decoded))) == 1
    return np.stack(decoded) if is_regular else decoded


def answers(
    brains: Brains, samples: Samples, rows: Array, interface: Interface
) -> Iterator[tuple[Array, Floats]]:
    """The rows in parts that memory holds easily, each with the brains' answers.

    Those are (genomes, rows, outputs), or for `"each"`, (genomes, frames, rows, outputs).
    """
    network, steps, answer = brains.network, interface["steps"], answer_in(interface)
    samples = samples.matching(*interface["form"])
    longest = steps if samples.is_table else int(samples.lengths[rows].max()) * steps
    output_size = len(brains) * network.outputs * (longest if answer == "each" else 1)
    size = max(1, VALUES_AT_ONCE // max(longest * network.sizes[0], output_size))
    for first in range(0, len(rows), size):
        part = rows[first : first + size]
        x = encoded(samples, part, interface, network)
        # A part of sequences may look like a table, but must be answered as all parts are.
        lengths = None if samples.is_table else samples.lengths[part] * steps
        x, held = (x[0], steps) if len(x) == 1 else (x, None)
        if answer != "each":
            yield part, brains.respond(x, held, lengths, answer)
        else:
            yield part, _frame_means(brains.forward(x, held, lengths), steps)


def encoded(samples: Samples, rows: Array, interface: Interface, network: Network) -> Floats:
    """What a brain gets for some samples: (steps, samples, inputs), where one step is held."""
    frames, extent, steps = samples.padded(rows), interface["range"], interface["steps"]
    units = interface.get("feature_units" if extent else "input_units")
    frames = in_units(frames, units) if units else frames.real
    if samples.largest > FARTHEST:  # An outlier must not overflow when it is scaled.
        unit = np.array(extent[1]) if extent else 1 / abs(network.scaling[1]).clip(1e-8)
        limit = FARTHEST**2 * unit.astype(float).clip(max=1e8)
        frames = frames.clip(-limit, limit)
    frames = frames.astype(np.float32, copy=False)
    if extent:
        low, span = np.array(extent, np.float32)
        frames = (frames - low) / span
    elif len(frames) == 1:
        return frames
    size = 24 * steps * len(frames) * len(rows) * network.inputs
    require_memory(size, "encoding a sample", "use fewer steps")
    return encoder_named(**interface["encoder"]).encode(frames, steps)


def _frame_means(trace: Any, steps: int) -> Any:
    """The mean over each frame's steps. Unlike `mean`, it adds in one order for any shape."""
    if steps == 1:
        return trace
    return reduce(add, (trace[:, step::steps] for step in range(steps))) / steps
