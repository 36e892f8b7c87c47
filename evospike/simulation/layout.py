"""Where the kernel keeps a network's parameters and state, padded and ordered for vectors."""

import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from evospike.checks import Array, Floats
from evospike.compiled.vectors import CACHE_LINE, LANES, aligned_zeros, round_up
from evospike.layers import Layer, Segment
from evospike.network import Network
from evospike.neurons import MODELS

GROUP = 16  # Samples that tick together, sharing each weight's trip from memory.
PANELS = (8 * LANES, 4 * LANES, 2 * LANES, LANES)  # Weights are stored in columns this wide.
ABSENT = -1

# A narrow layer looks up the summed weights of each four sources in a table of their 16 spike
# patterns. That takes no branches, which here cost more than the additions they would save.
_TABLE_WIDTH = 2 * LANES
_KEPT_FLOATS = 2**17  # The largest scratch that a thread keeps between calls.

_SIZES = ["sources", "extra_sources", "size", "width", "pitch", "tabled", "model", "subtracts"]
_IN_WEIGHTS = ["weight", "extra", "bias", "genes", "threshold"]
_IN_STATE = ["drive", "current", "synapse", "membrane", "spikes", "total"]
LAYER = np.dtype([(name, np.int64) for name in (*_SIZES, *_IN_WEIGHTS, *_IN_STATE, "activity")])


class Events(NamedTuple):
    """The non-zero inputs of a layer: sample i has those from spans[2i] up to spans[2i + 1]."""

    spans: Array
    sources: Array
    values: Floats
    are_dense: bool  # Whether zeros are listed too, so that each sample has every source.


class Scratch(NamedTuple):
    """Working memory for several brains, one in each row."""

    weights: Floats
    state: Floats
    state_bytes: Array  # The same memory, in which spikes are bits.
    spikes: Events
    inputs: Events  # Starts out listing every input of every sample.


class Cell(NamedTuple):
    """One brain's share of the scratch memory."""

    weights: Floats
    state: Floats
    state_bytes: Array
    activity: Array
    spikes: Events


class Layout:
    """The kernel's plan of a network.

    Args:
        periodic: Whether the plan is for `run_periodic`, and not for `tick`.

    Attributes:
        layers: A `LAYER` record for each layer, of sizes and offsets.
        copies: Blocks that packing copies from genes to weights, as rows of (gene offset, gene
            pitch, rows, columns, weight offset, weight pitch).
        weight_size: The floats in one brain's packed weights.
        state_size: The floats in one sample's state.
        activity_size: The counters of one brain: its inputs', then each layer's.
        counted: The counters that are not padding.
    """

    def __init__(self, network: Network, periodic: bool = False) -> None:
        self.layers = np.full(len(network.layers), ABSENT, LAYER)
        self._copies: list[tuple[int, ...]] = []
        self.weight_size = self.state_size = 0
        self.activity_size = inputs = round_up(network.inputs, LANES)
        for index, (layer, record) in enumerate(zip(network.layers, self.layers, strict=True)):
            width = round_up(layer.size, LANES)
            record["size"], record["width"] = layer.size, width
            record["tabled"] = index and width <= _TABLE_WIDTH and not periodic
            record["model"] = [*MODELS.values()].index(layer.model)
            record["subtracts"] = network.reset == "subtract"
            record["activity"] = self.activity_size
            self.activity_size += width
            self._place_parameters(layer, record, (LANES,) if periodic and index else PANELS)
            self._place_state(layer, record)
        real = [np.arange(record["size"]) + record["activity"] for record in self.layers]
        self.counted = np.concatenate([np.arange(network.inputs), *real])
        self.copies = np.array(self._copies, np.int64)
        # An odd number of cache lines keeps a group's samples out of each other's cache sets.
        self.state_size = round_up(self.state_size, CACHE_LINE) | CACHE_LINE
        self.layers["pitch"] = self.state_size
        self._events = GROUP * max((inputs, *network.hidden))
        self._ones = np.ones(self._events, np.float32)
        self._dense_spans = (inputs * np.arange(GROUP)[:, None] + (0, network.inputs)).ravel()
        self._dense_sources = np.tile(np.arange(inputs, dtype=np.uint32), GROUP)
        self._kept, self._key = threading.local(), (network, periodic)

    def __reduce__(self) -> tuple[Any, ...]:
        return Layout, self._key

    def scratch(self, brains: int, samples: int = GROUP) -> Scratch:
        """Zeroed memory for brains that each hold the state of `samples` samples."""
        state = aligned_zeros(brains, samples * self.state_size)
        spans = aligned_zeros(2, 4 * GROUP).view(np.uint32)  # With room for a part of each.
        spans[1, : 2 * GROUP] = self._dense_spans
        sources, values = aligned_zeros(2, self._events)
        spikes = Events(spans[0], sources.view(np.uint32), self._ones, False)
        inputs = Events(spans[1], self._dense_sources, values, True)
        weights = aligned_zeros(brains, self.weight_size)
        return Scratch(weights, state, state.view(np.uint8), spikes, inputs)

    def used_scratch(self) -> Scratch:
        """For one brain, as the calling thread left it: making it costs more than a small job."""
        scratch = vars(self._kept).get("scratch") or self.scratch(1)
        if scratch.weights.size + scratch.state.size <= _KEPT_FLOATS:
            self._kept.scratch = scratch
        return scratch

    def counters(self, jobs: int) -> Array:
        """Zeroed activity counters, spaced so that two threads never share a cache line."""
        return np.zeros((jobs, self.activity_size + CACHE_LINE), np.int64)

    def _place_parameters(self, layer: Layer, record: Any, panels: tuple[int, ...]) -> None:
        width, segments = int(record["width"]), layer.segments
        # Hidden layers may have recurrent weights, and outputs direct ones.
        extra = segments.get("recurrent") or segments.get("direct")
        record["sources"], record["weight"] = round_up(layer.sources, LANES), self._next_line()
        if record["tabled"]:
            self._place_table(segments["weight"], width)
        else:
            self._place_panels(segments["weight"], width, panels)
        if extra:
            record["extra_sources"], record["extra"] = (
                round_up(extra.shape[0], LANES),
                self._next_line(),
            )
            self._place_panels(extra, width, panels)
        rows = {
            "bias": ["bias"],
            "genes": [*layer.model.genes],
            "threshold": ["threshold"] * layer.fires,
        }
        for field, names in rows.items():
            record[field] = self._next_line()
            for name in names:
                self._copies.append((segments[name].start, 0, 1, layer.size, self.weight_size, 0))
                self.weight_size += width

    def _next_line(self) -> int:
        self.weight_size = round_up(self.weight_size, CACHE_LINE)
        return self.weight_size

    def _place_panels(self, segment: Segment, width: int, panels: tuple[int, ...]) -> None:
        (sources, size), column = segment.shape, 0
        for panel in panels:
            while column + panel <= width:
                columns = min(panel, size - column)
                start = segment.start + column
                self._copies.append((start, size, sources, columns, self.weight_size, panel))
                self.weight_size += round_up(sources, LANES) * panel
                column += panel

    def _place_table(self, segment: Segment, width: int) -> None:
        """Copies the four patterns of a single spike; packing adds up the others."""
        sources, size = segment.shape
        for bit in range(4):
            start, rows = segment.start + bit * size, len(range(bit, sources, 4))
            entry = self.weight_size + (width << bit)
            self._copies.append((start, 4 * size, rows, size, entry, 16 * width))
        self.weight_size += round_up(sources, LANES) // 4 * 16 * width

    def _place_state(self, layer: Layer, record: Any) -> None:
        width = int(record["width"])
        needed = {
            "drive": width,  # The current from the layer below.
            "current": width * (record["extra"] != ABSENT),
            "synapse": width * layer.model.has_synapse,
            "membrane": width,
            "spikes": round_up(width, 32 * LANES) // 32 * layer.fires,
            "total": width * (layer.name == "output"),  # The output, summed over ticks.
        }
        for name, size in needed.items():
            if size:
                record[name] = self.state_size
                self.state_size += size
        if record["extra"] == ABSENT:
            record["current"] = record["drive"]


layout_of = lru_cache(maxsize=64)(Layout)
