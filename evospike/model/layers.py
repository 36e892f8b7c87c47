"""The parts from which a user describes a network: layers, and connections between them."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np

from evospike.model.equations import Equations
from evospike.model.neuron import Neuron
from evospike.model.patches import Patches
from evospike.model.plasticity import RULES, Plasticity, Rule
from evospike.model.stock import MODELS
from evospike.support.checks import Array, as_array, as_floats, one_of, read_only, whole

Model = str | Neuron | Equations | Mapping[str, Any]  # The last is `Equations.settings()`.
Learning = str | Plasticity | Rule | Mapping[str, Any]

MAX_DELAY = 1024


class _Part:
    __dataclass_fields__: Any

    def __repr__(self) -> str:
        """What it must be given, and the options that are not at their defaults."""
        defaults, shown = type(self).__init__.__kwdefaults__ or {}, []
        for name, value in ((item.name, getattr(self, item.name)) for item in fields(self)):  # type: ignore[arg-type]
            if isinstance(value, np.ndarray):
                shown.append(f"{name}=<{' by '.join(map(str, value.shape))}>")
            elif name not in defaults:
                shown.append(repr(value))
            elif value != defaults[name]:
                shown.append(f"{name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, init=False, repr=False)
class Layer(_Part):
    """A hidden layer with options of its own. Those that it leaves out are the network's.

    Args:
        size: The number of neurons.
        neuron: A stock model's name, or a `Neuron`.
        recurrent: Whether the layer also hears its own spikes of the step before.
        delays: The longest delay, up to 1,024 steps. Each incoming synapse evolves its own, from 0
            to this.
        plasticity: How the incoming synapses learn: `"hebbian"`, `"stdp"` or a `Plasticity`.

    Raises:
        TypeError: If a size is not a whole number, or a class is given in place of its instance.
        ValueError: If a number is out of range, or a name is unknown.
    """

    size: int
    _: KW_ONLY
    neuron: str | Equations | None
    recurrent: bool | None
    delays: int
    plasticity: Rule | None

    def __init__(
        self,
        size: int,
        *,
        neuron: Model | None = None,
        recurrent: bool | None = None,
        delays: int | None = 0,
        plasticity: Learning | None = None,
    ) -> None:
        one_of(recurrent, "recurrent", (None, False, True))
        vars(self).update(
            size=whole(size, "a hidden layer's size"),
            neuron=None if neuron is None else checked_model(neuron),
            recurrent=None if recurrent is None else bool(recurrent),
            delays=_delays(delays) or 0,
            plasticity=_rule(plasticity) or None,
        )


@dataclass(frozen=True, init=False, repr=False)
class Conv(_Part):
    """A convolutional hidden layer, in as many dimensions as its input has beside its channels.

    It follows the inputs, if they have a shape, or another `Conv`. The neurons of a channel share
    their weights, their bias and their other genes.

    Args:
        channels: The number of neurons at each position, up to 1,024.
        kernel: The size of the patch that a neuron hears: one number, or one for each dimension.
        stride: The distance from one patch to the next, in the same form.
        padding: The number of zeros on each side of the scaled input, in the same form. It must be
            smaller than the kernel.
        neuron: A stock model's name, or a `Neuron`. By default the network's.

    Raises:
        ValueError: If a size is out of range. `Network` raises it if the layer does not fit its
            input.
    """

    channels: int
    kernel: int | tuple[int, ...]
    _: KW_ONLY
    stride: int | tuple[int, ...]
    padding: int | tuple[int, ...]
    neuron: str | Equations | None

    def __init__(
        self,
        channels: int,
        kernel: int | Iterable[int],
        *,
        stride: int | Iterable[int] = 1,
        padding: int | Iterable[int] = 0,
        neuron: Model | None = None,
    ) -> None:
        vars(self).update(
            channels=whole(channels, "a Conv's channels", maximum=1024),
            kernel=_sides(kernel, "a Conv's kernel", 1),
            stride=_sides(stride, "a Conv's stride", 1),
            padding=_sides(padding, "a Conv's padding", 0),
            neuron=None if neuron is None else checked_model(neuron),
        )

    def patches(self, source: tuple[int, ...], hears_neurons: bool) -> Patches:
        """Works out which part of its source each neuron hears. `Network` calls it.

        Args:
            source: The shape of the layer before, with the channels first.
            hears_neurons: Whether that is a layer of neurons, and not the input.

        Raises:
            ValueError: If the kernel, stride or padding does not fit the source.
        """
        if len(source) not in (2, 3):
            raise ValueError(
                f"{self} must follow another Conv, or inputs that are given as a shape: "
                "(channels, length) or (channels, height, width)"
            )
        given, count = (self.kernel, self.stride, self.padding), len(source) - 1
        kernel, stride, padding = (n if isinstance(n, tuple) else (n,) * count for n in given)
        if {len(kernel), len(stride), len(padding)} != {count}:
            raise ValueError(f"{self} hears a shape of {source}, so give it one size or {count}")
        if any(pad >= size for pad, size in zip(padding, kernel, strict=True)):
            raise ValueError(f"the padding of {self} must be smaller than its kernel")
        patches = Patches(source, hears_neurons, self.channels, kernel, stride, padding)
        if min(patches.shape) < 1:
            raise ValueError(
                f"the kernel of {self} is larger than its input, whose shape is {source} with the "
                "channels first; use a smaller kernel, or padding="
            )
        return patches


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Connection(_Part):
    """Synapses between two layers. They take the place of any that the network has there.

    What goes to the same layer or to an earlier one arrives a step later, plus its own delay.

    Args:
        source: The layer that sends: `"input"`, `"hidden1"` and so on, or `"output"`.
        target: The layer that receives, which may be any of those but `"input"`.
        delays: The longest delay, as in `Layer`. By default it is the target's.
        mask: Flags of shape (sources, neurons). Where one is false there is no synapse, and the
            weight stays 0.
        sign: 1 if the synapses only excite, or -1 if they only inhibit. For Dale's law, one for
            each source, where 0 leaves a source free.
        plasticity: How the synapses learn, as in `Layer`, or `False` if they do not. By default
            they learn as the target's do.

    Raises:
        TypeError: If a layer is not given by its name.
        ValueError: If the mask or the signs have another form. `Network` raises it if they or the
            names do not fit its layers.
    """

    source: str
    target: str
    _: KW_ONLY
    delays: int | None
    mask: Array | None
    sign: int | Array | None
    plasticity: Rule | Literal[False] | None

    def __init__(
        self,
        source: str,
        target: str,
        *,
        delays: int | None = None,
        mask: Any = None,
        sign: Any = None,
        plasticity: Learning | Literal[False] | None = None,
    ) -> None:
        if not (isinstance(source, str) and isinstance(target, str)):
            raise TypeError(
                f'a Connection joins layers by name, such as "input" and "hidden1", not {source!r} '
                f"and {target!r}"
            )
        vars(self).update(
            source=source,
            target=target,
            delays=_delays(delays),
            mask=None if mask is None else _mask(mask),
            sign=None if sign is None else _sign(sign),
            plasticity=_rule(plasticity),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Connection) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @cached_property
    def _key(self) -> tuple[Any, ...]:
        values = (getattr(self, item.name) for item in fields(self))
        return tuple((v.shape, v.tobytes()) if isinstance(v, np.ndarray) else v for v in values)


def checked_model(neuron: Any) -> str | Equations:
    if isinstance(neuron, type) and issubclass(neuron, Neuron):
        raise TypeError(f"neuron must be an instance: write {neuron.__name__}(), with brackets")
    if isinstance(neuron, Neuron):
        neuron = Equations.of(neuron)
    elif isinstance(neuron, Mapping):
        neuron = Equations.from_settings(neuron)
    elif type(neuron) is not Equations and neuron not in tuple(MODELS):
        names = ", ".join(map(repr, MODELS))
        raise ValueError(f"neuron must be one of {names}, or a Neuron, not {neuron!r:.80}")
    if isinstance(neuron, Equations) and not neuron.gives_spikes():
        raise ValueError(
            f"the neuron model {neuron.name} cannot be used: its spike may be other than 0 or 1; "
            "make it with ops.fire"
        )
    return neuron


def hidden_layer(entry: Any) -> int | Layer | Conv:
    """A layer without options of its own is just its size."""
    if isinstance(entry, Mapping):
        entry = Conv(**entry) if "channels" in entry else Layer(**entry)
    elif not isinstance(entry, Layer | Conv):
        entry = Layer(entry)
    return entry.size if isinstance(entry, Layer) and entry == Layer(entry.size) else entry


def checked_connections(given: Any) -> tuple[Connection, ...]:
    entries = given if isinstance(given, Iterable) else [] if given is None else [given]
    connections = tuple(Connection(**c) if isinstance(c, Mapping) else c for c in entries)
    if not all(isinstance(connection, Connection) for connection in connections):
        raise TypeError(f"connections must be a list of Connection(...), not {given!r:.80}")
    pairs = [(connection.source, connection.target) for connection in connections]
    for source, target in pairs:
        if pairs.count((source, target)) > 1:
            raise ValueError(f"two connections join {source} to {target}; make them one")
    return connections


def as_settings(value: Any) -> Any:
    """JSON data from which the same value is built again."""
    if isinstance(value, _Part):
        return {item.name: as_settings(getattr(value, item.name)) for item in fields(value)}  # type: ignore[arg-type]
    if isinstance(value, tuple) and any(isinstance(item, _Part) for item in value):
        return tuple(map(as_settings, value))
    if isinstance(value, np.ndarray) and value.dtype == bool:
        return [row.tobytes().decode() for row in value + np.uint8(ord("0"))]
    if isinstance(value, np.ndarray):
        return value.tolist()
    return value.settings() if isinstance(value, Equations) else value


def _rule(given: Any) -> Rule | Literal[False] | None:
    if isinstance(given, type) and issubclass(given, Plasticity):
        raise TypeError(f"plasticity must be an instance: write {given.__name__}(), with brackets")
    if isinstance(given, str) and given in RULES:
        given = RULES[given]()
    if isinstance(given, Plasticity):
        return Rule.of(given)
    if isinstance(given, Mapping):
        return Rule.from_settings(given)
    if given is None or given is False or isinstance(given, Rule):
        return given
    names = ", ".join(map(repr, RULES))
    raise ValueError(f"plasticity must be one of {names}, or a Plasticity, not {given!r:.80}")


def _delays(given: Any) -> int | None:
    return None if given is None else whole(given, "delays, the longest in steps,", 0, MAX_DELAY)


def _sides(given: Any, name: str, least: int) -> int | tuple[int, ...]:
    if isinstance(given, Iterable):
        return tuple(whole(side, name, least) for side in given)
    return whole(given, name, least)


def _mask(given: Any) -> Array:
    if isinstance(given, list) and all(isinstance(row, str) for row in given):  # From a file.
        given = [np.frombuffer(row.encode(), np.uint8) - ord("0") for row in given]
    values = as_floats(given.toarray() if hasattr(given, "toarray") else given, "mask")
    if values.ndim != 2:
        raise ValueError(f"mask must have the shape (sources, neurons), not {values.shape}")
    if not np.isin(values, (0, 1)).all():
        raise ValueError("mask must hold only True and False, or 1 and 0")
    return read_only(values != 0)


def _sign(given: Any) -> int | Array:
    values = as_array(given, "sign")
    if values.dtype.kind not in "iuf" or values.ndim > 1 or not np.isin(values, (-1, 0, 1)).all():
        raise ValueError("sign must be 1 or -1, or a row with 1, -1 or 0 for each source")
    return read_only(values.astype(np.int8)) if values.ndim else int(values)
