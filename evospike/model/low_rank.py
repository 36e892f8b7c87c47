"""A gene matrix that is never stored: each row is a centre plus a little noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from evospike.model.parameters import ParameterSpace, Segment
from evospike.support.checks import Array, Floats, as_floats, read_only, require_memory
from evospike.support.compiled.jit import kernel
from evospike.support.compiled.threads import jobs, share, thread_count

LARGE_MATRIX = 2**26  # In genes. One of this size is better not stored.
_COST_PER_GENE = 20  # In multiply-adds: the loop waits for memory.


@dataclass(frozen=True, eq=False)
class LowRankGenes:
    """Stands in for a read-only (genomes, genes) matrix. Indexing makes the rows that it names.

    The first segment holds the weights from the inputs. There, a genome adds to the centre the
    outer product of one of a few directions and a weight for each neuron. So the inputs need to be
    multiplied only by the centre and the directions, and once for all genomes. Those weights and
    all later genes are the genome's tail, which is Gaussian.

    Attributes:
        centre: (genes,).
        directions: (directions, inputs).
        scale: The deviation of each gene of the tail.
        pool: Standard normal numbers, of which each genome takes a run as long as its tail.
        picks: For each genome: its direction, the start of its run, and its noise's sign.
    """

    space: ParameterSpace
    centre: Floats
    directions: Floats
    scale: Floats
    pool: Floats
    picks: Array

    flags = SimpleNamespace(writeable=False)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.picks), len(self.centre)

    @property
    def segment(self) -> Segment:
        return input_segment(self.space)

    @property
    def is_large(self) -> bool:
        return len(self) * len(self.centre) >= LARGE_MATRIX

    @cached_property
    def is_unclipped(self) -> bool:
        """Whether no genome's first segment reaches its bounds, so that it is exactly the sum."""
        weights, neurons = self.centre[self.segment.span], self.segment.shape[1]
        reach = abs(self.directions).max() * abs(self.pool).max() * self.scale[:neurons].max()
        return bool(max(weights.max(), -weights.min()) + reach < 0.999 * self.segment.high)

    def checked(self) -> "LowRankGenes":
        """For one that was read from a file: raises `ValueError` unless its parts fit."""
        inputs, neurons = self.segment.shape
        centre, size = self.space.check_genes(self.centre, 1), len(self.scale)
        floats = [as_floats(part, "noise") for part in (self.directions, self.scale, self.pool)]
        highest = (len(self.directions) - 1, len(self.pool) - size, 1)
        shapes = (self.directions.shape[1:], self.scale.shape, self.pool.ndim, self.picks.shape[1:])
        fit = ((inputs,), (len(centre) - (inputs - 1) * neurons,), 1, (3,))
        if shapes != fit or (self.picks != self.picks.clip((0, 0, -1), highest)).any():
            raise ValueError("the parts of a low-rank population do not fit together")
        return LowRankGenes(
            self.space, centre, floats[0], floats[1], floats[2], self.picks.astype(np.int64)
        )

    def frozen_as(self, model: Floats) -> "LowRankGenes":
        """These rows around a centre that obeys all constraints, with the model's frozen genes."""
        centre = self.space.clipped(self.space.frozen_as(self.centre.copy(), model))
        is_frozen = self.space.is_frozen[-len(self.scale) :]
        return replace(self, centre=centre, scale=np.asarray(self.scale) * ~is_frozen)

    def __len__(self) -> int:
        return len(self.picks)

    def take(self, rows: Any, axis: int = 0) -> "LowRankGenes":
        """Some rows, which are still not stored."""
        return replace(self, picks=self.picks[rows].reshape(-1, 3))

    def tails(self, rows: Any, room: int = 0) -> Floats:
        """The tails of these rows, each after `room` numbers that are not set. None is tied."""
        picks, size, neurons = self.picks[rows], len(self.scale), self.segment.shape[1]
        low, high = (np.asarray(bound)[-size:] for bound in self.space.bounds)
        if self.segment in self.space.limits:  # They hold for weights, and not for their factors.
            low, high = low.copy(), high.copy()
            low[:neurons], high[:neurons] = self.segment.low, self.segment.high
        centre = self.centre[-size:].copy()
        centre[:neurons] = 0
        return perturbed(centre, self.scale, low, high, self.pool, picks[:, 1], picks[:, 2], room)

    def __getitem__(self, rows: Any) -> Floats:
        if isinstance(rows, int | np.integer):
            return self._row(range(len(self))[rows])
        segment, picks = self.segment, self.picks[rows]
        what = f"the gene matrix of {len(picks):,} genomes"
        require_memory(4 * len(picks) * len(self.centre), what, "take the genomes one at a time")
        genes = self.tails(rows, len(self.centre) - len(self.scale))
        given = read_only(self.centre), read_only(self.directions), picks[:, 0].astype(np.int64)
        limits = np.float32(segment.low), np.float32(segment.high)
        _fill_weights(*given, segment.shape[1], *limits, genes)
        genes = self.space.regridded(genes, self.centre)
        return self.space.clipped(genes) if self.space.is_constrained else genes

    def item(self, row: int, gene: int) -> float:
        return self._row(row).item(gene)

    def _row(self, row: int) -> Floats:
        """The last one is kept, since a hook may read its genome gene by gene."""
        kept = vars(self).get("_kept")
        if kept is None or kept[0] != row:
            kept = vars(self)["_kept"] = row, read_only(self[[row]][0])
        return kept[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


GeneMatrix = Floats | LowRankGenes


def input_segment(space: ParameterSpace) -> Segment:
    """The weights from the inputs to the first layer, with which the genes begin."""
    return next(iter(space.segments.values()))


def perturbed(
    centre: Floats,
    scale: Floats,
    low: Floats,
    high: Floats,
    pool: Floats,
    starts: Array,
    signs: Array,
    room: int = 0,
) -> Floats:
    """Row i is `centre + signs[i] * scale * pool[starts[i]:]`, clipped, after `room` numbers."""
    rows = np.empty((len(starts), room + len(centre)), np.float32)
    given = [read_only(array) for array in (centre, scale, low, high, pool)]
    picks, cost = (starts.astype(np.int64), signs.astype(np.float32)), rows.size * _COST_PER_GENE
    share(lambda counter: _perturb(counter, *given, *picks, rows), thread_count(cost), cost)
    return rows


@kernel
def _perturb(
    counter: Array, centre: Floats, scale: Floats, low: Floats, high: Floats,
    pool: Floats, starts: Array, signs: Floats, rows: Floats,
) -> None:  # fmt: skip
    for row in jobs(counter, len(rows)):
        genes, noise, sign = rows[row, -len(centre) :], pool[starts[row] :], signs[row]
        for gene in range(len(centre)):
            value = centre[gene] + sign * scale[gene] * noise[gene]
            value = value if value > low[gene] else low[gene]
            genes[gene] = value if value < high[gene] else high[gene]


@kernel
def _fill_weights(
    centre: Floats, directions: Floats, picks: Array, neurons: int, low: float, high: float,
    rows: Floats,
) -> None:  # fmt: skip
    """Makes the first segment of each row, whose last input's place holds the start of its tail."""
    inputs = directions.shape[1]
    for row in range(len(rows)):
        factors = rows[row, (inputs - 1) * neurons :]
        for source in range(inputs):
            weights, middle = rows[row, source * neurons :], centre[source * neurons :]
            direction = directions[picks[row], source]
            for neuron in range(neurons):
                value = direction * factors[neuron] + middle[neuron]
                value = value if value > low else low
                weights[neuron] = value if value < high else high
