"""Holds every public name, and each public member of those classes, to having a docstring."""

import inspect
import re
from functools import cached_property

import pytest

import evospike as es
from evospike import algorithms, schedules

MADE_BY_EVOSPIKE = (es.Run, es.Rollout, es.Study, es.Archive)  # Users never call these.
MEMBERS = (property, cached_property, classmethod, staticmethod)


def public_objects():
    for module in (es, es.tasks, es.metrics, es.plots, es.ops, algorithms, schedules):
        yield from (getattr(module, name) for name in module.__all__)
    yield from (getattr(es, name) for name in es._ESTIMATORS)
    yield from es.tasks.encoders.ENCODERS.values()


def unnamed(function, text):
    """The parameters that are neither an entry of a section nor in backticks."""
    names = inspect.signature(function).parameters if inspect.isfunction(function) else ()
    return [
        name
        for name in names
        if name not in ("self", "cls")
        and not name.startswith("_")
        and not re.search(rf"^ +\**{name}: |`{name}`", text, re.MULTILINE)
    ]


def members(kind):
    """Each one's name, function and documentation, to which its base classes contribute."""
    bases = [base for base in kind.__mro__ if base.__module__.startswith("evospike")]
    for name in {name for base in bases for name in vars(base)}:
        member = inspect.getattr_static(kind, name)
        if (name[0] != "_" or name == "__call__") and (
            inspect.isfunction(member) or isinstance(member, MEMBERS)
        ):
            texts = [getattr(base, name).__doc__ for base in bases if name in vars(base)]
            texts += [base.__doc__ for base in bases if name in inspect.get_annotations(base)]
            yield name, getattr(member, "__func__", member), "\n".join(filter(None, texts))


def faults(thing):
    text = thing.__doc__ or ""
    entries = [(thing.__name__, getattr(thing, "__func__", thing), text)]
    if inspect.isclass(thing):
        entries = [(thing.__name__, None if thing in MADE_BY_EVOSPIKE else thing.__init__, text)]
        entries += members(thing)
    for name, function, text in entries:
        if not text.strip():
            yield f"{name} has no docstring"
        elif names := unnamed(function, text):
            yield f"{name} does not name {', '.join(names)}"


def test_docstrings_name_every_parameter():
    things = {
        thing for thing in public_objects() if inspect.isclass(thing) or inspect.isroutine(thing)
    }
    assert {thing.__name__: found for thing in things if (found := sorted(faults(thing)))} == {}


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (None, ["adapt has no docstring"]),
        ("Adapts a network.", ["adapt does not name network"]),
        ("Adapts `network`.", []),
        ("Adapts.\n\nArgs:\n    network: Any.", []),
    ],
)
def test_a_gap_is_noticed(text, found):
    def adapt(network): ...

    adapt.__doc__ = text
    assert list(faults(adapt)) == found
