"""Evolve spiking neural networks: DEAP populations, snntorch brains and a fast kernel."""

from evospike import metrics, plots, tasks
from evospike.analysis.studies import Study, load, measure, study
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
from evospike.evaluators.opponents import play
from evospike.evaluators.schedules import Competitive, Solo, Teams, TeamVsTeam
from evospike.exchange.nir import from_nir, to_nir
from evospike.genomes.genome import Genome
from evospike.genomes.population import Population, simulate
from evospike.model import ops
from evospike.model.layers import Connection, Conv, Layer
from evospike.model.network import Network
from evospike.model.neuron import Gene, Neuron
from evospike.model.plasticity import STDP, Hebbian, Plasticity
from evospike.runs.deap_toolbox import toolbox
from evospike.runs.launch import evolve
from evospike.runs.pretraining import pretrain
from evospike.runs.run import Run
from evospike.runs.workers import WorkerError
from evospike.search import CMAES, ES, GA, NSGA2, RandomSearch
from evospike.search.stopping import EarlyStop, StepLimit, Target, TimeLimit
from evospike.tasks.imperfections import Imperfections
from evospike.tasks.last_reward import with_last_reward
from evospike.tasks.task import with_imperfections

__version__ = "0.3.0"

__all__ = [
    "CMAES",
    "ES",
    "GA",
    "NSGA2",
    "STDP",
    "BaseEvaluator",
    "Competitive",
    "Connection",
    "Conv",
    "CooperativeEvaluator",
    "CustomEvaluator",
    "DefaultEvaluator",
    "EarlyStop",
    "Gene",
    "Genome",
    "Hebbian",
    "HookError",
    "Imperfections",
    "Layer",
    "Network",
    "Neuron",
    "Plasticity",
    "Population",
    "RandomSearch",
    "Rollout",
    "Run",
    "Solo",
    "StepLimit",
    "Study",
    "Target",
    "TaskEvaluator",
    "TeamVsTeam",
    "Teams",
    "TimeLimit",
    "WorkerError",
    "check_evaluator",
    "evolve",
    "from_nir",
    "load",
    "measure",
    "metrics",
    "ops",
    "play",
    "plots",
    "pretrain",
    "simulate",
    "study",
    "tasks",
    "to_nir",
    "toolbox",
    "with_imperfections",
    "with_last_reward",
]
