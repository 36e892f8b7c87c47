"""The best genome for each kind of behaviour, by MAP-Elites (Mouret and Clune, 2015)."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evospike.model.parameters import ParameterSpace
from evospike.search.breeding import tournaments
from evospike.search.diversity.archive import Archive, Ranges
from evospike.search.diversity.archiving import Archiving
from evospike.search.diversity.records import Records, beats
from evospike.support.checks import Array, Floats, as_array, whole
from evospike.support.settings import state

MAX_MEASURES, MAX_CELLS = 16, 10**6
_USUAL_CELLS = 1024
_BEST_SHARE, _RARE_SHARE = 0.25, 0.5  # Of the mothers. The rest are any elites.
_RARE_TOURNAMENT = 16
_FEWEST_PARENTS = 8  # While fewer are feasible, those that come closest breed too.
_ROUNDS = 3  # That a challenger must survive under noise.


@dataclass
class MAPElites(Archiving):
    """Keeps the best genome in each cell of a grid over the evaluator's `"measures"`.

    Children come from the best elites, from those in cells that are seldom reached, and from any.
    Under noise, a child takes a cell only after it has held its lead on fresh cases.

    Args:
        ranges: A `(low, high)` for each measure, of up to 16. A value beyond its range counts for
            the cell at that edge.
        cells: How many there are along each measure: one number for all, or one for each. By
            default there are about 1,000 in all, and the most is a million.
        population_size: The evaluations in a generation.
        sigma: The largest mutation, in units of `network.mutation_scale`, or of the scale that the
            task gives. Each child draws its own, down to a thirtieth of this.

    Raises:
        ValueError: From `start` without `ranges`, and from `tell` if the measures do not fit them.
    """

    ranges: Any = None
    cells: Any = None
    population_size: int = field(default=128, kw_only=True)

    has_warned: bool = state(False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ranges is not None:
            ranges = _checked_ranges(self.ranges)
            vars(self).update(ranges=ranges, cells=_checked_cells(self.cells, len(ranges)))

    def _on_change(self, name: str, old: Any) -> None:
        if name in ("ranges", "cells") and self.generation:
            raise AttributeError(f"{name} cannot change during a search; make a new MAPElites")
        super()._on_change(name, old)
        self.__post_init__()

    def check_space(self, space: ParameterSpace) -> None:
        if self.ranges is None:
            raise ValueError(
                "MAPElites needs a (low, high) for each measure, as in "
                "MAPElites([(-1, 1), (0, 5)], cells=20); NoveltySearch needs none"
            )
        super().check_space(space)
        remedy = "use fewer cells or a smaller network"
        self._require_archive_room(math.prod(self.cells), space.gene_count, remedy)

    def _parents(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        elites = self.archive.records
        if len(rows := np.flatnonzero(elites.violations == 0)) < _FEWEST_PARENTS:
            rows = elites.ranking()[:_FEWEST_PARENTS]
        best, rare = math.ceil(_BEST_SHARE * count), int(_RARE_SHARE * count)
        merit = elites.scores[rows] - elites.violations[rows]
        # Each doubling of the rank is as likely: the top few, the top dozens, and so on.
        ranks = (len(rows) ** rng.random(best)).astype(int) - 1
        picks = [
            np.argsort(-merit, kind="stable")[ranks],
            tournaments(-elites.visits[rows], rare, _RARE_TOURNAMENT, rng),
            rng.integers(len(rows), size=count - best - rare),
        ]
        mothers = rows[rng.permutation(np.concatenate(picks))]
        return self._couples(elites, mothers, mothers[::-1])

    def _outcomes(self, scores: Array, measures: Array, violations: Array | None) -> Array:
        if measures.shape[1] != len(self.ranges):
            raise ValueError(
                f"MAPElites has ranges for {len(self.ranges)} measures, but each genome has "
                f"{measures.shape[1]}; give a (low, high) for each"
            )
        return super()._outcomes(scores, measures, violations)

    def _archive_with(self, elites: Records, children: Floats, table: Array) -> Archive:
        if not self.has_warned:
            self._warn_of_strays(table[:, 2:])
        elites, cells = self._after_trials(elites), self._cells_of(table[:, 2:])
        rows, is_taken, wins = _standing(elites, cells, table)
        visits = elites.visits + np.bincount(rows[is_taken], minlength=elites.size)
        elites, winners = elites._replace(visits=visits), _best_in_each(cells, table, wins)
        if len(winners):
            entrants = Records.of(children[winners], table[winners])._replace(cells=cells[winners])
            elites = self._admitted(elites, entrants)
        return Archive(self.network, elites, self.ranges, self.cells)

    def _admitted(self, elites: Records, entrants: Records) -> Records:
        """Those whose lead may be luck, or is over a stale score, become challengers instead."""
        if not self.is_noisy and elites.counts.all():
            return _placed(elites, entrants)
        waits = self.is_noisy | np.isin(entrants.cells, elites.cells[elites.counts == 0])
        rows = self.stream("challengers").permutation(np.flatnonzero(waits))
        # The score for which a challenger was picked would bias its mean, so it is dropped.
        waiting = self.challengers.joined(entrants.take(rows).stale())
        self.challengers = waiting.take(slice(self._challenger_room))
        return _placed(elites, entrants.take(~waits))

    def _after_trials(self, elites: Records) -> Records:
        """A challenger leaves once it is behind, and enters once it has led for long enough."""
        if not (tried := self.challengers).size:
            return elites
        tried = tried._replace(cells=self._cells_of(tried.measures), visits=tried.visits + 1)
        _, is_taken, leads = _standing(elites, tried.cells, tried.means)
        is_proven = ~is_taken | (tried.visits >= (_ROUNDS if self.is_noisy else 1))
        self.challengers = tried.take(leads & ~is_proven)
        return _placed(
            elites, tried.take(_best_in_each(tried.cells, tried.means, leads & is_proven))
        )

    def _rehoused(self, elites: Records, rows: Array) -> Records:
        cells = self._cells_of(elites.measures[rows])
        if not (has_moved := cells != elites.cells[rows]).any():
            return elites
        moved = elites.take(rows[has_moved])._replace(cells=cells[has_moved])
        others = elites.take(np.delete(np.arange(elites.size), rows[has_moved]))
        wins = _standing(others, moved.cells, moved.means)[2]
        return _placed(others, moved.take(_best_in_each(moved.cells, moved.means, wins)))

    def _cells_of(self, measures: Array) -> Array:
        cells = np.zeros(len(measures), np.int64)
        for values, (low, high), count in zip(measures.T, self.ranges, self.cells, strict=True):
            places = (np.minimum(np.maximum(values, low), high) - low) * count / (high - low)
            cells = cells * count + np.minimum(places.astype(np.int64), count - 1)
        return cells

    def _warn_of_strays(self, measures: Array) -> None:
        """First genomes may well lie outside, so only a search that stays there is warned of."""
        if self.generation % 10 != 9:
            return
        for number, (values, (low, high)) in enumerate(zip(measures.T, self.ranges, strict=True)):
            if np.mean((values < low) | (values > high)) > 0.5 + len(values) ** -0.5:
                self.has_warned = True
                warnings.warn(
                    f"Measure {number + 1} runs from {values.min():.4g} to {values.max():.4g}, "
                    f"mostly outside its range of {low:g} to {high:g}. Those genomes share the "
                    "cells at the edge; widen the range.",
                    RuntimeWarning,
                    stacklevel=2,
                )


def _lookup(elites: Records, cells: Array) -> tuple[Array, Array]:
    """Each cell's row among the elites, which are sorted by cell; and whether it has one."""
    if not elites.size:
        return np.zeros_like(cells), np.zeros(len(cells), bool)
    rows = np.minimum(elites.cells.searchsorted(cells), elites.size - 1)
    return rows, elites.cells[rows] == cells


def _standing(elites: Records, cells: Array, table: Array) -> tuple[Array, Array, Array]:
    """As from `_lookup`, and then whether each of these `outcomes` would take its cell."""
    rows, is_taken = _lookup(elites, cells)
    return rows, is_taken, ~is_taken | beats(table, elites.means[rows] if elites.size else table)


def _best_in_each(cells: Array, table: Array, counts: Array) -> Array:
    """Of the rows that count, the best of each cell."""
    rows = np.flatnonzero(counts)
    rows = rows[np.lexsort((-table[rows, 0], table[rows, 1], cells[rows]))]
    is_first = np.ones(len(rows), bool)
    is_first[1:] = cells[rows[1:]] != cells[rows[:-1]]
    return rows[is_first]


def _placed(elites: Records, entrants: Records) -> Records:
    """With each entrant in its cell, of which no two share one. A cell keeps its visits."""
    if not entrants.size:
        return elites
    rows, is_taken = _lookup(elites, entrants.cells)
    order = np.arange(elites.size)
    order[rows[is_taken]] = elites.size + np.flatnonzero(is_taken)
    both = elites.joined(entrants)
    both.visits[elites.size :][is_taken] = elites.visits[rows[is_taken]]
    if not is_taken.all():
        order = np.concatenate([order, elites.size + np.flatnonzero(~is_taken)])
        order = order[both.cells[order].argsort(kind="stable")]
    return both.take(order)


def _checked_ranges(given: Any) -> Ranges:
    with suppress(TypeError, ValueError):
        ranges = np.atleast_2d(as_array(given, "ranges").astype(float))
        is_paired = ranges.ndim == 2 and ranges.shape[1] == 2 and 0 < len(ranges) <= MAX_MEASURES
        if is_paired and (abs(ranges) < 1e300).all() and (ranges[:, 0] < ranges[:, 1]).all():
            return tuple((low, high) for low, high in ranges.tolist())
    raise ValueError(
        f"ranges must be a finite (low, high) with low < high for each of 1 to {MAX_MEASURES} "
        f"measures, such as [(-1, 1), (0, 5)], not {given!r}"
    )


def _checked_cells(given: Any, measures: int) -> tuple[int, ...]:
    given = round(_USUAL_CELLS ** (1 / measures)) if given is None else given
    listed = list(given) if np.iterable(given) else [given] * measures
    if len(listed) != measures:
        raise ValueError(f"cells must be a number, or one for each of {measures} ranges: {given!r}")
    cells = tuple(whole(count, "cells") for count in listed)
    if math.prod(cells) > MAX_CELLS:
        raise ValueError(
            f"cells counts those along each measure, which makes {math.prod(cells):,} in all; the "
            f"limit is {MAX_CELLS:,}, so use fewer, or NoveltySearch"
        )
    return cells
