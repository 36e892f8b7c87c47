"""`act` and `predict` in C: from the outputs to an action, a label or a value."""

from typing import NamedTuple

import numpy as np

from evospike.backends.actions import _CHOICE, _DIAL, _SWITCH, Actions, head_table
from evospike.exchange.c.source import Source
from evospike.exchange.c.stepping import Stepping
from evospike.exchange.c.text import LARGEST, Lines, array, comment, literal, loop, string
from evospike.model.network import Network
from evospike.tasks.data import labels
from evospike.tasks.data.classification import UNDECIDED, has_label_sets
from evospike.tasks.data.regression import output_units

_FINEST_UNIT = 2.0**-10  # Relative to the targets' size. Finer ones are given as doubles.
_LEGAL = "`legal` is NULL, or has a flag for each output, which is 0 if its choice is ruled out."


class Decision(NamedTuple):
    """A function that takes a step, and then decides."""

    result: str
    name: str
    arguments: list[str]  # After the state and the input.
    body: Lines
    note: str
    example: Lines  # A call of it.


def add_decision(
    source: Source, network: Network, stepping: Stepping, actions: Actions | None
) -> Lines:
    """Writes the function that a program will call, and gives an example of that call."""
    prefix, interface = source.prefix, network.interface
    output = f"float output[{source.macro('OUTPUTS')}];"
    if actions:
        decision = _action(source, network, actions)
    elif stepping.is_data and "labels" in interface:
        decision = _label(source, network)
    elif stepping.is_data and "target_moments" in interface:
        decision = _values(source, network)
    else:
        return [output, f"{prefix}_step(&state, input, output);"]
    note = f"Takes a step, and {decision.note}"
    note += " The answer for a sequence is the one after its last frame." * stepping.spans_frames
    body = [output, f"{prefix}_step(state, input, output);", *decision.body]
    arguments = [stepping.argument, *decision.arguments]
    source.public(decision.result, decision.name, arguments, body, note)
    return decision.example


def _action(source: Source, network: Network, actions: Actions) -> Decision:
    heads, first, values = head_table(actions, network.readout), 0, []
    are_choices = [head[0] == _CHOICE for head in actions.heads]
    for kind, options, low, high, gain, shift in heads:
        output, options = f"output[{first}]", int(options)
        if kind == _CHOICE:
            shifted = (f"output + {first}", f"legal ? legal + {first} : NULL")
            start, legal = shifted if first else ("output", "legal")
            value = source.call("highest", start, str(options), legal) + _plus(low, "int")
        elif kind == _SWITCH:
            value = f"{output} > {literal((0.5 - shift) / gain)}"
        else:
            level = f"{literal(gain)} * {output}{_plus(shift)}"
            value = source.call(
                "clip", level, *map(literal, np.clip([low, high], -LARGEST, LARGEST))
            )
        values.append(value if kind == _DIAL or actions.are_whole else f"(float)({value})")
        first += options
    kind, call = "int" if actions.are_whole else "float", f"{source.prefix}_act(&state, input"
    mask, no_mask = (["const uint8_t *legal"], ", NULL") if any(are_choices) else ([], "")
    note = f" {_LEGAL}" * any(are_choices)
    if len(values) == 1:
        example = [f"{kind} action = {call}{no_mask});"]
        body = [f"return {values[0]};"]
        return Decision(kind, "act", mask, body, f"gives the action.{note}", example)
    source.declarations += ["", f"#define {source.macro('ACTIONS')} {len(values)}"]
    action = f"{kind} action[{source.macro('ACTIONS')}]"
    body = [f"action[{number}] = {value};" for number, value in enumerate(values)]
    example = [f"{action};", f"{call}{no_mask}, action);"]
    return Decision("void", "act", [*mask, action], body, f"writes the action.{note}", example)


def _plus(value: float, kind: str = "float") -> str:
    return f" {'+' if value > 0 else '-'} {literal(abs(value), kind)}" if value else ""


def _label(source: Source, network: Network) -> Decision:
    interface, prefix, count = network.interface, source.prefix, source.macro("OUTPUTS")
    classes = labels.from_json(interface["labels"], interface["label_type"], np.zeros(0))
    texts = (string(label if isinstance(label, bytes) else str(label)) for label in classes)
    table = f"const char *const {prefix}_labels[{count}]"
    source.declarations += ["", *comment("The label of each class, in UTF-8."), f"extern {table};"]
    source.tables += array(table, texts)
    if not has_label_sets(interface):
        body = [f"return {source.call('highest', 'output', count, 'NULL')};"]
        example = [f"const char *label = {prefix}_labels[{prefix}_predict(&state, input)];"]
        return Decision("int", "predict", [], body, "gives the number of the class.", example)
    flags, undecided = f"uint8_t has_label[{count}]", literal(UNDECIDED[network.readout])
    body = loop("n", count, [f"has_label[n] = output[n] > {undecided};"])
    example = [f"{flags};", f"{prefix}_predict(&state, input, has_label);"]
    return Decision("void", "predict", [flags], body, "writes 1 or 0 for each label.", example)


def _values(source: Source, network: Network) -> Decision:
    zero, unit = output_units(network, network.interface)
    fits = (unit >= abs(zero) * _FINEST_UNIT) & (abs(np.log2(unit)) < 100)
    kind, call = "float" if fits.all() else "double", f"{source.prefix}_predict(&state, input"
    zeros, units = source.table("target_zero", zero, kind), source.table("target_unit", unit, kind)
    if network.outputs == 1:
        body = [f"return {zeros('0')} + {units('0')} * output[0];"]
        example = [f"{kind} value = {call});"]
        return Decision(kind, "predict", [], body, "gives the value, in the units of y.", example)
    values = f"{kind} values[{source.macro('OUTPUTS')}]"
    body = loop("n", network.outputs, [f"values[n] = {zeros('n')} + {units('n')} * output[n];"])
    note, example = "writes the values, in the units of y.", [f"{values};", f"{call}, values);"]
    return Decision("void", "predict", [values], body, note, example)
