"""Turns state into JSON and arrays, and back again bit for bit.

JSON's own values stand for themselves. Anything else is `{tag: content}`.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evospike.checks import Array, as_array, read_only
from evospike.genome import Fitness, Genome
from evospike.network import Network
from evospike.population import Population


class Encoder:
    """Collects the arrays and networks that encoded values refer to, each of them once."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.networks: list[Network] = []
        self._names: dict[object, str] = {}

    def encode(self, value: Any, name: str) -> Any:
        """`name` is for the error that says what cannot be saved."""
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            writable = "array" if value.flags.writeable else "read_only_array"
            return {"scalar" if isinstance(value, np.generic) else writable: self._file(value)}
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if type(value) in (list, tuple):
            items = [self.encode(item, name) for item in value]
            return items if type(value) is list else {"tuple": items}
        if type(value) is dict:
            pairs = [[key, item, f"{name}.{key}"] for key, item in value.items()]
            return {"dict": [[self.encode(k, at), self.encode(v, at)] for k, v, at in pairs]}
        if isinstance(value, Network):
            if value not in self.networks:
                self.networks.append(value)
            return {"network": self.networks.index(value)}
        if isinstance(value, Genome):
            fitness = value.fitness.values, value.fitness.weights
            return {"genome": self.encode([value.network, value.genes, *fitness], name)}
        if isinstance(value, Population):
            return {"population": self.encode([value.network, value.genes], name)}
        if type(getattr(value, "bit_generator", None)) is np.random.PCG64:
            return {"generator": self.encode(value.bit_generator.state, name)}
        if "torch" in sys.modules and type(value) is sys.modules["torch"].Tensor:
            return {"tensor": self._file(as_array(value, name))}
        raise TypeError(
            f"{name} holds a {type(value).__name__}, which cannot be saved. State must be made of "
            "numbers, strings, arrays, tensors, genomes and default_rng() generators, in plain "
            "lists, tuples and dicts"
        )

    def _file(self, value: Any) -> str:
        array = np.asarray(value)
        memory = (array.__array_interface__["data"][0], array.shape, array.strides, array.dtype)
        name = self._names.setdefault(memory, str(len(self._names)))
        self.arrays.setdefault(name, array)
        return name


class Decoder:
    """The way back. It builds only the types named here."""

    def __init__(self, arrays: Mapping[str, Array], networks: Sequence[Network]) -> None:
        self.arrays, self.networks = arrays, networks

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
            case "float":
                return float(content)
            case "tuple":
                return tuple(content)
            case "dict":
                return dict(content)
            case "network":
                return self.networks[content]
            case "genome":
                genome = Genome(*content[:2])
                genome.fitness = Fitness(*content[2:4])
                return genome
            case "population":
                return Population.over(content[0], content[0].check_genes(content[1], 2))
            case "generator":
                generator = np.random.default_rng(0)
                generator.bit_generator.state = content
                return generator
            case "tensor":
                import torch

                return torch.from_numpy(self.arrays[content])
        raise ValueError(f"it holds a value of the unknown kind {tag!r}")
