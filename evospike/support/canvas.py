"""What all figures share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from evospike.support.checks import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
else:
    Axes = Any

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, VERMILION = COLOURS[:2]
GREY = "#666666"


def canvas(ax: "Axes | None", xlabel: str, ylabel: str, height: float = 3.6) -> Axes:
    """Labelled axes: those given, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(6.4, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    return ax


def legend_above(ax: Axes, handles: list[Any] | None = None) -> None:
    """A legend over the right corner, of these or of all that has a label, if there is any."""
    if handles := handles or ax.get_legend_handles_labels()[0]:
        ax.legend(handles=handles, loc="lower right", bbox_to_anchor=(1, 1), frameon=False, ncols=3)


def style(index: int) -> dict[str, Any]:
    """A colour and a dash pattern for the series with this index."""
    lap, place = divmod(index, len(COLOURS))
    return {"color": COLOURS[place], "linestyle": ("-", "--", ":", "-.")[lap % 4]}


def finite(values: Any) -> Array:
    """`values`, with NaN in place of infinity."""
    return np.where(np.isfinite(values), values, np.nan)


def mark_infinite(ax: Axes, x: Any, y: Any, colour: str, name: str) -> list[Any]:
    """Marks the points with an infinite coordinate at that edge of the axes, and gives the lines.

    A score of minus infinity is legal, and matplotlib would leave it out without a word.
    """
    from matplotlib.transforms import blended_transform_factory

    lines, points = [], np.array([x, y], float)
    for axis, (spread, markers) in enumerate(((points[1], "<>"), (points[0], "v^"))):
        for edge, value in enumerate((-np.inf, np.inf)):
            if (along := spread[(points[axis] == value) & np.isfinite(spread)]).size:
                places, frames = [along, along], [ax.transData, ax.transData]
                places[axis], frames[axis] = np.full(len(along), edge), ax.transAxes
                label = f"{name} {value}"
                frame = blended_transform_factory(*frames)
                lines += ax.plot(
                    *places,
                    markers[edge],
                    transform=frame,
                    color=colour,
                    ms=4,
                    clip_on=False,
                    label=label,
                )
    return lines


def literal(text: object) -> str:
    """A user's text, such that matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")
