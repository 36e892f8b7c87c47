"""Scores over the generations."""

from typing import TYPE_CHECKING

import numpy as np

from evospike.checks import Array, number, one_of
from evospike.intervals import mean_interval
from evospike.plots.canvas import BLUE, GREY, VERMILION, Axes, canvas, literal, style
from evospike.runs import Run
from evospike.schedules import Competitive

if TYPE_CHECKING:
    from evospike.studies import Study

_POINTS = 400  # Longer curves are drawn from bins.


def fitness(run: Run, *, ax: "Axes | None" = None) -> Axes:
    """The training scores, the validation scores and the stop.

    Validation gets an axis of its own where it is in other units: a rating, a hypervolume, or
    values that never meet the training scores, as accuracy never meets a log-probability.
    """
    ax = checks = canvas(ax, "generation", "score")
    generations = np.arange(1.0, run.generations + 1)
    low, mean, high, validation = (
        _finite(run.column(c)) for c in ("min", "mean", "max", "validation")
    )
    edges = np.unique(np.linspace(0, run.generations, _POINTS, endpoint=False).astype(int))
    sizes = np.diff(edges, append=run.generations)
    x, y = (np.add.reduceat(values, edges) / sizes for values in (generations, mean))
    extremes = np.fmin.reduceat(low, edges), np.fmax.reduceat(high, edges)
    band = ax.fill_between(x, *extremes, color=BLUE, alpha=0.2, lw=0, label="training range")
    handles = [*ax.plot(x, y, color=BLUE, label="training mean"), band]
    checked, label = ~np.isnan(validation), _validation_label(run)
    is_apart = checked.any() and not (high >= 0).any() and validation[checked].min() > 0
    if label != "validation score" or is_apart:
        checks = ax.twinx()
        checks.set_ylabel(label, color=VERMILION)
        checks.spines["top"].set_visible(False)
        ax.set_ylabel("training score", color=BLUE)
    marker = "o" if checked.sum() < 60 else ""
    handles += checks.plot(
        generations[checked], validation[checked], color=VERMILION, marker=marker, ms=4, label=label
    )
    if run.stop_reason:
        reason = run.stop_reason.replace("_", " ")
        handles.append(
            ax.axvline(run.generations, color=GREY, linestyle="--", label=f"stop: {reason}")
        )
    checks.legend(
        handles=handles,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=4,
        fontsize=8,
        frameon=False,
        columnspacing=1,
    )
    if np.isfinite(y).any():  # A few hopeless genomes must not flatten the curves.
        lines = np.concatenate([y, validation[checked] if checks is ax else []])
        (bottom, top), least, most = ax.get_ylim(), float(np.nanmin(lines)), float(np.nanmax(lines))
        if margin := (most - least) / 2:
            ax.set_ylim(max(bottom, least - margin), min(top, most + margin))
    ax.locator_params(axis="x", integer=True)
    return ax


def study_curves(
    study: "Study", task: str | None = None, *, confidence: float = 0.95, ax: "Axes | None" = None
) -> Axes:
    """Each condition's best validation score so far: the mean over seeds, with a bootstrap band.

    Args:
        task: Which one, if the study has several. A run that has stopped keeps its last score.
    """
    tasks = list(dict.fromkeys(name for _, name, _ in study.runs))
    task = tasks[0] if task is None and len(tasks) == 1 else task
    one_of(task, "task", tasks)
    confidence, groups = number(confidence, "confidence", 0, 1), dict[str, list[Run]]()
    for (condition, name, _), run in study.runs.items():
        if name == task:
            groups.setdefault(condition, []).append(run)
    first = next(iter(groups.values()))[0]
    ax, lines = canvas(ax, "generation", f"best {_validation_label(first)}"), []
    for index, runs in enumerate(groups.values()):
        x = np.unique(np.linspace(1, max(run.generations for run in runs), _POINTS).astype(int))
        curves = np.array([_best_so_far(run)[np.minimum(x, run.generations) - 1] for run in runs])
        known = np.isfinite(curves).all(axis=0)
        band = np.where(known, mean_interval(np.nan_to_num(curves), confidence), np.nan)
        ax.fill_between(x, *band, color=style(index)["color"], alpha=0.2, lw=0)
        lines += ax.plot(x, curves.mean(axis=0), marker="o", markevery=[-1], ms=4, **style(index))
    ax.legend(lines, map(literal, groups), title=f"mean and {confidence:.0%} band")
    ax.set_title(literal(task))
    return ax


def _best_so_far(run: Run) -> Array:
    sign = run.validation_sign
    return sign * np.fmax.accumulate(sign * _finite(run.column("validation")))


def _validation_label(run: Run) -> str:
    if len(run.signs) > 1:
        return "hypervolume"
    return "rating" if isinstance(run.schedule, Competitive) else "validation score"


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, np.nan)
