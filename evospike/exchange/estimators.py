"""Evolution behind scikit-learn's `fit` and `predict`. Only this module imports scikit-learn."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from evospike.backends import backend_named
from evospike.backends.brains import ANSWERS
from evospike.evaluators import TaskEvaluator
from evospike.genomes.population import gather
from evospike.model.layers import Model
from evospike.model.network import Network
from evospike.runs.launch import evolve
from evospike.search import Algorithm
from evospike.search.stopping import StopRule
from evospike.support.checks import Array, one_of, whole
from evospike.tasks import Classification, Dataset, Regression
from evospike.tasks.data.answers import Decode, predictions
from evospike.tasks.data.classification import chosen_labels, probabilities
from evospike.tasks.data.encoders import Encoder
from evospike.tasks.data.regression import target_values

_GENERATIONS = 500


class _SpikingEstimator(BaseEstimator):
    """A fitted one keeps its champion, and nothing of the data."""

    def __init__(
        self,
        hidden: Any = None,
        *,
        neuron: Model | None = None,
        network_options: Mapping[str, Any] | None = None,
        algorithm: Algorithm | None = None,
        generations: int | None = _GENERATIONS,
        stop: StopRule | Iterable[StopRule] | None = None,
        encoder: str | Encoder = "direct",
        steps: int | None = None,
        answer: str = "mean",
        batch_size: int | None = None,
        validation: float = 0.1,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.hidden, self.neuron, self.network_options = hidden, neuron, network_options
        self.algorithm, self.generations, self.stop = algorithm, generations, stop
        self.encoder, self.steps, self.answer = encoder, steps, answer
        self.batch_size, self.validation = batch_size, validation
        self.random_state, self.verbose = random_state, verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "genome_")

    def _fit(self, kind: Any, X: Any, y: Any) -> Dataset:
        """Evolves a champion for a task of that kind, and gives the task."""
        if self.answer == "each":
            raise ValueError(
                'scikit-learn has one target a sample; for answer="each", pass a Classification or '
                "a Regression to evolve"
            )
        one_of(self.answer, "answer", ANSWERS)
        names = ("encoder", "steps", "answer", "batch_size", "validation")
        task = kind(X, y, **{name: getattr(self, name) for name in names})
        run = evolve(
            TaskEvaluator(task),
            self._network(task),
            self.algorithm,
            generations=self.generations,
            stop=self.stop,
            seed=_seed(self.random_state),
            progress=bool(self.verbose),
        )
        if run.stop_reason == "interrupted":  # Or a grid search would go on to its next fit.
            raise KeyboardInterrupt
        assert run.best
        self.genome_, self.validation_score_ = run.best.copy(), run.best_score
        self.history_, self.n_iter_ = run.history, run.generations
        self.n_features_in_ = task.interface()["form"][0]
        return task

    def _network(self, task: Dataset) -> Network | None:
        """The task's own network, with any options that were given."""
        named = {"hidden": self.hidden, "neuron": self.neuron}
        named = {name: value for name, value in named.items() if value is not None}
        options = dict(self.network_options or {})
        for name in named.keys() & options.keys():
            raise ValueError(f"{name} is given twice; leave it out of network_options")
        if not named and not options:
            return None
        # These are left to the options, and to the task.
        unset: Any = {"direct": None, "input_offset": None, "input_scale": None, "interface": None}
        return replace(task.network(), **unset | options | named)

    def _samples(self, X: Any, is_fitting: bool) -> Any:
        """A table passes scikit-learn's checks. Sequences have the task's alone."""
        if _holds_sequences(X):
            if is_fitting:
                self.__dict__.pop("feature_names_in_", None)
            return X
        fewest = 2 if is_fitting else 1
        table = validate_data(
            self, X, reset=is_fitting, accept_sparse="csr", ensure_min_samples=fewest
        )
        # The champion keeps the names of the columns.
        return X if hasattr(X, "columns") and hasattr(self, "feature_names_in_") else table

    def _targets(self, y: Any, dtype: Any) -> Array:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        y = y.toarray() if hasattr(y, "toarray") else y
        return check_array(y, ensure_2d=False, dtype=dtype, input_name="y", estimator=self)

    def _predict(self, X: Any, decode: Decode) -> Array:
        x, brain = self._samples(X, False), backend_named("kernel")(*gather([self.genome_]))
        return predictions(brain, x, self.genome_.network.interface, decode)


class SpikingClassifier(ClassifierMixin, _SpikingEstimator):
    """A spiking network that `fit` evolves on a `Classification`.

    `X` is a table (samples, features), sequences (samples, steps, features), or a list of
    (steps, features) of any lengths. What is left at `None` follows the data, as in `evolve`.

    Args:
        hidden: The hidden layer, or a tuple of them. Each is a size, a `Layer` or a `Conv`.
        neuron: The name of a neuron model, or a `Neuron` of your own.
        network_options: Further arguments of `Network`, such as `{"weight_bits": 2}`.
        algorithm: The search, such as `ES(256)`.
        generations: The most generations to run. With `None`, the run ends when validation stops
            improving.
        stop: A stop rule or several, such as `TimeLimit(10)`.
        encoder: `"direct"`, `"rate"`, `"latency"`, `"delta"` or `"population"`, or an instance.
        steps: The brain's steps for each row of a table, or each frame of a sequence.
        answer: The `"mean"`, `"last"` or `"max"` of each output over a sample's steps.
        batch_size: The samples drawn afresh for each generation.
        validation: The share of samples that choose the champion, and are not trained on. With 0,
            the training samples choose it.
        random_state: A whole number is the `seed` of `evolve`. From a `RandomState`, or NumPy's
            global one, a seed is drawn.
        verbose: Whether to show a progress bar.
        class_weight: `"balanced"`, or a dict with the weights of some labels.

    Attributes:
        genome_: The champion, which `save`, `brain`, `to_nir` and `to_c` take.
        validation_score_: Its score on the validation samples.
        history_: The run's history, with a row for each generation.
        n_iter_: The generations that were run.
        n_features_in_: The features of a row, or of each step of a sequence.
        feature_names_in_: Their names, if `X` was a table that had them.
        classes_: The labels, in the order of the outputs.
    """

    def __init__(
        self,
        hidden: Any = None,
        *,
        neuron: Model | None = None,
        network_options: Mapping[str, Any] | None = None,
        algorithm: Algorithm | None = None,
        generations: int | None = _GENERATIONS,
        stop: StopRule | Iterable[StopRule] | None = None,
        encoder: str | Encoder = "direct",
        steps: int | None = None,
        answer: str = "mean",
        batch_size: int | None = None,
        validation: float = 0.1,
        random_state: Any = None,
        verbose: bool = False,
        class_weight: str | Mapping[Any, float] | None = None,
    ) -> None:
        super().__init__(
            hidden,
            neuron=neuron,
            network_options=network_options,
            algorithm=algorithm,
            generations=generations,
            stop=stop,
            encoder=encoder,
            steps=steps,
            answer=answer,
            batch_size=batch_size,
            validation=validation,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any) -> Self:
        """Evolves a new champion.

        Args:
            X: The samples, in any of the forms that the class describes.
            y: A label for each; or for several labels a sample, a matrix of 0 and 1.

        Returns:
            The estimator itself.

        Raises:
            ValueError: For missing values, a single class, or a bad parameter.
        """
        X, y = self._samples(X, True), self._targets(y, None)
        y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
        check_classification_targets(y)
        task: Any = self._fit(partial(Classification, class_weight=self.class_weight), X, y)
        self.classes_ = task.classes.copy()
        return self

    def predict(self, X: Any) -> Array:
        """Predicts the labels of the samples `X`, which have the form that `fit` was given.

        Returns:
            An array of shape (samples,), or (samples, classes) if `y` was a matrix.

        Raises:
            NotFittedError: Before `fit`.
            ValueError: For missing values, or other features than in `fit`.
        """
        check_is_fitted(self)
        return self._predict(X, partial(chosen_labels, known=self.classes_))

    def predict_proba(self, X: Any) -> Array:
        """Gives the probability of each class for the samples `X`, as `predict` takes them.

        Returns:
            An array of shape (samples, classes), in the order of `classes_`.
        """
        check_is_fitted(self)
        return self._predict(X, probabilities)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class SpikingRegressor(MultiOutputMixin, RegressorMixin, _SpikingEstimator):
    """A spiking network that `fit` evolves on a `Regression`.

    `SpikingClassifier` describes the forms of `X`, and the arguments that the two share: `hidden`,
    `neuron`, `network_options`, `algorithm`, `generations`, `stop`, `encoder`, `steps`, `answer`,
    `batch_size`, `validation`, `random_state` and `verbose`. It has that class's attributes too,
    apart from `classes_`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Evolves a new champion.

        Args:
            X: A table (samples, features), sequences (samples, steps, features), or a list of
                (steps, features) of any lengths.
            y: The targets, of shape (samples,) or (samples, targets).

        Returns:
            The estimator itself.

        Raises:
            ValueError: For missing values, a constant target, or a bad parameter.
        """
        self._fit(Regression, self._samples(X, True), self._targets(y, "numeric"))
        return self

    def predict(self, X: Any) -> Array:
        """Predicts the targets of the samples `X`, which have the form that `fit` was given.

        Returns:
            An array of shape (samples,) or (samples, targets), as `y` was, and in its units.

        Raises:
            NotFittedError: Before `fit`.
            ValueError: For missing values, or other features than in `fit`.
        """
        check_is_fitted(self)
        return self._predict(X, target_values)


def _holds_sequences(X: Any) -> bool:
    """Whether `X` has over two axes, or is a list or a row of objects whose items have two."""
    axes = len(getattr(X, "shape", ()))
    if isinstance(X, list | tuple) or (axes == 1 and getattr(X, "dtype", None) == np.dtype(object)):
        return np.ndim(next(iter(X), 0)) > 1
    return axes > 2


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return whole(random_state, "random_state", minimum=0)
    return int(check_random_state(random_state).randint(2**32, dtype=np.int64))
