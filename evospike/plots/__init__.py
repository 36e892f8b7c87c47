"""Figures, on matplotlib. Each takes `ax=` and returns the axes."""

from evospike.plots.brains import membrane, raster, wiring
from evospike.plots.curves import fitness, study_curves
from evospike.plots.replay import replay
from evospike.plots.standings import cross_play, front, ratings, relations

__all__ = [
    "cross_play",
    "fitness",
    "front",
    "membrane",
    "raster",
    "ratings",
    "relations",
    "replay",
    "study_curves",
    "wiring",
]
