"""The directions among the inputs along which a search varies their weights, and how much."""

from typing import NamedTuple

import numpy as np

from evospike.model.guidance import Guidance
from evospike.model.network import Network
from evospike.support.checks import Array, Floats
from evospike.tasks.data import ridge
from evospike.tasks.data.preview import Preview

_FEWEST_FOR_AXES, _MOST_AXES, _MOST_FOR_COVARIANCE = 8, 256, 1024
_WHITENING, _FLOOR = 0.4, 0.01
_NO_VARIANCE = 1e-4  # As a share of the mean. Rounding alone leaves less.
_MANY_INPUTS = 200  # Among more, axes with less than the mean variance are mostly noise.
# Trust in a trend rises between these shares of the variance that it explains. In a series, a
# weaker trend leads the search away from the shapes that tell more.
_TRUST_IN_TABLES, _TRUST_IN_SERIES = (0, 0.1), (0.7, 0.85)
_DOUBT_IN_CURVES = (0.15, 0.3)  # Of `ridge.curvature`: a trend would lead away from the curves.
_WIDE_TABLE = 64  # Among fewer inputs, random directions soon find the trend.


def principal_axes(heard: Floats, is_whole_table: bool) -> tuple[Floats | None, Floats | None]:
    """The inputs' principal axes, with gains that keep the strongest from drowning the rest."""
    inputs = heard.shape[1]
    if inputs < _FEWEST_FOR_AXES or not heard.any():
        return None, None
    heard = heard / np.float32(abs(heard).max())
    if inputs <= _MOST_FOR_COVARIANCE:
        variances, axes = np.linalg.eigh((heard.T @ heard).astype(np.float64))
        variances, axes = variances[::-1].clip(0), axes.T[::-1]
    else:
        rows = heard[:: -(-len(heard) // (2 * _MOST_AXES))]
        _, deviations, axes = np.linalg.svd(rows, full_matrices=False)
        variances = np.append(deviations**2, np.zeros(inputs - len(deviations)))
    variances, kept = variances / variances.mean(), min(len(axes), _MOST_AXES)
    gains = (variances + _FLOOR) ** (-_WHITENING / 2)
    if inputs > _MANY_INPUTS:
        gains *= np.sqrt((variances + _FLOOR) / (variances + 1))
    if is_whole_table and len(heard) < min(inputs, 2 * _MOST_AXES):
        # Weights along an axis that no sample has cannot be learnt, and would only add noise.
        kept = int((variances > _NO_VARIANCE).sum()) + 1
        axes, gains[kept - 1] = np.pad(axes[: kept - 1], ((0, 1), (0, 0))), 0
    gains[kept:] = gains[kept - 1]
    gains /= np.sqrt(np.mean(gains**2 * variances))
    return np.array(axes[:kept], np.float32, order="C"), gains[:kept].astype(np.float32)


class Trend(NamedTuple):
    """The directions among the inputs along which a linear model finds the targets to change.

    Few samples of many inputs cannot tell a search which of its random directions are noise.

    Attributes:
        directions: (outputs, inputs). Together they give currents of the inputs' own size.
        trust: From 0 to 1.
    """

    directions: Array
    trust: float

    @classmethod
    def measured(
        cls, plain: Guidance, network: Network, preview: Preview, heard: Floats
    ) -> "Trend":
        """By ridge regression that expects weights as `plain` would draw them."""
        if plain.axes is None or network.links[0].patches or not preview.suits_ridge(network):
            return cls(np.empty(0), 0)
        means, targets = preview.means(network), preview.targets[preview.rows]
        weights, explained = ridge.linear_model(plain.reshaped(means), targets)
        directions = plain.reshaped(weights)
        if not (currents := np.square(heard @ directions.T).sum(axis=1).mean()):
            return cls(np.empty(0), 0)
        is_table = len(preview.x) == 1
        trust = np.interp(explained, _TRUST_IN_TABLES if is_table else _TRUST_IN_SERIES, (0, 1))
        if is_table:
            widths = np.log([_FEWEST_FOR_AXES, _WIDE_TABLE])
            trust *= np.interp(np.log(heard.shape[1]), widths, (0, 1))
            trust *= np.interp(ridge.curvature(means, targets), _DOUBT_IN_CURVES, (1, 0))
        size = np.square(heard, dtype=np.float64).mean()
        return cls(directions * np.sqrt(size / currents), float(trust))

    def favoured(self, plain: Guidance, share: float) -> Guidance:
        """With axes that give the trend this share of the currents' variance, if it is trusted."""
        share *= self.trust
        if not share or plain.axes is None or plain.gains is None:
            return plain
        basis = np.linalg.qr(np.vstack([plain.axes, self.directions]).T)[0].T
        usual, along = plain.reshaped(basis), basis @ self.directions.T
        covariance = (1 - share) * usual @ usual.T + share * basis.shape[1] * along @ along.T
        variances, turns = np.linalg.eigh(covariance)
        # An empty axis carries the gain for all directions that the others leave out.
        axes = np.pad(turns.T @ basis, ((0, 1), (0, 0)))
        gains = np.sqrt(np.append(variances.clip(0), (1 - share) * plain.gains[-1] ** 2))
        return plain._replace(axes=axes.astype(np.float32), gains=gains.astype(np.float32))
