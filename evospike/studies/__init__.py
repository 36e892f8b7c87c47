"""Conditions by tasks by seeds: evolved, tested and put in tables."""

from evospike.studies.conduct import study
from evospike.studies.measuring import Measurement, measure
from evospike.studies.tables import Study

__all__ = ["Measurement", "Study", "measure", "study"]
