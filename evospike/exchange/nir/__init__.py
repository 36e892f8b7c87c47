"""Genomes as graphs in the Neuromorphic Intermediate Representation."""

import json
from typing import Any

from evospike.exchange.nir.importers import ImporterGraph
from evospike.exchange.nir.literal import LiteralGraph
from evospike.genomes.foreign.nir_graph import USUAL_DT
from evospike.genomes.genome import Genome, checked_genomes
from evospike.model.network import Network
from evospike.model.stock import Integrator, Leaky, Synaptic
from evospike.support.checks import number, one_of, optional_module

_USUAL_DTS = {None: USUAL_DT, "snntorch": USUAL_DT, "norse": 1e-3}

from_nir = Genome.from_nir


def to_nir(genome: Genome, dt: float | None = None, *, target: str | None = None) -> Any:
    """Exports a genome to NIR, the Neuromorphic Intermediate Representation, with the `nir` extra.

    The edge that closes a loop delivers a step later, and every other edge in the same step.
    The graph's metadata hold `dt` and, as JSON, the genome's `interface`. Those of a node with
    low-bit weights hold `weight_bits` and `weight_scale`.

    Args:
        genome: What to export.
        dt: The seconds in a step. By default it is 1e-4; or for Norse 1e-3, which its importer
            assumes.
        target: `"snntorch"` or `"norse"` writes a form that this importer reads right. Without one,
            each part becomes the node that NIR has for it.

    Returns:
        A `nir.NIRGraph` that gives the brain's spikes under forward Euler steps of `dt`.

    Raises:
        ValueError: For `reset="subtract"`, neurons other than leaky and synaptic ones and
            plasticity, which NIR cannot express; without a target, for a `Connection` into a
            `Conv`; and for whatever the target would compute differently.
        MemoryError: For a long window on many inputs, since NIR's matrices are dense.
    """
    nir = optional_module("nir", extra="nir")
    one_of(target, "target", _USUAL_DTS)
    network = checked_genomes([genome])[0].network
    dt = _USUAL_DTS[target] if dt is None else number(dt, "dt", 1e-12, 1e3)
    _refuse_what_nir_lacks(network)
    parts = (nir, network, network.expressed(genome.genes), dt)
    graph = ImporterGraph(*parts, target) if target else LiteralGraph(*parts)
    metadata = {"dt": dt, "interface": json.dumps(network.interface)}
    if network.weight_bits:
        metadata["weight_bits"] = network.weight_bits
    return nir.NIRGraph(graph.nodes, graph.edges, metadata=metadata)


def _refuse_what_nir_lacks(network: Network) -> None:
    if network.reset == "subtract" and network.spiking_neurons:
        raise ValueError(
            'NIR has no subtracting reset; evolve a Network with reset="zero", its default'
        )
    for link in network.links:
        if link.rule:
            raise ValueError(
                f"NIR has no plasticity, which {link.target.name}.{link.name} learns by; evolve a "
                "Network without it"
            )
    for layer in network.layers:
        if layer.stock not in (Integrator(), Leaky(), Synaptic()):
            name = layer.equations.name
            raise ValueError(f"NIR has no node for the {name} neurons of {layer.name}")
