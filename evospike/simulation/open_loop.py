"""Kernels for inputs that Python hands over: whole sequences, or one step at a time."""

from evospike.checks import Array, Floats
from evospike.compiled.jit import index, kernel
from evospike.compiled.threads import is_cancelled, jobs
from evospike.simulation.layout import GROUP, Events, Scratch
from evospike.simulation.packing import pack
from evospike.simulation.tick import (
    cell_of,
    clear,
    list_observations,
    read_output,
    scale_input,
    tick,
)

_DENSE_SHARE = 0.7  # With more non-zero inputs than this, skipping the zeros does not pay.


@kernel
def list_sequences(
    x: Floats,
    lengths: Array,
    scaling: Floats,
    spans: Array,
    sources: Array,
    values: Floats,
    activity: Array,
) -> bool:
    """Lists (steps, batch, inputs) as `Events` for all genomes, and says whether they are dense.

    One step is held.
    """
    steps, batch, inputs = x.shape
    non_zero, glanced = 0, min(batch, GROUP)
    for sample in range(glanced):
        for source in range(inputs):
            non_zero += x[0, sample, source] != scaling[0, source]
    are_dense, event = non_zero > _DENSE_SHARE * glanced * inputs, 0
    for sample in range(batch):
        ticks = lengths[sample] if steps == 1 else 1
        for step in range(steps):
            spans[sample * steps + step] = event
            for source in range(inputs if step < lengths[sample] else 0):
                value = scale_input(x[step, sample, source], scaling[0, source], scaling[1, source])
                sources[index(event)], values[index(event)] = source, value
                event += are_dense | (value != 0)
                activity[source] += ticks * (value != 0)
    spans[batch * steps] = event
    return are_dense


@kernel
def run_sequences(
    counter: Array,
    layers: Array,
    copies: Array,
    scratch: Scratch,
    genes: Floats,
    members: Array,
    part_size: int,
    listed: Events,
    lengths: Array,
    longest_first: Array,
    output: Floats,
    activity: Array,
) -> None:
    """Fills `output` (genomes, steps, batch, outputs); if it has one step, with the mean.

    A job is one genome on `part_size` samples.
    """
    batch = len(lengths)
    listed_steps, parts = (len(listed.spans) - 1) // batch, -(-batch // part_size)
    traced = output.shape[1] > 1
    inputs = Events(scratch.inputs.spans, listed.sources, listed.values, listed.are_dense)
    for job in jobs(counter, len(activity)):
        genome, begin = job // parts, job % parts * part_size
        cell = cell_of(scratch, 0, 0, activity[job])
        pack(layers, copies, genes[members[genome]], cell.weights)
        for first in range(begin, min(begin + part_size, batch), GROUP):
            group = longest_first[first : first + GROUP]
            live = len(group)
            clear(cell.state, live * layers[0]["pitch"])
            for step in range(lengths[group[0]]):
                if is_cancelled(counter):
                    return
                held = step >= listed_steps
                for slot in range(0 if held else live):
                    span = index(group[slot] * listed_steps + step)
                    inputs.spans[2 * slot] = listed.spans[span]
                    inputs.spans[2 * slot + 1] = listed.spans[span + index(1)]
                tick(layers, cell, live, inputs, held, traced)
                for slot in range(live if traced else 0):
                    read_output(layers, cell.state, slot, 1, output[genome, step, group[slot]])
                while live and lengths[group[live - 1]] == step + 1:
                    live -= 1
            for slot in range(0 if traced else len(group)):
                sample = group[slot]
                read_output(layers, cell.state, slot, lengths[sample], output[genome, 0, sample])


@kernel
def pack_all(layers: Array, copies: Array, genes: Floats, members: Array, weights: Floats) -> None:
    for genome in range(len(members)):
        pack(layers, copies, genes[members[genome]], weights[genome])


@kernel
def run_step(
    counter: Array,
    layers: Array,
    scratch: Scratch,
    scaling: Floats,
    x: Floats,
    live: Array,
    ticks: int,
    output: Floats,
    activity: Array,
    lengths: Array,
) -> None:
    """Advances the live cases of packed brains; `x` is (genomes, cases, inputs)."""
    genomes, cases = live.shape
    for genome in jobs(counter, genomes):
        first = 0
        while first < cases:
            end = first
            while end < min(first + GROUP, cases) and live[genome, end]:
                end += 1
            if end > first:
                cell = cell_of(scratch, genome, first * layers[0]["pitch"], activity[genome])
                list_observations(
                    x[genome, first:end], 0, scaling, scratch.inputs, cell.activity, ticks
                )
                for repeat in range(ticks):
                    if is_cancelled(counter):
                        return
                    tick(layers, cell, end - first, scratch.inputs, repeat > 0, repeat == 0)
                for case in range(first, end):
                    read_output(layers, cell.state, case - first, ticks, output[genome, case])
                    lengths[genome, case] += ticks
            first = max(end, first + 1)
