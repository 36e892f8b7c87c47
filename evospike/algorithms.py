"""The built-in algorithms, and the base of your own."""

from evospike.search import CMAES, ES, GA, NSGA2, Algorithm, MAPElites, NoveltySearch, RandomSearch

__all__ = ["CMAES", "ES", "GA", "NSGA2", "Algorithm", "MAPElites", "NoveltySearch", "RandomSearch"]
