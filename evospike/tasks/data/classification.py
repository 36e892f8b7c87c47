"""Predict a label."""

import math
from typing import Any

import numpy as np

from evospike.checks import Array, Floats
from evospike.compiled.jit import kernel
from evospike.compiled.threads import jobs, share, thread_count
from evospike.network import Network
from evospike.tasks.data import labels
from evospike.tasks.data.dataset import Dataset
from evospike.tasks.task import Phase

_LOGIT_GAIN = {"membrane": 4.0, "spikes": 8.0}
_COST_OF_EXP = 300  # In multiply-adds.


class Classification(Dataset):
    """One output for each class; the highest wins. See `Dataset` for the arguments.

    In validation and tests the reward is the accuracy, where a tie counts as wrong. Accuracy
    moves in jumps, so in training it is the log-probability of the right class instead.

    Attributes:
        classes: The labels, in the order of the outputs.
    """

    def _learn_targets(self, y: Any) -> Array:
        given = labels.read_labels(y)
        self.classes = labels.distinct(given)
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

    def _describe_targets(self, targets: Array) -> dict[str, Any]:
        return {"labels": labels.to_json(self.classes), "label_type": self.classes.dtype.str}

    def _rewards(self, outputs: Floats, targets: Array, network: Network, phase: Phase) -> Array:
        theirs, ours = self.interface_of(network)["labels"], self._interface["labels"]
        if theirs != ours:
            raise ValueError(f"the genome's labels are {theirs}, but the task's are {ours}")
        if phase != "training":
            right = np.take_along_axis(outputs, targets[None, :, None], axis=2)
            return np.count_nonzero(outputs >= right, axis=2) == 1
        rewards, gain = np.empty(outputs.shape[:2]), _LOGIT_GAIN[network.readout]
        outputs = np.ascontiguousarray(outputs)
        share(
            lambda counter: _log_probabilities(counter, outputs, targets, gain, rewards),
            thread_count(outputs.size * _COST_OF_EXP),
        )
        return rewards

    def _decode(self, outputs: Floats, network: Network) -> Array:
        interface = self.interface_of(network)
        classes = labels.from_json(interface["labels"], interface["label_type"], self.classes)
        return classes[outputs.argmax(axis=1)]


@kernel
def _log_probabilities(
    counter: Array, outputs: Floats, targets: Array, gain: float, rewards: Array
) -> None:
    for genome in jobs(counter, len(outputs)):
        for sample in range(len(targets)):
            row, highest, total = outputs[genome, sample], np.float32(-np.inf), np.float32(0)
            for option in range(len(row)):
                highest = max(highest, row[option])
            for option in range(len(row)):
                total += np.exp(np.float32(gain) * (row[option] - highest))
            rewards[genome, sample] = gain * (row[targets[sample]] - highest) - math.log(total)
