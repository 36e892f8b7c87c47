"""Spreads work over local processes, a Dask cluster or any executor."""

from evospike.runs.workers.pool import Pool, WorkerError, Workers

__all__ = ["Pool", "WorkerError", "Workers"]
