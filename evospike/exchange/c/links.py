"""A link's synapses in C: their currents, and what they learn."""

from typing import NamedTuple

import numpy as np

from evospike.exchange.c.expressions import Step
from evospike.exchange.c.source import Lookup, Source, Struct
from evospike.exchange.c.text import Lines, flat_index, literal, loop, times, unsigned
from evospike.model.graph import WEIGHT_LIMIT, Link, whole_delays
from evospike.support.checks import Array, Floats


class Sender(NamedTuple):
    """The array in which a group's output lies."""

    place: str
    size: int
    are_spikes: bool

    @property
    def kind(self) -> str:
        return "uint8_t" if self.are_spikes else "float"


class Synapses:
    """Goes through a link source by source, so that each neuron adds in the kernel's order.

    They are stored as a matrix, or as a list of those that are present if that takes less room.
    """

    def __init__(self, source: Source, layer: Struct, link: Link, genes: Floats, bits: int | None):
        """The link must have a synapse among these expressed genes."""
        self._source, self._layer, self._link, self._genes = source, layer, link, genes
        self._name, present = f"{link.target.name}_{link.name}", link.present(genes)
        self._kept: Array = np.ones(present.shape, bool)
        self._starts: Lookup | None = None
        self._neuron, self._index = "n", flat_index(("s", 0), ("n", present.shape[1]))
        if not link.patches and _is_list_smaller(link, present, bits):
            self._kept, self._index = present, "k"
            starts = np.append(0, present.sum(axis=1).cumsum())
            self._starts = source.table(f"{self._name}_starts", starts, "whole")
            self._neuron = source.table(f"{self._name}_neurons", present.nonzero()[1], "whole")("k")
        self._weight = self._weights(bits)
        self._arrived = ""  # What reaches a synapse in this step, once `currents` has said.
        self._lookback: Lines = []  # What must come before it.
        self._learnt: list[str] = []  # Where a rule's weight and variables are.
        if link.rule:
            self._add_rule_state()

    def currents(self, sender: Sender, total: str) -> Lines:
        """Adds the link's currents to the array `total`."""
        if self._link.patches:
            return self._convolution(sender, total)
        link, weight = self._link, self._learnt[0] if self._learnt else self._weight(self._index)
        delays = whole_delays(link.delays.of(self._genes)) if link.delays else np.zeros(1)
        delays = delays * link.present(self._genes)
        total = f"{total}[{self._neuron}]"
        # A layer's step overwrites its spikes, from which its recurrent synapses still learn.
        if not delays.any() and not (link.rule and link.source is link.target):
            self._arrived = f"{sender.place}[s]"
            heard, factor = _unless_silent(sender, "s")
            return self._each([f"{total} += {factor}{weight};"], heard)
        slots, size, add = int(delays.max()) + 1, link.source.size, self._layer.add
        past = add(sender.kind, f"{link.name}_past", (slots, size), "A ring of what was sent.")
        now = add(unsigned(slots), f"{link.name}_now", (), "Its newest row; older ones follow.")
        delay = self._table("delay", delays, "whole")(self._index)
        self._lookback = [f"const size_t row = ({now} + {delay}) % {slots};"]
        self._arrived = f"{past}[row][s]"
        return [
            f"{now} = ({unsigned(slots)})(({now} + {slots - 1}) % {slots});",
            *loop("s", size, [f"{past}[{now}][s] = {sender.place}[s];"]),
            *self._each([*self._lookback, f"{total} += {self._arrived} * {weight};"]),
        ]

    def learning(self, post: Sender, inputs: Sender) -> Lines:
        """The rule's step at each synapse, if there is a rule. `currents` comes first."""
        link, index = self._link, self._index
        if not (rule := link.rule):
            return []
        weight, *variables = self._learnt
        genes = [self._table(k, own.of(self._genes)) for k, own in link.rule_genes.items()]
        low, high = link.limits or (np.array(-WEIGHT_LIMIT), np.array(WEIGHT_LIMIT))
        limits = self._table("low", low)(index), self._table("high", high)(index)
        gate = "1.0f" if rule.gate is None else f"{inputs.place}[{rule.gate % inputs.size}]"
        heard = weight, self._arrived, f"{post.place}[{self._neuron}]", gate
        step = Step(self._source, rule, genes, index, variables, heard)
        learnt = self._source.call("clip", step.output.number(), *limits)
        lookback = self._lookback if step.reads("pre") else []
        return self._each([*lookback, *step.lines, f"{weight} = {learnt};"])

    def _table(self, name: str, values: Array, kind: str = "float") -> Lookup:
        kept = np.broadcast_to(values, self._kept.shape)[self._kept]
        return self._source.table(f"{self._name}_{name}", kept, kind)

    def _weights(self, bits: int | None) -> Lookup:
        link = self._link
        weights = link.segment.of(self._genes)[self._kept]
        if not (link.scale and bits and np.ptp(weights)):
            return self._source.table(self._name, weights)
        return self._source.packed(self._name, weights, bits, link.scale.of(self._genes).item())

    def _add_rule_state(self) -> None:
        link, layer, count = self._link, self._layer, int(self._kept.sum())
        assert link.rule
        place = layer.add("float", link.name, (count,), "The weights that it has learnt.")
        self._learnt.append(f"{place}[{self._index}]")
        rests = [f"{place}[k] = {self._weight('k')};"]
        for name, rest in link.rule.state:
            place = layer.add("float", f"{link.name}_{name}", (count,))
            self._learnt.append(f"{place}[{self._index}]")
            rests += [f"{place}[k] = {literal(rest)};"] * bool(rest)
        layer.rests += loop("k", count, rests)

    def _each(self, body: Lines, for_source: Lines | None = None) -> Lines:
        """Runs the body for each synapse, after some lines for each source."""
        if self._starts:
            inner = loop("k", self._starts("s + 1"), body, self._starts("s"))
        else:
            inner = loop("n", self._link.target.size, body)
        return loop("s", self._link.source.size, [*(for_source or ()), *inner])

    def _convolution(self, sender: Sender, total: str) -> Lines:
        patches = self._link.patches
        assert patches
        places, taps = ("row", "column")[-len(patches.kernel) :], "ij"[-len(patches.kernel) :]
        (channels, *sides), lines, axes = patches.source, [], []
        for place, tap, side, stride, pad in zip(
            places, taps, sides, patches.stride, patches.padding, strict=True
        ):
            at = f"{times(place, stride)} + {tap}"
            lines += [f"if ({at} < {pad} || {at} >= {pad + side}) continue;"] * bool(pad)
            axes.append((f"({at} - {pad})" if pad else f"({at})", side))
        axes.insert(len(axes) if patches.hears_neurons else 0, ("channel", channels))
        outer = [*zip(places, patches.shape[1:], strict=True)]
        inner = [("channel", channels), *zip(taps, patches.kernel, strict=True)]
        neuron, index = (flat_index(*own, ("n", patches.channels)) for own in (outer, inner))
        heard, factor = _unless_silent(sender, flat_index(*axes))
        add = f"{total}[{neuron}] += {factor}{self._weight(index)};"
        lines += [*heard, *loop("n", patches.channels, [add])]
        for name, size in reversed(outer + inner):
            lines = loop(name, size, lines)
        return lines


def _unless_silent(sender: Sender, index: str) -> tuple[Lines, str]:
    """Lines that skip a source which sends nothing, and what to put before its weights."""
    if sender.are_spikes:
        return [f"if (!{sender.place}[{index}]) continue;"], ""
    return [f"const float x = {sender.place}[{index}];", "if (x == 0.0f) continue;"], "x * "


def _is_list_smaller(link: Link, present: Array, bits: int | None) -> bool:
    def size(largest: int) -> int:
        return int(np.min_scalar_type(largest).itemsize)

    each = (bits or 32) / 8 + (size(int(link.delays.high)) if link.delays else 0)
    if link.rule:
        each += 4 * (1 + len(link.rule.genes) + len(link.rule.state))
    count, (sources, neurons) = int(present.sum()), present.shape
    return count * (each + size(neurons - 1)) + (sources + 1) * size(count) < present.size * each
