"""The graph that snntorch's and Norse's importers read right.

They agree with NIR on just `Affine`, `Linear`, `CubaLIF` and loops, so all is made of those.
"""

import math
from typing import Any

import numpy as np

from evospike.exchange.nir.graph import Graph, node_name
from evospike.genomes.foreign.nir_graph import USUAL_DT
from evospike.model.graph import Group, Link, whole_delays
from evospike.model.network import Network
from evospike.support.checks import Floats, require_memory


class ImporterGraph(Graph):
    """Its nodes are added in the order in which they must run."""

    def __init__(self, nir: Any, network: Network, genes: Floats, dt: float, target: str) -> None:
        _check(network, dt, target)
        super().__init__(nir, network, genes, dt)
        self._target = target
        sender = self.add("input", nir.Input(np.array([network.inputs])))
        offset, scale = network.scaling
        if offset.any() or (scale != 1).any():
            node = nir.Affine(_diagonal(scale, "the input scaling"), -offset * scale)
            sender = self.add("input_scaling", node, sender)
        senders, receivers = {network.groups[0]: self.add_window(sender)}, {}
        for layer in network.layers:
            forward = [self._add_link(k, senders[k.source]) for k in layer.links if not k.delay]
            receivers[layer], senders[layer] = self._add_neurons(layer, forward)
            # Norse follows each node's edges in order, and answers with the last node it meets.
            for link in (k for k in network.links if k.delay and k.source is layer):
                self.edges.append((self._add_link(link, senders[layer]), receivers[link.target]))
        self.add("output", nir.Output(np.array([network.outputs])), senders[network.groups[-1]])
        self._number_nodes()

    def _add_link(self, link: Link, sender: str) -> str:
        """A convolution becomes its matrix, and delays read a shift register."""
        name, weights, bias = node_name(link), link.segment.of(self.genes), self.bias(link)
        sources, neurons = link.source.size, link.target.size
        if link.patches:
            require_memory(8 * sources * neurons, f"{name} as a matrix", "leave target out")
            places, rows, columns = link.synapses()
            weights = np.zeros((sources, neurons), np.float32)
            weights[rows, columns] = self.genes[places]
        elif link.delays:
            delays = whole_delays(link.delays.of(self.genes)).astype(int) * (weights != 0)
            if (length := int(delays.max()) + 1) > 1:
                sender = self.add_register(f"{name}_past", sender, sources, length)
                is_due = delays[:, None] == np.arange(length)[:, None]
                weights = (weights[:, None] * is_due).reshape(-1, neurons)
        bias = None if bias is None else np.resize(bias, neurons)
        return self.add(name, self.synapses(link, weights, bias), sender)

    def _add_neurons(self, layer: Group, currents: list[str]) -> tuple[str, str]:
        """Gives the node that adds up the layer's currents, and the node that sends its output."""
        name, first = f"{layer.name}_neurons", None
        genes = (gene for gene, _ in layer.equations.genes)
        values = {k: np.resize(layer.segments[k].of(self.genes), layer.size) for k in genes}

        def scale(name: str, factors: Floats, *sources: str) -> str:
            return self.add(name, self.nir.Linear(_diagonal(factors, name)), *sources)

        if not layer.fires:
            scale(name, np.ones(layer.size, np.float32), *currents)
            self.edges.append((scale(f"{layer.name}_decay", values["beta"], name), name))
            return name, name
        # snntorch takes one threshold a layer, and fails on a loop of just two nodes. A node of its
        # own helps with both, and leaves low-bit weights as they are.
        is_recurrent = any(link.source is layer for link in layer.links)
        if self._target == "snntorch" and (is_recurrent or np.ptp(values["threshold"])):
            first = scale(f"{layer.name}_gain", 1 / values["threshold"], *currents)
            currents, values["threshold"] = [first], np.ones(layer.size)
        values.setdefault("alpha", np.zeros(layer.size))
        self.add(name, self.synaptic(**values), *currents)
        return first or name, name

    def _number_nodes(self) -> None:
        """A file sorts nodes by name, and snntorch runs them in the order in which they come."""
        inner = [*self.nodes][1:-1]
        names = {name: f"n{n:0{len(str(len(inner)))}}_{name}" for n, name in enumerate(inner)}
        self.nodes = {names.get(name, name): node for name, node in self.nodes.items()}
        self.edges = [(names.get(a, a), names.get(b, b)) for a, b in self.edges]


def _check(network: Network, dt: float, target: str) -> None:
    if target == "snntorch" and not math.isclose(dt, USUAL_DT):
        raise ValueError(f"snntorch's importer always takes dt={USUAL_DT:g}; leave dt={dt:g} out")
    if units := network.interface.get("input_units"):
        column = (np.array(units).T != (0, 0, 1)).any(axis=1).argmax()
        raise ValueError(
            f"{target} reads inputs as float32, which blurs input {column} of this genome; "
            "standardise that column before you evolve, or use to_c"
        )
    for link in network.links if target == "norse" else ():
        if not link.delay and link is not link.target.links[0]:
            raise ValueError(
                f"Norse's importer would deliver {link.target.name}.{link.name} a step late, as "
                "it does with every path round a layer; evolve a Network without that path, or "
                'use target="snntorch"'
            )


def _diagonal(values: Floats, what: str) -> Floats:
    require_memory(values.nbytes * len(values), f"{what} as a matrix", "leave target out")
    return np.diag(values)
