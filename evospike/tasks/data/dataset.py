"""What classification and regression share: mini-batches, rewards and prediction."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from evospike.backends import Brains, backend_named
from evospike.genomes.genome import Genome
from evospike.genomes.population import gather
from evospike.model.guidance import Guidance
from evospike.model.network import Network
from evospike.support.checks import Array, Floats
from evospike.tasks.data import defaults, series
from evospike.tasks.data.answers import Decode, Interface, answer_in, answers, encoded, predictions
from evospike.tasks.data.estimates import Estimate
from evospike.tasks.data.guidance import guidance
from evospike.tasks.data.preview import Preview
from evospike.tasks.data.samples import VALUES_AT_ONCE, Split
from evospike.tasks.data.split_data import SplitData, counted
from evospike.tasks.task import Phase

_MOST_PREVIEWED = 4096  # The samples from which a search is guided.
_MOST_PADDING = 8  # In mean lengths. All are padded to the longest, so a longer one is left out.
_STRETCHES = 20  # A few long sequences count as so many samples, to tell how sure a score is.


class MiniBatch(NamedTuple):
    phase: Phase  # The split that the samples come from.
    split: Split
    rows: Array
    is_for_learning: bool = False  # Whether evolution learns from the rewards, or only judges.

    @property
    def targets(self) -> Array:
        return self.split.targets[self.rows]


class Dataset(SplitData):
    """A task whose cases are samples. It is the base of `Classification` and `Regression`.

    Args:
        x: A table (samples, features); sequences or spike trains (samples, steps, features); a list
            of (steps, features) of any lengths; or a torch data set of (x, y) pairs.
        y: A target for each sample, unless `x` is a data set. For a target at each step: (samples,
            steps), (samples, steps, targets) or a list of such rows, where NaN marks a step that is
            not scored.
        answer: What a brain answers with: the `"mean"`, `"last"` or `"max"` of each output over a
            sample's steps, or its output at `"each"` step. By default `"mean"`, or `"each"` if only
            that fits `y`.
        encoder: `"direct"`, `"rate"`, `"latency"`, `"delta"`, `"population"`, or an instance of one
            of their classes.
        steps: The brain's steps for each row of a table, or each frame of a sequence. By default a
            row gets 4, or 16 under an encoder that gives spikes; a frame gets 1, or 16 under
            `"latency"`.
        excerpt: For `"each"`, training cuts longer sequences into overlapping samples of this many
            steps, whose first third only warms the brain up. By default 192, if a sequence has over
            1,000 steps and most are scored.
        batch_size: The samples drawn afresh for each generation. By default 128 rows of a table, or
            from 8 to 128 sequences that have about 640 steps in all.
        validation: The share of samples kept apart for validation, or `(x, y)`, or a data set. With
            0, the training samples validate. Of fewer than 10 sequences with a target at each step,
            a share is the end of each.
        test: The same for a test, which evolution never sees. With 0, there is no test.
        seed: Decides the split.

    Attributes:
        splits: The `samples` and `targets` of each phase: a read-only copy of the data.

    Raises:
        ValueError: For missing values, for data that can be read in two ways, and for splits that
            share samples.
    """

    _PERFECT_REWARD: ClassVar[float]  # In training.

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

    def count_steps(self, seats: Sequence[Brains], cases: MiniBatch) -> int:
        """Counts each sample of `cases` as one step, however long it is."""
        return len(cases.rows)

    def predict(self, genome: Genome, x: Any, backend: str = "kernel") -> Any:
        """Gives a genome's answer for each raw sample, by the encoder and labels that it carries.

        Args:
            genome: One that was evolved on data of this form.
            x: Samples in any form that the task takes, or a single row of a table.
            backend: What simulates the brains: `"kernel"`, `"snntorch"`, or `"snntorch:"` and a
                torch device.

        Returns:
            A target for each sample, as `y` had it. For `answer="each"`, one for each step: an
            array (samples, steps, ...), or a list if the samples differ in length.

        Raises:
            ValueError: If `x` has missing values or other features, or the genome was evolved for
                another kind of task.
        """
        return self._predict(genome, x, backend, self._decode)

    def predict_cases(self, genome: Genome, cases: MiniBatch, backend: str = "kernel") -> Any:
        """`predict` for the samples of some cases, but with the task's imperfections.

        Args:
            genome: As for `predict`.
            cases: As the task's `cases` gives them.
            backend: What simulates the brain.

        Returns:
            A target for each case, as from `predict`.
        """
        samples = cases.split.samples.take(cases.rows)
        if not self.imperfections:
            return self.predict(genome, samples, backend)
        brain = self._tested_brain(genome, backend)
        return predictions(brain, samples, self.interface_of(brain.network), self._decode)

    def loss(self, learner: Any, cases: MiniBatch) -> Any:
        """Gives the training reward's negative, up to a constant, as a tensor with a gradient.

        Args:
            learner: Answers as one of `Brains` does, but in tensors.
            cases: The mini-batch of samples.
        """
        total, count = 0, 0
        for rows, outputs in self._answers(learner, cases):
            places, targets, _ = series.scored_steps(cases.split.targets[rows])
            scored = outputs.reshape(-1, self.outputs)[places]
            total += self._losses(scored, targets, cases, learner.network).sum()
            count += len(places)
        return total / max(count, 1)

    def validation_rewards(self, genome: Genome, backend: str = "kernel") -> Array:
        """Gives the rewards of `genome` in validation, when `backend` simulates it.

        Returns:
            A reward for each sample, or for each stretch of a few long sequences.
        """
        cases = self._validation_cases()
        outputs, targets, counts = self._scored_answers(genome, cases, backend)
        losses = 1 - self._rewards(outputs, targets, cases, genome.network)[0]
        runs = counts[counts > 0]
        if len(runs) < min(_STRETCHES, len(losses)):
            runs = np.bincount(np.arange(len(losses)) % _STRETCHES)
        return 1 - np.add.reduceat(losses, runs.cumsum() - runs) / runs.mean()

    def estimate(self, genome: Genome, backend: str = "kernel") -> Estimate:
        """Measures how well `genome` does in validation, when `backend` simulates it.

        Returns:
            Its `score`, with a 95% interval from `low` to `high`, beside the score of the best
            constant answer.
        """
        cases, rewards = self._validation_cases(), self.validation_rewards(genome, backend)
        targets = series.scored_targets(cases.targets)
        measure, (low, high) = self._measure(rewards, targets, cases)
        answer, outputs = self._trivial(series.scored_targets(self.splits["training"].targets))
        outputs = np.broadcast_to(outputs.astype(np.float32), (1, len(targets), self.outputs))
        plain = self.adapt(Network(self.inputs, (), self.outputs))
        trivial = float(self._rewards(outputs, targets, cases, plain).mean())
        noun = f"{cases.phase} {'step' if self.answer == 'each' else 'sample'}"
        samples, is_held_out = counted(len(targets), noun), cases.phase == "validation"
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

    def default_population_size(self, network: Network) -> int:
        return defaults.default_population_size(network)

    def guidance(
        self, network: Network, founder: Floats | None, rng: np.random.Generator
    ) -> Guidance | None:
        is_coarse = network.weight_bits or network.readout == "spikes"
        if network.sparse or (is_coarse and founder is None):
            return None  # From a fresh start, such networks need the plain search's long steps.
        preview, unlearnt = self.preview(network, rng), 1.0
        if founder is not None:
            genes = np.array([founder, np.clip(0, *network.bounds)], np.float32)  # And an idle one.
            brains = backend_named("kernel")(network, genes, np.arange(2))
            batch = MiniBatch("training", self.splits["training"], preview.rows, True)
            rewards = Dataset.play(self, [brains], batch)
            own, idle = self._PERFECT_REWARD - rewards.mean(axis=1)
            unlearnt = own / idle if idle > 0 else 1.0
        return guidance(network, preview, founder, unlearnt, rng)

    def preview(self, network: Network, rng: np.random.Generator) -> Preview:
        """Draws from `rng` enough training samples to guide a search, as `network` gets them."""
        interface, split = self.interface_of(network), self.splits["training"]
        samples, steps = split.samples.matching(*interface["form"]), interface["steps"]
        size = VALUES_AT_ONCE / samples.lengths.mean() / network.sizes[0]
        usual = np.flatnonzero(samples.lengths <= _MOST_PADDING * samples.lengths.mean())
        rows = rng.permutation(usual)[: int(np.clip(size, 16, _MOST_PREVIEWED))]
        x, lengths = encoded(samples, rows, interface, network), samples.lengths[rows] * steps
        return Preview(x, lengths, answer_in(interface), series.scored_targets(split.targets), rows)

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
        for rows, outputs in self._answers(self._tested_brain(genome, backend), cases):
            scored = series.scored_steps(cases.split.targets[rows])
            parts.append((outputs.reshape(-1, self.outputs)[scored.places], *scored[1:]))
        outputs, targets, counts = map(np.concatenate, zip(*parts, strict=True))
        return outputs[None], targets, counts

    def _validation_cases(self) -> MiniBatch:
        split = self.splits[name := self.split_named("validation")]
        return MiniBatch(name, split, np.arange(len(split.samples)))

    def _predict(self, genome: Genome, x: Any, backend: str, decode: Decode) -> Any:
        brains = backend_named(backend)(*gather([genome]))
        network = brains.network
        if not network.interface:
            self.check(network)
        return predictions(brains, x, self.interface_of(network), decode)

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
    def _decode(self, outputs: Floats, network: Network, interface: Interface) -> Any:
        """The user's labels or values, from outputs (samples, outputs)."""
