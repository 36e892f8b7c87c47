"""Predict numbers."""

from typing import Any

import numpy as np

from evospike.model.network import Network
from evospike.support.checks import Array, Floats, as_array
from evospike.tasks.data.dataset import Dataset, MiniBatch
from evospike.tasks.data.ranges import usual_range
from evospike.tasks.data.reading import TIMES, read_samples
from evospike.tasks.data.samples import column_order
from evospike.tasks.tables import columns_of

_DEVIATIONS = 3  # How far from the targets' mean a spike rate of 0 or 1 lies.
_WORST_LOSS = 100**2  # Only an outlier among the inputs puts an answer 100 deviations off.


class Regression(Dataset):
    """One output for each column of `y`. See `Dataset` for the arguments.

    The reward is 1 minus the squared error over the training targets' variance: like R², it is 1
    for a perfect fit and about 0 for predicting the mean. One wild sample would outweigh all
    others, so outside the test an outlier in `y` counts as the nearest usual value, and no error
    counts as more than 100 standard deviations.
    """

    def _learn_targets(self, y: Any) -> Array:
        values, self._columns, self._shape = _read(y)
        self.outputs = values.shape[1]
        return values

    def _read_targets(self, y: Any) -> Array:
        values, columns, _ = _read(y)
        if self._columns and columns and columns != self._columns:
            values = values[:, column_order(columns, self._columns, "y")]
        if values.shape[1] != self.outputs:
            raise ValueError(
                f"y has {values.shape[1]} columns here, but {self.outputs} in training"
            )
        return values

    def _describe_targets(self) -> dict[str, Any]:
        seen = np.concatenate([s.targets for phase, s in self.splits.items() if phase != "test"])
        with np.errstate(over="ignore"):
            self._usual = usual_range(seen, seen, 0.99, 8 if self.version > 1 else np.inf)
            targets = self.splits["training"].targets.clip(*self._usual)
            mean, deviation = targets.mean(axis=0), targets.std(axis=0)
        if (constant := np.ptp(targets, axis=0) == 0).any():
            raise ValueError(
                f"column {constant.argmax()} of y is constant, so there is nothing to learn"
            )
        if not (np.isfinite(deviation) & (deviation > 0)).all():
            raise ValueError("the squares of y are beyond float64; give y in other units")
        return {"target_moments": [mean.tolist(), deviation.tolist()], "target_shape": self._shape}

    def _rewards(self, outputs: Floats, cases: MiniBatch, network: Network) -> Array:
        is_robust = cases.phase != "test" and self.version > 1
        targets = cases.targets.clip(*self._usual) if is_robust else cases.targets
        errors = (self._in_units(outputs, network) - targets) / self._interface["target_moments"][1]
        losses = np.einsum("gso,gso->gs", errors, errors) / self.outputs
        return 1 - (np.minimum(losses, _WORST_LOSS) if is_robust else losses)

    def _decode(self, outputs: Floats, network: Network) -> Array:
        return self._in_units(outputs, network).reshape(
            -1, *self.interface_of(network)["target_shape"]
        )

    def _in_units(self, outputs: Floats, network: Network) -> Array:
        mean, deviation = np.array(self.interface_of(network)["target_moments"])
        if network.readout == "spikes":
            outputs = (2 * outputs - 1) * _DEVIATIONS
        return mean + deviation * outputs


def _read(y: Any) -> tuple[Array, list[str] | None, tuple[int, ...]]:
    """The targets as (samples, targets) in float64, their names, and the shape of one."""
    columns = columns_of(y)
    parts = [as_array(part, "y") for part in ([c for _, c in columns] if columns else [y])]
    if not columns and parts[0].ndim not in (1, 2):
        raise ValueError(
            f"y must have shape (samples,) or (samples, targets), not {parts[0].shape}"
        )
    if any(isinstance(first, TIMES) for part in parts for first in part.flat[:1]):
        raise TypeError("y holds times, but answers are numbers; give y in seconds or days")
    table = read_samples(y if columns else parts[0], "y", row_size=1)
    values = table.store.real.astype(np.float64, order="C")
    if (abs(table.store.imag).max(axis=0) > 1e-3 * np.ptp(values, axis=0)).any():
        raise ValueError(
            "y varies too little at its size for answers in float64; subtract its mean"
        )
    return values, table.columns, values.shape[1:] if columns else parts[0].shape[1:]
