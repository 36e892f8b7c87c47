"""Genomes as graphs in the Neuromorphic Intermediate Representation."""

import json
from typing import Any

import numpy as np

from evospike.genomes.genome import Genome, checked_genomes
from evospike.model.graph import Group
from evospike.model.stock import Integrator, Leaky, Synaptic
from evospike.model.window import bin_weights
from evospike.support.checks import Array, Floats, number, optional_module, require_memory
from evospike.support.precision import raw_scaling

_LEAST_LEAK = 1e-9  # Keeps the time constant of a decay of 1 finite; float32 cannot tell.


def to_nir(genome: Genome, dt: float = 1e-4) -> Any:
    """A `nir.NIRGraph` that gives the brain's spikes under forward Euler steps of `dt` seconds.

    A recurrent edge delivers its spikes one step later, and every other edge in the same step.
    The graph's metadata hold `dt` and, as JSON, the genome's `interface`.

    Raises:
        ValueError: For `reset="subtract"`, and for neurons other than leaky and synaptic ones,
            which NIR cannot express.
        MemoryError: For a long window on many inputs, since NIR's matrices are dense.
    """
    nir = optional_module("nir", extra="nir")
    network, dt = checked_genomes([genome])[0].network, number(dt, "dt", 1e-12, 1e3)
    if network.reset == "subtract" and network.spiking_neurons:
        raise ValueError(
            'NIR has no subtracting reset; evolve a Network with reset="zero", its default'
        )
    genes = network.expressed(genome.genes)
    nodes, edges = {"input": nir.Input(np.array([network.inputs]))}, []

    def add(name: str, node: Any, source: str) -> str:
        nodes[name] = node
        edges.append((source, name))
        return name

    inputs, (offset, scale) = "input", raw_scaling(network.scaling, network.interface)
    if offset.any():  # A node of its own leaves low-bit weights as they are.
        inputs = add("input_scaling", nir.Affine(np.diag(scale), -offset * scale), inputs)
    elif (scale != 1).any():
        inputs = add("input_scaling", nir.Scale(scale.copy()), inputs)
    if network.window > 1:  # A shift register, and then the bins' means.
        size = 8 * (network.inputs * network.window) ** 2
        require_memory(size, "the window's shift register in NIR", "evolve a shorter window")
        bins, each = bin_weights(network.window), np.eye(network.inputs, dtype=np.float32)
        newest, shift = (np.eye(len(bins), k=k, dtype=np.float32) for k in (0, -1))
        inputs = add("window_input", nir.Linear(np.kron(each, newest[:, :1])), inputs)
        inputs = add("window", nir.Linear(np.kron(each, newest)), inputs)
        edges.append((add("window_recurrent", nir.Linear(np.kron(each, shift)), inputs), inputs))
        inputs = add("window_bins", nir.Linear(np.kron(each, bins.T)), inputs)
    senders = {network.groups[0]: inputs}
    for layer in network.layers:
        value, (first, *others) = (
            {k: part.T.copy() for k, part in layer.of(genes).items()},
            layer.links,
        )
        affine = nir.Affine(value[first.name], value["bias"])
        synapses = add(f"{layer.name}_synapses", affine, senders[first.source])
        senders[layer] = add(f"{layer.name}_neurons", _neurons(nir, layer, value, dt), synapses)
        for link in others:
            linear = add(
                f"{layer.name}_{link.name}", nir.Linear(value[link.name]), senders[link.source]
            )
            edges.append((linear, senders[layer]))
    add("output", nir.Output(np.array([network.outputs])), senders[network.groups[-1]])
    return nir.NIRGraph(
        nodes, edges, metadata={"dt": dt, "interface": json.dumps(network.interface)}
    )


def _neurons(nir: Any, layer: Group, values: dict[str, Floats], dt: float) -> Any:
    if layer.stock not in (Integrator(), Leaky(), Synaptic()):
        raise ValueError(f"NIR has no node for the {layer.equations.name} neurons of {layer.name}")
    tau = _time_constant(values["beta"], dt)
    membrane = {"r": tau / dt, "v_leak": np.zeros_like(tau)}
    if not layer.fires:
        return nir.LI(tau=tau, **membrane)
    membrane.update(v_threshold=values["threshold"].astype(np.float64), v_reset=0 * tau)
    if layer.stock == Leaky():
        return nir.LIF(tau=tau, **membrane)
    tau_syn = _time_constant(values["alpha"], dt)
    return nir.CubaLIF(tau_syn=tau_syn, tau_mem=tau, w_in=tau_syn / dt, **membrane)


def _time_constant(decay: Floats, dt: float) -> Array:
    return dt / np.maximum(1 - decay.astype(np.float64), _LEAST_LEAK)
