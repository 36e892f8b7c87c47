"""Tables with named columns, whatever library they come from."""

from collections.abc import Mapping
from typing import Any


def columns_of(table: Any) -> list[tuple[Any, Any]] | None:
    """Each name and column of a pandas, polars or Arrow table, a dict or a structured array.

    Anything else gives `None`.
    """
    if isinstance(table, Mapping) or (hasattr(table, "iloc") and table.ndim == 2):
        return list(table.items())
    names = getattr(getattr(table, "dtype", None), "names", None)
    names = names or getattr(table, "column_names", None) or getattr(table, "columns", None)
    return [(name, table[name]) for name in names] if names else None


def as_record(row: Any) -> Any:
    """A named tuple as a dict, unless `itertuples` had to make up a name. Other rows stay."""
    names = getattr(row, "_fields", None)
    return row._asdict() if names and not any(name[0] == "_" for name in names) else row
