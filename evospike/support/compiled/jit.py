"""The ways in which evospike's functions are compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from zlib import crc32

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

index: Any = np.uintp  # An unsigned index spares Numba its test for a negative one.

# Compiled code never allocates, so it needs no reference counts on its arrays.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles a function that Python calls, on first use, and caches it on disk.

    Numba's cache notices edits to the function's own file only, and ignores whether bounds are
    checked. It files by name, so the name takes a fingerprint of everything else.
    """
    function.__qualname__ += f"_{_fingerprint()}"
    compiled = numba.njit(**_OPTIONS)(function)
    compiled._cache = _QuickCache(function)
    return compiled


# These three classes build on Numba's internals, so pyproject.toml pins its minor version.
class _ReadOnlyFolder(InTreeCacheLocator):
    """The package's own cache, which may have been filled when a container's image was built."""

    def ensure_cache_path(self) -> None:
        pass


class _CacheFolders(CompileResultCacheImpl):
    _locator_classes = (*CompileResultCacheImpl._locator_classes, _ReadOnlyFolder)


class _QuickCache(FunctionCache):
    """Loads machine code without first importing Numba's compiler, a third of a start's time.

    A cache that cannot be read or written costs only the time to compile.
    """

    _impl_class = _CacheFolders

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            self._save_overload(signature, compiled)


@cache
def cache_folder() -> Path:
    """Where Numba keeps this package's machine code."""
    return Path(_QuickCache(cache_folder.__wrapped__).cache_path)


def inlined(function: Function) -> Function:
    """Compiles a function into the compiled functions that call it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


@cache
def _fingerprint() -> str:
    checksum = int(bool(numba.config.BOUNDSCHECK))
    for path in sorted(Path(__file__).parents[2].rglob("*.py")):
        source = path.read_bytes()
        if b"evospike.support.compiled" in source or path.parent.name == "compiled":
            checksum = crc32(source, checksum)
    return f"{checksum:08x}"
