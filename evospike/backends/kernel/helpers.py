"""Runs a compiled function on several threads, at the cost of microseconds.

Waking a thread and handing it Python's lock takes as long as a small generation's whole simulation.
So after a call a helper waits in compiled code for a millisecond or two, in which it gives way to
any other thread that wants its core, and only then sleeps. A late helper holds nobody up: a call
that it has not begun when the jobs are done is taken back.
"""

import ctypes
import os
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import numba
import numpy as np

from evospike.backends.kernel import code
from evospike.backends.kernel.code import Value, Variable, loop, when
from evospike.backends.kernel.compiler import Function, compiled
from evospike.backends.kernel.memory import MOST_WORDS, Ints, call_unchecked, call_words
from evospike.model import ops
from evospike.support.compiled.threads import is_long, share

WORK_PER_HELPER = 1_000_000  # In multiply-adds: a few times what using one costs.

# The words of a thread's slot. Whoever draws ticket 0 decides whether the call is made.
_TICKET, _IS_DONE, _RESULT, _FUNCTION = 0, 16, 17, 32
_SLOT = _FUNCTION + MOST_WORDS
_PATIENCE = 4000  # How often an idle helper looks for a call before it sleeps.
_YIELD = ctypes.cast(
    ctypes.CDLL("kernel32").SwitchToThread if os.name == "nt" else ctypes.CDLL(None).sched_yield,
    ctypes.c_void_p,
).value


def run_together(function: Function, calls: Sequence[tuple[Any, ...]], cost: float) -> int:
    """Shares a function's jobs among a thread for each of `calls`, and gives the highest result.

    Args:
        function: Takes a shared counter of jobs first, and returns 0 unless it fails.
        calls: Each thread's further arguments.
        cost: The most multiply-adds that all jobs may take.
    """
    threads = len(calls)
    if is_long(cost, threads):  # The caller must then stay in Python, to hear of Ctrl-C.
        unused, results = list(calls), [0]
        share(lambda counter: results.append(function.run(counter, *unused.pop())), threads, cost)
        return max(results)
    counter = np.zeros(1, np.int64)
    if threads > 1 and not (team := _team(numba.config.NUMBA_NUM_THREADS)).lock.locked():
        with team.lock:
            return team.run([function.words(counter, *arguments) for arguments in calls])
    return function.run(counter, *calls[0])


class _Team:
    """Slots for up to `size` threads, of which the first is the caller. It holds the `lock`."""

    def __init__(self, size: int) -> None:
        self.lock, self._slots = threading.Lock(), np.ones((size, _SLOT), np.int64)
        self._alarms: list[threading.Event] = []

    def run(self, calls: list[list[int]]) -> int:
        while len(self._alarms) < len(calls) - 1:
            self._alarms.append(alarm := threading.Event())
            given = (_serve(), self._slots[len(self._alarms)], alarm)
            threading.Thread(target=_help, args=given, name="evospike", daemon=True).start()
        for alarm in self._alarms[: len(calls) - 1]:
            if not alarm.is_set():
                alarm.set()
        self._slots[: len(calls), _FUNCTION : _FUNCTION + len(calls[0])] = calls
        return _lead().run(self._slots, len(calls), _YIELD)


_team = cache(_Team)
if hasattr(os, "register_at_fork"):  # A forked child inherits the team but not its threads.
    os.register_at_fork(after_in_child=_team.cache_clear)


def _help(serve: Function, slot: Any, alarm: threading.Event) -> None:
    while alarm.wait():
        alarm.clear()
        serve.run(slot, _YIELD)


@compiled
def _serve(slot: Ints, give_way: Value) -> None:
    """Makes each call that is offered in the slot, and returns when none has come for a while."""
    waited = Variable(0)
    with code.forever():
        with when(slot.at(_TICKET).latest() == 0), when(slot.at(_TICKET).take_number() == 0):
            slot[_RESULT] = call_words(slot.at(_FUNCTION))
            slot.at(_IS_DONE).publish(1)
            waited.value = 0
        with when(waited.value > _PATIENCE):
            code.finish()
        waited.value += 1
        call_unchecked(give_way)


@compiled
def _lead(slots: Ints, threads: Value, give_way: Value) -> None:
    """Offers the helpers their calls, makes its own, and returns when none is being made."""
    for thread in loop(1, threads):
        slots[thread * _SLOT + _IS_DONE] = 0
        slots.at(thread * _SLOT + _TICKET).publish(0)
    highest = Variable(call_words(slots.at(_FUNCTION)))
    for thread in loop(1, threads):
        slot = slots.at(thread * _SLOT)
        with when(slot.at(_TICKET).take_number()):
            with code.until(slot.at(_IS_DONE).latest):
                call_unchecked(give_way)
            result = slot[_RESULT]  # A failed check of bounds is negative, and matters most.
            is_worse = (result < 0) | (result > highest.value) & (highest.value >= 0)
            highest.value = ops.where(is_worse, result, highest.value)
    code.finish(highest.value)
