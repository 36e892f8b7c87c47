"""Turns the Python functions that write code into machine code for this processor.

Machine code is cached on disk under a digest of the written code itself, so it is never stale.
"""

import ctypes
import hashlib
import inspect
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial, wraps
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding as llvm
from numba.core.codegen import get_host_cpu_features

from evospike.backends.kernel import code
from evospike.backends.kernel.code import INT, Listing, Value
from evospike.backends.kernel.memory import IS_CHECKED, MOST_WORDS, OUT_OF_BOUNDS, Ints, call_words
from evospike.support.compiled.jit import cache_folder
from evospike.support.files import write_bytes

# NUMBA_CPU_NAME and NUMBA_CPU_FEATURES choose the processor, as they do for Numba.
_CPU = numba.config.CPU_NAME or llvm.get_host_cpu_name()
_FEATURES = numba.config.CPU_FEATURES
_FEATURES = get_host_cpu_features() if _FEATURES is None else _FEATURES

HAS_MASKS = "+avx512f" in _FEATURES.split(",")  # Whether an instruction can skip lanes.
WIDTH = 16 if HAS_MASKS else 8  # The floats in a vector.
PACKED_BYTES = 64 if "+avx512vbmi2" in _FEATURES.split(",") else WIDTH  # In one instruction.
REGISTERS = 2 * WIDTH  # The vectors that the processor holds at once.

_NAME = "@function"
_DATA = object.__basicsize__  # A NumPy array keeps the address of its data after Python's header.
_lock = threading.Lock()


class Function:
    """A compiled function of arrays and integers, which returns an integer.

    Python calls it with C-contiguous NumPy arrays of the right kinds, and it releases the GIL.

    Attributes:
        address: Where other compiled code calls it.
    """

    def __init__(self, body: Callable[..., None]) -> None:
        parameters = inspect.signature(body).parameters.values()
        self._kinds = [parameter.annotation for parameter in parameters]
        with _lock:
            self.address, self._from_python = _load(_written(body, self._kinds))
        types: list[Any] = []
        for kind in self._kinds:
            is_array = kind is not Value
            types += [ctypes.py_object] * is_array + [ctypes.c_int64] * (IS_CHECKED or not is_array)
        self._enter = ctypes.CFUNCTYPE(ctypes.c_int64, *types)(self._from_python)
        self.run: Callable[..., int] = self._run_checked if IS_CHECKED else self._enter

    def words(self, *arguments: Any) -> list[int]:
        """An address, and the integers with which a call of it does what `run` does.

        The arrays must stay alive until then.
        """
        passed = self._with_sizes(arguments) if IS_CHECKED else arguments
        return [self._from_python, *[id(a) if isinstance(a, np.ndarray) else a for a in passed]]

    def bind(self, *arguments: Any) -> Callable[[], int]:
        """`run` on these arguments, for a third of the cost of passing them each time."""
        words = self.words(*arguments)
        call = partial(_run_words().run, np.resize(words, MOST_WORDS))
        vars(call)["arguments"] = arguments  # The words do not keep the arrays alive.
        return call

    def _run_checked(self, *arguments: Any) -> int:
        if (result := self._enter(*self._with_sizes(arguments))) == OUT_OF_BOUNDS:
            raise IndexError("a kernel reached outside an array")
        return result

    def _with_sizes(self, arguments: Sequence[Any]) -> list[Any]:
        passed = []
        for item, kind in zip(arguments, self._kinds, strict=True):
            if kind is Value:
                passed.append(item)
            elif item.flags.c_contiguous and 8 * item.itemsize == code.bits_of(kind.kind):
                passed += [item, item.nbytes]
            else:
                raise TypeError(f"a kernel was given a scattered array, or {item.dtype} for {kind}")
        return passed


def compiled(body: Callable[..., None]) -> Callable[..., Function]:
    """Makes a family of compiled functions, of which each is written when it is first asked for.

    The parameters before `/` are plain Python values that choose one of the family. The others
    are those of the compiled function, and are each annotated as a `Value` or a kind of `Memory`.
    """

    @lru_cache(maxsize=1024)
    @wraps(body)
    def choose(*choices: Any) -> Function:
        return Function(partial(body, *choices))

    return choose


@compiled
def _run_words(words: Ints) -> None:
    code.finish(call_words(words))


def _written(body: Callable[..., None], kinds: list[Any]) -> str:
    """A module with the function, and a second one that unwraps NumPy's arrays for it."""
    given: list[Value] = []
    token = code.listing.set(listing := Listing())
    try:
        arguments = []
        for number, kind in enumerate(kinds):
            given.append(item := Value(f"%a{number}", INT if kind is Value else "ptr"))
            if IS_CHECKED and kind is not Value:
                given.append(Value(f"%a{number}size", INT))
            arguments.append(
                item if kind is Value else kind.over(item, given[-1] if IS_CHECKED else 0)
            )
        body(*arguments)
    finally:
        code.listing.reset(token)
    header, arrays = ", ".join(map(str, given)), [item for item in given if item.kind == "ptr"]
    unwrapped = ", ".join(f"{item}data" if item.kind == "ptr" else str(item) for item in given)
    return "\n".join(
        [
            *listing.definitions,
            f"define i64 {_NAME}({header}) noinline nounwind {{",
            *listing.variables,
            *listing.lines,
            f"ret i64 0\n}}\ndefine i64 {_NAME}_from_python({header}) nounwind {{",
            *(f"{array.name}field = getelementptr i8, {array}, i64 {_DATA}" for array in arrays),
            *(f"{array.name}data = load ptr, {array}field" for array in arrays),
            f"%result = call i64 {_NAME}({unwrapped})\nret i64 %result\n}}",
        ]
    )


@cache
def _load(text: str) -> tuple[int, int]:
    """The addresses of a module's two functions."""
    name = "kernel_" + _digest(f"{llvmlite.__version__} {_CPU} {_FEATURES} {text}".encode()).hex()
    path, stored = cache_folder() / f"{name}.o", b""
    with suppress(OSError):  # A cache that cannot be used costs only the time to compile.
        stored = path.read_bytes()
    machine_code = stored[16:]
    if stored[:16] != _digest(machine_code):
        machine_code = _compile(text.replace(_NAME, f"@{name}"))
        with suppress(OSError):
            write_bytes(path, _digest(machine_code) + machine_code)
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
    engine.finalize_object()
    return engine.get_function_address(name), engine.get_function_address(f"{name}_from_python")


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def _compile(text: str) -> bytes:
    machine, module = _machine(), llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # The code already has the vectors and the unrolling that it needs.
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(_CPU, _FEATURES, jit=True)


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
