"""Puts an evaluator, an algorithm, a schedule and stop rules together into a run."""

from evospike.evolution.launch import evolve
from evospike.evolution.toolbox import toolbox
from evospike.runs import Run

__all__ = ["Run", "evolve", "toolbox"]
