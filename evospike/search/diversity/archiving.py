"""What MAPElites and NoveltySearch share: variation, and keeping an archive's scores true."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from evospike.genomes.population import Population
from evospike.model.guidance import Guidance
from evospike.search.algorithm import Algorithm
from evospike.search.breeding import mutation_steps, vary
from evospike.search.diversity.archive import Archive
from evospike.search.diversity.records import Records, outcomes
from evospike.search.standardising import Statistics
from evospike.search.variation import Noise, offspring
from evospike.support.checks import Array, Floats, number, require_memory
from evospike.support.settings import state

_REPEATS = 64  # After so many scores in a row have repeated, scoring counts as free of noise.
_ROUNDING = 1e-6
_LINE_SHARE, _LINE_STEP = 0.5, 0.3  # Of the children; and of the way to a second parent.
_URGENCY_OF_BEST = 16  # Over the others, whose urgency falls with their evaluations squared.
_CHAMPIONS, _NOISY_CHAMPIONS = 1, 4


@dataclass
class Archiving(Algorithm):
    """A generation is new children, followed by any challengers and the elites to score again.

    While scores repeat, one elite is scored again, as a probe. One that does not repeat shows noise
    or a change. All stored scores are then stale, and up to half of a generation renews them.
    """

    needs_measures = True

    _: KW_ONLY
    sigma: float = 1.0

    guidance: Guidance | None = state()
    archive: Archive = state()
    challengers: Records = state()  # They must prove themselves before they enter the archive.
    replayed: Array = state()  # The rows of the elites that were last asked for.
    repeats: int = state(_REPEATS)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sigma = number(self.sigma, "sigma", 0, 1e9)

    @property
    def is_noisy(self) -> bool:
        """Whether a genome has lately been given another score or other measures than before."""
        return self.repeats < _REPEATS

    def takes_sparse_networks(self) -> bool:
        return True

    def follow(self, guide: Callable[[], Guidance | None]) -> None:
        self.guidance = None if self.space.sparse else guide()

    def rescore(self, old: float, new: float) -> None:
        self.expire()

    def expire(self) -> None:
        """Marks all stored scores as stale. Call it between generations if scoring has changed."""
        if self.generation:
            self.archive = replace(self.archive, records=self.archive.records.stale())
            self.challengers = self.challengers.stale()

    def renewed(
        self, evaluate: Callable[[Population], tuple[Array, Array, Array | None]]
    ) -> Archive:
        """Gives the archive with its stale elites scored again. The search itself stays as it is.

        Args:
            evaluate: Gives the scores, measures and any violations of some genomes.
        """
        elites, size = self.archive.records, self.population_size
        if not len(rows := np.flatnonzero(elites.counts == 0)):
            return self.archive
        batches = (elites.matrix(rows[first : first + size]) for first in range(0, len(rows), size))
        again = np.concatenate([self._outcomes(*evaluate(self._genomes(b))) for b in batches])
        return replace(self.archive, records=self._rehoused(elites.averaged(rows, again), rows))

    def _require_archive_room(self, elites: int, genes: int, remedy: str) -> None:
        # Saving stacks the genes, which takes as much again.
        require_memory(elites * (8 * genes + 200), f"an archive of {elites:,} genomes", remedy)

    def _propose(self, rng: np.random.Generator) -> Floats:
        if not self.generation:
            return self._first_generation(rng)
        elites, room = self.archive.records, self.population_size // 2
        challengers = self.challengers = self.challengers.take(slice(self._challenger_room))
        self.replayed = self._to_replay(elites, room - challengers.size, rng)
        again = [*challengers.genes, *elites.genes[self.replayed]]
        mothers, fathers = self._parents(self.population_size - len(again), rng)
        return np.concatenate([self._children(mothers, fathers, rng), again])

    @property
    def _challenger_room(self) -> int:
        return max(1, self.population_size // 6)

    def _first_generation(self, rng: np.random.Generator) -> Floats:
        """Founders go in unchanged, and their mutants fill up."""
        if self.founders is not None:
            copies = np.resize(np.arange(len(self.founders)), self.population_size)
            genes = self._children(self.founders[copies], self.founders[:0], rng)
            genes[: len(self.founders)] = self.founders
            return genes
        if self.guidance is None:
            return super()._first_generation(rng)
        start = np.tile(self._from_points(self.guidance.start[None]), (self.population_size, 1))
        return self._mutated(start, np.full(len(start), self.sigma), rng)

    def _to_replay(self, elites: Records, room: int, rng: np.random.Generator) -> Array:
        """Those that are challenged or stale; under noise also the best and the least tried."""
        if not self.is_noisy and not self.challengers.size and elites.counts.all():
            return rng.integers(elites.size, size=1)
        urgency = rng.random(elites.size) / np.maximum(elites.counts, 1) ** 2
        urgency[elites.ranking()[: max(1, room // 8)]] *= _URGENCY_OF_BEST
        is_challenged = np.isin(elites.cells, self.challengers.cells)
        rows = np.lexsort((-urgency, elites.counts > 0, ~is_challenged))[:room]
        return rows if self.is_noisy else rows[elites.counts[rows] == 0]

    def _children(self, mothers: Floats, fathers: Floats, rng: np.random.Generator) -> Floats:
        """Mutants, of which the first also move along the line to a father (Iso+LineDD)."""
        if self.space.sparse:
            rows = np.arange(len(mothers))
            return vary(self.space, mothers, rows, rows, self.sigma, 0, rng)[0]
        fathers -= mothers[: len(fathers)]
        fathers *= _LINE_STEP * rng.standard_normal((len(fathers), 1), np.float32)
        mothers[: len(fathers)] += fathers
        return self._mutated(mothers, mutation_steps(self.sigma, len(mothers), rng), rng)

    def _mutated(self, genes: Floats, steps: Array, rng: np.random.Generator) -> Floats:
        space, guidance, rows = self.space, self.guidance, np.arange(len(genes))
        noise = Noise.draw(len(genes), space.gene_count, rng)
        scale = guidance.scale if guidance else space.mutation_scale
        if not (guidance and guidance.sources):
            return offspring(space, genes, rows, noise, rows, steps, scale)
        # Points turn into genes linearly, so a step from the start is as good from anywhere.
        start = guidance.start[None]
        points = offspring(space, start, 0 * rows, noise, rows, steps, scale)
        return space.clipped(genes + self._from_points(points) - self._from_points(start))

    def _from_points(self, points: Floats) -> Floats:
        sources = self.guidance.sources if self.guidance else ()
        return Statistics.unseen().genes(self.space, sources, np.array(points))

    def _couples(self, pool: Records, mothers: Array, others: Array) -> tuple[Floats, Floats]:
        """The genes of the mothers, and of as many `others` as are needed for fathers."""
        genes = pool.matrix(np.concatenate([mothers, others[: int(_LINE_SHARE * len(mothers))]]))
        return genes[: len(mothers)], genes[len(mothers) :]

    def _outcomes(self, scores: Array, measures: Array, violations: Array | None) -> Array:
        if self.generation and measures.shape[1] != (n := self.archive.records.measures.shape[1]):
            raise ValueError(f"the archive has {n} measures, but now there are {measures.shape[1]}")
        return outcomes(scores, measures, violations)

    def _learn(self, genes: Floats, scores: Array) -> None:
        assert self.measures is not None
        table = self._outcomes(scores, self.measures, self.violations)
        if not self.generation:
            self.challengers = Records.of(genes[:0], table[:0])
            self.archive, self.replayed = Archive(self.network, self.challengers), np.zeros(0, int)
        elites, first_elite = self.archive.records, len(genes) - len(self.replayed)
        children = first_elite - self.challengers.size
        if len(self.replayed):
            elites = self._after_replay(elites, table[first_elite:])
        if self.challengers.size:
            rows = np.arange(self.challengers.size)
            self.challengers = self.challengers.averaged(rows, table[children:first_elite])
        self.archive = self._archive_with(elites, genes[:children], table[:children])

    def _after_replay(self, elites: Records, again: Array) -> Records:
        rows = self.replayed
        is_known = elites.counts[rows] > 0
        now, before = again[is_known], elites.means[rows[is_known]]
        if (abs(now - before) <= _ROUNDING * abs(before)).all():
            self.repeats += len(now)
            if len(now) == len(rows) and not self.is_noisy:
                return elites
        else:
            elites, self.repeats = elites if self.is_noisy else elites.stale(), 0
        return self._rehoused(elites.averaged(rows, again), rows)

    def _champions(self) -> list[Floats]:
        elites = self.archive.records
        is_sure = not self.is_noisy and elites.counts.all()
        return list(elites.genes[elites.ranking()[: _CHAMPIONS if is_sure else _NOISY_CHAMPIONS]])

    def _rehoused(self, elites: Records, rows: Array) -> Records:
        """After the measures of these rows have changed."""
        return elites

    @abstractmethod
    def _parents(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """As from `_couples`, for so many children."""

    @abstractmethod
    def _archive_with(self, elites: Records, children: Floats, table: Array) -> Archive:
        """The next archive, given the children's genes and `outcomes`."""
