"""Evolve spiking neural networks: DEAP populations, snntorch brains and a fast kernel."""

from evospike import metrics, plots, tasks
from evospike.algorithms import CMAES, ES, GA, NSGA2, RandomSearch
from evospike.evaluators import (
    BaseEvaluator,
    CooperativeEvaluator,
    CustomEvaluator,
    DefaultEvaluator,
    HookError,
    Rollout,
    TaskEvaluator,
    check_evaluator,
)
from evospike.evolution import Run, evolve, toolbox
from evospike.export import to_nir
from evospike.genome import Genome
from evospike.model import ops
from evospike.model.network import Layer, Network
from evospike.model.neuron import Gene, Neuron
from evospike.population import Population, simulate
from evospike.runs import load
from evospike.schedules import Competitive, Solo, Teams
from evospike.stopping import EarlyStop, Target, TimeLimit
from evospike.studies import Study, measure, study
from evospike.workers import WorkerError

__version__ = "0.3.0"

__all__ = [
    "CMAES",
    "ES",
    "GA",
    "NSGA2",
    "BaseEvaluator",
    "Competitive",
    "CooperativeEvaluator",
    "CustomEvaluator",
    "DefaultEvaluator",
    "EarlyStop",
    "Gene",
    "Genome",
    "HookError",
    "Layer",
    "Network",
    "Neuron",
    "Population",
    "RandomSearch",
    "Rollout",
    "Run",
    "Solo",
    "Study",
    "Target",
    "TaskEvaluator",
    "Teams",
    "TimeLimit",
    "WorkerError",
    "check_evaluator",
    "evolve",
    "load",
    "measure",
    "metrics",
    "ops",
    "plots",
    "simulate",
    "study",
    "tasks",
    "to_nir",
    "toolbox",
]
