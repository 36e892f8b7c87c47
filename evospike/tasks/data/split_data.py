"""Reads a data set, divides it, and notes how brains are to be fed from it."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from evospike.backends.brains import ANSWERS
from evospike.model.network import Network
from evospike.support.checks import MAX_STEPS, Array, one_of, read_only, whole
from evospike.support.defaults import notes_defaults
from evospike.support.randomness import stream
from evospike.tasks.data import copies, defaults, series
from evospike.tasks.data.answers import answer_in
from evospike.tasks.data.encoders import ENCODERS, Delta, Direct, Encoder, Latency, encoder_named
from evospike.tasks.data.ranges import Survey
from evospike.tasks.data.reading import read_pairs
from evospike.tasks.data.samples import Samples, Split
from evospike.tasks.splits import SplitTask, is_share
from evospike.tasks.task import Phase

_COARSEST_GRAIN = 0.05  # Of float32 at a feature's size, once it is scaled.
_SINCE_VERSION_2 = {"answer", "label_form"}  # Older genomes' interfaces lack these.


class SplitData(SplitTask):
    """The part of `Dataset` that is settled when it is made. See there for the arguments."""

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

    def scaling(self) -> tuple[Any, Any] | None:
        return self._scaling

    def interface(self) -> dict[str, Any]:
        return self._interface

    def adapt(self, network: Network) -> Network:
        """Gives `network` with this task's interface. A scaling of its own keeps its units."""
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
        """Gives the interface that `network` carries, or this task's if it has none.

        Raises:
            ValueError: If it was evolved for another kind of task.
        """
        if network.interface and not network.interface.keys() >= self._essentials:
            raise ValueError(
                f"this genome was evolved for another kind of task than {type(self).__name__}"
            )
        return network.interface or self._interface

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
        if empty := [phase for phase in splits if not scored[phase]]:
            raise ValueError(f"no step of the {empty[0]} samples is scored: their y is all missing")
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
        before = (self.encoder, self.answer, self.excerpt)
        if "answer" in left_out and "each" not in (self.answer, answer_in(stored)):
            self._fix(answer=answer_in(stored))
        if "answer" not in stored and self.answer != "mean":  # No comparison would show it.
            raise ValueError('the stored run has answer="mean"; pass that, or another folder')
        if "excerpt" in left_out and self.answer == answer_in(stored) == "each":
            self._fix(excerpt=stored["excerpt"])
        settings = dict(stored.get("encoder", {}))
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

    def __repr__(self) -> str:
        samples = self._given["training"].samples
        shape = counted(samples.features, "feature")
        if not samples.is_table:
            shortest, longest = samples.lengths.min(), samples.lengths.max()
            shape = f"{counted(longest, 'step')} of {shape}"
            shape = f"{shortest:,} to {shape}" if shortest < longest else shape
        if self.answer == "each":
            shape += ", each with a target"
        sizes = self._sizes(lambda split: len(split.samples))
        return f"{type(self).__name__}({sizes} samples; {shape})"


def _is_x_and_y(given: Any) -> bool:
    return isinstance(given, tuple | list) and len(given) == 2 and not isinstance(given[0], tuple)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
