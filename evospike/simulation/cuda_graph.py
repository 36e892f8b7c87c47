"""Replays a tick on a GPU, where launching its many small operations costs more than they do."""

from collections.abc import Callable
from dataclasses import dataclass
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
            function()
        elif self._graph is not None:
            self._graph.replay()
        else:
            with torch.cuda.device(self._device):
                self._graph = _studio(self._device, get_ident()).call_and_record(function)


@dataclass
class _Studio:
    stream: Any
    last: Any = None  # Keeps the memory pool alive that all recordings share.

    def call_and_record(self, function: Callable[[], None]) -> Any:
        graph = torch.cuda.CUDAGraph()
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            function()  # Also sets libraries up, which must not happen while recording.
            graph.capture_begin(self.last and self.last.pool(), "thread_local")
            try:
                function()
            finally:
                graph.capture_end()
        torch.cuda.current_stream().wait_stream(self.stream)
        self.last = graph
        return graph


@cache
def _studio(device: torch.device, thread: int) -> _Studio:
    return _Studio(torch.cuda.Stream(device))  # type: ignore[no-untyped-call]
