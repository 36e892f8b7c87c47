"""Predict numbers."""

from typing import Any

import numpy as np

from evospike.model.network import Network
from evospike.support.checks import Array, Floats, as_array
from evospike.support.precision import exact
from evospike.tasks.data import series
from evospike.tasks.data.answers import Interface
from evospike.tasks.data.dataset import Dataset, MiniBatch
from evospike.tasks.data.estimates import loss_interval
from evospike.tasks.data.ranges import usual_range
from evospike.tasks.data.reading import TIMES, named_numbers, read_in_parts
from evospike.tasks.data.samples import column_order, stored
from evospike.tasks.tables import columns_of

_DEVIATIONS = 3  # How far from the targets' mean a spike rate of 0 or 1 lies.
_WORST_LOSS = 100**2  # Only an outlier among the inputs puts an answer 100 deviations off.


class Regression(Dataset):
    """The task of predicting numbers. A brain has an output for each column of `y`.

    The reward is 1 minus the squared error over the training targets' variance: like R², it is 1
    for a perfect fit and about 0 for predicting the mean. One wild sample would outweigh all
    others, so outside the test an outlier in `y` counts as the nearest usual value, and no error
    counts as more than 100 standard deviations.

    It also takes `answer`, `encoder`, `steps`, `excerpt`, `batch_size`, `validation`, `test` and
    `seed`, which `Dataset` describes.

    Args:
        x: The samples: a table (samples, features), sequences (samples, steps, features), or any
            other form that `Dataset` takes.
        y: The targets, of shape (samples,) or (samples, targets), or those of each step as
            `Dataset` describes.

    Raises:
        ValueError: For a target that is constant, and all that `Dataset` refuses.
    """

    _PERFECT_REWARD = 1.0

    def check(self, network: Network) -> None:
        super().check(network)
        is_single = self.steps == 1 if self.answer == "each" else self.answer != "mean"
        if network.readout == "spikes" and is_single:
            raise ValueError(
                f'with answer="{self.answer}", a spike readout has just two values to answer with; '
                'use readout="membrane"'
            )

    def _learn_targets(self, y: Any) -> Array:
        values, self._columns, self._shape = _read(y, self.answer == "each")
        self.outputs = values.shape[1]
        return values

    def _read_targets(self, y: Any) -> Array:
        values, columns, _ = _read(y, self.answer == "each")
        if self._columns and columns and columns != self._columns:
            values = values[:, column_order(columns, self._columns, "y")]
        if values.shape[1] != self.outputs:
            raise ValueError(
                f"y has {values.shape[1]} columns here, but {self.outputs} in training"
            )
        return values

    def _describe_targets(self) -> dict[str, Any]:
        known = {p: series.scored_targets(s.targets) for p, s in self.splits.items() if p != "test"}
        if (empty := np.isnan(known["training"]).all(axis=0)).any():
            raise ValueError(f"column {empty.argmax()} of y is NaN at every training step")
        seen = np.concatenate(list(known.values()))
        with np.errstate(over="ignore"):
            if self.answer == "each":  # A value at the median plays no part in the range.
                seen = np.where(np.isnan(seen), np.nanquantile(seen, 0.5, 0, method="lower"), seen)
            self._usual = usual_range(seen, seen, 0.99, 8 if self.version > 1 else np.inf)
            targets = known["training"].clip(*self._usual)
            mean, deviation = np.nanmean(targets, axis=0), np.nanstd(targets, axis=0)
        if (constant := np.nanmin(targets, axis=0) == np.nanmax(targets, axis=0)).any():
            raise ValueError(
                f"column {constant.argmax()} of y is constant, so there is nothing to learn"
            )
        if not (np.isfinite(deviation) & (deviation > 0)).all():
            raise ValueError("the squares of y are beyond float64; give y in other units")
        return {"target_moments": [mean.tolist(), deviation.tolist()], "target_shape": self._shape}

    def _rewards(
        self, outputs: Floats, targets: Array, cases: MiniBatch, network: Network
    ) -> Array:
        # The targets of all steps are too many for float64, and training's are never wild.
        kind: Any = np.float32 if cases.is_for_learning and self.answer == "each" else np.float64
        wanted, gains = (part.astype(kind) for part in self._as_outputs(targets, cases, network))
        errors = outputs - wanted
        errors *= gains
        errors *= errors
        losses = errors[..., 0] if self.outputs == 1 else np.einsum("gso->gs", errors)
        if self._is_robust(cases):
            np.minimum(losses, _WORST_LOSS, out=losses)
        return np.subtract(1, losses, out=losses)

    def _losses(self, outputs: Any, targets: Array, cases: MiniBatch, network: Network) -> Any:
        wanted, gains = map(outputs.new_tensor, self._as_outputs(targets, cases, network))
        return ((outputs - wanted) * gains).square().sum(1).clamp(max=_WORST_LOSS)

    def _as_outputs(
        self, targets: Array, cases: MiniBatch, network: Network
    ) -> tuple[Array, Array]:
        """The outputs that would be right, and gains for the errors, whose squares then add up."""
        zero, unit = output_units(network, self.interface_of(network))
        targets = targets.clip(*self._usual) if self._is_robust(cases) else targets
        is_given = ~np.isnan(targets)
        shares = is_given / is_given.sum(axis=1, keepdims=True)
        gains = unit / self._interface["target_moments"][1] * np.sqrt(shares)
        return np.where(is_given, (targets - zero) / unit, 0), gains

    def _is_robust(self, cases: MiniBatch) -> bool:
        return cases.phase != "test" and self.version > 1

    def _measure(
        self, rewards: Array, targets: Array, cases: MiniBatch
    ) -> tuple[str, tuple[float, float]]:
        least, most = loss_interval(1 - rewards)
        return "R²", (1 - most, 1 - least)

    def _trivial(self, targets: Array) -> tuple[str, Array]:
        return "the training targets' mean", np.zeros(self.outputs)

    def _decode(self, outputs: Floats, network: Network, interface: Interface) -> Array:
        return target_values(outputs, network, interface)


def target_values(outputs: Floats, network: Network, interface: Interface) -> Array:
    """What outputs (samples, outputs) stand for, in the units and the shape of `y`."""
    zero, unit = output_units(network, interface)
    return (zero + unit * outputs).reshape(-1, *interface["target_shape"])


def output_units(network: Network, interface: Interface) -> tuple[Array, Array]:
    """What an output of 0 stands for, and what each further 1 adds."""
    mean, deviation = np.array(interface["target_moments"])
    if network.readout == "spikes":
        return mean - _DEVIATIONS * deviation, 2 * _DEVIATIONS * deviation
    return mean, deviation


def _read(y: Any, has_gaps: bool) -> tuple[Array, list[str] | None, tuple[int, ...]]:
    """The targets as (samples, targets) in float64, their names, and the shape of one."""
    columns = columns_of(y)
    parts = [as_array(part, "y") for part in ([c for _, c in columns] if columns else [y])]
    if not columns and parts[0].ndim not in (1, 2):
        raise ValueError(
            "y must have shape (samples,) or (samples, targets), or for sequences (samples, steps) "
            f"or (samples, steps, targets), but has {parts[0].ndim + has_gaps} axes"
        )
    if any(isinstance(first, TIMES) for part in parts for first in part.flat[:1]):
        raise TypeError("y holds times, but answers are numbers; give y in seconds or days")
    if has_gaps:
        names, numbers = named_numbers(y if columns else parts[0], "y")
        numbers = exact(numbers).reshape(len(numbers), -1)
        if np.isinf(numbers).any():
            raise ValueError("y has an infinite value; NaN marks a step that is not scored")
    else:
        table = stored(read_in_parts(y if columns else parts[0], "y", row_size=1))
        names, numbers = table.columns, table.joined(slice(None))
    values = numbers.real.astype(np.float64, order="C")
    spans = np.fmax.reduce(values) - np.fmin.reduce(values)
    if (abs(numbers.imag).max(axis=0) > 1e-3 * spans).any():
        raise ValueError(
            "y varies too little at its size for answers in float64; subtract its mean"
        )
    return values, names, values.shape[1:] if columns else parts[0].shape[1:]
