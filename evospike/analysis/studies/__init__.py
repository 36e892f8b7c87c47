"""Conditions by tasks by seeds: evolved, tested and put in tables."""

from evospike.analysis.studies.conduct import study
from evospike.analysis.studies.loading import load
from evospike.analysis.studies.measuring import Measurement, measure
from evospike.analysis.studies.tables import Study

__all__ = ["Measurement", "Study", "load", "measure", "study"]
