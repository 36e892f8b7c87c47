"""Evolve spiking neural networks: DEAP populations, snntorch brains and a fast kernel."""

from typing import TYPE_CHECKING, Any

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
from evospike.exchange.c import to_c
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
from evospike.search import CMAES, ES, GA, NSGA2, MAPElites, NoveltySearch, RandomSearch
from evospike.search.diversity.archive import Archive
from evospike.search.stopping import EarlyStop, StepLimit, Target, TimeLimit
from evospike.tasks.imperfections import Imperfections
from evospike.tasks.last_reward import with_last_reward
from evospike.tasks.task import with_imperfections

if TYPE_CHECKING:
    from evospike.exchange.estimators import SpikingClassifier as SpikingClassifier
    from evospike.exchange.estimators import SpikingRegressor as SpikingRegressor

__version__ = "0.3.0"

__all__ = [
    "CMAES",
    "ES",
    "GA",
    "NSGA2",
    "STDP",
    "Archive",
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
    "MAPElites",
    "Network",
    "Neuron",
    "NoveltySearch",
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
    "to_c",
    "to_nir",
    "toolbox",
    "with_imperfections",
    "with_last_reward",
]

_ESTIMATORS = ("SpikingClassifier", "SpikingRegressor")  # Not in __all__, since they need an extra.

if not TYPE_CHECKING:  # A type checker would take it to allow every name.

    def __getattr__(name: str) -> Any:
        """Loads scikit-learn only for those who use it."""
        if name not in _ESTIMATORS:
            raise AttributeError(f"module 'evospike' has no attribute {name!r}")
        from evospike.support.checks import optional_module

        optional_module("sklearn", extra="sklearn")
        from evospike.exchange import estimators

        return getattr(estimators, name)
