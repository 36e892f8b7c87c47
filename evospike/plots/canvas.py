"""What all figures share."""

from typing import TYPE_CHECKING, Any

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


def style(index: int) -> dict[str, Any]:
    """A colour and a dash pattern for the series with this index."""
    lap, place = divmod(index, len(COLOURS))
    return {"color": COLOURS[place], "linestyle": ("-", "--", ":", "-.")[lap % 4]}


def literal(text: object) -> str:
    """A user's text, such that matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")
