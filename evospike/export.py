"""Genomes as graphs in the Neuromorphic Intermediate Representation."""

import json
from typing import Any

import numpy as np

from evospike.checks import number, optional_module
from evospike.genome import Genome, checked_genomes
from evospike.precision import raw_scaling


def to_nir(genome: Genome, dt: float = 1e-4) -> Any:
    """A `nir.NIRGraph` that gives the brain's spikes under forward Euler steps of `dt` seconds.

    A recurrent edge delivers its spikes one step later, and every other edge in the same step.
    The graph's metadata hold `dt` and, as JSON, the genome's `interface`.

    Raises:
        ValueError: For `reset="subtract"`, which NIR cannot express.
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
    source = inputs
    for layer in network.layers:
        value = {name: part.T.copy() for name, part in layer.of(genes).items()}
        synapses = add(f"{layer.name}_synapses", nir.Affine(value["weight"], value["bias"]), source)
        source = add(f"{layer.name}_neurons", layer.model.nir_node(nir, value, dt), synapses)
        for name, sender in (("recurrent", source), ("direct", inputs)):
            if name in value:
                edges.append((add(f"{layer.name}_{name}", nir.Linear(value[name]), sender), source))
    add("output", nir.Output(np.array([network.outputs])), source)
    return nir.NIRGraph(
        nodes, edges, metadata={"dt": dt, "interface": json.dumps(network.interface)}
    )
