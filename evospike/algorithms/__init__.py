"""Algorithms propose genomes and learn from their scores."""

from evospike.algorithms.algorithm import Algorithm
from evospike.algorithms.cmaes import CMAES
from evospike.algorithms.es import ES
from evospike.algorithms.ga import GA
from evospike.algorithms.nsga2 import NSGA2
from evospike.algorithms.random_search import RandomSearch

__all__ = ["CMAES", "ES", "GA", "NSGA2", "Algorithm", "RandomSearch"]
