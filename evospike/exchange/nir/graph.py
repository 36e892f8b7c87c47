"""What the forms of a NIR graph share."""

from typing import Any

import numpy as np

from evospike.model.graph import Link
from evospike.model.network import Network
from evospike.model.window import bin_weights
from evospike.support.checks import Array, Floats, require_memory

_LEAST_LEAK = 1e-9  # Keeps the time constant of a decay of 1 finite; float32 cannot tell.


class Graph:
    """The nodes and edges so far, of a network with these expressed genes."""

    def __init__(self, nir: Any, network: Network, genes: Floats, dt: float) -> None:
        self.nir, self.network, self.genes, self.dt = nir, network, genes, dt
        self.nodes: dict[str, Any] = {}
        self.edges: list[tuple[str, str]] = []

    def add(self, name: str, node: Any, *sources: str) -> str:
        self.nodes[name] = node
        self.edges += [(source, name) for source in sources]
        return name

    def add_register(self, name: str, source: str, size: int, length: int) -> str:
        """Gives a node that sends each source's latest `length` values, the newest first."""
        remedy = "evolve a shorter window" if name == "window" else "evolve shorter delays"
        require_memory(8 * (size * length) ** 2, f"the shift register {name} in NIR", remedy)
        linear, each = self.nir.Linear, np.eye(size, dtype=np.float32)
        newest, shift = (np.eye(length, k=k, dtype=np.float32) for k in (0, -1))
        source = self.add(f"{name}_input", linear(np.kron(each, newest[:, :1])), source)
        self.add(name, linear(np.kron(each, newest)), source)
        self.edges.append((self.add(f"{name}_recurrent", linear(np.kron(each, shift)), name), name))
        return name

    def add_window(self, source: str) -> str:
        """Gives the node that sends the scaled inputs as the first layer hears them."""
        inputs, window = self.network.inputs, self.network.window
        if window == 1:
            return source
        register = self.add_register("window", source, inputs, window)
        means = np.kron(np.eye(inputs, dtype=np.float32), bin_weights(window).T)
        return self.add("window_bins", self.nir.Linear(means), register)

    def bias(self, link: Link) -> Floats | None:
        """A layer's first link holds its bias."""
        is_first = link is link.target.links[0]
        return link.target.segments["bias"].of(self.genes).copy() if is_first else None

    def synapses(self, link: Link, weights: Array, bias: Floats | None) -> Any:
        """The node for weights (sources, neurons)."""
        matrix = weights.T.copy()
        node = self.nir.Linear(matrix) if bias is None else self.nir.Affine(matrix, bias)
        return self.with_levels(node, link)

    def with_levels(self, node: Any, link: Link) -> Any:
        """Notes on a link's node how its weights are made of whole numbers, if they are."""
        if link.scale:
            scale = link.scale.of(self.genes).item()
            node.metadata = {"weight_bits": self.network.weight_bits, "weight_scale": scale}
        return node

    def time_constant(self, decay: Array) -> Array:
        return self.dt / np.maximum(1 - decay.astype(np.float64), _LEAST_LEAK)

    def membrane(self, beta: Array, threshold: Array | None = None) -> dict[str, Array]:
        """The arguments of a neuron's node, but for its time constants."""
        zeros = np.zeros(beta.shape)
        arguments = {"r": self.time_constant(beta) / self.dt, "v_leak": zeros}
        if threshold is None:
            return arguments
        return arguments | {"v_threshold": threshold.astype(np.float64), "v_reset": zeros.copy()}

    def synaptic(self, alpha: Array, beta: Array, threshold: Array) -> Any:
        tau_syn, tau_mem = self.time_constant(alpha), self.time_constant(beta)
        membrane = self.membrane(beta, threshold)
        return self.nir.CubaLIF(tau_syn, tau_mem, w_in=tau_syn / self.dt, **membrane)


def node_name(link: Link) -> str:
    return f"{link.target.name}_{'synapses' if link is link.target.links[0] else link.name}"
