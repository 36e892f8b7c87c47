"""The room that a layout hands out, and the lists of what fills it and works on it."""

from collections import defaultdict
from typing import Any

import numpy as np

from evospike.backends.kernel.compiler import WIDTH, Function
from evospike.backends.kernel.neurons import Neurons
from evospike.backends.kernel.synapses import Signal
from evospike.model.graph import Group, Link
from evospike.model.parameters import Segment
from evospike.support.checks import Array

STAGE_SIZE = 20  # The integers that a stage takes in a plan: its address, and its arguments.


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class Space:
    """Hands out places that begin on whole vectors."""

    def __init__(self) -> None:
        self.size = 0

    def take(self, floats: int) -> int:
        start, self.size = self.size, self.size + round_up(floats, WIDTH)
        return start


class Draft:
    """A layout in the making. Its arguments are those of `Layout`.

    Attributes:
        block: The room for genes and counters.
        row: The room for one sample's state.
        groups: Where each layer lies.
        copies: Tables of the first gene, the place in vectors and the length of each copy.
        constants: Places in a block, with what they hold for every genome.
        stages: By the field of `Plan` that lists them.
    """

    def __init__(self, lanes: int, inputs: Signal, tile: int) -> None:
        self.lanes, self.inputs, self.tile = lanes, inputs, tile
        self.block, self.row = Space(), Space()
        self.groups: dict[Group, Neurons] = {}
        self.copies: list[Array] = []
        self.constants: list[tuple[Any, Array]] = []
        self.stages: dict[str, list[int]] = defaultdict(list)

    def copy(self, segment: Segment, places: Array) -> None:
        """Notes where a segment goes. `places` is (vectors,), or (sources, vectors)."""
        size, columns = segment.shape[-1], np.arange(0, segment.shape[-1], WIDTH // self.lanes)
        genes = np.arange(segment.start, segment.span.stop, size)[:, None] + columns
        copies = np.broadcast_arrays(genes, places // WIDTH, np.minimum(size - columns, WIDTH))
        self.copies.append(np.stack(copies, axis=-1).reshape(-1, 3).astype(np.uint32))

    def add(self, kind: str, stage: Function, arguments: tuple[int, ...]) -> None:
        self.stages[kind] += [stage.address, *arguments, *[0] * (STAGE_SIZE - 1 - len(arguments))]

    def place_panels(self, segment: Segment, panels: list[int]) -> list[int]:
        """Where each panel of a matrix begins, given the vectors in each."""
        sources = np.arange(segment.shape[0])[:, None]
        starts = [self.block.take((len(sources) + 1) * vectors * WIDTH) for vectors in panels]
        places = [
            start + WIDTH * (sources * vectors + np.arange(vectors))
            for start, vectors in zip(starts, panels, strict=True)
        ]
        self.copy(segment, np.concatenate(places, axis=1))
        return starts

    def signal(self, group: Group) -> tuple[Signal, int]:
        """The form in which a group is heard, and where that lies in a row."""
        if group not in self.groups:
            return self.inputs, 0
        at, is_spread = self.groups[group], self.lanes == 1
        if not group.fires:
            return Signal.MEMBRANES if is_spread else Signal.LANE_MEMBRANES, at.state
        return (Signal.SPIKES, at.spikes) if is_spread else (Signal.LANE_SPIKES, at.bits)

    def vectors(self, link: Link) -> int:
        """Those of the link's target."""
        return -(-self.groups[link.target].size // WIDTH)
