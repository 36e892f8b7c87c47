"""Makes a graph into a plan for the kernel: where everything lies, and which stages to call.

A block of memory holds the genes of its genomes, their counters, and a row for each sample's state.
With one genome in a block, the lanes of a vector are neurons, and spikes travel as lists. With
`WIDTH` genomes, each lane is a genome, so a small network fills every vector and takes no branches.

A stage is a small compiled function that takes sizes and places as arguments. So networks of all
sizes share their stages, and a new neuron model compiles only those that hold its step.
"""

import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from evospike.backends.kernel import links, neurons, periodic
from evospike.backends.kernel.compiler import PACKED_BYTES, REGISTERS, WIDTH
from evospike.backends.kernel.neurons import Neurons, Step
from evospike.backends.kernel.rows import MOST_ROWS, TILE, Rows
from evospike.backends.kernel.space import Draft, round_up
from evospike.backends.kernel.synapses import Signal, Synapses, add_currents
from evospike.model.graph import Graph, Group, Link
from evospike.support.checks import Array, Floats, require_memory
from evospike.support.compiled.threads import aligned_zeros

_CACHE_LINE = 16  # In floats.
_FASTEST_CACHE = 8000  # The floats of weights that stay in it beside the rows' sums.
_SECOND_CACHE = 200_000  # The floats of rows that stay in it.
_SUMS = REGISTERS * 3 // 4  # The vectors of running sums that stay in registers.
_LIST_SUMS = min(REGISTERS - 5, 20)  # Those of one row, which shares no weights with others.
_SHORT_STEP = 40  # In operations. A longer one is not copied into the sums of every panel.
_KEPT_FLOATS = 2**19  # The largest memory that a thread keeps between calls.
_LESS_STATE = (
    "step fewer genomes or cases at a time, or use shorter delays, or fewer plastic synapses"
)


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
        most_rows: That should tick together. Rows with much state would crowd the cache.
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
        self.lanes, self._kept, draft = lanes, threading.local(), Draft(lanes, inputs, tile)
        counters = {group: draft.block.take(group.size * lanes) for group in graph.groups}
        for number, layer in enumerate(graph.layers, start=1):
            _place(draft, number, layer, counters[layer], layer is graph.groups[-1])
        if period_steps:
            _add_periodic(draft, graph, period_steps)
        else:
            for layer in graph.layers:
                _add_layer(draft, graph, layer, holds)
        seen = draft.row.take(graph.sizes[0] * lanes)
        self.groups, self._constants = draft.groups, draft.constants
        self.rows = round_up(draft.block.size, _CACHE_LINE)
        # An odd number of cache lines keeps the rows out of each other's cache sets.
        self.pitch = round_up(draft.row.size, _CACHE_LINE) | _CACHE_LINE
        self.plan = self._plan(draft, graph, counters, seen)
        self.most_rows = MOST_ROWS
        if not all(link.is_matrix for link in graph.links):
            self.most_rows = min(max(_SECOND_CACHE // self.pitch // tile, 1) * tile, MOST_ROWS)

    def __reduce__(self) -> tuple[Any, ...]:
        return layout_of, self._key  # The stages have other addresses in another process.

    def memory(self, blocks: int, rows: int, is_apart: bool = False) -> Floats:
        """Blocks that begin on cache lines, and are zero but for constants: (blocks, floats)."""
        size = self.rows + rows * self.pitch
        require_memory(4 * blocks * size, "the state of these brains", _LESS_STATE)
        memory = aligned_zeros((blocks, size), np.float32, is_apart)
        for places, values in self._constants:
            memory[:, places] = values
        return memory

    def used_memory(self, blocks: int, rows: int, helper: int) -> Floats:
        """`memory` as the caller or its helper left it: making it costs more than a small job."""
        kept = vars(self._kept)
        memory = kept.get(name := str(helper))
        if memory is None or memory.shape != (blocks, self.rows + rows * self.pitch):
            memory = self.memory(blocks, rows, is_apart=True)
            kept[name] = memory if memory.size <= _KEPT_FLOATS else None
        return memory

    def _plan(self, draft: Draft, graph: Graph, counters: dict[Group, int], seen: int) -> Array:
        copies, lanes = np.concatenate(draft.copies), self.lanes
        tables = [
            *(np.array(draft.stages[kind], np.int64) for kind in Plan._fields[:5]),
            np.concatenate([at + lanes * np.arange(group.size) for group, at in counters.items()]),
            np.append(copies, np.zeros(copies.size % 2, np.uint32)).view(np.int64),
        ]
        starts = np.cumsum([len(Plan._fields), *map(len, tables[:-1])])
        sizes = (len(copies), graph.gene_count, graph.sizes[0], graph.sizes[-1], sum(graph.sizes))
        places = (self.rows, self.pitch, seen, self.groups[graph.groups[-1]].total)
        return np.concatenate([np.array(Plan._make([*starts, *sizes, *places])), *tables])


def _place(draft: Draft, number: int, layer: Group, counters: int, is_output: bool) -> None:
    size, equations = layer.size * draft.lanes, layer.equations
    width, gene_count = round_up(size, WIDTH), len(equations.genes)
    genes = draft.block.take(gene_count * width)
    for index, (name, _) in enumerate(equations.genes):
        first = genes + index * WIDTH
        links.place_for_neurons(draft, layer, layer.segments[name], first, gene_count * WIDTH)
    # A list has its length first, and is written a vector at a time.
    listed = 1 + (layer.fires and draft.lanes == 1) * width
    sizes = (width, len(equations.state) * width, width // 32 + 1, listed, is_output * width)
    draft.groups[layer] = Neurons(number, size, genes, counters, *map(draft.row.take, sizes))


def _place_bias(draft: Draft, layer: Group) -> int:
    bias = draft.block.take(layer.size * draft.lanes)
    links.place_for_neurons(draft, layer, layer.segments["bias"], bias, WIDTH)
    return bias


def _add_layer(draft: Draft, graph: Graph, layer: Group, holds: bool) -> None:
    at, start, equations = draft.groups[layer], _place_bias(draft, layer), layer.equations
    step, has_stepped = Step(equations, layer.fires, layer is graph.groups[-1]), False
    learners, inputs = [], graph.groups[0]
    for link in layer.links:
        is_last, kind, target = link is layer.links[-1], "on_every_tick", at.current
        if holds and link is layer.links[0] and link.source is inputs and not link.has_memory:
            kind, target = "on_new_inputs", target if is_last else draft.row.take(at.size)
        if link.rule:
            learners.append(links.PlasticLink(draft, link, inputs, start, target))
        elif link.delays:
            links.add_delayed(draft, link, start, target)
        else:
            has_stepped = is_last and kind == "on_every_tick" and _can_step_with(draft, link)
            _add_link(draft, kind, link, start, target, step if has_stepped else None)
        start = target
    if not has_stepped:
        draft.add("on_every_tick", neurons.update_neurons(step, draft.tile), at)
    if draft.lanes == 1 and layer.fires and any(link.source is layer for link in graph.links):
        # A lone row would wait for the bits that it has only just stored in smaller pieces.
        chunk = PACKED_BYTES if draft.tile > 1 and layer.size > PACKED_BYTES else WIDTH
        draft.add("on_every_tick", neurons.list_spikes(chunk), at)
    for learner in learners:
        learner.add_learning()
    draft.add("to_rest", neurons.put_to_rest(tuple(rest for _, rest in equations.state)), at)
    draft.add("to_find_nan", neurons.find_nan(len(equations.state)), at)


def _can_step_with(draft: Draft, link: Link) -> bool:
    """Whether the target can take its step while the link's sums are still in registers."""
    overwrites_its_source = link.source is link.target and not draft.signal(link.source)[0].is_list
    is_short = link.target.equations.cost <= _SHORT_STEP
    return link.is_matrix and is_short and not overwrites_its_source


def _add_link(
    draft: Draft, kind: str, link: Link, start: int, target: int, step: Step | None = None
) -> None:
    """For a link without memory. A tile's rows share weights, unless each has its own list."""
    if link.patches:
        links.add_convolved(draft, kind, link, start, target)
        return
    (signal, spikes), vectors = draft.signal(link.source), draft.vectors(link)
    count = -(-vectors // (_LIST_SUMS if signal.is_list else _SUMS // TILE))
    panels = [vectors // count + (panel < vectors % count) for panel in range(count)]
    starts = draft.place_panels(link.segment, panels)
    for width in dict.fromkeys(panels):
        first, parts = panels.index(width), link.source.size * width * WIDTH // _FASTEST_CACHE + 1
        arguments = Synapses(
            starts[first], panels.count(width), link.source.size, spikes, sum(panels[:first]),
            link is link.target.links[0], start, target, parts,
        )  # fmt: skip
        tile = max(n for n in (1, 2, TILE) if n <= draft.tile and n * width <= _SUMS)
        stage = add_currents(signal, tile, width, step)
        draft.add(kind, stage, (*arguments, *draft.groups[link.target]))


def _add_periodic(draft: Draft, graph: Graph, steps: int) -> None:
    hidden, readout = graph.layers
    at, out, bias = draft.groups[hidden], draft.groups[readout], _place_bias(draft, readout)
    _add_link(draft, "on_new_inputs", hidden.links[0], _place_bias(draft, hidden), at.current)
    columns = range(0, readout.size, WIDTH)
    panels = draft.place_panels(readout.links[0].segment, [1] * len(columns))
    for column, weights in zip(columns, panels, strict=True):
        arguments = periodic.Periods(
            steps, at.size, at.genes, at.counters, at.current, at.state, weights, bias + column,
            out.genes + column, draft.block.take((steps + 2) * WIDTH), out.total + column,
        )  # fmt: skip
        draft.add("after_packing", periodic.tabulate_gains(), arguments)
        if not column:
            draft.add("on_every_tick", periodic.find_periods(draft.tile), arguments)
        draft.add("on_every_tick", periodic.sum_gains(draft.tile), arguments)


@lru_cache(maxsize=64)
def layout_of(*arguments: Any) -> Layout:
    return Layout(*arguments)
