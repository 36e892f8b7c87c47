"""What workers gain, what travels to them, and when the driver becomes the limit.

Usage: python experiments/benchmarks/workers.py speed|traffic|driver
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from distributed import Client, LocalCluster

import evospike as es

HOOK_SECONDS, GENOMES = 0.01, 128
SMALL, LARGE = es.Network(8, 32, 4), es.Network(64, 128, 10)


def busy(rollout):
    """Computes in Python for 10 ms of processor time."""
    end = time.thread_time() + HOOK_SECONDS
    while time.thread_time() < end:
        pass
    return rollout.reward


def evolve(evaluator, network, workers, generations, **options):
    options |= {"generations": generations, "workers": workers, "seed": 0, "progress": False}
    return es.evolve(evaluator, network, es.ES(GENOMES), **options)


def local_cluster(threads):
    """Its scheduler runs in this process, and so counts towards the driver's time."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=2, threads_per_worker=threads, processes=True, **loopback)


def speed():
    """The median generation of three rounds, in each of which the three ways take turns."""
    cases = {
        "10 ms hook": (es.CustomEvaluator(busy), SMALL),
        "Gym Pendulum-v1": (es.TaskEvaluator(es.tasks.Gym("Pendulum-v1", episodes=1)), None),
    }
    evolve(es.DefaultEvaluator(), SMALL, None, 2)  # Compiles the kernels, if need be.
    began = time.perf_counter()
    evolve(es.DefaultEvaluator(), SMALL, 2, 1)
    print(f"starting 2 local workers: {time.perf_counter() - began:.1f} s")
    with local_cluster(1) as cluster, Client(cluster) as client:
        for name, case in cases.items():
            rounds = [
                [evolve(*case, way, 3).history.seconds.diff()[1:] for way in (None, 2, client)]
                for _ in range(3)
            ]
            serial, local, dask = np.median(rounds, axis=(0, 2))
            print(
                f"{name}: {serial * 1e3:.0f} ms a generation; {serial / local:.2f}x with "
                f"workers=2, {serial / dask:.2f}x with 2 Dask workers"
            )


class Counting(ThreadPoolExecutor):
    """Counts the bytes that an executor is given, and gives back."""

    sent = received = 0

    def submit(self, function, *arguments):
        def counted():
            self.received += len((result := function(*arguments)) or b"")
            return result

        self.sent += sum(len(argument) for argument in arguments if isinstance(argument, bytes))
        return super().submit(counted)


def traffic():
    for network in (SMALL, LARGE):
        for schedule in (es.Solo(), es.Teams(), es.Competitive()):
            totals = []
            with Counting(8) as executor:

                def note(_, totals=totals):
                    totals.append((executor.sent, executor.received))

                evolve(
                    es.DefaultEvaluator(), network, executor, 5, schedule=schedule, callbacks=note
                )
            sent, received = np.median(np.diff(totals, axis=0), axis=0) / 1e3
            print(
                f"{network.gene_count} genes, {type(schedule).__name__}, 8 workers: "
                f"{sent:.0f} kB out and {received:.1f} kB back a generation"
            )


def driver_seconds(network, workers):
    """The driver's processor time in a generation."""
    clock = []
    note = lambda _: clock.append(time.process_time())  # noqa: E731
    evolve(es.DefaultEvaluator(), network, workers, 24, callbacks=note)
    return np.median(np.diff(clock)[8:])


def driver():
    """The driver is the limit once its time equals a worker's: fixed + each * n = work / n."""
    counts, work = (2, 6, 12), GENOMES * HOOK_SECONDS
    times = {"workers=N": [], "Dask": []}
    for count in counts:
        times["workers=N"].append([driver_seconds(network, count) for network in (SMALL, LARGE)])
        with local_cluster(count // 2) as cluster, Client(cluster) as client:
            times["Dask"].append([driver_seconds(network, client) for network in (SMALL, LARGE)])
    for name, table in times.items():
        for network, seconds in zip((SMALL, LARGE), np.transpose(table), strict=True):
            each, fixed = np.polyfit(counts, seconds, 1)
            print(
                f"{name}, {network.gene_count} genes: {np.round(seconds * 1e3, 1)} ms for {counts} "
                f"workers, or {fixed * 1e3:.1f} + {each * 1e3:.2f} a worker; with a 10 ms hook the "
                f"driver is the limit from {np.roots([each, fixed, -work]).real.max():.0f} workers"
            )


if __name__ == "__main__":
    {"speed": speed, "traffic": traffic, "driver": driver}[
        sys.argv[1] if sys.argv[1:] else "speed"
    ]()
