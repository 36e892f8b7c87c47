"""How plans and options name things: by a kind, or by a table of a `kind` and its options.

The kinds are the classes that the package exports, and the options are their arguments. Reading
only checks the names. Nothing is made, and nothing is imported, until `built` is called.
"""

import inspect
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import evospike as es
from evospike.tasks.data.encoders import Encoder

KIND, PYTHON = "kind", "python"
Parameters = Mapping[str, inspect.Parameter | None]  # `None` for an option of the command's own.

# Options whose tables stand for objects: the kinds that they may name, and the one by default.
_PARTS: dict[str, tuple[Any, type | None]] = {
    "hidden": ((es.Layer, es.Conv), es.Layer),
    "connections": (es.Connection, es.Connection),
    "plasticity": (es.Plasticity, None),
    "neuron": (es.Neuron, None),
    "encoder": (Encoder, None),
}


@dataclass(frozen=True)
class Place:
    """Where a value stands: under which keys, and in the folder that its paths start from."""

    folder: Path
    keys: str = ""

    def __truediv__(self, key: str | int) -> "Place":
        step = f"[{key}]" if isinstance(key, int) else f".{key}" if self.keys else key
        return replace(self, keys=self.keys + step)

    def path(self, value: Any) -> Path:
        if not isinstance(value, str) or not value:
            raise self.error(f"it must be a path, not {value!r}")
        return self.folder / Path(value).expanduser()

    def table(self, value: Any) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise self.error(f"it must be a table, such as {{key = value}}, not {value!r}")
        return dict(value)

    def error(self, cause: str) -> ValueError:
        return ValueError(f"{self.keys}: {cause}" if self.keys else cause)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.keys and not str(error).startswith(self.keys):
                error.add_note(f"(in {self.keys})")
            raise


@dataclass(frozen=True)
class Recipe:
    """A call that has been read, and waits to be made."""

    place: Place
    function: Callable[..., Any]
    options: dict[str, Any]


def built(value: Any) -> Any:
    """`value`, with each recipe in it made."""
    match value:
        case Recipe(place, function, options):
            made = built(options)
            with place.blamed():
                return function(**made)
        case list():
            return [*map(built, value)]
        case dict():
            return {key: built(item) for key, item in value.items()}
    return value


def kinds(base: Any) -> dict[str, type]:
    """The exported classes of a family that can be made, by name."""
    found = {n: getattr(m, n) for m in (es, es.tasks, es.metrics) for n in m.__all__}
    found |= {kind.name: kind for kind in Encoder.__subclasses__()}
    return {
        name: kind
        for name, kind in found.items()
        if inspect.isclass(kind) and issubclass(kind, base) and not inspect.isabstract(kind)
    }


def kind_named(name: Any, among: Mapping[str, Any]) -> Any:
    """Letter case, hyphens and underscores do not count. An unknown name gives `None`."""
    return {_bare(known): kind for known, kind in among.items()}.get(_bare(str(name)))


def nearest(name: Any, among: Iterable[str], cutoff: float = 0) -> str | None:
    """A name that merely goes on from the given one, or stops short of it, is the nearest."""
    known, given = {_bare(name): name for name in among}, _bare(str(name))
    longer = [bare for bare in known if len(given) > 2 and given in bare]
    shorter = [bare for bare in known if len(bare) > 2 and bare in given]
    close = get_close_matches(given, known, 1, 0.8) or get_close_matches(
        given, longer + shorter, 1, 0
    )
    return next((known[bare] for bare in close or get_close_matches(given, known, 1, cutoff)), None)


class UnknownNameError(ValueError):
    """A key or a kind that is none `among` the right ones."""

    def __init__(self, what: str, name: Any, among: Collection[str], place: Place) -> None:
        remedy = f"the nearest is {nearest(name, among)!r}. Known here: {', '.join(among)}."
        cause = f"unknown {what} {name!r}; {remedy if among else 'there are none here.'}"
        super().__init__(*place.error(cause).args)
        self.name = name


def check_keys(table: Mapping[str, Any], known: Collection[str], place: Place) -> None:
    for key in table:
        if key not in known:
            raise UnknownNameError("key", key, known, place)


def parameters_of(function: Any) -> tuple[dict[str, inspect.Parameter], bool]:
    """The named arguments, and whether there may be others. A class's `**` goes to its bases."""
    links = [function]
    if inspect.isclass(function):
        links = [
            vars(kind)["__init__"] for kind in function.__mro__[:-1] if "__init__" in vars(kind)
        ]
    found: dict[str, inspect.Parameter] = {}
    for link in links:
        items = [*inspect.signature(link).parameters.values()][inspect.isclass(function) :]
        for item in items:
            if item.kind in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY):
                is_own = link is links[0] or item.default is not item.empty
                found |= {item.name: item} if is_own and item.name not in found else {}
        if not any(item.kind is item.VAR_KEYWORD for item in items):
            return found, False
    return found, bool(links)


def read_options(table: Mapping[str, Any], known: Parameters, place: Place) -> dict[str, Any]:
    """Checks the keys, and reads the values. TOML has no null, so `"none"` stands for it."""
    check_keys(table, known, place)
    options = {}
    for key, value in table.items():
        may_be_none = (item := known[key]) and "None" in str(item.annotation)
        is_none = may_be_none and isinstance(value, str) and value.lower() == "none"
        options[key] = None if is_none else read_value(value, place / key, key)
    return options


def read_value(value: Any, place: Place, option: str = "") -> Any:
    """Plain data, in which tables may name code, or the parts that this option takes."""
    if isinstance(value, list):
        return [read_value(item, place / i, option) for i, item in enumerate(value)]
    if isinstance(value, dict) and option in _PARTS:
        return read_thing(value, place, *_PARTS[option])
    if isinstance(value, dict) and (PYTHON in value or option in ("select", "mate", "mutate")):
        return read_code(value, place)
    return value


def read_thing(value: Any, place: Place, base: Any, default: type | None = None) -> Recipe:
    """An object of the family `base`. A table without a `kind` gives options of the `default`."""
    if isinstance(value, dict) and PYTHON in value:
        return read_code(value, place)
    kind, table = read_kind(value, place, kinds(base), default)
    return read_call(kind, table, place)


def read_kind(
    value: Any, place: Place, among: Mapping[str, type], default: type | None = None
) -> tuple[type, dict[str, Any]]:
    """The class that a name or a table names, and the table's other keys."""
    table = place.table({KIND: value} if isinstance(value, str) else value)
    if KIND not in table:
        for key in table:
            if nearest(key, (KIND, PYTHON), 0.7) or key in ("name", "type", "class"):
                raise UnknownNameError(
                    "key", key, (PYTHON, KIND) if key[0] == "p" else (KIND,), place
                )
        if default is None:
            raise place.error(f"it needs a {KIND}: {', '.join([*among, f'or {PYTHON}'])}")
        return default, table
    name = table.pop(KIND)
    if (kind := kind_named(name, among)) is None:
        raise UnknownNameError(KIND, name, among, place)
    return kind, table


def read_call(function: Any, table: Mapping[str, Any], place: Place, *without: str) -> Recipe:
    """A call with the table's options. The arguments `without` are given later."""
    known = {key: item for key, item in parameters_of(function)[0].items() if key not in without}
    options = read_options(table, known, place)
    for key, item in known.items():
        if item.default is item.empty and key not in options:
            raise place.error(f"{function.__name__} needs the key {key!r}")
    return Recipe(place, function, options)


def read_code(value: Any, place: Place, given_later: bool = False) -> Recipe:
    """The user's own code. A function is bound to the options, and a class is made with them.

    A class is only bound too, if it has an argument that is `given_later`.
    """
    table = dict(value) if isinstance(value, dict) else {}
    if PYTHON not in table:
        check_keys(table, [PYTHON], place)
    name = table.pop(PYTHON, value)
    if not isinstance(value, dict) or not re.fullmatch(r"[\w.]+(?<!\.py):[\w.]+", str(name)):
        raise place.error(f'name code as {{{PYTHON} = "module:name"}}, not as {name!r}')
    options = {key: read_value(item, place / key) for key, item in table.items()}
    return Recipe(place, partial(_code, name, place, given_later), options)


def _code(name: str, place: Place, given_later: bool, /, **options: Any) -> Any:
    offer_modules(place)
    found = resolve_name(name)
    is_made = inspect.isclass(found) and not given_later
    if not options and not is_made:
        return found
    known, takes_others = parameters_of(found)
    if not takes_others:
        check_keys(options, known, place)
    return found(**options) if is_made else partial(found, **options)


def offer_modules(place: Place) -> None:
    """Lets the folder's modules be imported. It comes last, so none can stand in for a library."""
    if (folder := str(place.folder.absolute())) not in sys.path:
        sys.path.append(folder)


def _bare(name: str) -> str:
    return re.sub(r"[-_ ]", "", name).casefold()
