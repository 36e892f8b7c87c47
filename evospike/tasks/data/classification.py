"""Predict a label, or several."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from evospike.genomes.genome import Genome
from evospike.model.network import Network
from evospike.support.checks import Array, Floats, number, read_only
from evospike.support.defaults import notes_defaults
from evospike.tasks.data import labels, series
from evospike.tasks.data.answers import Interface
from evospike.tasks.data.dataset import Dataset, MiniBatch
from evospike.tasks.data.estimates import share_interval
from evospike.tasks.data.label_sets import Form, in_form, read_label_sets
from evospike.tasks.softmax import log_probabilities

_LOGIT_GAIN = {"membrane": 4.0, "spikes": 8.0}
UNDECIDED = {"membrane": 0.0, "spikes": 0.5}  # Above this output, one of several labels is on.


class Classification(Dataset):
    """The task of labelling samples. A brain has an output for each class, and the highest wins.

    In validation and tests the reward is the accuracy, where a tie counts as wrong. Accuracy moves
    in jumps, so in training it is the log-probability of the right class instead.

    Where samples have several labels, each output decides on its own label, and the rewards are the
    means over the labels.

    Args:
        x: The samples: a table (samples, features), sequences (samples, steps, features), or any
            other form that `Dataset` takes.
        y: A label or a one-hot row for each sample. For several labels a sample, a matrix or frame
            of 0 and 1, or a set or list for each.
        class_weight: `"balanced"`, under which every class counts as much as any other, or a weight
            for some labels, where the rest have 1. It weighs the rewards of all phases.
        **options: `answer`, `encoder`, `steps`, `excerpt`, `batch_size`, `validation`, `test` and
            `seed`, which `Dataset` describes.

    Attributes:
        classes: The labels, in the order of the outputs.
        is_multi_label: Whether samples have any number of labels.

    Raises:
        ValueError: For fewer than two classes, labels that look like measurements, and all that
            `Dataset` refuses.
    """

    _PERFECT_REWARD = 0.0

    class_weight: str | dict[Any, float] | None

    @notes_defaults
    def __init__(
        self,
        x: Any,
        y: Any = None,
        *,
        class_weight: str | Mapping[Any, float] | None = None,
        **options: Any,
    ) -> None:
        self._fix(class_weight=_checked_weights(class_weight))
        super().__init__(x, y, **options)

    @property
    def is_multi_label(self) -> bool:
        """Whether a sample may have any number of labels."""
        return _is_multi_label(self._label_form)

    def predict_proba(self, genome: Genome, x: Any, backend: str = "kernel") -> Any:
        """Gives the probability of each class, as training rewards it.

        It takes `genome`, `x` and `backend` as `predict` does.

        Returns:
            An array of shape (samples, classes), in the order of `classes`; for `answer="each"`,
            (steps, classes) for each sample. A row adds up to 1, unless samples have several
            labels.
        """
        return self._predict(genome, x, backend, probabilities)

    def verdicts(self, genome: Genome, cases: MiniBatch, backend: str = "kernel") -> list[Array]:
        """Says where `genome` is right on some `cases`, when `backend` simulates it.

        Returns:
            An array for each case, with a flag for each of its scored steps and labels.
        """
        outputs, targets, counts = self._scored_answers(genome, cases, backend)
        return np.split(self._are_right(outputs, targets, genome.network)[0], counts.cumsum()[:-1])

    def labels_of(self, targets: Array) -> Any:
        """Gives the labels that a split's `targets` stand for, in the form that `y` had."""
        return _labelled(targets, self.classes, self._label_form)

    def _learn_targets(self, y: Any) -> Array:
        scored, _ = self._without_gaps(y)
        self._label_form: Form = "label"
        if sets := read_label_sets(scored):
            self._label_form, self.classes = sets.form, read_only(sets.classes)
        else:
            given = labels.read_labels(scored)
            self.classes = read_only(labels.distinct(given))
            is_measure = given.dtype.kind == "f" and (given % 1).any()
            if len(self.classes) > max(10, len(given) * (0.5 if is_measure else 0.99)):
                raise ValueError(
                    f"y has {len(self.classes)} different values in {len(given)}; use Regression"
                )
        self.outputs = len(self.classes)
        if self.outputs < 2 - self.is_multi_label:
            raise ValueError(f"y needs at least two classes, but has only {self.classes.tolist()}")
        return self._read_targets(y)

    def _read_targets(self, y: Any) -> Array:
        scored, is_scored = self._without_gaps(y)
        if sets := read_label_sets(scored, self._label_form):
            if not sets.is_named and len(sets.classes) != self.outputs:
                raise ValueError(f"y has {len(sets.classes)} columns, for {self.outputs} classes")
            columns = labels.numbers_of(sets.classes, self.classes) if sets.is_named else ...
            targets = np.zeros((len(sets.matrix), self.outputs), np.int8)
            targets[:, columns] = sets.matrix
            if not self.is_multi_label:
                if (targets.sum(axis=1) != 1).any():
                    raise ValueError("each training sample has one label, but some here do not")
                targets = targets.argmax(axis=1)
        elif self.is_multi_label:
            raise ValueError("the training samples have several labels, so give y in their form")
        else:
            targets = labels.numbers_of(labels.read_labels(scored), self.classes)
        if is_scored is None:
            return targets
        filled = np.full((len(is_scored), *targets.shape[1:]), series.NO_LABEL, targets.dtype)
        filled[is_scored] = targets
        return filled

    def _without_gaps(self, y: Any) -> tuple[Any, Array | None]:
        """Only a step may go without a label."""
        return labels.without_gaps(y) if self.answer == "each" else (y, None)

    def _strata(self, targets: Array) -> Array:
        if self.answer == "each":
            return super()._strata(targets)
        if not self.is_multi_label:
            return targets
        rarest = (targets / np.maximum(targets.sum(axis=0), 1)).argmax(axis=1)
        return np.where(targets.any(axis=1), rarest, self.outputs)

    def _describe_targets(self) -> dict[str, Any]:
        self._weights = {
            phase: self._class_weights(series.scored_targets(split.targets))
            for phase, split in self.splits.items()
            if self.class_weight
        }
        return {
            "labels": labels.to_json(self.classes),
            "label_type": self.classes.dtype.str,
            "label_form": self._label_form,
        }

    def _class_weights(self, targets: Array) -> Array:
        """Scaled to a mean of 1 over these targets. Of several labels: off and on for each."""
        counts = self._counts(targets)
        if isinstance(self.class_weight, dict):
            weights = np.ones(len(counts))
            named = labels.read_labels(list(self.class_weight))
            places = labels.numbers_of(named, self.classes, "in class_weight")
            places = 2 * places + 1 if self.is_multi_label else places
            weights[places] = list(self.class_weight.values())
        else:
            weights = 1 / np.maximum(counts, 1)
        return weights * (counts.sum() / (weights * counts).sum())

    def _counts(self, targets: Array) -> Array:
        outcomes = self.outputs * (2 if self.is_multi_label else 1)
        return np.bincount(self._outcomes(targets).ravel(), minlength=outcomes)

    def _outcomes(self, targets: Array) -> Array:
        """Each target's place among the weights."""
        return targets + 2 * np.arange(self.outputs) if self.is_multi_label else targets

    def _weights_of(self, targets: Array, cases: MiniBatch) -> Any:
        if not self._weights:
            return 1
        weights = self._weights[cases.phase][self._outcomes(targets)]
        return weights.astype(np.float32) if cases.is_for_learning else weights

    def _rewards(
        self, outputs: Floats, targets: Array, cases: MiniBatch, network: Network
    ) -> Array:
        interface = self.interface_of(network)
        theirs, ours = interface["labels"], self._interface["labels"]
        if theirs != ours:
            raise ValueError(f"the genome's labels are {theirs}, but the task's are {ours}")
        if has_label_sets(interface) != self.is_multi_label:
            raise ValueError("either the genome or the task gives several labels, but not both")
        weights = self._weights_of(targets, cases)
        if not cases.is_for_learning:
            rewards = self._are_right(outputs, targets, network) * weights
            return rewards.mean(axis=2) if self.is_multi_label else rewards
        if self.is_multi_label:
            return (_log_sigmoid(_margins(outputs, targets, network)) * weights).mean(axis=2)
        rewards = log_probabilities(outputs, targets, _LOGIT_GAIN[network.readout])
        return rewards * weights if self._weights else rewards

    def _losses(self, outputs: Any, targets: Array, cases: MiniBatch, network: Network) -> Any:
        weights = outputs.new_tensor(self._weights_of(targets, cases))
        if self.is_multi_label:
            margins = _margins(outputs, outputs.new_tensor(targets), network)
            return ((-margins).logaddexp(margins.new_zeros(())) * weights).mean(1)
        return -_logits(outputs, network).log_softmax(1)[np.arange(len(targets)), targets] * weights

    def _are_right(self, outputs: Floats, targets: Array, network: Network) -> Array:
        if self.is_multi_label:
            return _margins(outputs, targets, network) > 0
        right = np.take_along_axis(outputs, targets[None, :, None], axis=2)
        return np.count_nonzero(outputs >= right, axis=2) == 1

    def _measure(
        self, rewards: Array, targets: Array, cases: MiniBatch
    ) -> tuple[str, tuple[float, float]]:
        # Uneven weights leave a few samples with most of the say.
        count = len(rewards) / float(np.mean(np.square(self._weights_of(targets, cases))))
        kind = "balanced " if self.class_weight == "balanced" else "weighted " * bool(self._weights)
        return f"{kind}accuracy", share_interval(float(rewards.mean()), count)

    def _trivial(self, targets: Array) -> tuple[str, Array]:
        totals = self._counts(targets) * self._weights.get("training", 1)
        if self.is_multi_label:
            return "each label's commonest value", np.where(totals[1::2] > totals[::2], 1, -1)
        answer = "a single class" if self._weights else "the commonest class"
        return answer, np.arange(self.outputs) == totals.argmax()

    def _decode(self, outputs: Floats, network: Network, interface: Interface) -> Any:
        return chosen_labels(outputs, network, interface, self.classes)


def chosen_labels(outputs: Floats, network: Network, interface: Interface, known: Array) -> Any:
    """For outputs (samples, outputs). Labels that JSON cannot hold come back from `known`."""
    classes = labels.from_json(interface["labels"], interface["label_type"], known)
    chosen = _logits(outputs, network) > 0 if has_label_sets(interface) else outputs.argmax(axis=1)
    return _labelled(chosen, classes, _form_in(interface))


def probabilities(outputs: Floats, network: Network, interface: Interface) -> Array:
    """Of each class, for outputs (samples, outputs)."""
    from scipy.special import expit, softmax

    logits = _logits(outputs.astype(np.float64), network)
    return expit(logits) if has_label_sets(interface) else softmax(logits, axis=1)


def has_label_sets(interface: Interface) -> bool:
    """Whether a genome gives each sample any number of labels."""
    return _is_multi_label(_form_in(interface))


def _checked_weights(given: Any) -> str | dict[Any, float] | None:
    if hasattr(given, "items"):
        return {
            label: number(weight, f"the class_weight of {label!r}", 1e-9, 1e9)
            for label, weight in given.items()
        }
    if given is None or (isinstance(given, str) and given == "balanced"):
        return given
    raise TypeError(f'class_weight must be "balanced" or a dict by label, not {given!r:.80}')


def _form_in(interface: Interface) -> Form:
    return interface.get("label_form", "label")


def _is_multi_label(form: Form) -> bool:
    return form not in ("label", "one-hot")


def _labelled(targets: Array, classes: Array, form: Form) -> Any:
    if form == "label":
        return classes[targets]
    flags = targets[:, None] == np.arange(len(classes)) if form == "one-hot" else targets > 0
    return in_form(flags, classes, form)


def _logits(outputs: Any, network: Network) -> Any:
    return (outputs - UNDECIDED[network.readout]) * _LOGIT_GAIN[network.readout]


def _margins(outputs: Any, targets: Any, network: Network) -> Any:
    """For several labels: how far each logit lies on the right side of zero."""
    return _logits(outputs, network) * (2 * targets - 1)


def _log_sigmoid(logits: Floats) -> Floats:
    """Several times as fast as `logaddexp`, which NumPy does not vectorise."""
    return np.minimum(logits, 0) - np.log(1 + np.exp(-abs(logits)))
