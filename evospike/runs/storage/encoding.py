"""Turns state into JSON and arrays, and back again bit for bit.

JSON's own values stand for themselves. Anything else is `{tag: content}`.
"""

import itertools
import math
import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping, Sequence
from datetime import datetime
from enum import Enum
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from evospike import tasks
from evospike.genomes.genome import Fitness, Genome
from evospike.genomes.population import Population, gather
from evospike.model.guidance import Guidance, Source
from evospike.model.low_rank import LowRankGenes
from evospike.model.network import Network
from evospike.search.diversity.archive import Archive
from evospike.search.diversity.records import Records
from evospike.search.standardising import Statistics
from evospike.support.checks import Array, as_array, read_only
from evospike.tasks.imperfections import Imperfections

_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS = {"dict": dict, "counter": Counter, "ordered_dict": OrderedDict}
_TASKS = (tasks.Acrobot, tasks.CartPole, tasks.MountainCar, tasks.MountainCarContinuous)
_RECORDS = (SimpleNamespace, Guidance, Source, Statistics, Imperfections)
_CLASSES = (*_TASKS, tasks.Pendulum, tasks.SlimeVolley, tasks.Spread, *_RECORDS)
_TYPES = {kind.__name__: kind for kind in (int, float, list, set, dict, *_CLASSES)}
_ITERATORS = {kind.__name__: kind for kind in (iter, reversed, enumerate, zip, map, filter)}
_ITERATORS |= {name: kind for name, kind in vars(itertools).items() if hasattr(kind, "__next__")}
_TAGS: dict[type, str] = {kind: tag for tag, kind in (_COLLECTIONS | _MAPPINGS).items()}


class Encoder:
    """Collects the arrays and networks that encoded values refer to, each of them once.

    Args:
        objects: By name, objects and classes that a decoder will be given too.
    """

    def __init__(self, objects: Mapping[str, Any] | None = None) -> None:
        self.arrays: dict[str, Array] = {}
        self.networks: list[Network] = []
        self._files: dict[object, str] = {}
        self._names = {id(thing): name for name, thing in reversed([*(objects or {}).items()])}

    def encode(self, value: Any) -> Any:
        """JSON data. A value that files cannot hold raises `TypeError`."""
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            writable = "array" if value.flags.writeable else "read_only_array"
            return {"scalar" if isinstance(value, np.generic) else writable: self._file(value)}
        if type(value) is list and not _are_rows(value):
            return [self.encode(item) for item in value]
        if isinstance(value, Network):
            if value not in self.networks:
                self.networks.append(value)
            return {"network": self.networks.index(value)}
        if type(value) is _class_named("torch", "Tensor"):
            return {"tensor": self._file(as_array(value, "a tensor"))}
        tag, content = self._tagged(value)
        return {tag: self.encode(content)}

    def _tagged(self, value: Any) -> tuple[str, Any]:
        """A tag, and simpler values from which `Decoder` builds this one."""
        kind: Any = type(value)
        if id(value) in self._names:
            return "reference", self._names[id(value)]
        if kind in _TAGS:
            return _TAGS[kind], list(map(list, value.items()) if isinstance(value, dict) else value)
        if kind is list:
            return "rows", np.array(value)
        if kind is deque:
            return "deque", [list(value), value.maxlen]
        if kind is defaultdict:
            return "default_dict", [value.default_factory, dict(value)]
        if kind in (slice, range):
            return kind.__name__, [value.start, value.stop, value.step]
        if kind is partial:
            return "partial", [value.func, list(value.args), value.keywords]
        if kind.__module__ in ("builtins", "itertools") and hasattr(kind, "__next__"):
            make, arguments, *place = value.__reduce__()
            if make in _ITERATORS.values():
                return "iterator", [make.__name__, arguments, *place]
        if kind is datetime:
            return "time", value.isoformat()
        if kind is bytes:
            return "bytes", value.hex()
        if isinstance(value, type) and value in _TYPES.values():
            return "type", value.__name__
        if isinstance(value, Genome):
            return "genome", [
                value.network,
                value.genes,
                value.fitness.values,
                value.fitness.weights,
            ]
        if isinstance(value, Population):
            return "population", [value.network, gather(value)[1] if len(value) else value.genes]
        if kind is Archive:
            return "archive", [value.network, value.records, value.ranges, value.cells, value.sign]
        if kind is Records:
            return "records", [value.matrix(), *value[1:]]
        if kind is LowRankGenes:
            return "low_rank", list(value.__getstate__().values())
        if kind is np.random.Generator and type(value.bit_generator) is np.random.PCG64:
            return "generator", value.bit_generator.state
        if kind is np.random.RandomState:
            return "random_state", value.get_state()
        if kind is _class_named("torch", "Generator") and value.device.type == "cpu":
            return "torch_generator", value.get_state()
        if kind is random.Random:
            return "random", value.getstate()
        if kind is _class_named("pandas", "Series"):
            return "series", [value.tolist(), value.index.tolist(), str(value.dtype), value.name]
        if kind is _class_named("pandas", "DataFrame"):
            return "table", [dict(value.items()), value.index.tolist()]
        if id(kind) in self._names or kind in _CLASSES:
            if isinstance(value, Enum):
                return "member", [kind, value.name]
            if isinstance(value, tuple):
                return "named_tuple", [kind, list(value)]
            if kind.__new__ in (object.__new__, SimpleNamespace.__new__):
                return "object", [kind, object.__getstate__(value)]
        raise TypeError(f"a {kind.__name__} cannot be saved")

    def _file(self, value: Any) -> str:
        array = np.asarray(value)
        memory = (array.__array_interface__["data"][0], array.shape, array.strides, array.dtype)
        name = self._files.setdefault(memory, str(len(self._files)))
        self.arrays.setdefault(name, array)
        return name


class Decoder:
    """The way back. It builds only the types named here, and the classes among `objects`."""

    def __init__(
        self,
        arrays: Mapping[str, Array],
        networks: Sequence[Network],
        objects: Mapping[str, Any] | None = None,
    ) -> None:
        self.arrays, self.networks, self.objects = arrays, networks, objects or {}

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        content = self.decode(content)
        match tag:
            case "array":
                return self.arrays[content]
            case "read_only_array":
                return read_only(self.arrays[content])
            case "scalar":
                return self.arrays[content][()]
            case "tensor":
                import torch

                return torch.from_numpy(self.arrays[content])
            case "torch_generator":
                import torch

                return torch.Generator().set_state(content)
            case "network":
                return self.networks[content]
            case "reference":
                return self.objects[content]
        return _built(tag, content)


def _built(tag: str, content: Any) -> Any:
    made: Any
    match tag:
        case _ if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](content)
        case _ if tag in _MAPPINGS:
            return _MAPPINGS[tag](dict(content))
        case "float":
            return float(content)
        case "rows":
            return list(content)
        case "deque":
            return deque(*content)
        case "default_dict":
            return defaultdict(*content)
        case "slice" | "range":
            return (slice if tag == "slice" else range)(*content)
        case "partial":
            return partial(content[0], *content[1], **content[2])
        case "time":
            return datetime.fromisoformat(content)
        case "bytes":
            return bytes.fromhex(content)
        case "type":
            return _TYPES[content]
        case "genome":
            made = Genome(*content[:2])
            made.fitness = Fitness(*content[2:4])
        case "archive":
            return Archive(*content)
        case "records":
            return Records.of(*content)
        case "low_rank":
            return LowRankGenes(*content).checked()
        case "population" if isinstance(content[1], LowRankGenes):
            return Population.over(content[1].space, content[1])  # type: ignore[arg-type]
        case "population":
            return Population.over(content[0], content[0].check_genes(content[1], 2))
        case "generator":
            made = np.random.default_rng(0)
            made.bit_generator.state = content
        case "iterator":
            made = _ITERATORS[content[0]](*content[1])
            if content[2:]:
                made.__setstate__(content[2])
        case "random_state":
            (made := np.random.RandomState(0)).set_state(content)
        case "random":
            (made := random.Random(0)).setstate(content)
        case "series" | "table":
            import pandas as pd

            return (pd.Series if tag == "series" else pd.DataFrame)(*content)
        case "member":
            return content[0][content[1]]
        case "named_tuple":
            return tuple.__new__(*content)
        case "object":
            made, parts = content[0].__new__(content[0]), content[1]
            for part in parts if isinstance(parts, tuple) else [parts]:  # A dict, and any slots.
                for name, item in (part or {}).items():
                    object.__setattr__(made, name, item)
        case _:
            raise ValueError(f"it holds a value of the unknown kind {tag!r}")
    return made


def _are_rows(items: list[Any]) -> bool:
    """Whether a list holds many arrays or NumPy numbers that are alike, and fit in one file."""
    if len(items) < 16 or not all(isinstance(item, np.ndarray | np.generic) for item in items):
        return False
    kinds = {(type(item), item.dtype, item.shape) for item in items}
    is_plain = items[0].dtype.kind in "biufc" and (items[0].ndim or np.isscalar(items[0]))
    return len(kinds) == 1 and bool(is_plain)


def _class_named(package: str, name: str) -> Any:
    """A class of a package that nobody may have imported, and then nothing is an instance of it."""
    return getattr(sys.modules.get(package), name, None)
