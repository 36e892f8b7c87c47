"""Algorithms, which propose genomes and learn from their scores, and the rules that stop them."""

from evospike.search.algorithm import Algorithm
from evospike.search.cmaes import CMAES
from evospike.search.diversity.map_elites import MAPElites
from evospike.search.diversity.novelty import NoveltySearch
from evospike.search.es import ES
from evospike.search.ga import GA
from evospike.search.nsga2 import NSGA2
from evospike.search.random_search import RandomSearch

__all__ = ["CMAES", "ES", "GA", "NSGA2", "Algorithm", "MAPElites", "NoveltySearch", "RandomSearch"]
