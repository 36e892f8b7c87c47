"""Figures, on matplotlib. Each takes `ax=` and returns the axes."""

from evospike.analysis.plots.archives import archive
from evospike.analysis.plots.brains import membrane, raster, wiring
from evospike.analysis.plots.curves import study_curves
from evospike.analysis.plots.replay import replay
from evospike.analysis.plots.standings import cross_play, front, ratings, relations
from evospike.runs.curve import fitness

__all__ = [
    "archive",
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
