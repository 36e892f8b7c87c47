"""Reads a graph in the Neuromorphic Intermediate Representation, by forward Euler steps."""

import json
import os
from collections import defaultdict
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from evospike.genomes.foreign.assembly import INPUT, Neurons, assemble, blaming
from evospike.genomes.foreign.currents import Current, real
from evospike.model.network import Network
from evospike.model.stock import Integrator, Leaky, Synaptic
from evospike.support.checks import Array, Floats, number, optional_module

USUAL_DT = 1e-4  # snntorch's.
_ROUNDING = 1e-4  # How far from a whole number of steps a time may lie, since files hold float32.
_NEURONS = ("LIF", "CubaLIF", "IF", "LI", "I")
_LINEAR = ("Affine", "Linear", "Scale", "Conv1d", "Conv2d", "Flatten", "Delay")


def read_nir(graph: Any, dt: float | None) -> tuple[Network, Floats]:
    """The network and the genes that `Genome.from_nir` describes."""
    nir = optional_module("nir", extra="nir")
    if isinstance(graph, str | os.PathLike):
        path = os.fspath(graph)
        os.stat(path)  # A missing file gets its usual error.
        try:
            graph = nir.read(path)
        except (AssertionError, KeyError, OSError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is no NIR file that nir can read: {error}") from error
    if not isinstance(graph, nir.NIRGraph):
        raise TypeError(f"from_nir needs a nir.NIRGraph or a file's path, not {type(graph)}")
    return _Reader(graph, dt).read()


def _kind(node: Any) -> str:
    return type(node).__name__


class _Reader:
    def __init__(self, graph: Any, dt: float | None) -> None:
        self._nodes: dict[str, Any] = {}
        self._before: dict[str, list[str]] = defaultdict(list)
        self._after: dict[str, list[str]] = defaultdict(list)
        self._currents: dict[str, Current | None] = {}  # What each node sends, once it is known.
        self._input, self._output = self._take(graph, "")
        self._metadata = graph.metadata if isinstance(graph.metadata, dict) else {}
        has_times = any(_kind(n) in ("LIF", "CubaLIF", "LI") for n in self._nodes.values())
        dt = self._metadata.get("dt", USUAL_DT if has_times else 1) if dt is None else dt
        self._dt = number(dt, "dt", 1e-12, 1e3)

    def read(self) -> tuple[Network, Floats]:
        shape = tuple(int(side) for side in self._nodes[self._input].input_type["input"])
        self._currents[self._input] = Current.of(INPUT, shape)
        order = self._order()
        options = self._scaling(shape)
        names = [n for n in order if _kind(self._nodes[n]) in _NEURONS and n not in self._currents]
        for name in names:
            own = tuple(int(side) for side in self._nodes[name].output_type["output"])
            self._currents[name] = Current.of(self._title(name), own)
        layers = [self._neurons(name, self._heard(name)) for name in names]
        interface = json.loads(self._metadata.get("interface", "{}"))
        interface.pop("input_units", None)  # An export has folded them into its scaling.
        return assemble(shape, layers, self._heard(self._output), interface=interface, **options)

    def _take(self, graph: Any, prefix: str) -> tuple[str, str]:
        """Adds a graph's nodes, with those of its subgraphs, and gives its input and its output."""
        ends = {}
        for key, node in graph.nodes.items():
            if _kind(node) == "NIRGraph":
                ends[key] = self._take(node, f"{prefix}{key}.")
            else:
                self._nodes[prefix + key], ends[key] = node, (prefix + key,) * 2
        for source, target in graph.edges:
            sender = ends[source][1] if source in ends else prefix + source
            receiver = ends[target][0] if target in ends else prefix + target
            self._before[receiver].append(sender)
            self._after[sender].append(receiver)
        inputs, outputs = (
            [prefix + key for key, node in graph.nodes.items() if _kind(node) == kind]
            for kind in ("Input", "Output")
        )
        if (len(inputs), len(outputs)) != (1, 1):
            raise ValueError(f"a genome has one input and one output, not {inputs} and {outputs}")
        return inputs[0], outputs[0]

    def _title(self, name: str) -> str:
        return f"the node {name!r} ({_kind(self._nodes[name])})"

    def _order(self) -> list[str]:
        """The nodes, such that only the edges which close a loop point back."""
        seen, finished = set(), []

        def visit(name: str) -> None:
            seen.add(name)
            if _kind(self._nodes[name]) not in (*_NEURONS, *_LINEAR, "Input", "Output"):
                kinds = ", ".join((*_NEURONS, *_LINEAR))
                raise ValueError(f"{self._title(name)} cannot be imported: a genome holds {kinds}")
            for later in self._after[name]:
                if later not in seen:
                    visit(later)
            finished.append(name)

        visit(self._input)
        for name in sorted(self._nodes.keys() - seen):
            raise ValueError(f"{self._title(name)} cannot be imported: the input does not reach it")
        return finished[::-1]

    def _scaling(self, shape: tuple[int, ...]) -> dict[str, Array]:
        """The network's own scaling, if the graph begins with one as `to_nir` writes it."""
        if self._after[self._input] != [name := "input_scaling"]:
            return {}
        node = self._nodes[name]
        if _kind(node) == "Scale":
            scale, shift = real(node.scale), 0
        elif _kind(node) == "LI" and (node.tau == self._dt).all():
            scale, shift = real(node.r), node.v_leak
        elif _kind(node) == "Affine" and np.array_equal(node.weight, np.diag(np.diag(node.weight))):
            scale, shift = np.diag(real(node.weight)), node.bias
        else:
            return {}
        if scale.shape != shape or np.any((scale == 0) & (shift != 0)):
            return {}
        self._currents[name] = self._currents[self._input]
        return {"input_offset": -shift / np.where(scale, scale, 1), "input_scale": scale}

    def _heard(self, name: str) -> Current:
        parts = [self._sent(sender) for sender in self._before[name]]
        with blaming(self._title(name)):
            return reduce(add, parts)

    def _sent(self, name: str) -> Current:
        if name not in self._currents:
            self._currents[name] = None
            heard = self._heard(name)
            with blaming(self._title(name)):
                self._currents[name] = self._through(self._nodes[name], heard)
        if (current := self._currents[name]) is None:
            raise ValueError(
                f"{self._title(name)} cannot be imported: it lies in a loop without neurons, and "
                "so without a delay"
            )
        return current

    def _through(self, node: Any, current: Current) -> Current:
        match _kind(node):
            case "Affine" | "Linear":
                return current.times(node.weight, getattr(node, "bias", None))
            case "Scale":
                return current.scaled(node.scale)
            case "Conv1d" | "Conv2d":
                return current.convolved(node)
            case "Flatten":
                return current.flattened()
            case "Delay":
                steps = real(node.delay) / self._dt
                if (abs(steps - steps.round()) > _ROUNDING * (1 + steps)).any() or steps.min() < 0:
                    raise ValueError(f"its delays must be whole steps of dt={self._dt:g}")
                return current.delayed(steps.round())
        return current

    def _neurons(self, name: str, current: Current) -> Neurons:
        node, kind, title = self._nodes[name], _kind(self._nodes[name]), self._title(name)
        with blaming(title):
            genes = {"threshold": node.v_threshold} if hasattr(node, "v_threshold") else {}
            if np.any(getattr(node, "v_reset", 0)):
                raise ValueError("a genome's neurons are reset to 0, so v_reset must be 0")
            if kind == "CubaLIF":
                if node.v_leak.any():
                    raise ValueError("a synaptic neuron rests at 0, so v_leak must be 0")
                first, second = self._leak(node.tau_syn), self._leak(node.tau_mem)
                genes |= {"alpha": 1 - first, "beta": 1 - second}
                gain = first * node.w_in * second * node.r
                return Neurons(title, Synaptic(), genes, current.scaled(gain))
            if kind in ("IF", "I"):
                leak, current = np.zeros(()), current.scaled(self._dt * real(node.r))
            else:
                leak = self._leak(node.tau)
                current = current.scaled(leak * node.r).shifted(leak * node.v_leak)
            model = Leaky() if genes else Integrator()
            return Neurons(title, model, genes | {"beta": 1 - leak}, current)

    def _leak(self, tau: Any) -> Array:
        """The share that a variable loses in a step."""
        if (shortest := real(tau).min()) < self._dt * (1 - _ROUNDING):
            raise ValueError(
                f"its time constant of {shortest:g} is shorter than a step; pass the dt= that the "
                f"graph was made for, in place of {self._dt:g}"
            )
        return np.minimum(self._dt / real(tau), 1)
