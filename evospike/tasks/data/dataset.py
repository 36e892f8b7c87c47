"""What classification and regression share: splits, mini-batches, encoding and prediction."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from evospike.checks import Array, Floats, number, whole
from evospike.genome import Genome
from evospike.network import Network
from evospike.population import gather
from evospike.randomness import stream
from evospike.simulation import Brains, backend_named
from evospike.tasks.data.encoders import ENCODERS, Delta, Direct, Encoder, Latency, encoder_named
from evospike.tasks.data.samples import Samples, read_samples, split_pairs
from evospike.tasks.scaling import standardisation
from evospike.tasks.task import Phase, Task, split_for

_VALUES_AT_ONCE = 2**22  # The most inputs, or outputs, in one call of the simulation.
_SPARSE = 0.3  # Sequences with at most this share of non-zero values are taken as spike trains.


class Split(NamedTuple):
    samples: Samples
    targets: Array  # Class numbers, or rows of values in the user's units.


class MiniBatch(NamedTuple):
    phase: Phase
    split: Split
    rows: Array

    @property
    def targets(self) -> Array:
        return self.split.targets[self.rows]


class Dataset(Task):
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
        test: The same for a test, which evolution never sees.
        seed: Decides the split.

    Attributes:
        splits: The samples of each phase.
    """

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
        samples, y = _read(x, y)
        if samples.blurred is not None:
            raise ValueError(
                f"column {samples.blurred} of x varies too little for float32 at its size; "
                "subtract its mean"
            )
        self.encoder = encoder if isinstance(encoder, Encoder) else encoder_named(encoder)
        if type(self.encoder) not in ENCODERS.values():
            raise TypeError(
                "a genome file cannot hold your own encoder; encode x before passing it"
            )
        if isinstance(self.encoder, Delta) and samples.is_table:
            raise ValueError("the delta encoder needs sequences, but x is a table")
        if steps is None:
            is_timed = samples.lengths.max() == 1 or isinstance(self.encoder, Latency)
            steps = self.encoder.table_steps if is_timed else 1
        self.steps, self.batch_size = whole(steps, "steps"), whole(batch_size, "batch_size")
        self.inputs = samples.frames.shape[1] * self.encoder.fan_out
        self._form = (samples.frames.shape[1], samples.is_table, samples.columns)
        whole_set = Split(samples, _one_each(self._learn_targets(y), samples))
        self.splits = self._divide(whole_set, {"test": test, "validation": validation}, seed)
        for split in self.splits.values():  # Hooks see them as `rollout.cases`.
            split.targets.flags.writeable = split.samples.frames.flags.writeable = False
        self.has_test_cases = "test" in self.splits
        self._interface = self._describe(self.splits["training"])

    def cases(self, phase: Phase, rng: np.random.Generator) -> MiniBatch:
        split = split_for(phase, self.splits)
        count = len(split.samples)
        if phase == "training" and count > self.batch_size:
            return MiniBatch(phase, split, rng.choice(count, self.batch_size, replace=False))
        return MiniBatch(phase, split, np.arange(count))

    def play(self, seats: Sequence[Brains], cases: MiniBatch) -> Array:
        (brains,) = seats
        rewards = [
            self._rewards(outputs, cases.split.targets[rows], brains.network, cases.phase)
            for rows, outputs in self._answers(brains, cases.split.samples, cases.rows)
        ]
        return rewards[0] if len(rewards) == 1 else np.concatenate(rewards, axis=1)

    def predict(self, genome: Genome, x: Any, backend: str = "kernel") -> Array:
        """The genome's answer for each raw sample, by the encoder and labels that it carries."""
        brains = backend_named(backend)(*gather([genome]))
        if not genome.network.interface:
            self.check(genome.network)
        samples = x if isinstance(x, Samples) else read_samples(x)
        answers = self._answers(brains, samples, np.arange(len(samples)))
        return self._decode(np.concatenate([outputs[0] for _, outputs in answers]), genome.network)

    def network(self) -> Network:
        has_time = self.splits["training"].samples.lengths.max() > 1
        return self.adapt(Network(self.inputs, 64, self.outputs, recurrent=bool(has_time)))

    def scaling(self) -> tuple[Any, Any] | None:
        samples = self.splits["training"].samples
        if not isinstance(self.encoder, Direct):
            return 0, 2
        non_zero = np.count_nonzero(samples.frames) / samples.frames.size
        if not samples.is_table and 0 < non_zero <= _SPARSE and samples.frames.min() == 0:
            # Without an offset, the kernel skips the silence between spikes.
            return 0, 0.5 / np.linalg.norm(samples.frames) * samples.frames.size**0.5
        return standardisation(samples.frames)

    def interface(self) -> dict[str, Any]:
        return self._interface

    def interface_of(self, network: Network) -> dict[str, Any]:
        """A genome's own interface wins over this task's."""
        if network.interface and not network.interface.keys() >= self._interface.keys():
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
        samples = samples.matching(*interface["form"])
        encoder, steps = encoder_named(**interface["encoder"]), interface["steps"]
        longest = int(samples.lengths[rows].max()) * steps
        size = max(
            1, _VALUES_AT_ONCE // max(longest * network.inputs, len(brains) * network.outputs)
        )
        for first in range(0, len(rows), size):
            part = rows[first : first + size]
            frames, lengths = samples.padded(part), samples.lengths[part] * steps
            if interface["range"]:
                low, span = np.array(interface["range"], np.float32)
                frames = (frames - low) / span
            x = encoder.encode(frames, steps)
            # A part of sequences may look like a table, but must be answered as all parts are.
            given = None if samples.is_table else lengths
            yield (
                part,
                brains.respond(x[0], steps, given)
                if len(x) == 1
                else brains.respond(x, None, given),
            )

    def _describe(self, training: Split) -> dict[str, Any]:
        extent = None
        if not isinstance(self.encoder, Direct):
            low, span = training.samples.frames.min(axis=0), np.ptp(training.samples.frames, axis=0)
            extent = [low.tolist(), np.where(span > 0, span, 1).tolist()]
        encoding = {"encoder": self.encoder.settings(), "steps": self.steps, "range": extent}
        return {"form": self._form, **encoding, **self._describe_targets(training.targets)}

    def _divide(self, whole_set: Split, wanted: dict[Phase, Any], seed: int) -> dict[Phase, Split]:
        samples, targets = whole_set
        rng, splits = stream(whole(seed, "seed", minimum=0), "split"), {}
        rest = np.arange(len(samples))
        for phase, given in wanted.items():
            if given is not None and not isinstance(given, Real):
                own, y = _read(*given) if _is_x_and_y(given) else _read(given, None)
                splits[phase] = Split(
                    own.matching(*self._form), _one_each(self._read_targets(y), own)
                )
            elif given and (share := number(given, phase, 0, 0.9)):
                count = max(1, round(share * len(samples)))
                held = rest[_stratified(self._strata(targets[rest]), count, rng)]
                if not len(held):
                    raise ValueError(
                        f"{len(samples)} samples leave none for {phase}; pass {phase}=0"
                    )
                splits[phase], rest = (
                    Split(samples.take(held), targets[held]),
                    np.setdiff1d(rest, held),
                )
        return {**splits, "training": Split(samples.take(rest), targets[rest])}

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
    def _describe_targets(self, targets: Array) -> dict[str, Any]: ...

    @abstractmethod
    def _rewards(
        self, outputs: Floats, targets: Array, network: Network, phase: Phase
    ) -> Array: ...

    @abstractmethod
    def _decode(self, outputs: Floats, network: Network) -> Array: ...

    def __repr__(self) -> str:
        sizes = ", ".join(
            f"{len(split.samples):,} {phase}" for phase, split in reversed(self.splits.items())
        )
        return f"{type(self).__name__}({sizes} samples)"


def _read(x: Any, y: Any) -> tuple[Samples, Any]:
    if y is None:
        x, y = split_pairs(x)
    return read_samples(x), y


def _is_x_and_y(given: Any) -> bool:
    return isinstance(given, tuple | list) and len(given) == 2 and not isinstance(given[0], tuple)


def _one_each(targets: Array, samples: Samples) -> Array:
    if len(targets) != len(samples):
        raise ValueError(
            f"x has {len(samples)} samples, but y has {len(targets)}; samples come first"
        )
    return targets


def _stratified(strata: Array, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` rows, with each group in proportion and never the last one of a group."""
    order = np.lexsort((rng.random(len(strata)), strata))
    sizes = np.bincount(strata)[strata[order]]
    place = np.arange(len(order)) - strata[order].searchsorted(strata[order])
    spare = place < sizes - 1
    return np.sort(order[spare][np.argsort(((place + 0.5) / sizes)[spare], kind="stable")[:count]])
