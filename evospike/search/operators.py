"""Calls DEAP's operators, and explains why one does not fit a genome."""

import traceback
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

_ORDERS = "it is for permutations, and genes are real numbers"
_BOUNDS = "low and up must enclose every gene, as those of `low, up = network.bounds` do"
_STRATEGY = "it needs a `strategy` list on each genome: set one, and use es.toolbox"
_CAUSES = {  # By a part of the operator's name.
    "Bounded": _BOUNDS,
    "Messy": "it changes the number of genes, which the network fixes; use cxOnePoint",
    "Ordered": _ORDERS,
    "Matched": _ORDERS,
    "cxES": _STRATEGY,
    "mutES": _STRATEGY,
    "UniformInt": "low and up must be whole numbers",
    "NSGA3": "it needs several objectives, and a reference point with a value for each",
    "DCD": "it needs the crowding distances that selNSGA2 gives; use NSGA2",
}


def explained(operator: Callable[..., Any]) -> Callable[..., Any]:
    """`operator`, such that a failure in `deap.tools` names the function there, and the cause."""

    @wraps(operator)
    def call(*arguments: Any, **named: Any) -> Any:
        try:
            return operator(*arguments, **named)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            for frame, _ in traceback.walk_tb(error.__traceback__):
                if frame.f_globals.get("__name__", "").startswith("deap.tools"):
                    name = frame.f_code.co_qualname
                    cause = next((text for part, text in _CAUSES.items() if part in name), error)
                    raise ValueError(f"DEAP's {name} failed on these genomes: {cause}") from error
            raise

    return call


def first_child(operator: Callable[..., Any], name: str, *parents: Any) -> Any:
    """The first of the children that a crossover or a mutation returns."""
    children = explained(operator)(*parents)
    if not (isinstance(children, Sequence) and children and hasattr(children[0], "__len__")):
        raise TypeError(
            f"{name} must return a tuple of genomes, such as (genome,), not {children!r:.80}"
        )
    return children[0]
