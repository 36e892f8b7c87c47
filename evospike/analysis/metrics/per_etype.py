"""GraphStorm's per-edge-type evaluator for link prediction, without GraphStorm."""

import math
from collections.abc import Hashable, Iterable, Mapping
from copy import deepcopy
from typing import Any

from evospike.search.stopping import EarlyStop, Strategy
from evospike.support.checks import number, one_of, whole
from evospike.support.ranking import checked_metrics, score_ranks
from evospike.support.settings import refuse_unknown

NOT_AVAILABLE = "N/A"
_DEFAULT_STOP = EarlyStop(rounds=3, strategy="average_increase")
_SETTINGS = ("eval_frequency", "major_etype", "use_early_stop", "early_stop")

ByEtype = Mapping[Any, Any]
Scores = dict[str, Any]  # {metric: {etype: score}}, or {metric: "N/A"}.


class PerEtypeLPEvaluator:
    """Scores the ranks of true edges for each edge type, and tracks the best validation.

    Args:
        eval_frequency: The iterations between evaluations; with 0, only at the end of an epoch.
        eval_metric_list: Any of `"mrr"`, `"hit_at_K"` and `"amri"`, by default `["mrr"]`. Ranks of
            validation scores and early stopping follow the first.
        major_etype: The edge type that selects the best model, or `"ALL"` for the sum over all. Its
            score is the major score.
        use_early_stop: Whether `do_early_stop` may say yes. By default not, and then the three
            options below are refused.
        early_stop_burnin_rounds: How many first validation scores early stopping ignores.
        early_stop_rounds: The length of its window, or its patience, as a number of validations.
        early_stop_strategy: `"average_increase"`, `"consecutive_increase"` or `"patience"`, which
            `EarlyStop` describes.

    Attributes:
        best_val_score: For each metric, the best major score; `None` before the first.
        best_test_score: For each metric, the major test score that came with it.
        best_iter_num: For each metric, its iteration. Of equal scores, the latest counts.
        history: `(val_score, test_score)` for each call of `evaluate`.
        ranked_scores: The major scores that `get_val_score_rank` has been given.

    Raises:
        ValueError: If a metric or a strategy is unknown, or an option can have no effect.
    """

    def __init__(
        self,
        eval_frequency: int,
        eval_metric_list: Iterable[str] | None = None,
        major_etype: Any = "ALL",
        use_early_stop: bool | None = None,
        early_stop_burnin_rounds: int = 0,
        early_stop_rounds: int = 3,
        early_stop_strategy: Strategy = "average_increase",
    ) -> None:
        one_of(use_early_stop, "use_early_stop", (None, False, True))
        self.eval_frequency = whole(eval_frequency, "eval_frequency", minimum=0)
        self.metric_list = checked_metrics("mrr" if eval_metric_list is None else eval_metric_list)
        # A canonical edge type comes out of JSON or YAML as a list.
        self.major_etype = tuple(major_etype) if isinstance(major_etype, list) else major_etype
        if major_etype is None or not isinstance(self.major_etype, Hashable):
            raise TypeError(f'major_etype must be an edge type or "ALL", not {major_etype!r}')
        self.use_early_stop = bool(use_early_stop)
        self.early_stop = EarlyStop(
            rounds=early_stop_rounds,
            burnin_rounds=early_stop_burnin_rounds,
            strategy=early_stop_strategy,
        )
        if use_early_stop is None and self.early_stop != _DEFAULT_STOP:
            raise ValueError("the early_stop_ options have no effect without use_early_stop=True")
        self.best_val_score: dict[str, Any] = dict.fromkeys(self.metric_list)
        self.best_test_score: dict[str, Any] = dict.fromkeys(self.metric_list)
        self.best_iter_num: dict[str, Any] = dict.fromkeys(self.metric_list)
        self.history: list[tuple[Scores, Scores]] = []
        self.ranked_scores: list[float] = []

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(self, "ranked_scores"):  # The last attribute that __init__ sets.
            refuse_unknown(self, name, _SETTINGS)
        super().__setattr__(name, value)

    def evaluate(
        self,
        val_rankings: ByEtype | None,
        test_rankings: ByEtype | None,
        total_iters: int,
        *,
        val_candidate_sizes: ByEtype | None = None,
        test_candidate_sizes: ByEtype | None = None,
    ) -> tuple[Scores, Scores]:
        """Scores validation and test rankings, and updates the best scores and the history.

        Args:
            val_rankings: `{etype: ranks}` for validation, as `compute_score` takes them, or `None`.
            test_rankings: The same for the test, or `None`.
            total_iters: The present iteration, which is kept with a best score.
            val_candidate_sizes: `{etype: sizes}` for validation, which `"amri"` needs.
            test_candidate_sizes: The same for the test.

        Returns:
            The validation scores and the test scores, each as `compute_score` gives them.

        Raises:
            ValueError: As `compute_score` does, or if the rankings lack the `major_etype`. A
                refused call changes nothing.
        """
        total_iters = whole(total_iters, "total_iters", minimum=0)
        val = self.compute_score(val_rankings, False, candidate_sizes=val_candidate_sizes)
        test = self.compute_score(test_rankings, False, candidate_sizes=test_candidate_sizes)
        majors = {name: (self._major(val, name), self._major(test, name)) for name in val}
        for name, (val_major, test_major) in majors.items():
            best = self.best_val_score[name]
            if val_major is not None and (best is None or val_major >= best):
                self.best_val_score[name], self.best_iter_num[name] = val_major, total_iters
                self.best_test_score[name] = NOT_AVAILABLE if test_major is None else test_major
        self.history.append(deepcopy((val, test)))
        return val, test

    def compute_score(
        self,
        rankings: ByEtype | None,
        train: bool = True,
        *,
        candidate_sizes: ByEtype | None = None,
    ) -> Scores:
        """Computes each metric for each edge type.

        Args:
            rankings: `{etype: ranks}`, as tensors, arrays or lists. The best rank is 1.
            train: Accepted as in GraphStorm; scores do not depend on it.
            candidate_sizes: `{etype: sizes}`, counting the positive: one size, or one for each
                rank. `"amri"` needs them.

        Returns:
            `{metric: {etype: score}}`, or `{metric: "N/A"}` if `rankings` is `None`.

        Raises:
            TypeError: If the rankings or the sizes are not a dict of numbers.
            ValueError: If ranks are empty, below 1, not finite or beyond their candidate sizes, or
                `"amri"` lacks the sizes.
        """
        if rankings is None:
            return dict.fromkeys(self.metric_list, NOT_AVAILABLE)
        sizes = {} if candidate_sizes is None else candidate_sizes
        for name, given in (("rankings", rankings), ("candidate sizes", sizes)):
            if not isinstance(given, Mapping):
                raise TypeError(f"{name} must be a dict by edge type, not {type(given)}")
        if not rankings:
            raise ValueError("the rankings are empty; pass None where there are none")
        scores = {
            etype: score_ranks(self.metric_list, ranks, sizes.get(etype), f"edge type {etype!r}")
            for etype, ranks in rankings.items()
        }
        return {name: {etype: scores[etype][name] for etype in scores} for name in self.metric_list}

    def get_val_score_rank(self, val_score: Scores) -> int | str:
        """Ranks a validation score among those that this method was given before, and keeps it.

        Args:
            val_score: The validation scores that `evaluate` gave.

        Returns:
            1 plus the number of earlier major scores that are at least as good, or `"N/A"` if the
            score is.
        """
        major = self._major(val_score, self.metric_list[0])
        if major is None:
            return NOT_AVAILABLE
        self.ranked_scores.append(major)
        return sum(score >= major for score in self.ranked_scores)

    def do_eval(self, total_iters: int, epoch_end: bool = False) -> bool:
        """Says whether an evaluation is due.

        Args:
            total_iters: The present iteration. One is due at each multiple of `eval_frequency`.
            epoch_end: Whether an epoch has just ended, when one is always due.
        """
        total_iters = whole(total_iters, "total_iters", minimum=0)
        return bool(epoch_end or (self.eval_frequency and total_iters % self.eval_frequency == 0))

    def do_early_stop(self, val_score: Scores) -> bool:
        """Takes the next validation score, and says whether to stop.

        Args:
            val_score: The validation scores that `evaluate` gave. `"N/A"` is passed over.
        """
        major = self._major(val_score, self.metric_list[0])
        return bool(self.use_early_stop and major is not None and self.early_stop.update(major))

    def _major(self, scores: Any, metric: str) -> float | None:
        """The one number that stands for all edge types, or `None` for `"N/A"`."""
        by_etype = scores.get(metric) if isinstance(scores, Mapping) else scores
        if isinstance(by_etype, str) and by_etype == NOT_AVAILABLE:
            return None
        if not isinstance(by_etype, Mapping) or not by_etype:
            raise ValueError(f"a score must look like {{{metric!r}: {{etype: score}}}}: {scores!r}")
        etypes = list(by_etype)
        if self.major_etype != "ALL":
            one_of(self.major_etype, "major_etype", etypes)
            etypes = [self.major_etype]
        return math.fsum(number(by_etype[etype], f"the {metric} of {etype!r}") for etype in etypes)
