"""One tick of a network in C: its window, and then each layer."""

from typing import NamedTuple

import numpy as np

from evospike.exchange.c.expressions import Step
from evospike.exchange.c.links import Sender, Synapses
from evospike.exchange.c.source import Source, Struct
from evospike.exchange.c.text import Lines, block, comment, literal, loop, unsigned
from evospike.model.graph import Group
from evospike.model.network import Network
from evospike.model.window import bin_edges
from evospike.support.checks import Floats


class _Layer(NamedTuple):
    struct: Struct
    variables: list[str]


class Tick:
    """Writes the functions and the state of a tick.

    Args:
        genes: Expressed ones.
        is_held: Whether several ticks follow on the same input.

    Attributes:
        input: The array that takes the scaled inputs.
        once: The statements to run when it has been written.
        calls: Those of a tick.
        output: The array in which that leaves the outputs.
    """

    def __init__(self, source: Source, network: Network, genes: Floats, is_held: bool) -> None:
        self._source, self._network, self._genes = source, network, genes
        self._is_held = is_held and network.window == 1
        self.input = source.state.add("float", "input", (network.inputs,), "Scaled.")
        self.once: Lines = []
        self.calls: Lines = []
        heard = self._add_window() if network.window > 1 else self.input
        self._senders = {network.groups[0]: Sender(heard, network.sizes[0], False)}
        layers = {group: self._add_state(group) for group in network.layers}
        for group, layer in layers.items():
            self._add_step(group, layer)
            source.state.members += block("struct", layer.struct.members, f"}} {group.name};")
            source.state.rests += layer.struct.rests
        self.output = self._senders[network.groups[-1]].place

    def _add_window(self) -> str:
        source, inputs, window = self._source, self._network.inputs, self._network.window
        edges, add, kind = bin_edges(window), source.state.add, unsigned(window)
        bins, edge = len(edges) - 1, source.table("window_edges", edges, "whole")
        past = add("float", "past", (window, inputs), "A ring of the latest inputs.")
        now = add(kind, "now", (), "Its newest row; older ones follow.")
        means = add("float", "means", (inputs * bins,), "Of each input, over each stretch.")
        total = [f"total += {past}[({now} + age) % {window}][i];"]
        mean = [
            "float total = 0.0f;",
            *loop("age", edge("bin + 1"), total, edge("bin")),
            f"{means}[i * {bins} + bin] = total * "
            f"{source.table('window_shares', 1 / np.diff(edges))('bin')};",
        ]
        each = [f"{past}[{now}][i] = {self.input}[i];", *loop("bin", bins, mean)]
        body = [f"{now} = ({kind})(({now} + {window - 1}) % {window});", *loop("i", inputs, each)]
        note = f"The means of each input over {bins} stretches of the last {window} ticks."
        self.calls.append(source.private("tick_window", body, note))
        return means

    def _add_state(self, group: Group) -> _Layer:
        """All layers have theirs before any takes a step, since links may point back."""
        struct, size = Struct(f"state->{group.name}."), (group.size,)
        struct.add("float", "current", size)
        spikes = struct.add("uint8_t", "spikes", size) if group.fires else None
        variables = [struct.add("float", name, size) for name in group.equations.variables]
        for place, (_, rest) in zip(variables, group.equations.state, strict=True):
            struct.rests += loop("n", group.size, [f"{place}[n] = {literal(rest)};"]) * bool(rest)
        self._senders[group] = Sender(spikes or variables[0], group.size, group.fires)
        return _Layer(struct, variables)

    def _add_step(self, group: Group, layer: _Layer) -> None:
        source, own, senders = self._source, self._senders[group], self._senders
        current, inputs = f"state->{group.name}.current", self._network.groups[0]
        links = {
            link: Synapses(source, layer.struct, link, self._genes, self._network.weight_bits)
            for link in group.links
            if link.present(self._genes).any()
        }

        def start(total: str, value: str) -> Lines:
            return loop("n", group.size, [f"{total}[n] = {value};"])

        first, waiting = group.links[0], dict(links)
        index = f"n % {first.patches.channels}" if first.patches else "n"
        tables = {
            name: source.table(f"{group.name}_{name}", group.segments[name].of(self._genes))
            for name in ("bias", *dict(group.equations.genes))
        }
        bias = tables["bias"](index)
        if self._is_held and first in links and first.source is inputs and not first.has_memory:
            held = layer.struct.add("float", "held", (group.size,), "The current from the inputs.")
            lines = start(held, bias) + waiting.pop(first).currents(senders[inputs], held)
            note = "The current from the inputs, which is the same in every tick of a step."
            self.once.append(source.private("hear", lines, note))
            bias = f"{held}[n]"
        body = start(current, bias)
        for link, synapses in waiting.items():
            late = ", as it was a tick ago" * link.delay
            body += comment(f"From {link.source.name}{late}.")
            body += synapses.currents(senders[link.source], current)
        genes = [tables[name] for name, _ in group.equations.genes]
        variables = [f"{place}[n]" for place in layer.variables]
        step = Step(source, group.equations, genes, index, variables, [f"{current}[n]"])
        spike = [f"{own.place}[n] = {step.output.condition()};"] * group.fires
        body += [*comment("The neurons' step."), *loop("n", group.size, step.lines + spike)]
        for link, synapses in links.items():
            if link.rule:
                body += comment(f"The synapses from {link.source.name} learn by {link.rule}.")
                body += synapses.learning(own, senders[inputs])
        note = f"A tick of {group.name}, whose neurons are {group.equations.name}."
        self.calls.append(source.private(f"tick_{group.name}", body, note))
