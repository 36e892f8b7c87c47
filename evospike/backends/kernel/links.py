"""Lays out the links that are more than a matrix: delayed, convolutional and plastic ones.

Each adds its currents to those at `start`, which is the bias for a layer's first link, and leaves
the sums at `target`.
"""

import numpy as np

from evospike.backends.kernel import plasticity, scatter
from evospike.backends.kernel.compiler import WIDTH
from evospike.backends.kernel.plasticity import Form, Plastic
from evospike.backends.kernel.scatter import Convolved, Delayed, Ring
from evospike.backends.kernel.space import Draft, round_up
from evospike.backends.kernel.synapses import Signal
from evospike.model.graph import Group, Link
from evospike.model.parameters import Segment

_SHORT_RULE = 40  # In operations. A longer one is not copied for each row of a tile.


def needs_one_lane(link: Link) -> bool:
    """Whether its events scatter, which they would do differently in every lane."""
    return bool(link.delays or link.patches)


def add_delayed(draft: Draft, link: Link, start: int, target: int) -> None:
    (signal, place), vectors = draft.signal(link.source), draft.vectors(link)
    (weights,) = draft.place_panels(link.segment, [vectors])
    offsets, ring = _place_delays(draft, link, vectors * WIDTH, by_neuron=True)
    at = Delayed(weights, offsets, link.target.size, link is link.target.links[0], start, target)
    draft.add("on_every_tick", scatter.add_delayed(signal), (*at, link.source.size, place, *ring))


def _place_delays(draft: Draft, link: Link, pitch: int, by_neuron: bool) -> tuple[int, Ring]:
    """Where the synapses' offsets into a ring are, and the ring."""
    assert link.delays
    vectors, slots = draft.vectors(link), int(link.delays.high) + 1
    (offsets,) = draft.place_panels(link.delays, [vectors])
    arguments = (offsets, link.source.size, vectors * WIDTH, pitch, by_neuron)
    draft.add("after_packing", scatter.place_delays(), arguments)
    size = WIDTH + 2 * slots * pitch
    ring = Ring(draft.row.take(size), slots, pitch)
    draft.add("to_rest", scatter.clear(), (ring.place, size))
    return offsets, ring


def add_convolved(draft: Draft, kind: str, link: Link, bias: int, target: int) -> None:
    (signal, place), (taps, channels) = draft.signal(link.source), link.segment.shape
    pitch = round_up(channels, WIDTH)
    (weights,) = draft.place_panels(link.segment, [pitch // WIDTH])
    table = scatter.reach_table(link, pitch, target)
    reach = table.shape[1]
    spare = draft.row.take(reach * pitch) + pitch * np.arange(reach)  # Zeros are added there.
    table = np.where(table < 0, np.c_[np.full(reach, taps * pitch), spare], table).astype(np.int32)
    first = draft.block.take(table.size)
    draft.constants.append((slice(first, first + table.size), table.ravel().view(np.float32)))
    at = Convolved(weights, first, reach, bias, link.target.size, target)
    draft.add(kind, scatter.add_convolved(signal, channels), (*at, link.source.size, place))


def place_for_neurons(draft: Draft, layer: Group, segment: Segment, first: int, pitch: int) -> None:
    """Copies a gene of each neuron, or of each channel, into vectors that lie `pitch` apart."""
    vectors = np.arange(-(-segment.shape[0] * draft.lanes // WIDTH))
    if segment.shape[0] == layer.size:
        draft.copy(segment, first + pitch * vectors)
        return
    own = draft.block.take(segment.shape[0])
    draft.copy(segment, own + WIDTH * vectors)
    arguments = (own, segment.shape[0], layer.size, first, pitch)
    draft.add("after_packing", scatter.repeat_channels(), arguments)


class PlasticLink:
    """Adds the stages for a link's currents. `add_learning` must follow its neurons' step."""

    def __init__(self, draft: Draft, link: Link, inputs: Group, start: int, target: int) -> None:
        assert link.rule
        self._draft, self._link, vectors = draft, link, draft.vectors(link)
        form = self._form = Form(link.rule, draft.lanes, bool(link.delays), bool(link.limits))
        size = link.source.size * vectors * WIDTH
        latest, gate = self._write_out(link.source), 0
        if link.rule.gate is not None:
            gate = latest if link.source is inputs else self._write_out(inputs)
            gate += link.rule.gate % inputs.size * draft.lanes
        at = self._at = Plastic(
            self._place_genes(), link.source.size, vectors, draft.row.take(size * form.variables),
            draft.row.take(size) if link.delays else latest, 0, gate,
            link is link.target.links[0], start, target,
        )  # fmt: skip
        if link.delays:
            offsets, ring = _place_delays(draft, link, round_up(at.sources, WIDTH), by_neuron=False)
            draft.add("on_every_tick", plasticity.look_back(), (*at, *ring, latest, offsets))
        draft.add("on_every_tick", plasticity.add_plastic(form, draft.tile), at)
        draft.add("to_rest", plasticity.forget(form), at)

    def add_learning(self) -> None:
        at = self._at._replace(post=self._write_out(self._link.target))
        tile = self._draft.tile if self._form.rule.cost <= _SHORT_RULE else 1
        self._draft.add("on_every_tick", plasticity.learn(self._form, tile), at)

    def _write_out(self, group: Group) -> int:
        """Where a row will have the group's signal as numbers."""
        draft, (signal, place) = self._draft, self._draft.signal(group)
        if group.fires:  # Both layouts have their bits.
            signal, place = Signal.LANE_SPIKES, draft.groups[group].bits
        target = draft.row.take(group.size * draft.lanes)
        stage = plasticity.write_out(signal, draft.lanes)
        draft.add("on_every_tick", stage, (group.size, place, target))
        return target

    def _place_genes(self) -> int:
        draft, link, pitch = self._draft, self._link, self._form.constants * WIDTH
        sources, vectors = link.source.size, draft.vectors(link)
        first = draft.block.take(sources * vectors * pitch)
        places = first + pitch * (np.arange(sources)[:, None] + sources * np.arange(vectors))
        for n, segment in enumerate((link.segment, *link.rule_genes.values())):
            draft.copy(segment, places + n * WIDTH)
        for n, limit in enumerate(link.limits or (), start=self._form.constants - 2):
            values = limit.repeat(draft.lanes, axis=1)
            lanes = (places[..., None] + n * WIDTH + np.arange(WIDTH)).reshape(sources, -1)
            draft.constants.append((lanes[:, : values.shape[1]], values))
        return first
