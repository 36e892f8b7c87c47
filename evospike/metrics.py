"""Measures of champions on test cases, and of rankings by edge type."""

from evospike.analysis.metrics.cost import (
    ActivationSparsity,
    ConnectionSparsity,
    Size,
    Spikes,
    SynapticOperations,
)
from evospike.analysis.metrics.metric import DataclassMetric, MeanMetric, Metric, MetricFactory
from evospike.analysis.metrics.per_etype import PerEtypeLPEvaluator
from evospike.analysis.metrics.quality import Accuracy, Errors, Ranking, Reward, Score, WinRate
from evospike.analysis.metrics.trial import Case, Trial
from evospike.support.ranking import ranks_from_scores

__all__ = [
    "Accuracy",
    "ActivationSparsity",
    "Case",
    "ConnectionSparsity",
    "DataclassMetric",
    "Errors",
    "MeanMetric",
    "Metric",
    "MetricFactory",
    "PerEtypeLPEvaluator",
    "Ranking",
    "Reward",
    "Score",
    "Size",
    "Spikes",
    "SynapticOperations",
    "Trial",
    "WinRate",
    "ranks_from_scores",
]
