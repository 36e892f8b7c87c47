"""A run's scores over the generations, as a figure."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np

from evospike.evaluators.schedules.contest import Contest
from evospike.runs.run import Run
from evospike.support.canvas import (
    BLUE,
    GREY,
    VERMILION,
    Axes,
    canvas,
    finite,
    literal,
    mark_infinite,
    style,
)
from evospike.support.checks import Array, one_of

POINTS = 400  # Longer curves are drawn from bins.

Along = Literal["generation", "steps"]


def positions(run: Run, x: Along) -> Array:
    """Where each generation lies on the axis `x`."""
    one_of(x, "x", get_args(Along))
    if x == "generation":
        return np.arange(1, run.generations + 1)
    steps = run.column("steps")
    if np.isnan(steps).any():
        raise ValueError('this run was stored without its steps; draw it with x="generation"')
    return steps


def fitness(
    run: Run | Mapping[Any, Run] | Sequence[Run],
    *,
    x: Along = "generation",
    column: str | None = None,
    ax: "Axes | None" = None,
) -> Axes:
    """Draws a run's training scores, its validation scores and where it stopped.

    Validation gets an axis of its own where it is in other units: a rating, a hypervolume, or
    values that never meet the training scores, as accuracy never meets a log-probability.
    Infinite scores are marked at the edge of the axes.

    Args:
        run: A run, or several in a list or in a dict by their labels. Of several, only the
            validation scores are drawn.
        x: What the horizontal axis counts: each `"generation"`, or the history's `"steps"`.
        column: Another column of the history to draw, such as `"diversity"` or a hook's key.
        ax: The matplotlib axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        TypeError: If `run` is none of those.
        ValueError: If the history has no such column, or was stored without the steps that `x` asks
            for.
    """
    if not isinstance(run, Run) or column is not None:
        return _overlay(_labelled(run), x, column or "validation", ax)
    places, validation = positions(run, x), run.column("validation")
    ax = checks = canvas(ax, x, "score")
    handles, drawn = _draw_training(ax, run, places)
    checked, label = np.isfinite(validation), validation_label(run)
    scores, high = validation[checked], finite(run.column("max"))
    is_apart = checked.any() and (high < 0).any() and not (high >= 0).any() and scores.min() > 0
    if label != "validation score" or is_apart:
        checks = ax.twinx()
        checks.set_ylabel(label, color=VERMILION)
        checks.spines["top"].set_visible(False)
        ax.set_ylabel("training score", color=BLUE)
    dots = "o-" if len(scores) < 60 else "-"
    handles += checks.plot(places[checked], scores, dots, color=VERMILION, ms=4, label=label)
    handles += mark_infinite(checks, places, validation, VERMILION, f"{label} at")
    if run.stop_reason:
        stop = f"stop: {run.stop_reason.replace('_', ' ')}"
        handles.append(ax.axvline(places[-1], color=GREY, linestyle="--", label=stop))
    checks.legend(
        handles=handles,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=4 if len(handles) <= 4 else 3,
        fontsize=8,
        frameon=False,
        columnspacing=1,
    )
    if len(drawn):  # A few hopeless genomes must not flatten the curves.
        lines, (bottom, top) = np.append(drawn, scores if checks is ax else []), ax.get_ylim()
        if margin := np.ptp(lines) / 2:
            ax.set_ylim(max(bottom, lines.min() - margin), min(top, lines.max() + margin))
    ax.locator_params(axis="x", integer=True)
    return ax


def _labelled(runs: Any) -> dict[str, Run]:
    if isinstance(runs, Run):
        return {"": runs}
    if isinstance(runs, list | tuple):
        runs = {f"run {number}": run for number, run in enumerate(runs, start=1)}
    if not (isinstance(runs, Mapping) and runs and all(isinstance(r, Run) for r in runs.values())):
        raise TypeError(f"fitness needs a run, or a dict or a list of runs, not {runs!r:.100}")
    return {literal(label): run for label, run in runs.items()}


def _overlay(runs: dict[str, Run], x: Along, column: str, ax: "Axes | None") -> Axes:
    curves = [(positions(run, x), run.column(column)) for run in runs.values()]
    labels, units = list(runs), dict.fromkeys(map(validation_label, runs.values()))
    ax, lines = canvas(ax, x, " or ".join(units) if column == "validation" else column), []
    for index, (places, values) in enumerate(curves):
        is_known, look = np.isfinite(values), style(index)
        edges = _bin_edges(int(is_known.sum()))
        points = (_bin_means(own[is_known].astype(float), edges) for own in (places, values))
        lines += ax.plot(*points, marker="o" if len(edges) < 60 else "", ms=4, **look)
        marks = mark_infinite(ax, places, values, look["color"], "at")
        labels[index] += "".join(f" (marked {mark.get_label()})" for mark in marks)
    if any(labels):
        ax.legend(lines, labels)
    ax.locator_params(axis="x", integer=True)
    return ax


def _bin_edges(count: int) -> Array:
    return np.unique(np.linspace(0, count, min(count, POINTS), endpoint=False).astype(int))


def _draw_training(ax: Axes, run: Run, places: Array) -> tuple[list[Any], Array]:
    """Gives the legend's entries, and the values on the curve, unless no mean is finite."""
    low, mean, high = (finite(run.column(name)) for name in ("min", "mean", "max"))
    edges = _bin_edges(run.generations)
    x, y = _bin_means(places.astype(float), edges), _bin_means(mean, edges)
    # Where an extreme is infinite, the band ends at the mean.
    low = np.fmin.reduceat(np.fmin(low, mean), edges)
    high = np.fmax.reduceat(np.fmax(high, mean), edges)
    band = ax.fill_between(x, low, high, color=BLUE, alpha=0.2, lw=0, label="training range")
    handles = [*ax.plot(x, y, color=BLUE, label="training mean", **_dots_where_alone(y)), band]
    if run.signs[0] > 0:
        best, worst = high, np.minimum.reduceat(run.column("min"), edges)
    else:
        best, worst = low, np.maximum.reduceat(run.column("max"), edges)
    if (bare := np.isnan(y) & ~np.isnan(best)).any():  # A stored history's mean may be infinite.
        handles += ax.plot(x[bare], best[bare], ".", color=BLUE, label="training best")
    handles += mark_infinite(ax, x, worst, BLUE, "some genomes at")
    means = y[~np.isnan(y)]
    return handles, np.append(means, best[bare]) if len(means) else means


def validation_label(run: Run) -> str:
    if run.validates_by_front:
        return "hypervolume"
    return "rating" if isinstance(run.schedule, Contest) else "validation score"


def _bin_means(values: Array, edges: Array) -> Array:
    """The mean of each bin's values that are not NaN; NaN if there are none."""
    counts = np.add.reduceat(~np.isnan(values), edges, dtype=int)
    return np.add.reduceat(np.nan_to_num(values), edges) / np.where(counts, counts, np.nan)


def _dots_where_alone(values: Array) -> dict[str, Any]:
    """A line's options that show the points which have no neighbour to be joined to."""
    gaps = np.pad(np.isnan(values), 1, constant_values=True)
    alone = gaps[:-2] & gaps[2:] & ~gaps[1:-1]
    return {"marker": ".", "markevery": alone.tolist()} if alone.any() else {}
