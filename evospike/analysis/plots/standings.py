"""How genomes compare at the end of a run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evospike.evaluators.schedules.contest import Contest
from evospike.runs.curve import positions
from evospike.runs.run import Run
from evospike.support.canvas import (
    BLUE,
    GREY,
    VERMILION,
    Axes,
    canvas,
    finite,
    legend_above,
    literal,
    mark_infinite,
)
from evospike.support.checks import number

_HOLDER = "title holder, oldest first"


def front(run: Run, labels: Sequence[str] | None = None, *, ax: "Axes | None" = None) -> Axes:
    """Draws the Pareto front: the first objective against the second, and any third as a colour.

    Args:
        run: A run with two or three objectives.
        labels: The objectives' names.
        ax: The matplotlib axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        ValueError: If the run has another number of objectives, or `labels` does not name each.
    """
    count = len(run.signs)
    if count not in (2, 3):
        raise ValueError(f"a front is drawn for 2 or 3 objectives, but the run has {count}")
    labels = [f"objective {n + 1}" for n in range(count)] if labels is None else labels
    if isinstance(labels, str) or len(labels) != count:
        raise ValueError(f"labels must name {count} objectives, not {labels!r}")
    names = [
        f"{name} ({'higher' if sign > 0 else 'lower'} is better)"
        for name, sign in zip(labels, run.signs, strict=True)
    ]
    values = np.array([genome.fitness.values for genome in run.front]).reshape(-1, count).T
    ax = canvas(ax, names[1], names[0])
    if count == 2:
        ax.step(values[1], values[0], "o-", where="pre", color=BLUE)
    else:
        points = ax.scatter(values[1], values[0], c=values[2], cmap="cividis")
        ax.figure.colorbar(points, ax=ax, label=literal(names[2]))
        if (uncoloured := np.isinf(values[2])).any():
            ax.plot(*values[1::-1, uncoloured], "x", color=GREY, label="infinite in colour")
    mark_infinite(ax, values[1], values[0], GREY, "at")
    legend_above(ax)
    return ax


def cross_play(run: Run, *, ax: "Axes | None" = None) -> Axes:
    """Draws each title holder's mean score against each other one. Infinite ones are crossed out.

    Args:
        run: A run under `Competitive` or `TeamVsTeam`.
        ax: The matplotlib axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        ValueError: For any other run, or one that has not been validated yet.
    """
    scores = _contest(run).cross_play
    ax = canvas(ax, "opponent, oldest first", _HOLDER, height=4.6)
    own = scores.diagonal()[np.isfinite(scores.diagonal())]
    middle = own.mean() if len(own) else 0
    reach = np.nanmax(np.abs(finite(scores) - middle), initial=0) or 1
    image = ax.imshow(scores, cmap="RdBu", vmin=middle - reach, vmax=middle + reach)
    ax.figure.colorbar(image, ax=ax, label="the holder's mean score")
    if np.isinf(scores).any():
        ax.plot(*np.nonzero(np.isinf(scores).T), "x", color=GREY, label="infinite")
    legend_above(ax)
    ax.locator_params(integer=True)
    return ax


def ratings(run: Run, *, ax: "Axes | None" = None) -> Axes:
    """Draws the champions' rating at every check, and that of the title holder.

    When the champions get worse, their curve falls while the holder's stays.

    Args:
        run: A run under `Competitive` or `TeamVsTeam`.
        ax: The matplotlib axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        ValueError: For any other run, or one that has not been validated yet.
    """
    _contest(run)
    places, values = positions(run, "generation"), run.column("validation")
    ax, checked = canvas(ax, "generation", "rating"), np.isfinite(values)
    dots = "o-" if checked.sum() < 60 else "-"
    ax.plot(places[checked], values[checked], dots, color=BLUE, ms=4, label="champions")
    held = finite(run.best_so_far())
    ax.step(places, held, "--", where="post", color=VERMILION, label="title holder")
    mark_infinite(ax, places, values, GREY, "at")
    legend_above(ax)
    ax.locator_params(axis="x", integer=True)
    return ax


def relations(scores: Mapping[Any, Any], metric: str = "mrr", *, ax: "Axes | None" = None) -> Axes:
    """Draws a bar for each relation's score, and a line at their mean.

    Args:
        scores: `{metric: {relation: score}}`, as `PerEtypeLPEvaluator` gives them.
        metric: Which of the metrics to draw.
        ax: The matplotlib axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        ValueError: If `scores` has no scores by relation for that metric.
    """
    if not isinstance(scores.get(metric), Mapping):
        raise ValueError(f"there are no scores by relation for {metric!r}, only {list(scores)}")
    ranked = sorted(
        ((number(v, metric), key) for key, v in scores[metric].items()), key=lambda pair: pair[0]
    )
    names = [
        literal(" ".join(map(str, key)) if isinstance(key, tuple) else key) for _, key in ranked
    ]
    values = [value for value, _ in ranked]
    ax = canvas(ax, metric, "relation", height=max(2.4, 0.8 + 0.17 * len(names)))
    ax.barh(range(len(names)), values, color=BLUE)
    ax.set_yticks(range(len(names)), names, fontsize=8)
    ax.axvline(float(np.mean(values)), color=GREY, linestyle="--", label="mean over relations")
    ax.margins(y=0.01)
    legend_above(ax)
    return ax


def _contest(run: Run) -> Contest:
    if not isinstance(run.schedule, Contest) or not run.schedule.holders:
        raise ValueError(
            f"this needs a validated run under Competitive or TeamVsTeam, not {run.schedule!r}"
        )
    return run.schedule
