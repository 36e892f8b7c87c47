"""The progress bar, as plain text that suits terminals, notebooks and log files."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from evospike.runs.live_curve import LiveCurve
from evospike.runs.run import Run


@contextmanager
def progress_bar(
    run: Run, title: str, total: int | None, shown: bool
) -> Iterator[Callable[[Run], None]]:
    """Gives the callback that moves the bar."""
    if not shown:
        yield lambda _: None
        return
    curve = LiveCurve() if _is_notebook() else None
    with open_bar(title, total, "generation", initial=run.generations) as bar:

        def show(run: Run) -> None:
            mean = run.last("mean")
            best = "" if run.best_score is None else f", best validation {run.best_score:.4g}"
            bar.set_postfix_str(f"mean {mean:.4g}{best}", refresh=False)
            bar.update(run.generations - bar.n)
            if curve:
                curve.update(run)

        yield show
        show(run)
    print(run, file=bar.fp)
    if estimate := run.estimate:
        print(f"The champion has {estimate}: {estimate.verdict()}.", file=bar.fp)
    if showing := run.against_random:
        print(f"The champion's games against random play: {showing}.", file=bar.fp)


def open_bar(title: str, total: int | None, unit: str, shown: bool = True, initial: int = 0) -> Any:
    """Prints the title, and gives a tqdm bar under it."""
    from tqdm import tqdm

    stream = sys.stdout if _is_notebook() else sys.stderr  # A notebook shows standard error in red.
    if shown:
        print(title, file=stream)
    return tqdm(
        file=stream,
        total=total,
        initial=initial,
        unit=" gen" if unit == "generation" else f" {unit}",
        bar_format=unit + " {n} [{elapsed}, {rate_fmt}{postfix}]" if total is None else None,
        mininterval=0.1 if sys.stderr.isatty() or _is_notebook() else 10,
        dynamic_ncols=True,
        disable=not shown,
    )


def _is_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")
