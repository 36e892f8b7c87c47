"""Runs, and the folders that keep them."""

from evospike.runs.folder import load
from evospike.runs.guards import exit_on_sigterm, locked
from evospike.runs.run import Run
from evospike.runs.settings import describe, differences

__all__ = ["Run", "describe", "differences", "exit_on_sigterm", "load", "locked"]
