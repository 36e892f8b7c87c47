"""What classification and regression share: splits, mini-batches, encoding and prediction."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from evospike.backends import Brains, backend_named
from evospike.genomes.genome import Genome
from evospike.genomes.population import gather
from evospike.model.network import Network
from evospike.support.checks import MAX_STEPS, Array, Floats, read_only, require_memory, whole
from evospike.support.defaults import notes_defaults
from evospike.support.precision import FARTHEST, in_units
from evospike.support.randomness import stream
from evospike.tasks.data import copies
from evospike.tasks.data.encoders import ENCODERS, Delta, Direct, Encoder, Latency, encoder_named
from evospike.tasks.data.ranges import Survey
from evospike.tasks.data.reading import read_in_parts, read_pairs
from evospike.tasks.data.samples import VALUES_AT_ONCE, Samples, Split
from evospike.tasks.splits import SplitTask, is_share
from evospike.tasks.task import Phase

_COARSEST_GRAIN = 0.05  # Of float32 at a feature's size, once it is scaled.


class MiniBatch(NamedTuple):
    phase: Phase  # The split that the samples come from.
    split: Split
    rows: Array
    is_for_learning: bool = False  # Whether evolution learns from the rewards, or only judges.

    @property
    def targets(self) -> Array:
        return self.split.targets[self.rows]


class Dataset(SplitTask):
    """A task whose cases are samples. A brain's answer is its mean output over a sample's steps.

    Args:
        x: A table (samples, features); sequences or spike trains (samples, steps, features); a
            list of (steps, features) of any lengths; or a torch data set of (x, y) pairs.
        y: A target for each sample, unless `x` is a data set.
        encoder: `"direct"`, `"rate"`, `"latency"`, `"delta"`, `"population"`, or an
            instance of one of their classes.
        steps: The brain's steps for each row of a table, or each frame of a sequence.
        batch_size: The samples drawn afresh for each generation.
        validation: The share of samples kept apart for validation, or `(x, y)`, or a data set.
            With 0, the training samples validate.
        test: The same for a test, which evolution never sees. With 0, there is no test.
        seed: Decides the split.

    Attributes:
        splits: The `samples` and `targets` of each phase: a read-only copy of the data.

    Raises:
        ValueError: For missing values, for data that can be read in two ways, and for splits
            that share samples.
    """

    encoder: Encoder
    splits: dict[Phase, Split]

    @notes_defaults
    def __init__(
        self,
        x: Any,
        y: Any = None,
        *,
        encoder: str | Encoder = "direct",
        steps: int | None = None,
        batch_size: int = 128,
        validation: Any = 0.1,
        test: Any = 0,
        seed: int = 0,
    ) -> None:
        held_out: dict[Phase, Any] = {"test": test, "validation": validation}
        super().__init__(held_out, batch_size, seed)
        steps = steps if steps is None else whole(steps, "steps", maximum=MAX_STEPS)
        self._encoder_name = None if isinstance(encoder, Encoder) else encoder
        encoder = encoder if isinstance(encoder, Encoder) else encoder_named(encoder)
        if type(encoder) not in ENCODERS.values():
            raise TypeError(
                "a genome file cannot hold your own encoder; encode x before passing it"
            )
        samples, y = read_pairs(x, y)
        if isinstance(encoder, Delta) and samples.is_table:
            raise ValueError("the delta encoder needs sequences, but x is a table")
        if steps is None:
            is_timed = samples.lengths.max() == 1 or isinstance(encoder, Latency)
            steps = encoder.table_steps if is_timed else 1
        self._fix(encoder=encoder, steps=steps)
        self._form = (samples.features, samples.is_table, samples.columns)
        self._given: dict[Phase, Split] = {"training": _paired(samples, self._learn_targets(y))}
        for phase, given in held_out.items():
            if hasattr(given, "shape") and not is_share(given):
                raise TypeError(f"{phase} lacks its targets; pass {phase}=(x, y), or a share")
            if not is_share(given):
                own, y = read_pairs(*given) if _is_x_and_y(given) else read_pairs(given, None)
                own = own.matching(*self._form).frozen(is_own=True)
                self._given[phase] = _paired(own, self._read_targets(y))
        for first, second in combinations(self._given, 2):
            copies.refuse_overlap(self._given[first], self._given[second], first, second)
        self._prepare()

    def cases(self, phase: Phase, rng: np.random.Generator) -> MiniBatch:
        name = self.split_named(phase)
        split, count = self.splits[name], len(self.splits[name].samples)
        if phase == "training" and count > self.batch_size:
            return MiniBatch(name, split, rng.choice(count, self.batch_size, replace=False), True)
        return MiniBatch(name, split, np.arange(count), phase == "training")

    def play(self, seats: Sequence[Brains], cases: MiniBatch) -> Array:
        (brains,) = seats
        rewards = [
            self._rewards(outputs, cases._replace(rows=rows), brains.network)
            for rows, outputs in self._answers(brains, cases.split.samples, cases.rows)
        ]
        return rewards[0] if len(rewards) == 1 else np.concatenate(rewards, axis=1)

    def predict(self, genome: Genome, x: Any, backend: str = "kernel") -> Array:
        """The genome's answer for each raw sample, by the encoder and labels that it carries.

        Args:
            genome: One that was evolved on data of this form.
            x: Samples in any form that the task takes, or a single row of a table.
            backend: What simulates the brain.

        Returns:
            A label, a value or a row of values for each sample.
        """
        brains = backend_named(backend)(*gather([genome]))
        network = brains.network
        if not network.interface:
            self.check(network)
        features, is_table, _ = self.interface_of(network)["form"]
        read = [x] if isinstance(x, Samples) else read_in_parts(x, features if is_table else None)
        parts = [
            outputs[0]
            for samples in read
            for _, outputs in self._answers(brains, samples, np.arange(len(samples)))
        ]
        return self._decode(parts[0] if len(parts) == 1 else np.concatenate(parts), network)

    def network(self) -> Network:
        has_time = self.splits["training"].samples.lengths.max() > 1
        return self.adapt(Network(self.inputs, 64, self.outputs, recurrent=bool(has_time)))

    def scaling(self) -> tuple[Any, Any] | None:
        return self._scaling

    def interface(self) -> dict[str, Any]:
        return self._interface

    def adapt(self, network: Network) -> Network:
        """`network` with this task's interface. A scaling of its own keeps the units it is in."""
        adapted = super().adapt(network)
        ours, theirs = self._interface.get("input_units"), network.interface.get("input_units")
        if (network.input_offset is None and network.input_scale is None) or ours == theirs:
            return adapted
        if ours and not theirs:
            with np.errstate(all="ignore"):
                grain = abs(np.spacing(np.array(ours[0], np.float32)) * network.scaling[1])
            if (blurred := ~(grain <= _COARSEST_GRAIN)).any():
                raise ValueError(
                    f"column {blurred.argmax()} of x varies too little at its size for a scaling "
                    "in float32; leave out input_offset and input_scale, and the task scales it"
                )
        return replace(adapted, interface={**adapted.interface, "input_units": theirs})

    def interface_of(self, network: Network) -> dict[str, Any]:
        """A genome's own interface wins over this task's."""
        if network.interface and not network.interface.keys() >= self._essentials:
            raise ValueError(
                f"this genome was evolved for another kind of task than {type(self).__name__}"
            )
        return network.interface or self._interface

    def _answers(
        self, brains: Brains, samples: Samples, rows: Array
    ) -> Iterator[tuple[Array, Floats]]:
        """The rows in parts that memory holds easily, each with (genomes, rows, outputs)."""
        network = brains.network
        interface = self.interface_of(network)
        samples, steps = samples.matching(*interface["form"]), interface["steps"]
        longest = steps if samples.is_table else int(samples.lengths[rows].max()) * steps
        widest = max(longest * network.inputs, len(brains) * network.outputs)
        size = max(1, VALUES_AT_ONCE // widest)
        for first in range(0, len(rows), size):
            part = rows[first : first + size]
            x = _encoded(samples, part, interface, network)
            # A part of sequences may look like a table, but must be answered as all parts are.
            lengths = None if samples.is_table else samples.lengths[part] * steps
            if len(x) == 1:
                yield part, brains.respond(x[0], steps, lengths)
            else:
                yield part, brains.respond(x, None, lengths)

    def _prepare(self) -> None:
        splits = {**self._given, **self._divided(self._given["training"])}
        training, inputs = splits["training"].samples, self._form[0] * self.encoder.fan_out
        self._fix(splits=splits, has_test_cases="test" in splits, inputs=inputs)
        frames = max(int(split.samples.lengths.max()) for split in splits.values())
        if self.steps > 1:
            whole(frames * self.steps, "the longest sample's frames times steps", 1, MAX_STEPS)
        survey, is_direct = Survey(training), isinstance(self.encoder, Direct)
        self._scaling = survey.scaling() if is_direct else (0, 2)
        self._interface = {
            "form": self._form,
            "encoder": self.encoder.settings(),
            "steps": self.steps,
            "range": None if is_direct else survey.encoder_range(),
            **self._describe_targets(),
        }
        self._essentials = set(self._interface)
        if survey.units:  # Only without an encoder are the features a brain's own inputs.
            self._interface["input_units" if is_direct else "feature_units"] = survey.units

    def _divided(self, main: Split) -> dict[Phase, Split]:
        """Divides the main samples by `shares`. Copies of a sample stay in one split."""
        rows = np.arange(len(main.samples))
        originals = copies.originals(main) if self.shares and self.version > 1 else rows
        distinct = rows[originals == rows]
        shuffle = stream(self.split_seed, "split").random
        divided = self._divide(self._strata(main.targets[distinct]), shuffle, "samples")
        chosen = {p: rows[np.isin(originals, distinct[places])] for p, places in divided.items()}
        return {p: _paired(main.samples.take(own), main.targets[own]) for p, own in chosen.items()}

    def _resume_options(self, stored: Mapping[str, Any], left_out: set[str]) -> bool:
        settings, before = dict(stored.get("encoder", {})), self.encoder
        name = {kind.__name__: key for key, kind in ENCODERS.items()}.get(settings.pop("class", ""))
        # An encoder that is only named leaves its own settings to their defaults.
        if name and ("encoder" in left_out or name == self._encoder_name):
            self._fix(encoder=encoder_named(name, **settings))
        return self.encoder != before

    def _strata(self, targets: Array) -> Array:
        """A group number for each sample. Splits keep the groups' proportions."""
        return np.zeros(len(targets), int)

    @abstractmethod
    def _learn_targets(self, y: Any) -> Array:
        """Reads the main targets, and sets `outputs`."""

    @abstractmethod
    def _read_targets(self, y: Any) -> Array:
        """Reads further targets of the same kind."""

    @abstractmethod
    def _describe_targets(self) -> dict[str, Any]:
        """The part of the interface that says what the outputs mean."""

    @abstractmethod
    def _rewards(self, outputs: Floats, cases: MiniBatch, network: Network) -> Array:
        """(genomes, samples), from outputs (genomes, samples, outputs)."""

    @abstractmethod
    def _decode(self, outputs: Floats, network: Network) -> Array:
        """The user's labels or values, from outputs (samples, outputs)."""

    def __repr__(self) -> str:
        samples = self._given["training"].samples
        shape = _counted(samples.features, "feature")
        if not samples.is_table:
            shortest, longest = samples.lengths.min(), samples.lengths.max()
            shape = f"{_counted(longest, 'step')} of {shape}"
            shape = f"{shortest:,} to {shape}" if shortest < longest else shape
        sizes = self._sizes(lambda split: len(split.samples))
        return f"{type(self).__name__}({sizes} samples; {shape})"


def _encoded(samples: Samples, rows: Array, interface: dict[str, Any], network: Network) -> Floats:
    """What a brain gets for some samples: (steps, samples, inputs), where one step is held."""
    frames, extent, steps = samples.padded(rows), interface["range"], interface["steps"]
    units = interface.get("feature_units" if extent else "input_units")
    frames = in_units(frames, units) if units else frames.real
    if samples.largest > FARTHEST:  # An outlier must not overflow when it is scaled.
        unit = np.array(extent[1]) if extent else 1 / abs(network.scaling[1]).clip(1e-8)
        limit = FARTHEST**2 * unit.astype(float).clip(max=1e8)
        frames = frames.clip(-limit, limit)
    frames = frames.astype(np.float32, copy=False)
    if extent:
        low, span = np.array(extent, np.float32)
        frames = (frames - low) / span
    elif len(frames) == 1:
        return frames
    size = 24 * steps * len(frames) * len(rows) * network.inputs
    require_memory(size, "encoding a sample", "use fewer steps")
    return encoder_named(**interface["encoder"]).encode(frames, steps)


def _is_x_and_y(given: Any) -> bool:
    return isinstance(given, tuple | list) and len(given) == 2 and not isinstance(given[0], tuple)


def _paired(samples: Samples, targets: Array) -> Split:
    if len(targets) != len(samples):
        raise ValueError(
            f"x has {len(samples)} samples, but y has {len(targets)}; samples come first"
        )
    return Split(samples, read_only(targets))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
