"""The start and the steps of a search on costly steps: a brain that is nearly a linear controller.

Over many ticks, a neuron that rests at a middling rate follows its input in proportion. A search
among such brains needs about as few episodes as one among linear policies, and can still go on to
use the neurons' thresholds.
"""

from contextlib import suppress

import numpy as np

from evospike.backends import backend_named
from evospike.model.graph import Group
from evospike.model.guidance import Guidance, Source
from evospike.model.network import Network
from evospike.support.checks import Array, Floats
from evospike.support.compiled.threads import one_blas_thread

TICKS = 128  # With fewer, a count of spikes is rather coarse to balance a double pendulum on.
_FEWEST_TICKS = 8
_RESTING_RATES = (0.9, 1.35)  # Over the root of the ticks: low rates lie closer together.
_GAIN = 0.45  # Likewise: the change of rate for an input of one deviation.
_LEAK = 1.3  # Over one step of the environment. It keeps a silenced neuron quick to return.
# The scale of a step, by how much it changes a layer's activity in deviations, or the outputs.
_WEIGHT_STEP, _BIAS_STEP, _READOUT_STEP, _READOUT_BIAS_STEP = 0.16, 0.04, 0.32, 0.08
_NONLINEAR_SHARE = 0.2
_LEARNING_RATE, _SETTLING, _HEAD_START = 2.6, 30, 300
_CURRENTS = np.geomspace(2.0**-10, 2, 96, dtype=np.float32)
_CALIBRATION_TICKS = 1024


def suits(network: Network) -> bool:
    """Whether a network is a plain stack of dense layers, with no memory to lose to many ticks."""
    is_plain = not (network.sparse or network.weight_bits or network.is_constrained)
    is_stack = all(link.is_matrix and not link.delay for link in network.links)
    is_chain = all(len(layer.links) == 1 for layer in network.layers[:-1])
    is_usual = bool(network.hidden) and network.window == 1 and network.readout == "membrane"
    return is_plain and is_stack and is_chain and is_usual


def applies(network: Network, ticks: int) -> bool:
    return ticks >= _FEWEST_TICKS and suits(network)


def population_size(network: Network) -> int:
    """Few directions, though more for a linear policy of more weights."""
    return 2 * int(np.clip(1.4 * (network.inputs * network.outputs) ** 0.5, 8, 64))


@one_blas_thread()
def guidance(
    network: Network, ticks: int, has_founder: bool, rng: np.random.Generator
) -> Guidance | None:
    """For a network to which this `applies`. `None` if its neurons do not reach the rates."""
    start = network.fresh_genes(1, rng)[0]
    scale, sources, resting = np.zeros_like(start), [], {}
    gain = _GAIN / ticks**0.5
    responses = {"input": np.eye(network.inputs)}  # How each layer follows each input.
    for layer in network.layers:
        values, steps = layer.of(start), layer.of(scale)
        for link in layer.links:
            values[link.name][:] = 0
        if layer.stock and "beta" in values:
            values["beta"][:] = 1 - _LEAK / ticks if layer.fires else 0
        if layer.fires:
            resting[layer.name] = rates = rng.uniform(*_RESTING_RATES, layer.size) / ticks**0.5
            wanted = rates[:, None] + [-gain, 0, gain]
            if (currents := _currents_for(wanted, layer, network, start)) is None:
                return None
            low, values["bias"][:], high = currents
            unit, weight_step, bias_step = (high - low) / 2, _WEIGHT_STEP, _BIAS_STEP
        else:
            values["bias"][:], unit = 0, np.ones(layer.size)
            weight_step, bias_step = _READOUT_STEP, _READOUT_BIAS_STEP
        steps["bias"][:] = bias_step * unit
        for link in layer.links:
            rest, mixing = resting.get(link.source.name), None
            usual = unit / (link.source.size**0.5 * (1 if rest is None else gain))
            steps[link.name][:] = weight_step * usual
            if layer.fires:
                weights = rng.standard_normal(link.segment.shape)
                values[link.name][:] = weights / np.square(weights).mean(axis=0) ** 0.5 * usual
                responses[layer.name] = responses[link.source.name] @ (values[link.name] / unit)
            elif rest is not None:
                mixing = _favouring(responses[link.source.name])
            sources.append(Source(f"{layer.name}.{link.name}", f"{layer.name}.bias", rest, mixing))
    head_start = _HEAD_START * has_founder
    pace = (_LEARNING_RATE, 0, _SETTLING, head_start)
    return Guidance(network.clipped(start), scale, *pace, sources=tuple(sources))


def _favouring(response: Array) -> Array:
    """Shrinks readouts that no input drives linearly: they mostly pass on the spikes' noise."""
    axes = np.linalg.svd(response, full_matrices=False)[2]
    return _NONLINEAR_SHARE * np.eye(axes.shape[1]) + (1 - _NONLINEAR_SHARE) * axes.T @ axes


def _currents_for(rates: Array, layer: Group, network: Network, genes: Floats) -> Array | None:
    """The currents (rates, neurons) that give each neuron its rising `rates`, (neurons, rates)."""
    trials, first = np.tile(genes, (len(_CURRENTS), 1)), layer.first - network.inputs
    layer.segments["bias"].of(trials)[:] = _CURRENTS[:, None]
    brains = backend_named("kernel")(network, trials, np.arange(len(trials)))
    with suppress(ValueError):  # A user's neuron may overflow.
        brains.respond(network.scaling[:1], _CALIBRATION_TICKS)
        curves = np.maximum.accumulate(brains.spike_rates()[:, first : first + layer.size]).T
        if (curves[:, 0] < rates[:, 0]).all() and (curves[:, -1] > rates[:, -1]).all():
            pairs = zip(rates, curves, strict=True)
            return np.transpose([np.interp(own, curve, _CURRENTS) for own, curve in pairs])
    return None
