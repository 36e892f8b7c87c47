"""Works out from a network's description which groups and links it has, and refuses bad ones."""

import math
from collections.abc import Iterable

import numpy as np

from evospike.model.equations import Equations
from evospike.model.graph import GroupPlan, LinkPlan
from evospike.model.layers import Connection, Conv, Layer
from evospike.model.stock import Integrator, Stock
from evospike.support.checks import one_of

_SIDE_GAIN = 0.5  # Of fresh weights that are not the main way into a layer.


def plan_groups(
    inputs: tuple[int, ...],
    layers: Iterable[tuple[Layer | Conv, Stock | Equations]],
    direct: bool,
    connections: Iterable[Connection],
) -> list[GroupPlan]:
    """The hidden layers and the output, which is the last of `layers`."""
    entries, plans, shape = list(layers), {}, inputs
    names = ["input", *(f"hidden{depth}" for depth in range(1, len(entries))), "output"]
    sizes, usual = {"input": math.prod(inputs)}, {}
    for below, name, (entry, model) in zip(names, names[1:], entries, strict=False):
        gain = 0.5 if isinstance(model, Integrator) else 1.0
        side = LinkPlan(name, _SIDE_GAIN * gain)
        if isinstance(entry, Conv):
            patches = entry.patches(shape, below != "input")
            shape, links = patches.shape, {"weight": LinkPlan(below, gain, patches=patches)}
        else:
            side = side._replace(delays=entry.delays, rule=entry.plasticity)
            shape, links = (entry.size,), {"weight": side._replace(source=below, gain=gain)}
            links |= {"recurrent": side} if entry.recurrent else {}
        if direct and name == "output":
            links["direct"] = side._replace(source="input")
        sizes[name], usual[name] = math.prod(shape), side
        plans[name] = GroupPlan(name, sizes[name], model, not isinstance(model, Integrator), links)
    for connection in connections:
        source, target = connection.source, connection.target
        one_of(source, "a Connection's source", names)
        one_of(target, "a Connection's target", names[1:])
        span, links = names.index(target) - names.index(source), plans[target].links
        name = {len(entries): "direct", 1: "weight", 0: "recurrent"}.get(span, f"from_{source}")
        link = links.get(name, usual[target]._replace(source=source))
        links[name] = _connected(link, connection, (sizes[source], sizes[target]), span < 1)
    return list(plans.values())


def _connected(
    link: LinkPlan, connection: Connection, shape: tuple[int, int], points_back: bool
) -> LinkPlan:
    """`link` with the options that a connection gives it."""
    mask, sign, rule = connection.mask, connection.sign, connection.plasticity
    if link.patches:
        raise ValueError(
            f"{connection} would replace the convolution of {connection.target}, which takes no "
            "delays, mask, sign or plasticity; leave it out, or use a Layer"
        )
    if points_back and connection.delays == 0:
        raise ValueError(
            f"{connection} would close a loop without a delay. What points back arrives a step "
            "later, so leave delays out"
        )
    if mask is not None and mask.shape != shape:
        hint = "; transpose it" if mask.shape[::-1] == shape else ""
        raise ValueError(f"the mask of {connection} must be (sources, neurons) = {shape}{hint}")
    if np.shape(sign) not in ((), shape[:1]):  # type: ignore[arg-type]
        raise ValueError(f"{connection} needs one sign, or one for each of its {shape[0]} sources")
    return link._replace(
        delays=link.delays if connection.delays is None else connection.delays,
        rule=link.rule if rule is None else rule or None,
        mask=mask,
        signs=None if sign is None else np.broadcast_to(sign, shape[0]),
    )
