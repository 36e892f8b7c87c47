"""Evaluators turn genomes into scores."""

from evospike.evaluators.base import BaseEvaluator
from evospike.evaluators.builtin import (
    CooperativeEvaluator,
    CustomEvaluator,
    DefaultEvaluator,
    TaskEvaluator,
)
from evospike.evaluators.checker import check_evaluator
from evospike.evaluators.further import HookError
from evospike.evaluators.rollout import Rollout

__all__ = [
    "BaseEvaluator",
    "CooperativeEvaluator",
    "CustomEvaluator",
    "DefaultEvaluator",
    "HookError",
    "Rollout",
    "TaskEvaluator",
    "check_evaluator",
]
