"""Genomes as C files, made from the same graph and equations as every back end."""

import re
from dataclasses import replace
from itertools import chain
from typing import Any

from evospike.backends import Actions
from evospike.exchange.c.decisions import add_decision
from evospike.exchange.c.source import Source
from evospike.exchange.c.stepping import Stepping
from evospike.exchange.c.text import Lines, block, comment, string
from evospike.genomes.genome import Genome, checked_genomes
from evospike.model.network import Network
from evospike.tasks.task import Role

MAX_GENES = 10**7  # Their text takes about 130 MB.


def to_c(genome: Genome, task: Role | Actions | None = None, *, name: str = "brain") -> str:
    """Exports a genome as one C99 file that goes from raw inputs to an action, a label or a value.

    The file needs no library and allocates nothing. It gives the kernel's spikes, up to rounding.
    The comment at its top says how to call it. `genome.pruned()` gives the smallest file.

    Args:
        genome: What to export. An evolved one carries its actions, or its encoder, labels and
            units.
        task: For a genome that no task has evolved, or one stored by version 0.2: a control task, a
            role in a game, or its `Actions`.
        name: What every name in the file begins with, as in `brain_reset`.

    Returns:
        The text of the file.

    Raises:
        ValueError: If the task does not fit the genome, `name` is no name in C, or the genome has
            over 10,000,000 genes.
        TypeError: If `task` is neither a task, a role nor `Actions`.
    """
    network = checked_genomes([genome])[0].network
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a letter and then letters, digits or _, not {name!r:.80}")
    if network.gene_count > MAX_GENES:
        raise ValueError(
            f"{network} has {network.gene_count:,} genes, and the limit for C is {MAX_GENES:,}; "
            "export genome.pruned(), or a smaller network"
        )
    (network, actions), source = _for_task(network, task), Source(name)
    stepping = Stepping(source, network, network.expressed(genome.genes))
    example = add_decision(source, network, stepping, actions)
    lines = [
        *_introduction(source, network, stepping, example),
        *_declarations(source, network, stepping),
        "",
        f"#ifndef {source.macro('DECLARATIONS_ONLY')}",
        "",
        *source.tables,
        *chain(*source.helpers.values()),
        *source.functions,
        "",
        "#endif",
    ]
    return "\n".join(lines) + "\n"


def _for_task(network: Network, task: Any) -> tuple[Network, Actions | None]:
    """The network with the interface by which the task would play it, and the task's actions."""
    actions = Actions.in_interface(network.interface) if task is None else task
    if isinstance(task, Role):
        role, *others = getattr(task, "roles", [task])
        if any(other is not role for other in others):
            raise ValueError(f"the players of {task!r} differ; pass the genome's own of task.roles")
        role.check(network)
        interface, actions = network.interface or role.interface(), getattr(role, "actions", None)
        if hasattr(role, "ticks_of"):
            interface = interface | {"ticks": role.ticks_of(network)}
        network = replace(network, interface=interface)
    if actions is not None and not isinstance(actions, Actions):
        raise TypeError(f"task must be a task or its Actions, not {task!r:.80}; a name needs name=")
    if actions:
        actions.check(network.outputs)
    return network, actions


def _introduction(source: Source, network: Network, stepping: Stepping, example: Lines) -> Lines:
    prefix, item = source.prefix, stepping.item
    start = [f"static {prefix}_state state;"]
    start += [f"{prefix}_reset(&state);"] * (not stepping.is_table)
    paragraphs = [
        f"A spiking network from evospike: {network}",
        "It is C99, needs no library, and allocates nothing. Start with",
        "\n".join(f"    {line}" for line in start),
        f"and then, with each raw {item} in `input`,",
        "\n".join(f"    {line}" for line in example),
        "Include this file in one of yours. Or compile it by itself, and define "
        f"{source.macro('DECLARATIONS_ONLY')} wherever you include it as a header.",
    ]
    if columns := stepping.columns:
        listed = (f"    {number}: {string(column)}" for number, column in enumerate(columns))
        paragraphs += ["The inputs are:", "\n".join(listed)]
    return comment(*paragraphs)


def _declarations(source: Source, network: Network, stepping: Stepping) -> Lines:
    guard = source.macro("DECLARED")
    return [
        "",
        f"#ifndef {guard}",
        f"#define {guard}",
        "",
        "#include <stddef.h>",
        "#include <stdint.h>",
        "",
        *("#ifdef __cplusplus", 'extern "C" {', "#endif"),
        "",
        f"#define {source.macro('INPUTS')} {stepping.inputs}",
        f"#define {source.macro('OUTPUTS')} {network.outputs}",
        "",
        *comment("All that changes. Each such state is an independent copy of the network."),
        *block("typedef struct", source.state.members, f"}} {source.prefix}_state;"),
        *source.declarations,
        "",
        *("#ifdef __cplusplus", "}", "#endif"),
        "",
        "#endif",
    ]
