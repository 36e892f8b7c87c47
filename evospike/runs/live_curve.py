"""The curve that grows in a notebook while a run goes on."""

import time
from io import BytesIO
from typing import Any

from evospike.runs.curve import fitness
from evospike.runs.run import Run

_FIRST_AFTER = 1.0  # Seconds. A shorter run gets no figure.
_SHARE_OF_TIME = 0.05


class LiveCurve:
    def __init__(self) -> None:
        self._due = time.perf_counter() + _FIRST_AFTER
        self._handle: Any = None

    def update(self, run: Run) -> None:
        began = time.perf_counter()
        if began < self._due and not (run.stop_reason and self._handle):
            return
        from IPython import display
        from matplotlib.figure import Figure

        figure, picture = Figure((6.4, 3), dpi=80, layout="constrained"), BytesIO()
        fitness(run, ax=figure.subplots())
        figure.savefig(picture, format="png")
        image = display.Image(picture.getvalue())
        if self._handle:
            self._handle.update(image)
        else:
            self._handle = display.display(image, display_id=True)
        ended = time.perf_counter()
        self._due = ended + min((ended - began) / _SHARE_OF_TIME, 4.0)
