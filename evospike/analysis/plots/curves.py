"""A study's scores over the generations or the steps."""

from itertools import chain

import numpy as np

from evospike.analysis.studies import Study
from evospike.runs.curve import POINTS, Along, positions, validation_label
from evospike.runs.run import Run
from evospike.support.canvas import Axes, canvas, finite, literal, style
from evospike.support.checks import Array, number, one_of
from evospike.support.intervals import mean_interval


def study_curves(
    study: Study,
    task: str | None = None,
    *,
    x: Along = "generation",
    column: str | None = None,
    confidence: float = 0.95,
    ax: "Axes | None" = None,
) -> Axes:
    """Draws each condition's best validation score so far, as the mean over seeds with a band.

    A run that has stopped keeps its last score. While only some seeds have a finite score, their
    mean is drawn as faint dots.

    Args:
        study: What `study` or `load` gave.
        task: The name of the task to draw, if the study has several.
        x: What the horizontal axis counts: each `"generation"`, or the history's `"steps"`.
        column: A column of the history to draw instead, such as `"diversity"` or a hook's key.
            Where it is NaN, a run keeps its last value.
        confidence: The confidence level of the bootstrap band.
        ax: The matplotlib axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        ValueError: If the task or the column is unknown, or `task` is needed.
    """
    tasks = list(dict.fromkeys(name for _, name, _ in study.runs))
    task = tasks[0] if task is None and len(tasks) == 1 else task
    one_of(task, "task", tasks)
    confidence, groups = number(confidence, "confidence", 0, 1), dict[str, list[Run]]()
    if column is not None:  # Only some conditions may have it, as with a hook's key.
        columns = (run.columns for (_, name, _), run in study.runs.items() if name == task)
        one_of(column, "a column of the history", dict.fromkeys(chain(*columns)))
    for (condition, name, _), run in study.runs.items():
        if name == task and column in (None, *run.columns):
            groups.setdefault(condition, []).append(run)
    first = next(iter(groups.values()))[0]
    ax, lines, names = canvas(ax, x, column or f"best {validation_label(first)}"), [], []
    for index, (condition, runs) in enumerate(groups.items()):
        places = [positions(run, x) for run in runs]
        ends = max(own[0] for own in places), max(own[-1] for own in places)
        grid = np.unique(np.linspace(*ends, POINTS).astype(np.int64))
        reached = (own.searchsorted(grid, side="right") - 1 for own in places)
        curves = np.array(
            [_curve(run, column)[rows] for run, rows in zip(runs, reached, strict=True)]
        )
        known = np.isfinite(curves).all(axis=0)
        band = np.where(known, mean_interval(np.nan_to_num(curves), confidence), np.nan)
        ax.fill_between(grid, *band, color=style(index)["color"], alpha=0.2, lw=0)
        lines += ax.plot(
            grid, curves.mean(axis=0), marker="o", markevery=[-1], ms=4, **style(index)
        )
        counts = np.isfinite(curves).sum(axis=0)
        if (some := ~known & (counts > 0)).any():
            means = np.nanmean(curves[:, some], axis=0)
            ax.plot(grid[some], means, ".", color=style(index)["color"], alpha=0.4, ms=3)
        note = "" if known[-1] else f" (finite in {counts[-1]} of {len(runs)} seeds)"
        names.append(literal(condition) + note)
    ax.legend(lines, names, title=f"mean and {confidence:.0%} band")
    ax.set_title(literal(task))
    return ax


def _curve(run: Run, column: str | None) -> Array:
    if column is None:
        return finite(run.best_so_far())
    values = run.column(column)
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))
    return finite(values[latest])
