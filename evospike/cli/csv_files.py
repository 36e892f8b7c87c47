"""A task from a CSV file with a named target column. What could be read two ways is refused."""

import csv
import io
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from evospike.cli.naming import nearest
from evospike.support.checks import one_of, whole
from evospike.tasks import Classification, Regression, Task

if TYPE_CHECKING:
    import pandas as pd

    Column = pd.Series[Any]

_MOST_NUMBERED_CLASSES = 10  # A column of more whole numbers may as well be a count or a price.
_MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+"


@dataclass
class Layout:
    """How to read the file. `sep`, `decimal`, `thousands`, `skiprows` and `encoding` are pandas'.

    Attributes:
        target: The column to predict.
        drop: Columns that are no inputs.
        exact_labels: Whether to take class labels as they are, even if they look like mistakes.
    """

    target: str | None = None
    drop: str | list[str] | None = None
    sep: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    skiprows: int = 0
    encoding: str = "utf-8"
    exact_labels: bool = False


def task_from(path: Path, layout: Layout, kind: type | None, /, **options: Any) -> Task:
    """Every column but the target is an input. Without a `kind`, the target's values decide it."""
    one_of(layout.exact_labels, "exact_labels", (False, True))
    try:
        x, y = _Reader(path, layout).inputs_and_target(kind is Regression)
        kind = kind or _kind_for(y)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return kind(x, y, **options)


class _Reader:
    """Its `cells` are all text, under the header's names, and indexed by their line in the file."""

    def __init__(self, path: Path, layout: Layout) -> None:
        self.layout, self.lines = layout, _text(path, layout.encoding).split("\n")
        skipped = whole(layout.skiprows, "skiprows", minimum=0)
        filled = (n for n, line in enumerate(self.lines) if n >= skipped and line.strip(' \t,;"'))
        if (start := next(filled, None)) is None:
            raise ValueError("it is empty" + (f" after {skipped} lines" if skipped else ""))
        self.start, self.sep = start, layout.sep or ","
        if layout.sep is None:
            with suppress(csv.Error):  # As pandas does for sep=None, but letters cannot qualify.
                self.sep = csv.Sniffer().sniff(self.lines[start], ",;\t|").delimiter
        self.names = self._parsed(start + 1).iloc[0].tolist()

    def inputs_and_target(self, is_numeric: bool) -> tuple["pd.DataFrame", "Column"]:
        import pandas as pd

        layout = self.layout
        if layout.target is None:
            raise ValueError(f"give a target, which is one of the columns {_listed(self.names)}")
        target = self._named(layout.target, "target")
        drop = layout.drop if isinstance(layout.drop, list) else [layout.drop]
        dropped = {self._named(name, "drop") for name in drop if name is not None}
        cells = self._parsed(len(self.lines)).iloc[1:]
        cells = cells[(cells != "").any(axis=1)]
        if cells.empty:
            raise ValueError("it has no rows under its header")
        columns: dict[str, Column] = {}
        for place, name in enumerate(self.names):
            column = cells[place].rename(name)
            if name in dropped - {target} or (not name and (column == "").all()):
                continue
            if not name:
                raise ValueError(
                    f"column {place + 1} has no name. Give it one; or if it only numbers the rows, "
                    'set the task\'s drop = [""]'
                )
            if name in columns:
                raise ValueError(f"two columns are named {name!r}; rename one")
            _refuse(column, column.str.contains("\n"), "a quote seems not to close")
            _refuse(column, column == "", "fill it in, or delete the row")
            columns[name] = column
        self.has_decimal_points = self._has_decimal_points(columns)
        y = self._target(columns.pop(target), is_numeric)
        if not columns:
            raise ValueError(f"it has no inputs beside {target!r}")
        remedy = "inputs must be numbers; correct it, or set the task's drop = [{!r}]"
        x = {name: self._numbers(column, remedy.format(name)) for name, column in columns.items()}
        return pd.DataFrame(x), y

    def _parsed(self, end: int) -> "pd.DataFrame":
        """The header is read as a row: given longer rows, pandas would shift it unasked."""
        import pandas as pd

        text = io.StringIO("\n" * self.start + "\n".join(self.lines[self.start : end]))
        try:
            cells = pd.read_csv(
                text,
                sep=self.sep,
                header=None,
                skiprows=self.start,
                dtype=str,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
        except pd.errors.ParserError as error:
            raise ValueError(
                f"its rows do not fit the header in line {self.start + 1}, with the separator "
                f"{self.sep!r}: {str(error).rpartition('C error: ')[2].strip()}. Quote values that "
                "hold the separator, or set the task's sep or skiprows"
            ) from None
        cells.index += self.start + 1
        return cells.fillna("").apply(lambda column: column.str.strip())

    def _named(self, given: Any, key: str) -> str:
        """The header's spelling of a name."""
        given = unicodedata.normalize("NFC", str(given).strip())
        alike = [name for name in self.names if name.casefold() == given.casefold()]
        if given in alike or len(alike) == 1:
            return given if given in alike else alike[0]
        word = re.compile(rf'(^|[,;\t|])[ "]*{re.escape(given)}[ "]*($|[,;\t|])', re.IGNORECASE)
        later = [n for n, line in enumerate(self.lines[:100]) if word.search(line)]
        if later and later[0] > self.start:
            remedy = f"If the header is line {later[0] + 1}, set the task's skiprows = {later[0]}"
        elif len(self.names) == 1:
            remedy = "Set the task's sep, or skiprows if that is not the header"
        else:
            remedy = f"The nearest is {nearest(given, self.names)!r}"
        raise ValueError(
            f"the {key} {given!r} is no column: line {self.start + 1} has "
            f"{_listed(self.names)}. {remedy}"
        )

    def _has_decimal_points(self, columns: dict[str, "Column"]) -> bool:
        """Whether 1.234 is surely less than 2."""
        if self.sep == "," or self.layout.decimal or self.layout.thousands:
            return True
        return any(
            (column.str.fullmatch(r"[-+]?\d*\.\d+.*") & ~column.str.fullmatch(_GROUPED)).any()
            for column in columns.values()
        )

    def _values(self, column: "Column") -> "Column":
        """NaN where a cell is no number. Truth values count as 0 and 1."""
        import pandas as pd

        decimal, thousands = self.layout.decimal or ".", self.layout.thousands
        if thousands == decimal:
            raise ValueError(f"thousands and decimal are both {decimal!r}; set the other one too")
        text = column.str.lower().str.replace("\N{MINUS SIGN}", "-")
        text = text.replace({"false": "0", "true": "1"})
        if thousands:
            text = text.str.replace(
                rf"(?<=\d){re.escape(thousands)}(?=\d{{3}}(?!\d))", "", regex=True
            )
        if decimal != ".":
            text = text.str.replace(".", "?").str.replace(decimal, ".")
        values = pd.to_numeric(text, errors="coerce")
        if values.dtype.kind == "f" and values.notna().all():
            return text.astype(float)  # `to_numeric` may be off in the last digit.
        return values

    def _numbers(self, column: "Column", remedy: str) -> "Column":
        values = self._values(column)
        is_bad = ~np.isfinite(values.astype(float))
        if is_bad.any():
            first = column[is_bad].iloc[0]
            if first.lower() in _MISSING:
                remedy = "fill it in, or delete the row"
            elif re.fullmatch(r"[-+]?[\d.,'\s]*\d([eE][-+]?\d+)?", first):
                remedy = (
                    'say how numbers are written: set the task\'s decimal = "," for 1,5, and its '
                    'thousands = "," for 1,500'
                )
            _refuse(column, is_bad, remedy)
        if not self.has_decimal_points:
            remedy = (
                'set the task\'s decimal = "." if that is a decimal point, or else decimal = ","'
            )
            _refuse(column, column.str.fullmatch(_GROUPED), remedy + ' and thousands = "."')
        return values

    def _target(self, column: "Column", is_numeric: bool) -> "Column":
        """Numbers, or labels as text."""
        if not is_numeric and self.layout.exact_labels:
            return column
        folded, exact = (
            column.str.casefold(),
            "if it is a class, set the task's exact_labels = true",
        )
        if is_numeric:
            return self._numbers(column, "correct it")
        if folded.isin(("false", "true")).all():
            return folded == "true"
        if column.str.match(r"[\W_]*\d").any():  # With a unit, say, each would become a class.
            return self._numbers(column, f"the target must be all numbers or all words, or {exact}")
        _refuse(column, folded.isin(_MISSING), f"it seems to be missing; {exact}")
        spelling = column.groupby(folded).transform("first")
        _refuse(column, column != spelling, f"other rows spell it in another case; {exact}")
        _refuse(column, ~column.duplicated(keep=False), f"no other row has that label; {exact}")
        return column


def _kind_for(y: "Column") -> type:
    if y.dtype.kind not in "iuf":
        return Classification
    if (y % 1).any():
        return Regression
    if y.nunique() > _MOST_NUMBERED_CLASSES:
        raise ValueError(
            f"the target {y.name!r} has {y.nunique()} different whole numbers, which may be "
            'classes or amounts; set the task\'s kind = "Classification" or "Regression"'
        )
    return Classification


def _refuse(column: "Column", is_bad: Any, remedy: str) -> None:
    if is_bad.any():
        line, value = next(iter(column[is_bad].items()))
        shown = f"{value!r:.60}" if value else "nothing"
        raise ValueError(f"line {line} has {shown} in the column {column.name!r}: {remedy}")


def _text(path: Path, encoding: str) -> str:
    remedy = 'save it as UTF-8, or set the task\'s encoding, such as "cp1252" or "utf-16"'
    try:
        text = path.read_text(encoding)
    except UnicodeError:
        raise ValueError(f"it is not {encoding} text; {remedy}") from None
    if "\0" in text:
        raise ValueError(f"it is not {encoding} text; {remedy}")
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff"))


def _listed(names: list[str]) -> str:
    return ", ".join(f"{name!r:.60}" for name in names[:20]) + (", ..." if names[20:] else "")
