"""Replays a tick on a GPU, where launching its many small operations costs more than they do."""

from collections.abc import Callable
from functools import cache
from threading import get_ident
from typing import Any

import torch


class Replay:
    """Calls one function again and again, which must do the same to the same tensors each time."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._graph: Any = None

    def __call__(self, function: Callable[[], None]) -> None:
        if self._device.type != "cuda":
            return function()
        with torch.cuda.device(self._device):
            if self._graph is not None:
                return self._graph.replay()
            stream, pool = _recording_place(self._device, get_ident())
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                function()  # Also sets libraries up, which must not happen while recording.
                self._graph = torch.cuda.CUDAGraph()
                self._graph.capture_begin(pool.id, "thread_local")
                try:
                    function()
                finally:
                    self._graph.capture_end()
            return torch.cuda.current_stream().wait_stream(stream)


@cache
def _recording_place(device: torch.device, thread: int) -> tuple[Any, Any]:
    """A stream and a memory pool that all of a thread's recordings reuse."""
    return torch.cuda.Stream(device), torch.cuda.MemPool()  # type: ignore[no-untyped-call]
