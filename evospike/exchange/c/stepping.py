"""`reset` and `step` in C: from raw inputs to the outputs, as a genome's interface says."""

from typing import Any

import numpy as np

from evospike.exchange.c.layers import Tick
from evospike.exchange.c.source import Source
from evospike.exchange.c.text import LARGEST, Lines, block, flat_index, literal, loop
from evospike.model.network import Network
from evospike.support.checks import MAX_STEPS, Floats, whole
from evospike.tasks.data.answers import answer_in
from evospike.tasks.data.encoders import Delta, Direct, PopulationCode, Rate, encoder_named


class Stepping:
    """Writes both functions, and all that they call.

    Attributes:
        inputs: How many raw numbers a step takes.
        columns: Their names, if they have any.
        argument: Their declaration.
        item: What they are, in words.
        is_data: Whether the genome is that of a data set.
        is_table: Whether each step begins at rest.
        spans_frames: Whether the outputs answer for all steps since the reset.
    """

    def __init__(self, source: Source, network: Network, genes: Floats) -> None:
        self._source, self._network, interface = source, network, network.interface
        self.is_data = is_data = interface.keys() >= {"form", "encoder", "steps", "range"}
        form: Any = interface["form"] if is_data else (network.inputs, False, None)
        self.inputs, self.is_table, self.columns = form
        ticks = interface.get("steps" if is_data else "ticks", 1)
        self._ticks = whole(ticks, "ticks", maximum=MAX_STEPS)
        self._encoder = encoder_named(**interface["encoder"]) if is_data else Direct()
        self._answer = answer_in(interface) if is_data else "each"
        self._units = interface.get("feature_units" if interface.get("range") else "input_units")
        self.spans_frames = not self.is_table and self._answer != "each"
        self.item = "row" if self.is_table else "frame" if is_data else "observation"
        kind = "double" if self._units else "float"
        self.argument = f"const {kind} input[{source.macro('INPUTS')}]"
        self._scaling = [*map(source.table, ("input_offset", "input_scale"), network.scaling)]
        is_held = isinstance(self._encoder, Direct | PopulationCode)
        self._tick = Tick(source, network, genes, is_held and self._ticks > 1)
        feed = [*loop("i", self.inputs, self._fed()), *self._tick.once]
        if isinstance(self._encoder, Delta):
            feed.append("state->has_begun = 1;")
        body = self._ticked(*((feed, []) if is_held else ([], feed)))
        self._add_reset()
        body = [f"{source.prefix}_reset(state);"] * self.is_table + body
        output = f"float output[{source.macro('OUTPUTS')}]"
        source.public("void", "step", [self.argument, output], body, self._note())

    def _add_reset(self) -> None:
        zeros = loop("i", "sizeof *state", ["((unsigned char *)state)[i] = 0;"])
        when = f"Call it before each {'sequence' if self.is_data else 'episode'}."
        note = f"Puts the network at rest. {'Each step does so first.' if self.is_table else when}"
        self._source.public("void", "reset", [], zeros + self._source.state.rests, note)

    def _note(self) -> str:
        over = "all ticks since the reset" if self.spans_frames else "them"
        summary = {"last": "the last outputs", "max": f"each output's highest value over {over}"}
        gives = summary.get(self._answer, f"the mean outputs over {over}")
        if self._ticks == 1 and not self.spans_frames:
            gives = "the outputs"
        ticks = "one tick" if self._ticks == 1 else f"{self._ticks} ticks"
        return f"Runs {ticks} on a raw {self.item}, and gives {gives}."

    def _ticked(self, before: Lines, each_tick: Lines) -> Lines:
        """Runs a step's ticks, and sums their outputs up."""
        state, latest = self._source.state, f"{self._tick.output}[n]"

        def for_outputs(line: str) -> Lines:
            return loop("n", self._network.outputs, [line])

        def repeated(*lines: str) -> Lines:
            body = [*each_tick, *self._tick.calls, *lines]
            if self._ticks == 1 and not each_tick:
                return body
            return block(f"for (uint32_t tick = 0; tick < {self._ticks}; tick++)", body)

        if self._answer == "last" or (self._ticks == 1 and not self.spans_frames):
            return before + repeated() + for_outputs(f"output[n] = {latest};")
        kept, is_max = "output[n]", self._answer == "max"
        if self.spans_frames:
            kept = state.add("float", "answer", (self._network.outputs,), "So far.") + "[n]"
        start = for_outputs(f"{kept} = {literal(-LARGEST if is_max else 0)};")
        if self.spans_frames:
            state.rests += start * is_max
            start = []
        if is_max:
            ticks = repeated(*for_outputs(f"if ({latest} > {kept}) {kept} = {latest};"))
            return before + start + ticks + for_outputs(f"output[n] = {kept};") * self.spans_frames
        ticks, count = repeated(*for_outputs(f"{kept} += {latest};")), literal(self._ticks)
        if self.spans_frames:
            counter = state.add("uint32_t", "ticks", (), "Since the reset.")
            ticks, count = [*ticks, f"{counter} += {self._ticks};"], f"(float){counter}"
        return before + start + ticks + for_outputs(f"output[n] = {kept} * (1.0f / {count});")

    def _fed(self) -> Lines:
        """What raw input `i` gives the network in this tick."""
        source, encoder, value = self._source, self._encoder, "input[i]"
        if self._units:  # Float would blur these, so they first come near zero.
            names = ("input_origin", "input_remainder", "input_unit")
            origin, remainder, unit = map(self._of_input, names, self._units, ["double"] * 3)
            value = f"(float)((input[i] - {origin} - {remainder}) / {unit})"
        if isinstance(encoder, Direct):
            return [self._scaled("i", value)]
        extent = self._network.interface["range"]
        low, span = map(self._of_input, ("input_low", "input_span"), extent)
        share = f"({value} - {low}) / {span}"
        share = share if isinstance(encoder, Delta) else source.call("clip", share, "0.0f", "1.0f")
        return [f"const float share = {share}; /* Of its range. */", *self._encoded()]

    def _encoded(self) -> Lines:
        """The encoder, on input `i` as a `share` of its range."""
        encoder, add, size = self._encoder, self._source.state.add, (self.inputs,)
        if isinstance(encoder, PopulationCode):
            curve = [
                f"const float gap = (share * {literal(encoder.neurons - 1)} - (float)n) / 1.5f;",
                "const float height = 1.0f - gap * gap;",
                "const float current = height > 0.0f ? height * height : 0.0f;",
                self._scaled(flat_index(("i", 0), ("n", encoder.neurons)), "current"),
            ]
            return loop("n", encoder.neurons, curve)
        if isinstance(encoder, Rate):
            owed = add("double", "owed", size, "The spikes that each input is due.") + "[i]"
            return [
                f"const int spike = {owed} + share >= 0.5;",
                f"{owed} += (double)share - spike;",
                self._scaled("i", "(float)spike"),
            ]
        if isinstance(encoder, Delta):
            level = add("float", "level", size, "Where the spikes so far have led.") + "[i]"
            has_begun, threshold = add("uint8_t", "has_begun", ()), literal(encoder.threshold)
            return [
                f"if (!{has_begun}) {level} = share;",
                f"const int up = share - {level} >= {threshold};",
                f"const int down = {level} - share >= {threshold};",
                f"{level} += {threshold} * (float)(up - down);",
                self._scaled("2 * i", "(float)up"),
                self._scaled("2 * i + 1", "(float)down"),
            ]
        wait = f"(1.0f - share) * {literal(self._ticks)} - (float)tick"
        return [
            f"const float wait = {self._source.call('abs', wait)};",
            "const int spike = wait < 0.5f || (wait == 0.5f && tick % 2 == 0);",
            self._scaled("i", "(float)spike"),
        ]

    def _of_input(self, name: str, values: Any, kind: str = "float") -> str:
        return self._source.table(name, np.array(values), kind)("i")

    def _scaled(self, index: str, value: str) -> str:
        offset, scale = (table(index) for table in self._scaling)
        value = value if offset == "0.0f" else f"({value} - {offset})"
        value = value if scale == "1.0f" else f"{value} * {scale}"
        return f"{self._tick.input}[{index}] = {value};"
