"""Makes a graph into a plan for the kernel: where everything lies, and which stages to call.

A block of memory holds the genes of its genomes, their counters, and a row for each sample's state.
With one genome in a block, the lanes of a vector are neurons, and spikes travel as lists. With
`WIDTH` genomes, each lane is a genome, so a small network fills every vector and takes no branches.

A stage is a small compiled function that takes sizes and places as arguments. So networks of all
sizes share their stages, and a new neuron model compiles only those that hold its step.
"""

import threading
from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from evospike.backends.kernel import neurons, periodic
from evospike.backends.kernel.compiler import REGISTERS, WIDTH, Function
from evospike.backends.kernel.neurons import Neurons, Step
from evospike.backends.kernel.rows import TILE, Rows
from evospike.backends.kernel.synapses import Signal, Synapses, add_currents
from evospike.model.graph import Graph, Group, Link
from evospike.model.parameters import Segment
from evospike.support.checks import Array, Floats
from evospike.support.compiled.threads import aligned_zeros

STAGE_SIZE = 20  # The integers that a stage takes in a plan: its address, and its arguments.

_CACHE_LINE = 16  # In floats.
_FASTEST_CACHE = 8000  # The floats of weights that stay in it beside the rows' sums.
_SUMS = REGISTERS * 3 // 4  # The vectors of running sums that stay in registers.
_LIST_SUMS = min(REGISTERS - 5, 20)  # Those of one row, which shares no weights with others.
_SHORT_STEP = 40  # In operations. A longer one is not copied into the sums of every panel.
_KEPT_FLOATS = 2**19  # The largest memory that a thread keeps between calls.


class Plan(NamedTuple):
    """The head of a plan. The stages of each kind run up to the start of the next."""

    after_packing: Any  # Stages.
    on_new_inputs: Any  # Those that a held input needs only once.
    on_every_tick: Any
    to_rest: Any
    to_find_nan: Any
    counted: Any  # For each node, where its counter is.
    copies: Any  # From the genes: each copy's first gene, place in vectors, and length, as int32.
    copy_count: Any
    genes: Any
    inputs: Any
    outputs: Any
    nodes: Any
    rows: Any  # In a block.
    pitch: Any  # From one row to the next.
    seen: Any  # In a row: the scaled inputs.
    total: Any  # In a row: the summed outputs.

    def list_rows(self) -> Rows:
        return Rows(self.rows, self.pitch, self.seen)


class _Space:
    """Hands out places that begin on whole vectors."""

    def __init__(self) -> None:
        self.size = 0

    def take(self, floats: int) -> int:
        start, self.size = self.size, self.size + round_up(floats, WIDTH)
        return start


class Layout:
    """One way to run a graph.

    Args:
        lanes: The genomes in a block: 1 or `WIDTH`.
        inputs: The form in which inputs arrive.
        tile: The rows that a stage takes at once.
        holds: Whether inputs may be held, so that it pays to keep their current.
        period_steps: If not 0, a single tick gives the mean of this many, by `periodic`.

    Attributes:
        plan: A `Plan`, and the tables that it points to.
        groups: Where each layer lies.
        rows: Where the rows begin in a block.
        pitch: From one row to the next.
    """

    def __init__(
        self,
        graph: Graph,
        lanes: int,
        inputs: Signal,
        tile: int,
        holds: bool,
        period_steps: int = 0,
    ) -> None:
        self._key = (graph, lanes, inputs, tile, holds, period_steps)
        self.lanes, self.tile, self._inputs, self._kept = lanes, tile, inputs, threading.local()
        self._block, self._row = _Space(), _Space()
        self._copies: list[Array] = []
        self._stages: dict[str, list[int]] = defaultdict(list)
        counters = {group: self._block.take(group.size * lanes) for group in graph.groups}
        self.groups = {
            layer: self._place(number, layer, counters[layer], layer is graph.groups[-1])
            for number, layer in enumerate(graph.layers, start=1)
        }
        if period_steps:
            self._add_periodic(graph, period_steps)
        else:
            for layer in graph.layers:
                self._add_layer(graph, layer, holds)
        seen = self._row.take(graph.sizes[0] * lanes)
        self.rows = round_up(self._block.size, _CACHE_LINE)
        # An odd number of cache lines keeps the rows out of each other's cache sets.
        self.pitch = round_up(self._row.size, _CACHE_LINE) | _CACHE_LINE
        self.plan = self._plan(graph, counters, seen)

    def __reduce__(self) -> tuple[Any, ...]:
        return layout_of, self._key  # The stages have other addresses in another process.

    def memory(self, blocks: int, rows: int, is_apart: bool = False) -> Floats:
        """Zeroed blocks that begin on cache lines: (blocks, floats)."""
        return aligned_zeros((blocks, self.rows + rows * self.pitch), np.float32, is_apart)

    def used_memory(self, blocks: int, rows: int, helper: int) -> Floats:
        """`memory` as the caller or its helper left it: making it costs more than a small job."""
        kept = vars(self._kept)
        memory = kept.get(name := str(helper))
        if memory is None or memory.shape != (blocks, self.rows + rows * self.pitch):
            memory = self.memory(blocks, rows, is_apart=True)
            kept[name] = memory if memory.size <= _KEPT_FLOATS else None
        return memory

    def _plan(self, graph: Graph, counters: dict[Group, int], seen: int) -> Array:
        copies, lanes = np.concatenate(self._copies), self.lanes
        self._copies.clear()
        tables = [
            *(np.array(self._stages[kind], np.int64) for kind in Plan._fields[:5]),
            np.concatenate([at + lanes * np.arange(group.size) for group, at in counters.items()]),
            np.append(copies, np.zeros(copies.size % 2, np.uint32)).view(np.int64),
        ]
        starts = np.cumsum([len(Plan._fields), *map(len, tables[:-1])])
        sizes = (len(copies), graph.gene_count, graph.sizes[0], graph.sizes[-1], sum(graph.sizes))
        places = (self.rows, self.pitch, seen, self.groups[graph.groups[-1]].total)
        return np.concatenate([np.array(Plan._make([*starts, *sizes, *places])), *tables])

    def _place(self, number: int, layer: Group, counters: int, is_output: bool) -> Neurons:
        size, equations, row = layer.size * self.lanes, layer.equations, self._row
        width, gene_count = round_up(size, WIDTH), len(equations.genes)
        genes = self._block.take(gene_count * width)
        for index, (name, _) in enumerate(equations.genes):
            places = genes + index * WIDTH + gene_count * np.arange(0, width, WIDTH)
            self._copy(layer.segments[name], places)
        # A list has its length first, and is written a vector at a time.
        listed = 1 + (layer.fires and self.lanes == 1) * width
        sizes = (width, len(equations.state) * width, width // 32 + 1, listed, is_output * width)
        return Neurons(number, size, genes, counters, *map(row.take, sizes))

    def _copy(self, segment: Segment, places: Array) -> None:
        """Notes where a segment goes. `places` is (vectors,), or (sources, vectors)."""
        size, columns = segment.shape[-1], np.arange(0, segment.shape[-1], WIDTH // self.lanes)
        genes = np.arange(segment.start, segment.span.stop, size)[:, None] + columns
        copies = np.broadcast_arrays(genes, places // WIDTH, np.minimum(size - columns, WIDTH))
        self._copies.append(np.stack(copies, axis=-1).reshape(-1, 3).astype(np.uint32))

    def _add(self, kind: str, stage: Function, arguments: tuple[int, ...]) -> None:
        self._stages[kind] += [stage.address, *arguments, *[0] * (STAGE_SIZE - 1 - len(arguments))]

    def _place_bias(self, layer: Group) -> int:
        bias = self._block.take(layer.size * self.lanes)
        self._copy(layer.segments["bias"], np.arange(bias, self._block.size, WIDTH))
        return bias

    def _place_weights(self, link: Link, panels: list[int]) -> list[int]:
        """Where each panel begins, given the vectors in each."""
        sources = np.arange(link.source.size)[:, None]
        starts = [self._block.take((len(sources) + 1) * vectors * WIDTH) for vectors in panels]
        places = [
            start + WIDTH * (sources * vectors + np.arange(vectors))
            for start, vectors in zip(starts, panels, strict=True)
        ]
        self._copy(link.segment, np.concatenate(places, axis=1))
        return starts

    def _add_layer(self, graph: Graph, layer: Group, holds: bool) -> None:
        at, start, equations = self.groups[layer], self._place_bias(layer), layer.equations
        step, has_stepped = Step(equations, layer.fires, layer is graph.groups[-1]), False
        for link in layer.links:
            is_last, target = link is layer.links[-1], at.current
            if holds and link is layer.links[0] and link.source not in self.groups:
                target = target if is_last else self._row.take(at.size)  # This current stands.
                self._add_link("on_new_inputs", link, start, target)
            else:
                has_stepped = is_last and self._can_step_with(link)
                self._add_link("on_every_tick", link, start, target, step if has_stepped else None)
            start = target
        if not has_stepped:
            self._add("on_every_tick", neurons.update_neurons(step, self.tile), at)
        if self.lanes == 1 and any(link.source is layer for link in graph.links):
            self._add("on_every_tick", neurons.list_spikes(), at)
        self._add("to_rest", neurons.put_to_rest(tuple(rest for _, rest in equations.state)), at)
        self._add("to_find_nan", neurons.find_nan(len(equations.state)), at)

    def _signal(self, link: Link) -> Signal:
        if link.source not in self.groups:
            return self._inputs
        return Signal.SPIKES if self.lanes == 1 else Signal.LANE_SPIKES

    def _panels(self, link: Link) -> list[int]:
        """The vectors in each. A tile's rows share weights, unless each has its own list."""
        vectors = -(-self.groups[link.target].size // WIDTH)
        count = -(-vectors // (_LIST_SUMS if self._signal(link).is_list else _SUMS // TILE))
        return [vectors // count + (panel < vectors % count) for panel in range(count)]

    def _can_step_with(self, link: Link) -> bool:
        """Whether the target can take its step while the link's sums are still in registers."""
        overwrites_its_source = link.source is link.target and self.lanes > 1
        is_short = link.target.equations.cost <= _SHORT_STEP
        return is_short and not overwrites_its_source

    def _add_link(
        self, kind: str, link: Link, start: int, target: int, step: Step | None = None
    ) -> None:
        signal, panels = self._signal(link), self._panels(link)
        source = self.groups.get(link.source)
        spikes = 0 if source is None else source.spikes if signal.is_list else source.bits
        starts = self._place_weights(link, panels)
        for width in dict.fromkeys(panels):
            first, parts = (
                panels.index(width),
                link.source.size * width * WIDTH // _FASTEST_CACHE + 1,
            )
            arguments = Synapses(
                starts[first], panels.count(width), link.source.size, spikes, sum(panels[:first]),
                link is link.target.links[0], start, target, parts,
            )  # fmt: skip
            tile = max(n for n in (1, 2, TILE) if n <= self.tile and n * width <= _SUMS)
            stage = add_currents(signal, tile, width, step)
            self._add(kind, stage, (*arguments, *self.groups[link.target]))

    def _add_periodic(self, graph: Graph, steps: int) -> None:
        hidden, readout = graph.layers
        at, out, bias = self.groups[hidden], self.groups[readout], self._place_bias(readout)
        self._add_link("on_new_inputs", hidden.links[0], self._place_bias(hidden), at.current)
        columns = range(0, readout.size, WIDTH)
        panels = self._place_weights(readout.links[0], [1] * len(columns))
        for column, weights in zip(columns, panels, strict=True):
            arguments = periodic.Periods(
                steps, at.size, at.genes, at.counters, at.current, at.state, weights, bias + column,
                out.genes + column, self._block.take((steps + 2) * WIDTH), out.total + column,
            )  # fmt: skip
            self._add("after_packing", periodic.tabulate_gains(), arguments)
            if not column:
                self._add("on_every_tick", periodic.find_periods(self.tile), arguments)
            self._add("on_every_tick", periodic.sum_gains(self.tile), arguments)


@lru_cache(maxsize=64)
def layout_of(*arguments: Any) -> Layout:
    return Layout(*arguments)


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
