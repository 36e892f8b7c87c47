"""The functions that a neuron's `step` may use beside arithmetic and comparisons.

They take the symbols from which back ends are made, and also plain numbers and NumPy arrays, so a
step can be tried by hand.
"""

import builtins
from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

__all__ = ["abs", "clip", "exp", "fire", "floor", "maximum", "minimum", "sqrt", "tanh", "where"]

_HIGHEST_POWER = 16


def fire(excess: Any) -> Any:
    """Gives 1 where `excess` is positive, and 0 elsewhere. Brains give it a surrogate gradient."""
    return _call("fire", lambda x: (x > 0) * 1.0, excess)


def where(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Gives `if_true` where `condition`, such as a comparison, is not 0, and else `if_false`."""
    return _call("where", lambda *all_three: np.where(*all_three)[()], condition, if_true, if_false)


def minimum(a: Any, b: Any) -> Any:
    """Gives the smaller of `a` and `b`."""
    a, b = (a, b) if isinstance(a, Symbol) else (b, a)  # So that a limit does not hide a NaN.
    return where(b < a, b, a)


def maximum(a: Any, b: Any) -> Any:
    """Gives the larger of `a` and `b`."""
    a, b = (a, b) if isinstance(a, Symbol) else (b, a)
    return where(b > a, b, a)


def clip(x: Any, low: Any, high: Any) -> Any:
    """Gives `x`, held between `low` and `high`."""
    return minimum(maximum(x, low), high)


def abs(x: Any) -> Any:
    """Gives the absolute value of `x`."""
    return _call("abs", builtins.abs, x)


def exp(x: Any) -> Any:
    """Gives e to the power of `x`."""
    return _call("exp", np.exp, x)


def tanh(x: Any) -> Any:
    """Gives the hyperbolic tangent of `x`."""
    return _call("tanh", np.tanh, x)


def sqrt(x: Any) -> Any:
    """Gives the square root of `x`."""
    return _call("sqrt", np.sqrt, x)


def floor(x: Any) -> Any:
    """Gives the largest whole number that is not above `x`."""
    return _call("floor", np.floor, x)


def _call(name: str, on_numbers: Callable[..., Any], *operands: Any) -> Any:
    for operand in operands:
        if isinstance(operand, Symbol):
            return operand.apply(name, *operands)
    return on_numbers(*operands)


def operator(name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    """A method of `Symbol` that applies the operation of that name."""
    if reflected:
        return lambda self, other: self.apply(name, other, self)
    return lambda self, other: self.apply(name, self, other)


class Symbol(ABC):
    """Stands for numbers that are not known yet. What is done to it is recorded, not computed."""

    @abstractmethod
    def apply(self, name: str, *operands: Any) -> Any:
        """The symbol for an operation's result. `self` is among the operands."""

    __add__, __radd__ = operator("+"), operator("+", reflected=True)
    __sub__, __rsub__ = operator("-"), operator("-", reflected=True)
    __mul__, __rmul__ = operator("*"), operator("*", reflected=True)
    __truediv__, __rtruediv__ = operator("/"), operator("/", reflected=True)
    __and__, __rand__ = operator("&"), operator("&", reflected=True)
    __or__, __ror__ = operator("|"), operator("|", reflected=True)
    __lt__, __le__, __gt__, __ge__ = map(operator, ("<", "<=", ">", ">="))
    __eq__, __ne__ = operator("=="), operator("!=")

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __invert__(self) -> Any:
        return self == 0

    def __abs__(self) -> Any:
        return self.apply("abs", self)

    def __pow__(self, power: Any) -> Any:
        if isinstance(power, float) and power.is_integer():
            power = int(power)
        if not isinstance(power, Integral) or not 0 < builtins.abs(int(power)) <= _HIGHEST_POWER:
            raise TypeError(
                f"a power must be a whole number other than 0, from -{_HIGHEST_POWER} to "
                f"{_HIGHEST_POWER}; for others there are ops.sqrt and ops.exp"
            )
        if int(power) < 0:
            return 1 / self ** -int(power)
        return self if power == 1 else self ** (int(power) - 1) * self

    def __bool__(self) -> bool:
        raise TypeError(
            "it branches in Python (if, and, or, not, min, max) on a value that differs from "
            "neuron to neuron; use ops.where, ops.minimum, ops.maximum, &, | or ~"
        )

    def __float__(self) -> float:
        raise TypeError("it calls math, or needs a plain number; use arithmetic and es.ops")

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("it calls NumPy; use arithmetic and es.ops")

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **_: Any) -> Any:
        """A NumPy number on the left of an operator comes here too, and is welcome."""
        if function not in _NUMPY_OPERATORS or not isinstance(operands[0], np.generic | np.ndarray):
            raise TypeError(f"it calls NumPy's {function.__name__}; use arithmetic and es.ops")
        return self.apply(_NUMPY_OPERATORS[function], operands[0].tolist(), *operands[1:])

    @classmethod
    def __torch_function__(cls, function: Any, *_: Any, **__: Any) -> Any:
        raise TypeError(f"it calls torch's {function.__name__}; use arithmetic and es.ops")


_NUMPY_OPERATORS = {np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/"} | {
    np.less: "<",
    np.less_equal: "<=",
    np.greater: ">",
    np.greater_equal: ">=",
    np.equal: "==",
    np.not_equal: "!=",
}
