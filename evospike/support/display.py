"""Short summaries, for terminals and notebooks."""

from collections.abc import Mapping
from html import escape


def as_text(title: str, rows: Mapping[str, object]) -> str:
    width = max(map(len, rows))
    return "\n".join([title, *(f"  {name:{width}}  {value}" for name, value in rows.items())])


def as_html(title: str, rows: Mapping[str, object]) -> str:
    left = 'style="text-align: left"'
    cells = (
        f"<th {left}>{escape(k)}</th><td {left}>{escape(str(v))}</td>" for k, v in rows.items()
    )
    body = "".join(f"<tr>{row}</tr>" for row in cells)
    return f"<table><caption {left}><b>{escape(title)}</b></caption>{body}</table>"
