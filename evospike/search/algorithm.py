"""What every algorithm shares: the ask-and-tell protocol and its checks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from evospike.genomes.genome import Genome
from evospike.genomes.population import Population, can_mix, difference, gather, require_room
from evospike.model.guidance import Guidance
from evospike.model.low_rank import GeneMatrix, LowRankGenes
from evospike.model.network import Network
from evospike.model.parameters import ParameterSpace
from evospike.support.checks import MAX_GENOMES, Array, Floats, as_array, read_only, whole
from evospike.support.feasibility import feasible_first
from evospike.support.randomness import generation_stream, resolve_seed
from evospike.support.settings import Settings, restore, state, state_of


@dataclass
class Algorithm(Settings, ABC):
    """Call `start` once; then `ask` for a population and `tell` its scores, over and over.

    A search works on gene matrices in `space`. The network only makes genomes of their rows.
    Whatever a search proposes is brought into line with the network's constraints here.

    Args:
        population_size: The genomes in a generation, from 2 to ten million.

    Attributes:
        needs_measures: Whether `tell` refuses to go on without them.
        measures: While a search learns, each genome's behaviour (genomes, n), if that was given.
        violations: While a search learns, how far each genome is from feasible, if that was given.
            The scores already follow them.
    """

    needs_measures: ClassVar[bool] = False

    population_size: int = 128

    network: Network = state()
    seed: int = state(0)
    generation: int = state(0)
    founders: Floats | None = state()
    asked: Any = state()
    held: Floats | None = state()  # The genes whose frozen segments all genomes have.
    measures: Array | None = state()
    violations: Array | None = state()

    def __post_init__(self) -> None:
        self.population_size = whole(self.population_size, "population_size", 2, MAX_GENOMES)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("network", "seed") and name in self.__dict__:
            raise AttributeError(
                f"an algorithm takes its {name} from evolve or start; pass it there"
            )
        item = self.__dataclass_fields__.get(name)
        if item is None or item.init:
            super().__setattr__(name, value)
        else:  # State needs no check, and is set many times in each generation.
            self.__dict__[name] = value

    def _on_change(self, name: str, old: Any) -> None:
        if self.asked is not None:
            raise AttributeError(f"{name} cannot change between ask and tell; set it after tell")
        if self.network is not None:
            self.check_space(self.space)

    @property
    def space(self) -> ParameterSpace:
        """The genes that this search varies, once it has started."""
        return self.network

    def start(
        self, network: Network, seed: int | None = None, genomes: Iterable[Genome] | None = None
    ) -> Self:
        """Begins a new search, and forgets any earlier one.

        Args:
            network: The network whose genes are searched.
            seed: Decides the search. Without one, a seed is drawn.
            genomes: Genomes of that network to continue from, with the best first. By default the
                search begins with fresh genes.

        Returns:
            The algorithm itself.

        Raises:
            ValueError: If the algorithm cannot search this network, or the genomes have another one
                or outnumber the population.
            MemoryError: If the search would not fit.
        """
        if not isinstance(network, Network):
            raise TypeError(f"start needs a Network, not {network!r}")
        self.check_space(network)
        restore(self, state_of(replace(self)))
        restore(self, {"network": network, "seed": resolve_seed(seed)})
        if genomes is not None:
            theirs, genes, rows = gather(genomes)
            if not can_mix(theirs, network):
                raise ValueError(f"the genomes have another network: {difference(theirs, network)}")
            if len(rows) > self.population_size:
                raise ValueError(
                    f"{len(rows)} genomes are too many for population_size={self.population_size}"
                )
            self.founders = genes[self._founders_among(rows)]
        return self

    def follow(self, guide: Callable[[], Guidance | None]) -> None:
        """After `start`, takes the task's advice on the search, if the algorithm has a use for it.

        Args:
            guide: Gives that advice, as `Task.guidance` does.
        """

    def ask(self) -> Population:
        """Gives the read-only genomes to score next. Asking again before `tell` gives the same.

        Raises:
            RuntimeError: Before `start`.
        """
        if self.network is None:
            raise RuntimeError("call start(network) before ask")
        if self.asked is None:
            self.asked = read_only(self._constrained(self._propose(self.stream("variation"))))
        return self._genomes(self.asked)

    def watch(self, survey: Callable[[Population], Array]) -> None:
        """Between `ask` and `tell`, lets the search measure the inputs that some genomes meet.

        Args:
            survey: Plays genomes, and gives the moments of their inputs, as in `Statistics`.
        """

    def note(self, measures: Any = None, violations: Any = None) -> None:
        """Between `ask` and `tell`, takes the `measures` and `violations` that `tell` describes.

        `evolve` gives them here, so that a subclass's `tell` need not know of them.
        """
        if self.asked is None:
            raise RuntimeError("call ask before note")
        size = len(self.asked)
        if measures is not None:
            rows = _per_genome(measures, "measures", size, (1, 2)).reshape(size, -1)
            if not rows.size or np.isinf(rows).any():
                raise ValueError("each genome's measures must be one or more finite numbers")
            self.measures = rows
        if violations is not None:
            self.violations = np.maximum(_per_genome(violations, "violations", size, (1,)), 0)

    def tell(self, scores: Any, measures: Any = None, violations: Any = None) -> None:
        """Takes a score for each genome that `ask` gave. Higher is better.

        Args:
            scores: An array of shape (genomes,) or (genomes, objectives).
            measures: Each genome's behaviour, of shape (genomes, n).
            violations: How far each genome is from feasible, of shape (genomes,). Those above 0
                rank last, by their violation alone.

        Raises:
            ValueError: For NaN, a wrong shape, or if measures are needed and missing.
            RuntimeError: Without an `ask` before it.
        """
        if self.asked is None:
            raise RuntimeError("call ask before tell")
        scores = as_array(scores, "scores").astype(np.float64)
        if scores.ndim not in (1, 2) or len(scores) != len(self.asked):
            raise ValueError(f"tell needs {len(self.asked)} scores, not an array of {scores.shape}")
        if np.count_nonzero(np.isnan(scores)):
            raise ValueError(f"the score of genome {np.argwhere(np.isnan(scores))[0, 0]} is NaN")
        scores = scores.reshape(len(scores), -1)
        self.check_objectives(scores.shape[1])
        if measures is not None or violations is not None:
            self.note(measures, violations)
        if self.needs_measures and self.measures is None:
            raise ValueError(
                f"{type(self).__name__} needs each genome's behaviour; have the evaluator return "
                'it as "measures", such as {"score": r.reward, "measures": [x, y]}'
            )
        if self.violations is not None:
            scores = feasible_first(scores, self.violations)
        self._learn_objectives(self.asked, scores)
        if self.measures is not None or self.violations is not None:
            self.measures = self.violations = None
        self.generation, self.founders, self.asked = self.generation + 1, None, None

    def champions(self) -> Population:
        """Gives the genomes that are most worth validating, with the likeliest first.

        Raises:
            RuntimeError: Before the first `tell`.
        """
        if not self.generation:
            raise RuntimeError("there are no champions before the first tell")
        return self._genomes(read_only(self._constrained(np.array(self._champions()))))

    def review(self, score: float) -> None:
        """Takes the champions' best validation `score`, by which a search can tell it is stuck."""

    def check_without_review(self, reason: str) -> None:
        """Raises `ValueError` for settings that need `review`, in a run that will not call it.

        Args:
            reason: Why it will not, for the error's message.
        """

    def rescore(self, old: float, new: float) -> None:
        """Takes note that scoring has changed: the champion which scored `old` now scores `new`."""

    def check_space(self, space: ParameterSpace) -> None:
        """Raises `ValueError` or `MemoryError` if this algorithm cannot search `space`."""
        self._require_room(space)
        if space.sparse and not self.takes_sparse_networks():
            raise ValueError(
                f"{type(self).__name__} cannot evolve the structure of a network; use GA or NSGA2"
            )

    def takes_sparse_networks(self) -> bool:
        """Says whether the algorithm, with its present settings, can evolve a sparse network."""
        return False

    def check_objectives(self, count: int) -> None:
        """Raises `ValueError` if the algorithm cannot follow this `count` of objectives."""
        if count != 1:
            raise ValueError(f"{type(self).__name__} follows one objective, not {count}; use NSGA2")

    def stream(self, purpose: str) -> np.random.Generator:
        """Gives random numbers that depend only on the seed, the generation and `purpose`."""
        return generation_stream(self.seed, purpose, self.generation)

    def _require_room(self, space: ParameterSpace) -> None:
        require_room(space, 2 * self.population_size)

    def _founders_among(self, rows: Array) -> Array:
        """Which of the given genomes, whose best comes first, the search has a use for."""
        return rows

    def _constrained(self, genes: Any) -> Any:
        """A `GeneMatrix` with its ties, masks and signs, and with the first frozen genes."""
        space, is_low_rank = self.space, isinstance(genes, LowRankGenes)
        if not space.is_constrained:
            return genes
        if self.held is None:
            first = genes.centre if is_low_rank else genes[0]
            self.held = np.array(first if self.founders is None else self.founders[0])
        if is_low_rank:
            return genes.frozen_as(self.held)
        return space.clipped(space.frozen_as(np.require(genes, requirements="W"), self.held))

    def _genomes(self, genes: GeneMatrix) -> Population:
        return Population.over(self.network, genes)

    def _first_generation(self, rng: np.random.Generator) -> Floats:
        """The founders, over and over; without any, fresh genes."""
        if self.founders is not None:
            return np.resize(self.founders, (self.population_size, self.space.gene_count))
        return self.space.fresh_genes(self.population_size, rng)

    @abstractmethod
    def _propose(self, rng: np.random.Generator) -> Any:
        """A new `GeneMatrix`, within bounds."""

    def _learn_objectives(self, genes: Floats, scores: Array) -> None:
        self._learn(genes, scores[:, 0])

    @abstractmethod
    def _learn(self, genes: Floats, scores: Array) -> None: ...

    @abstractmethod
    def _champions(self) -> list[Floats]: ...


def _per_genome(given: Any, name: str, size: int, dimensions: tuple[int, ...]) -> Array:
    values = as_array(given, name).astype(np.float64)
    if values.ndim not in dimensions or len(values) != size:
        raise ValueError(f"{name} must be those of {size} genomes, not an array of {values.shape}")
    if np.isnan(values).any():
        raise ValueError(f"{name} is NaN for genome {np.argwhere(np.isnan(values))[0, 0]}")
    return values


def mid_ranks(scores: Array) -> Array:
    """Ranks from 0 for the worst, where equal scores share the mean of theirs."""
    ordered = scores[order := scores.argsort()]  # Sorted keys are found several times as fast.
    sums = ordered.searchsorted(ordered, "left") + ordered.searchsorted(ordered, "right")
    ranks = np.empty(len(scores))
    ranks[order] = (sums - 1) / 2
    return ranks
