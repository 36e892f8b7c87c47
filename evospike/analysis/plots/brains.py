"""Inside one brain."""

from collections.abc import Iterable

import numpy as np

from evospike.evaluators import Rollout
from evospike.genomes.genome import Genome
from evospike.model.graph import whole_delays
from evospike.model.structure import live_parts
from evospike.support.canvas import BLUE, GREY, VERMILION, Axes, canvas, legend_above, style
from evospike.support.checks import Array, whole


def raster(rollout: Rollout, case: int = 0, *, ax: "Axes | None" = None) -> Axes:
    """Draws every spike of one case, with a colour for each layer.

    Args:
        rollout: A genome's result, such as `evaluator.rollout(run.best)`.
        case: Which of its cases to draw, counted from 0.
        ax: The matplotlib axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        ValueError: If there is no such case.
    """
    spikes, ax = _of_case(rollout, rollout.spikes, case), canvas(ax, "step", "neuron")
    layers = [layer for layer in rollout.genome.network.layers if layer.fires]
    height, first = float(np.clip(180 / max(spikes.shape[1], 1), 0.4, 8)), 0
    for index, layer in enumerate(layers):
        steps, neurons = np.nonzero(spikes[:, first : first + layer.size])
        width = float(np.clip(250 / len(spikes), 0.3, 1.5))
        ax.plot(
            steps,
            first + neurons,
            "|",
            color=style(index)["color"],
            ms=height,
            mew=width,
            label=layer.name,
            rasterized=len(steps) > 20_000,
        )
        first += layer.size
    ax.set(xlim=(-0.5, len(spikes) - 0.5), ylim=(-0.5, max(first, 1) - 0.5))
    ax.locator_params(integer=True)
    if len(layers) > 1:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), markerscale=8 / height, frameon=False)
    return ax


def membrane(
    rollout: Rollout,
    case: int = 0,
    neurons: Iterable[int] | None = None,
    *,
    ax: "Axes | None" = None,
) -> Axes:
    """Draws the membranes of some neurons in one case, with a mark above each spike.

    Args:
        rollout: A genome's result, such as `evaluator.rollout(run.best)`.
        case: Which of its cases to draw, counted from 0.
        neurons: Which to draw, counted from 0 through the layers. By default they are three that
            fire now and then.
        ax: The matplotlib axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        ValueError: If there is no such case or neuron, or `neurons` is empty.
    """
    traces = _of_case(rollout, rollout.membrane, case)
    spikes = _of_case(rollout, rollout.spikes, case)
    if neurons is None:
        nearness = np.abs(spikes.mean(axis=0) - 0.15) + ~spikes.any(axis=0)
        neurons = np.sort(np.argsort(nearness)[:3]).tolist() or [0]
    neurons = [whole(neuron, "a neuron", minimum=0) for neuron in neurons]
    if not neurons:
        raise ValueError("neurons is empty; leave it out to see three that fire")
    if max(neurons) >= traces.shape[1]:
        raise ValueError(f"the brain has {traces.shape[1]} neurons, so none is {max(neurons)}")
    ax, shown = canvas(ax, "step", "membrane potential"), traces[:, neurons]
    for index, neuron in enumerate(neurons):
        ax.plot(traces[:, neuron], lw=1.2, label=f"neuron {neuron}", **style(index))
        steps = np.flatnonzero(spikes[:, neuron : neuron + 1])
        level = shown.max() + (np.ptp(shown) or 1) * 0.06 * (index + 1)
        ax.plot(steps, np.full(len(steps), level), "|", color=style(index)["color"])
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def wiring(genome: Genome, *, most: int = 400, ax: "Axes | None" = None) -> Axes:
    """Draws the live synapses of `genome`, coloured by whether they excite or inhibit.

    Those that do not go to the next layer are curved. Plastic ones show their first weights, and
    delayed ones are dashed, with longer gaps for longer delays.

    Args:
        most: The most synapses to draw. Of more, the strongest are drawn, each judged against the
            strongest of its own matrix.
        ax: The matplotlib axes to draw on. By default a new figure is made.

    Returns:
        The axes.
    """
    from matplotlib.collections import LineCollection
    from matplotlib.lines import Line2D

    network, edges = genome.network, genome.network.edges
    sizes = network.sizes
    columns = np.repeat(np.arange(len(sizes)), sizes)
    heights = np.concatenate([1 - (np.arange(size) + 0.5) / size for size in sizes])
    places = np.stack([columns, heights], axis=1)
    nodes, live = live_parts(network, genome.genes)
    genes = network.expressed(genome.genes)
    strengths, lags = np.zeros((2, len(genes)))
    # Matrices differ in the size of their weights, so each is judged against its own strongest.
    for link in network.links:
        own = np.abs(link.segment.of(genes))
        link.segment.of(strengths)[:] = own / (own.max() or 1)
        if link.delays:
            link.segment.of(lags)[:] = whole_delays(link.delays.of(genes)) / link.delays.high
    weights, strengths, lags = genes[edges.genes], strengths[edges.genes], lags[edges.genes]
    shown = np.flatnonzero(live)
    shown = shown[np.argsort(strengths[shown])[-whole(most, "most") :]]
    curves = _curves(places[edges.sources[shown]], places[edges.targets[shown]])
    crowding = min(1, (30 / max(len(shown), 1)) ** 0.4)
    colours = np.where(weights[shown] > 0, BLUE, VERMILION).tolist()
    widths, alpha = (0.6 + 2 * strengths[shown]) * crowding, 0.5 + crowding / 3
    ax = canvas(ax, "layer", "neuron", height=4.2)
    lines = LineCollection(list(curves), colors=colours, linewidths=widths, alpha=alpha)
    if lags[shown].any():
        lines.set_linestyle([(0, (4, 0.5 + 5 * lag)) if lag else "solid" for lag in lags[shown]])
    ax.add_collection(lines)
    areas = np.repeat(np.clip(150 / np.array(sizes), 1, 13) ** 2, sizes)
    ax.scatter(
        columns,
        heights,
        s=areas,
        c=np.where(nodes, "black", "white"),
        edgecolors=GREY,
        linewidths=(0.5 * (areas > 4)).tolist(),
        zorder=2,
    )
    ax.set_xticks(range(len(sizes)), [f"{group.name} ({group.size:,})" for group in network.groups])
    ax.set(yticks=[], xlim=(-0.2, len(sizes) - 0.8), ylim=(-0.03, 1.03))
    signs = {"excites": BLUE, "inhibits": VERMILION}
    legend_above(ax, [Line2D([], [], color=colour, label=name) for name, colour in signs.items()])
    count = f"{live.sum():,} live synapses"
    title = count if len(shown) == live.sum() else f"The strongest {len(shown):,} of {count}"
    ax.set_title(title, loc="left", fontsize=10)
    return ax


def _curves(starts: Array, ends: Array) -> Array:
    """Cubic Bézier curves: straight to the next layer, looped within one, and otherwise bowed.

    What skips a layer bows up, and what goes back bows down.
    """
    span = (ends - starts)[:, :1]
    bow = (span > 1) * [0, 0.12] - (span < 0) * [0, 0.12]
    out = np.where(span == 0, [0.25, 0.06], (ends - starts) / 3 + bow)
    back = np.where(span == 0, [0.25, -0.06], (starts - ends) / 3 + bow)
    t = np.linspace(0, 1, 16)[:, None]
    basis = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    return basis @ np.stack([starts, starts + out, ends + back, ends], axis=1)


def _of_case(rollout: Rollout, trace: Array, case: int) -> Array:
    if whole(case, "case", minimum=0) >= trace.shape[1]:
        raise ValueError(f"the rollout has {trace.shape[1]} cases, so none is {case}")
    return trace[: rollout.lengths[case], case]
