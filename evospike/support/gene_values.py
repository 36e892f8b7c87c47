"""The arrays that are read from genomes and networks."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evospike.support.checks import Array


def _in_place(name: str) -> Callable[..., Any]:
    """An operator such as `*=` that gives a new array, so that `genome[name] *= 2` can store it."""
    changing, making = getattr(np.ndarray, f"__i{name}__"), getattr(operator, name)
    return lambda values, other: (changing if values.flags.writeable else making)(values, other)


class GeneValues(np.ndarray[Any, Any]):
    """A value for each of some genes. It is read-only, since a write would not reach its source.

    Unlike a plain array it counts as a `Sequence`, which DEAP demands of per-gene arguments.
    """

    __array_priority__ = -1.0  # Arithmetic with a plain array gives a plain array.

    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("sub"), _in_place("mul")
    __itruediv__, __ifloordiv__ = _in_place("truediv"), _in_place("floordiv")
    __imod__, __ipow__ = _in_place("mod"), _in_place("pow")

    @classmethod
    def of(cls, array: Array) -> "GeneValues":
        """A read-only view of `array`."""
        values = array.view(cls)
        values.flags.writeable = False
        return values

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.flags.writeable:
            raise ValueError(
                "these values are read-only, since a write would not reach their source. To change "
                'a genome, write genome["output.weight", 0] = 0, or change a .copy() and assign it'
            )
        super().__setitem__(key, value)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else super().__array_wrap__(array, context, False)


Sequence.register(GeneValues)
