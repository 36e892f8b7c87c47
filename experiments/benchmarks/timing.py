"""How the benchmarks time a call and a generation, and say what they found."""

import argparse
import os
import statistics
import time
from functools import partial

import evospike as es
from evospike.backends.kernel.compiler import WIDTH

CORES = len(os.sched_getaffinity(0))
_ROWS = [""]


def median_ms(function, seconds=1.0, least=3):
    """The median of the calls that fit in `seconds`, after one to warm up."""
    function()
    times, deadline = [], time.perf_counter() + seconds
    while (len(times) < least and sum(times) < 20) or time.perf_counter() < deadline:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def fastest(forms):
    """The quickest of several functions that do the same."""
    glimpses = {form: median_ms(form, 0.02, least=1) for form in forms}
    close = [form for form in forms if glimpses[form] < 1.5 * min(glimpses.values())]
    return min(close, key=lambda form: median_ms(form, 0.2, least=1))


def generation_ms(work, algorithm=es.ES, evaluator=None, seconds=2.0, **settings):
    """The median generation through `evolve`, over stretches of ten with their validation.

    Also gives the run.
    """
    options = {"sigma": work.sigma} if algorithm is not es.RandomSearch else {}
    if algorithm is es.ES:
        options["low_rank"] = False  # As the peers' samples are.
    evolve = partial(
        es.evolve,
        evaluator or es.TaskEvaluator(work.task),
        algorithm=algorithm(len(work.genomes), **options),
        start=work.genomes[0],
        seed=0,
        progress=False,
        **settings,
    )
    run = evolve(generations=32)
    stretches = int(seconds / run.history.seconds[::10].diff().median())
    if stretches > 3:
        run = evolve(generations=10 * min(stretches, 20) + 2)  # Before ES could restart.
    return 1e2 * run.history.seconds[::10].diff().median(), run


def report(label, ours, theirs, unit="ms"):
    ratio = theirs / ours
    print(f"  {label:44} {ours:8.3f} {unit} against {theirs:9.3f} {unit} {ratio:7.1f}x", flush=True)


def run_parts(description, *parts):
    """Runs the functions that the command line names, or all."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=named)
    parser.add_argument("--rows", nargs="+", default=[""], help="only those that hold these words")
    options = parser.parse_args()
    _ROWS[:] = options.rows
    print(f"{CORES} cores, vectors of {WIDTH} floats")
    for name in options.parts:
        named[name]()


def chosen(rows):
    """The items of a dict of rows that the command line asks for."""
    return [(name, row) for name, row in rows.items() if any(word in name for word in _ROWS)]
