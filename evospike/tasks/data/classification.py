"""Predict a label."""

from typing import Any

import numpy as np

from evospike.model.network import Network
from evospike.support.checks import Array, Floats, read_only
from evospike.tasks.data import labels
from evospike.tasks.data.dataset import Dataset, MiniBatch
from evospike.tasks.softmax import log_probabilities

_LOGIT_GAIN = {"membrane": 4.0, "spikes": 8.0}


class Classification(Dataset):
    """One output for each class; the highest wins. See `Dataset` for the arguments.

    In validation and tests the reward is the accuracy, where a tie counts as wrong. Accuracy
    moves in jumps, so in training it is the log-probability of the right class instead.

    Attributes:
        classes: The labels, in the order of the outputs.
    """

    def _learn_targets(self, y: Any) -> Array:
        given = labels.read_labels(y)
        self.classes = read_only(labels.distinct(given))
        self.outputs = len(self.classes)
        if self.outputs < 2:
            raise ValueError(f"y needs at least two classes, but has only {self.classes.tolist()}")
        is_measure = given.dtype.kind == "f" and (given % 1).any()
        if self.outputs > max(10, len(given) * (0.5 if is_measure else 0.99)):
            raise ValueError(
                f"y has {self.outputs} different values in {len(given)}; use Regression"
            )
        return self._read_targets(given)

    def _read_targets(self, y: Any) -> Array:
        numbers = {label: number for number, label in enumerate(self.classes.tolist())}
        given = labels.read_labels(y).tolist()
        if unknown := [label for label in given if label not in numbers]:
            raise ValueError(f"the label {unknown[0]!r} is not among the training labels")
        return np.array([numbers[label] for label in given], np.int64)

    def _strata(self, targets: Array) -> Array:
        return targets

    def _describe_targets(self) -> dict[str, Any]:
        return {"labels": labels.to_json(self.classes), "label_type": self.classes.dtype.str}

    def _rewards(self, outputs: Floats, cases: MiniBatch, network: Network) -> Array:
        theirs, ours = self.interface_of(network)["labels"], self._interface["labels"]
        if theirs != ours:
            raise ValueError(f"the genome's labels are {theirs}, but the task's are {ours}")
        targets = cases.targets
        if not cases.is_for_learning:
            right = np.take_along_axis(outputs, targets[None, :, None], axis=2)
            return np.count_nonzero(outputs >= right, axis=2) == 1
        gain, by_class = np.float32(_LOGIT_GAIN[network.readout]), outputs.transpose(0, 2, 1)

        def logits_of(some: slice) -> Floats:
            return np.multiply(by_class[some], gain, order="C")

        return log_probabilities(logits_of, len(outputs), self.outputs, targets)

    def _decode(self, outputs: Floats, network: Network) -> Array:
        interface = self.interface_of(network)
        classes = labels.from_json(interface["labels"], interface["label_type"], self.classes)
        return classes[outputs.argmax(axis=1)]
