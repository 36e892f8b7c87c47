"""What a search for diversity has found."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from evospike.runs.run import Run
from evospike.search.diversity.archive import Archive
from evospike.support.canvas import BLUE, Axes, canvas
from evospike.support.checks import whole


def archive(
    run: Run | Archive,
    labels: Sequence[str] | None = None,
    *,
    measures: Sequence[int] | None = None,
    ax: "Axes | None" = None,
) -> Axes:
    """Draws the elites' scores over two measures, as a heat map of a grid or else as points.

    Where elites differ only in further measures, the best is shown. A single measure is drawn
    against the score.

    Args:
        run: A run of `MAPElites` or `NoveltySearch`, or its archive.
        labels: The names of the measures that are drawn.
        measures: Which one or two are drawn, counted from 1. By default, the first two.
        ax: The matplotlib axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        ValueError: If the run has no archive, or `labels` or `measures` do not fit it.
    """
    elites = run.archive if isinstance(run, Run) else run
    if not isinstance(elites, Archive):
        raise ValueError(f"this needs a run of MAPElites or NoveltySearch, not {run!r}")
    count = elites.measures.shape[1]
    numbers = range(1, min(count, 2) + 1) if measures is None else np.ravel(measures).tolist()
    axes = [whole(number, "a measure's number", maximum=count) - 1 for number in numbers]
    if len(axes) not in (1, 2):
        raise ValueError(f"measures must number one or two, not {measures!r}")
    labels = [labels] if isinstance(labels, str) else labels or [f"measure {n}" for n in numbers]
    if len(labels) != len(axes):
        raise ValueError(f"labels must name {len(axes)} measures, not {labels!r}")
    name = "score" if elites.sign > 0 else "score (lower is better)"
    scores, points = elites.scores[::-1], elites.measures[::-1, axes].T  # The best come on top.
    if len(axes) == 1:
        ax = canvas(ax, labels[0], name)
        ax.plot(points[0], scores, ".", color=BLUE)
        return ax
    ax, is_loss = canvas(ax, labels[0], labels[1], height=4.8), elites.sign < 0
    colours: dict[str, Any] = {"cmap": "viridis_r" if is_loss else "viridis"}
    if len(known := scores[np.isfinite(scores)]):  # A few disasters must not use up the colours.
        colours["vmax" if is_loss else "vmin"] = np.percentile(known, 98 if is_loss else 2)
    bar = partial(ax.figure.colorbar, ax=ax, label=name, extend="max" if is_loss else "min")
    if elites.ranges and elites.cells:
        grid = np.full([elites.cells[n] for n in axes], np.nan)
        np.fmax.at(grid, tuple(elites.places[::-1, axes].T), elites.sign * scores)
        edges = (np.linspace(*elites.ranges[n], elites.cells[n] + 1) for n in axes)
        bar(ax.pcolormesh(*edges, elites.sign * grid.T, rasterized=True, **colours))
    else:
        bar(ax.scatter(points[0], points[1], c=scores, s=14, **colours))
    return ax
