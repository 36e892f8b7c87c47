"""Predict numbers."""

from typing import Any

import numpy as np

from evospike.checks import Array, Floats, as_array
from evospike.network import Network
from evospike.tasks.data.dataset import Dataset
from evospike.tasks.data.samples import read_samples
from evospike.tasks.task import Phase

_DEVIATIONS = 3  # How far from the targets' mean a spike rate of 0 or 1 lies.


class Regression(Dataset):
    """One output for each column of `y`. See `Dataset` for the arguments.

    The reward is 1 minus the squared error over the training targets' variance: like R², it is 1
    for a perfect fit and about 0 for predicting the mean.
    """

    def _learn_targets(self, y: Any) -> Array:
        values, self._columns = _values(y), list(getattr(y, "columns", []))
        self._shape, self.outputs = values.shape[1:], values[0].size
        return self._read_targets(values)

    def _read_targets(self, y: Any) -> Array:
        if self._columns and hasattr(y, "columns"):
            y = y[self._columns]
        values = _values(y)
        if values[0].size != self.outputs:
            raise ValueError(f"y has {values[0].size} columns here, but {self.outputs} in training")
        return values.reshape(len(values), -1)

    def _describe_targets(self, targets: Array) -> dict[str, Any]:
        if (constant := np.ptp(targets, axis=0) == 0).any():
            raise ValueError(
                f"column {constant.argmax()} of y is constant, so there is nothing to learn"
            )
        moments = [targets.mean(axis=0).tolist(), targets.std(axis=0).tolist()]
        return {"target_moments": moments, "target_shape": self._shape}

    def _rewards(self, outputs: Floats, targets: Array, network: Network, phase: Phase) -> Array:
        errors = (self._in_units(outputs, network) - targets) / self._interface["target_moments"][1]
        return 1 - np.einsum("gso,gso->gs", errors, errors) / self.outputs

    def _decode(self, outputs: Floats, network: Network) -> Array:
        return self._in_units(outputs, network).reshape(
            -1, *self.interface_of(network)["target_shape"]
        )

    def _in_units(self, outputs: Floats, network: Network) -> Array:
        mean, deviation = np.array(self.interface_of(network)["target_moments"])
        if network.readout == "spikes":
            outputs = (2 * outputs - 1) * _DEVIATIONS
        return mean + deviation * outputs


def _values(y: Any) -> Array:
    """(samples,) or (samples, targets), in float64 so that a large mean hides no detail."""
    array = as_array(y, "y")
    if array.ndim not in (1, 2):
        raise ValueError(f"y must have shape (samples,) or (samples, targets), not {array.shape}")
    table = y.to_frame() if hasattr(y, "to_frame") else y
    read_samples(
        table if hasattr(table, "columns") else array[:, None] if array.ndim == 1 else array, "y"
    )
    return array.astype(np.float64)
