"""Tables as LaTeX."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        # LaTeX's default fonts have other signs in these places.
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these would belong to the command before it.
        "[": "{[}",
        "*": "{*}",
    }
)


def tabular(table: "pd.DataFrame") -> str:
    """A `tabular` with the rules of booktabs, from a table of estimates as text."""
    header = ["", *map(_escaped, table.columns)]
    rows = [[_escaped(name), *map(_with_minus, row)] for name, *row in table.itertuples()]
    first, *others = (" & ".join(cells) + r" \\" for cells in (header, *rows))
    begin = rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}"
    lines = [begin, r"\toprule", first, r"\midrule", *others, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _escaped(name: str) -> str:
    """On one line, and with no two hyphens joined into a dash."""
    return re.sub("-(?=-)", "-{}", " ".join(name.split()).translate(_ESCAPES))


def _with_minus(estimate: str) -> str:
    return estimate.replace("-", "$-$")
