"""The progress bar, as plain text that suits terminals, notebooks and log files."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
    from tqdm import tqdm

    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    curve = LiveCurve() if hasattr(shell, "kernel") else None
    watched = sys.stderr.isatty() or curve is not None
    counter = "generation {n} [{elapsed}, {rate_fmt}{postfix}]" if total is None else None
    stream = sys.stdout if curve else sys.stderr  # A notebook shows standard error in red.
    print(title, file=stream)
    with tqdm(
        file=stream,
        total=total,
        initial=run.generations,
        unit=" gen",
        bar_format=counter,
        mininterval=0.1 if watched else 10,
        dynamic_ncols=True,
    ) as bar:

        def show(run: Run) -> None:
            mean = run.last("mean")
            best = "" if run.best_score is None else f", best validation {run.best_score:.4g}"
            bar.set_postfix_str(f"mean {mean:.4g}{best}", refresh=False)
            bar.update(run.generations - bar.n)
            if curve:
                curve.update(run)

        yield show
        show(run)
    print(run, file=stream)
    if estimate := run.estimate:
        print(f"The champion has {estimate}: {estimate.verdict()}.", file=stream)
