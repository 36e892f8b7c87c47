"""What travels between the driver and its workers, and what a worker does with it.

Everything is pickled here, by cloudpickle, so that any executor can carry lambdas and the classes
of a notebook. These pickles never touch the disk.
"""

import copy
import io
import marshal
import pickle
import sys
import threading
import traceback
from contextlib import suppress
from functools import cache, cached_property
from types import CodeType
from typing import Any, NamedTuple

from evospike.support.compiled.threads import single_threaded

_KEPT = 4  # Several runs may share a cluster.
_unpacked: dict[str, Any] = {}
# Hooks run under seeded global generators, and the threads of a process share those.
_one_at_a_time = threading.RLock()


class WorkerTraceback(Exception):
    """Shows, as an error's cause, where it was raised on a worker."""


class PackedError(NamedTuple):
    """An error on its way to the driver. It is taken apart, as many errors do not unpickle."""

    kind: type[BaseException]
    whole: bytes | None
    arguments: tuple[Any, ...]
    attributes: dict[str, Any]
    trace: traceback.TracebackException  # Its lines are looked up where a notebook's cells are.

    @classmethod
    def of(cls, error: BaseException) -> "PackedError":
        is_intact = travels(error) and str(copy.copy(error)) == str(error)
        return cls(
            type(error),
            dumps(error) if is_intact else None,
            error.args if travels(error.args) else (str(error),),
            {name: value for name, value in vars(error).items() if travels(value)},
            traceback.TracebackException.from_exception(error, lookup_lines=False),
        )

    def error(self) -> BaseException:
        if self.whole:
            error = pickle.loads(self.whole)
        else:
            error = self.kind.__new__(self.kind)
            error.args = self.arguments
        vars(error).update(self.attributes)
        error.__cause__ = WorkerTraceback("".join(["\n", *self.trace.format()]).rstrip())
        return error


def dumps(value: Any) -> bytes:
    _pickler()(file := io.BytesIO()).dump(value)
    return file.getvalue()


def pack_shared(shared: Any) -> bytes:
    """`shared`, with the Gymnasium environments that the driver has registered."""
    specs = []
    for spec in sys.modules["gymnasium"].registry.values() if "gymnasium" in sys.modules else ():
        with suppress(Exception):  # An environment that cannot travel may well be of no use here.
            specs.append(dumps(spec))
    return dumps((specs, dumps(shared)))


def serve(key: str, shared: bytes | None, job: bytes, _ticket: int) -> bytes | None:
    """Runs a job on a worker. `None` asks for it again, with the shared data this time.

    The ticket keeps an executor that remembers answers, as Dask's does, from giving an old one.
    """
    with _one_at_a_time, single_threaded():
        if key not in _unpacked and shared is None:
            return None
        try:
            _unpacked[key] = _unpacked.pop(key) if key in _unpacked else _unpack(shared or b"")
            if len(_unpacked) > _KEPT:
                del _unpacked[next(iter(_unpacked))]
            function, argument = pickle.loads(job)
            return dumps(function(_unpacked[key], argument))
        except Exception as error:
            return dumps(PackedError.of(error))


def _unpack(parcel: bytes) -> Any:
    specs, shared = pickle.loads(parcel)
    for packed in specs:
        with suppress(ImportError, AttributeError):
            spec = pickle.loads(packed)
            sys.modules["gymnasium"].registry[spec.id] = spec
    return pickle.loads(shared)


def travels(value: Any) -> bool:
    with suppress(Exception):
        pickle.loads(dumps(value))
        return True
    return False


@cache
def _pickler() -> Any:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, CodeType):  # cloudpickle drops the file that tracebacks name.
                return marshal.loads, (marshal.dumps(value),)
            if type(value) is cached_property:  # Under Python 3.11 it holds a lock.
                return cached_property, (value.func,), {"attrname": value.attrname}
            if type(value).__name__ == "EnvSpec" and str(value.entry_point).startswith("__main__:"):
                # A worker has another main module, so the class must travel in place of its name.
                maker = getattr(sys.modules["__main__"], value.entry_point.partition(":")[2])
                return object.__new__, (type(value),), {**vars(value), "entry_point": maker}
            return super().reducer_override(value)

    return Pickler
