"""What classification and regression share: splits, mini-batches, encoding and prediction."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, ClassVar, NamedTuple

import numpy as np

from evospike.backends import Brains, backend_named
from evospike.backends.brains import ANSWERS
from evospike.genomes.genome import Genome
from evospike.genomes.population import gather
from evospike.model.guidance import Guidance
from evospike.model.network import Network
from evospike.support.checks import MAX_STEPS, Array, Floats, one_of, read_only, whole
from evospike.support.defaults import notes_defaults
from evospike.support.randomness import stream
from evospike.tasks.data import copies, defaults, series
from evospike.tasks.data.answers import answer_in, answers, encoded
from evospike.tasks.data.encoders import ENCODERS, Delta, Direct, Encoder, Latency, encoder_named
from evospike.tasks.data.estimates import Estimate
from evospike.tasks.data.guidance import Preview, guidance
from evospike.tasks.data.ranges import Survey
from evospike.tasks.data.reading import read_in_parts, read_pairs
from evospike.tasks.data.samples import VALUES_AT_ONCE, Samples, Split
from evospike.tasks.splits import SplitTask, is_share
from evospike.tasks.task import Phase

_COARSEST_GRAIN = 0.05  # Of float32 at a feature's size, once it is scaled.
_MOST_PREVIEWED = 4096  # The samples from which a search is guided.
_STRETCHES = 20  # A few long sequences count as so many samples, to tell how sure a score is.
_SINCE_VERSION_2 = {"answer", "label_form"}  # Older genomes' interfaces lack these.


class MiniBatch(NamedTuple):
    phase: Phase  # The split that the samples come from.
    split: Split
    rows: Array
    is_for_learning: bool = False  # Whether evolution learns from the rewards, or only judges.

    @property
    def targets(self) -> Array:
        return self.split.targets[self.rows]


class Dataset(SplitTask):
    """A task whose cases are samples.

    Args:
        x: A table (samples, features); sequences or spike trains (samples, steps, features); a
            list of (steps, features) of any lengths; or a torch data set of (x, y) pairs.
        y: A target for each sample, unless `x` is a data set. For a target at each step:
            (samples, steps), (samples, steps, targets) or a list of such rows, where NaN marks a
            step that is not scored.
        answer: What a brain answers with: the `"mean"`, `"last"` or `"max"` of each output over a
            sample's steps, or its output at `"each"` step. By default `"mean"`, or `"each"` if
            only that fits `y`.
        encoder: `"direct"`, `"rate"`, `"latency"`, `"delta"`, `"population"`, or an
            instance of one of their classes.
        steps: The brain's steps for each row of a table, or each frame of a sequence.
        excerpt: For `"each"`, training cuts longer sequences into overlapping samples of this
            many steps, whose first third only warms the brain up. By default 192, if a sequence
            has over 1,000 steps and most are scored.
        batch_size: The samples drawn afresh for each generation. By default 128 to 512 rows of
            a table, or the sequences that have about 1,000 steps in all.
        validation: The share of samples kept apart for validation, or `(x, y)`, or a data set.
            With 0, the training samples validate. Of fewer than 10 sequences with a target at
            each step, a share is the end of each.
        test: The same for a test, which evolution never sees. With 0, there is no test.
        seed: Decides the split.

    Attributes:
        splits: The `samples` and `targets` of each phase: a read-only copy of the data.

    Raises:
        ValueError: For missing values, for data that can be read in two ways, and for splits
            that share samples.
    """

    _PERFECT_REWARD: ClassVar[float]  # In training.

    answer: str
    encoder: Encoder
    excerpt: int | None
    splits: dict[Phase, Split]

    @notes_defaults
    def __init__(
        self,
        x: Any,
        y: Any = None,
        *,
        answer: str | None = None,
        encoder: str | Encoder = "direct",
        steps: int | None = None,
        excerpt: int | None = None,
        batch_size: int | None = None,
        validation: Any = 0.1,
        test: Any = 0,
        seed: int = 0,
    ) -> None:
        held_out: dict[Phase, Any] = {"test": test, "validation": validation}
        super().__init__(held_out, 1 if batch_size is None else batch_size, seed)
        steps = steps if steps is None else whole(steps, "steps", maximum=MAX_STEPS)
        excerpt = excerpt if excerpt is None else whole(excerpt, "excerpt", minimum=3)
        one_of(answer, "answer", (None, *ANSWERS, "each"))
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
        answer = answer or ("each" if series.has_step_targets(samples, y) else "mean")
        if excerpt and answer != "each":
            raise ValueError("excerpt would have no effect without a target for each step")
        self._fix(answer=answer, encoder=encoder, steps=steps)
        self._form = (samples.features, samples.is_table, samples.columns)
        main = self._paired(samples, y, self._learn_targets)
        self._fix(excerpt=(excerpt or series.default_excerpt(main)) if answer == "each" else None)
        self._given: dict[Phase, Split] = {"training": main}
        for phase, given in held_out.items():
            if hasattr(given, "shape") and not is_share(given):
                raise TypeError(f"{phase} lacks its targets; pass {phase}=(x, y), or a share")
            if not is_share(given):
                own, y = read_pairs(*given) if _is_x_and_y(given) else read_pairs(given, None)
                own = own.matching(*self._form)
                self._given[phase] = self._paired(own, y, self._read_targets)
        for first, second in combinations(self._given, 2):
            copies.refuse_overlap(self._given[first], self._given[second], first, second)
        self._prepare()
        if batch_size is None:
            self.batch_size = defaults.default_batch_size(self.splits["training"].samples)

    def cases(self, phase: Phase, rng: np.random.Generator) -> MiniBatch:
        name = self.split_named(phase)
        split, count = self.splits[name], len(self.splits[name].samples)
        if phase == "training" and count > self.batch_size:
            return MiniBatch(name, split, rng.choice(count, self.batch_size, replace=False), True)
        return MiniBatch(name, split, np.arange(count), phase == "training")

    def play(self, seats: Sequence[Brains], cases: MiniBatch) -> Array:
        (brains,) = seats
        rewards = [
            self._sample_rewards(outputs, rows, cases, brains.network)
            for rows, outputs in self._answers(brains, cases)
        ]
        return rewards[0] if len(rewards) == 1 else np.concatenate(rewards, axis=1)

    def predict(self, genome: Genome, x: Any, backend: str = "kernel") -> Any:
        """The genome's answer for each raw sample, by the encoder and labels that it carries.

        Args:
            genome: One that was evolved on data of this form.
            x: Samples in any form that the task takes, or a single row of a table.
            backend: What simulates the brain.

        Returns:
            A target for each sample, as `y` had it. For `answer="each"`, one for each step: an
            array (samples, steps, ...), or a list if the samples differ in length.
        """
        return self._predict(genome, x, backend, self._decode)

    def loss(self, learner: Any, cases: MiniBatch) -> Any:
        """The training reward's negative, up to a constant, as a tensor with a gradient.

        Args:
            learner: Answers as one of `Brains` does, but in tensors.
        """
        total, count = 0, 0
        for rows, outputs in self._answers(learner, cases):
            places, targets, _ = series.scored_steps(cases.split.targets[rows])
            scored = outputs.reshape(-1, self.outputs)[places]
            total += self._losses(scored, targets, cases, learner.network).sum()
            count += len(places)
        return total / max(count, 1)

    def validation_rewards(self, genome: Genome, backend: str = "kernel") -> Array:
        """The reward of each validation sample, or of each stretch of a few long sequences."""
        cases = self._validation_cases()
        outputs, targets, counts = self._scored_answers(genome, cases, backend)
        losses = 1 - self._rewards(outputs, targets, cases, genome.network)[0]
        runs = counts[counts > 0]
        if len(runs) < min(_STRETCHES, len(losses)):
            runs = np.bincount(np.arange(len(losses)) % _STRETCHES)
        return 1 - np.add.reduceat(losses, runs.cumsum() - runs) / runs.mean()

    def estimate(self, genome: Genome, backend: str = "kernel") -> Estimate:
        """The genome's validation score with a 95% interval, beside that of the trivial answer."""
        cases, rewards = self._validation_cases(), self.validation_rewards(genome, backend)
        targets = series.scored_targets(cases.targets)
        measure, (low, high) = self._measure(rewards, targets, cases)
        answer, outputs = self._trivial(series.scored_targets(self.splits["training"].targets))
        outputs = np.broadcast_to(outputs.astype(np.float32), (1, len(targets), self.outputs))
        plain = self.adapt(Network(self.inputs, (), self.outputs))
        trivial = float(self._rewards(outputs, targets, cases, plain).mean())
        noun = f"{cases.phase} {'step' if self.answer == 'each' else 'sample'}"
        samples, is_held_out = _counted(len(targets), noun), cases.phase == "validation"
        score = float(rewards.mean())
        return Estimate(measure, score, low, high, samples, is_held_out, answer, trivial)

    def network(self) -> Network:
        samples, (offset, _) = self.splits["training"].samples, self._scaling
        are_currents = bool(np.ndim(offset))  # Spikes and encoded features have no offsets.
        shape = (self.inputs, self.outputs, self.steps, self.answer, are_currents)
        return self.adapt(defaults.default_network(samples, *shape))

    def default_eval_frequency(self) -> int:
        validated = self.splits[self.split_named("validation")].samples
        return defaults.default_eval_frequency(validated, self.batch_size)

    def guidance(
        self, network: Network, founder: Floats | None, rng: np.random.Generator
    ) -> Guidance | None:
        if network.sparse or network.weight_bits or network.readout == "spikes":
            return None
        interface, split = self.interface_of(network), self.splits["training"]
        samples, steps = split.samples.matching(*interface["form"]), interface["steps"]
        size = VALUES_AT_ONCE / samples.lengths.mean() / network.sizes[0]
        rows = rng.permutation(len(samples))[: int(np.clip(size, 16, _MOST_PREVIEWED))]
        unlearnt = 1.0
        if founder is not None:
            genes = np.array([founder, np.clip(0, *network.bounds)], np.float32)  # And an idle one.
            brains = backend_named("kernel")(network, genes, np.arange(2))
            rewards = Dataset.play(self, [brains], MiniBatch("training", split, rows, True))
            own, idle = self._PERFECT_REWARD - rewards.mean(axis=1)
            unlearnt = own / idle if idle > 0 else 1.0
        x, lengths = encoded(samples, rows, interface, network), samples.lengths[rows] * steps
        preview = Preview(x, lengths, answer_in(interface), series.scored_targets(split.targets))
        return guidance(network, preview, founder, unlearnt, rng)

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

    def _answers(self, brains: Brains, cases: MiniBatch) -> Iterator[tuple[Array, Floats]]:
        interface = self.interface_of(brains.network)
        if ((theirs := answer_in(interface)) == "each") != (self.answer == "each"):
            raise ValueError(f'the genome has answer="{theirs}", but the task "{self.answer}"')
        return answers(brains, cases.split.samples, cases.rows, interface)

    def _sample_rewards(
        self, outputs: Floats, rows: Array, cases: MiniBatch, network: Network
    ) -> Array:
        """(genomes, rows). For `"each"`, a split's mean is that over all its scored steps."""
        rewards_of = partial(self._rewards, cases=cases, network=network)
        if self.answer != "each":
            return rewards_of(outputs, cases.split.targets[rows])
        scored = series.scored_steps(cases.split.targets[rows])
        losses = series.summed_losses(rewards_of, outputs, scored)
        return 1 - losses / self._steps_a_sample[cases.phase]

    def _scored_answers(
        self, genome: Genome, cases: MiniBatch, backend: str
    ) -> tuple[Floats, Array, Array]:
        """All scored answers as (1, answers, outputs), their targets, and each sample's count."""
        parts = []
        for rows, outputs in self._answers(backend_named(backend)(*gather([genome])), cases):
            scored = series.scored_steps(cases.split.targets[rows])
            parts.append((outputs.reshape(-1, self.outputs)[scored.places], *scored[1:]))
        outputs, targets, counts = map(np.concatenate, zip(*parts, strict=True))
        return outputs[None], targets, counts

    def _validation_cases(self) -> MiniBatch:
        split = self.splits[name := self.split_named("validation")]
        return MiniBatch(name, split, np.arange(len(split.samples)))

    def _predict(
        self, genome: Genome, x: Any, backend: str, decode: Callable[[Floats, Network], Any]
    ) -> Any:
        brains = backend_named(backend)(*gather([genome]))
        network = brains.network
        if not network.interface:
            self.check(network)
        interface = self.interface_of(network)
        features, is_table, _ = interface["form"]
        read = (
            [x] if isinstance(x, Samples) else read_in_parts(x, "x", features if is_table else None)
        )
        parts = [
            (outputs[0], samples.lengths, rows)
            for samples in read
            for rows, outputs in answers(brains, samples, np.arange(len(samples)), interface)
        ]
        if answer_in(interface) != "each":
            outputs = parts[0][0] if len(parts) == 1 else np.concatenate([p[0] for p in parts])
            return decode(outputs, network)
        decoded = [
            decode(outputs[:length, place], network)
            for outputs, lengths, rows in parts
            for place, length in enumerate(lengths[rows])
        ]
        is_regular = isinstance(decoded[0], np.ndarray) and len(set(map(len, decoded))) == 1
        return np.stack(decoded) if is_regular else decoded

    def _paired(self, samples: Samples, y: Any, read: Callable[[Any], Array]) -> Split:
        if self.answer == "each":
            targets = read(series.end_to_end(y, samples))
            return Split(samples, series.by_sample(targets, samples.lengths))
        if len(targets := read(y)) != len(samples):
            raise ValueError(
                f"x has {len(samples)} samples, but y has {len(targets)}; samples come first"
            )
        return Split(samples, read_only(targets))

    def _prepare(self) -> None:
        splits = {**self._given, **self._divided(self._given["training"])}
        training, inputs = splits["training"].samples, self._form[0] * self.encoder.fan_out
        if self.answer == "each":
            splits = self._with_excerpts(splits)
        self._fix(splits=splits, has_test_cases="test" in splits, inputs=inputs)
        frames = max(int(split.samples.lengths.max()) for split in splits.values())
        if self.steps > 1 or self.answer == "each":
            whole(frames * self.steps, "the longest sample's frames times steps", 1, MAX_STEPS)
        survey, is_direct = Survey(training), isinstance(self.encoder, Direct)
        self._scaling = survey.scaling() if is_direct else (0, 2)
        self._interface = {
            "form": self._form,
            "encoder": self.encoder.settings(),
            "steps": self.steps,
            "answer": self.answer,
            "range": None if is_direct else survey.encoder_range(),
            **self._describe_targets(),
        }
        self._essentials = self._interface.keys() - _SINCE_VERSION_2
        if survey.units:  # Only without an encoder are the features a brain's own inputs.
            self._interface["input_units" if is_direct else "feature_units"] = survey.units

    def _with_excerpts(self, splits: dict[Phase, Split]) -> dict[Phase, Split]:
        scored = {p: len(series.scored_targets(split.targets)) for p, split in splits.items()}
        for phase in [phase for phase in splits if not scored[phase]]:
            raise ValueError(f"no step of the {phase} samples is scored: their y is all missing")
        if self.excerpt:
            splits = {**splits, "training": series.excerpts(splits["training"], self.excerpt)}
        self._steps_a_sample = {p: scored[p] / len(split.samples) for p, split in splits.items()}
        return splits

    def _divided(self, main: Split) -> dict[Phase, Split]:
        """Divides the main samples by `shares`. Copies of a sample stay in one split."""
        rows = np.arange(len(main.samples))
        is_long_series = self.answer == "each" and len(rows) < series.FEWEST_TO_HOLD_OUT
        if is_long_series and (in_time := series.split_in_time(main, self.shares)):
            return in_time
        originals = copies.originals(main) if self.shares and self.version > 1 else rows
        distinct = rows[originals == rows]
        shuffle = stream(self.split_seed, "split").random
        divided = self._divide(self._strata(main.targets[distinct]), shuffle, "samples")
        chosen = {p: rows[np.isin(originals, distinct[places])] for p, places in divided.items()}
        return {phase: main.take(own) for phase, own in chosen.items()}

    def _resume_options(self, stored: Mapping[str, Any], left_out: set[str]) -> bool:
        settings, before = (
            dict(stored.get("encoder", {})),
            (self.encoder, self.answer, self.excerpt),
        )
        if "answer" in left_out and "each" not in (self.answer, answer_in(stored)):
            self._fix(answer=answer_in(stored))
        if "answer" not in stored and self.answer != "mean":  # No comparison would show it.
            raise ValueError('the stored run has answer="mean"; pass that, or another folder')
        if "excerpt" in left_out and self.answer == answer_in(stored) == "each":
            self._fix(excerpt=stored["excerpt"])
        name = {kind.__name__: key for key, kind in ENCODERS.items()}.get(settings.pop("class", ""))
        # An encoder that is only named leaves its own settings to their defaults.
        if name and ("encoder" in left_out or name == self._encoder_name):
            self._fix(encoder=encoder_named(name, **settings))
        return (self.encoder, self.answer, self.excerpt) != before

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
    def _rewards(
        self, outputs: Floats, targets: Array, cases: MiniBatch, network: Network
    ) -> Array:
        """(genomes, targets), from outputs (genomes, targets, outputs) for some of the cases."""

    @abstractmethod
    def _losses(self, outputs: Any, targets: Array, cases: MiniBatch, network: Network) -> Any:
        """What `_rewards` takes off in training, for a tensor of outputs (targets, outputs)."""

    @abstractmethod
    def _measure(
        self, rewards: Array, targets: Array, cases: MiniBatch
    ) -> tuple[str, tuple[float, float]]:
        """What the mean of `validation_rewards` is called, and its interval."""

    @abstractmethod
    def _trivial(self, targets: Array) -> tuple[str, Array]:
        """The best constant answer to the training targets: in words, and as membrane outputs."""

    @abstractmethod
    def _decode(self, outputs: Floats, network: Network) -> Any:
        """The user's labels or values, from outputs (samples, outputs)."""

    def __repr__(self) -> str:
        samples = self._given["training"].samples
        shape = _counted(samples.features, "feature")
        if not samples.is_table:
            shortest, longest = samples.lengths.min(), samples.lengths.max()
            shape = f"{_counted(longest, 'step')} of {shape}"
            shape = f"{shortest:,} to {shape}" if shortest < longest else shape
        if self.answer == "each":
            shape += ", each with a target"
        sizes = self._sizes(lambda split: len(split.samples))
        return f"{type(self).__name__}({sizes} samples; {shape})"


def _is_x_and_y(given: Any) -> bool:
    return isinstance(given, tuple | list) and len(given) == 2 and not isinstance(given[0], tuple)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
