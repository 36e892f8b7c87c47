"""Scores line-ups on workers: each gets a share, and calls the hooks through its own referee."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from evospike.checks import Array, Floats, read_only
from evospike.evaluators import BaseEvaluator, HookError
from evospike.evaluators.referee import Hook, Referee, declared_state
from evospike.evaluators.session import Occasion
from evospike.genome import Genome
from evospike.lineups import Lineup
from evospike.network import Network
from evospike.runs import describe
from evospike.runs.encoding import Encoder
from evospike.workers.pool import Pool, Workers


class Rows(NamedTuple):
    """The rows of a gene matrix that a share needs."""

    network: int
    numbers: list[int]
    genes: Floats


class Share(NamedTuple):
    """Some line-ups. Each member is a matrix's place in `matrices`, and a row of it."""

    hook: Hook
    occasion: Occasion
    state: dict[str, Any]
    matrices: list[Rows]
    lineups: list[list[tuple[int, int]]]


@dataclass
class Post:
    """What a worker keeps for a whole run."""

    evaluator: BaseEvaluator
    networks: list[Network]
    backend: str
    validator: Referee | None = None  # Kept, so that its cases are drawn once.


class Panel:
    """The workers of a run."""

    def __init__(
        self, workers: Workers, evaluator: BaseEvaluator, networks: list[Network], backend: str
    ) -> None:
        self.post = Post(evaluator, networks, backend)
        self.pool = Pool(workers, self.post)
        self._as_sent = _attributes(evaluator)

    def referee(self, occasion: Occasion) -> Referee:
        now = _attributes(self.post.evaluator)
        for name in [name for name in self._as_sent if now.get(name) is not self._as_sent[name]]:
            del self._as_sent[name]
            warnings.warn(
                f"{name} has changed, but the workers keep its first value. They are sent only "
                "the changes to what the evaluator lists in state_attributes.",
                RuntimeWarning,
                stacklevel=5,
            )
        return RemoteReferee(self, occasion)


def _attributes(evaluator: BaseEvaluator) -> dict[str, Any]:
    """The public settings of the evaluator and its task, which a callback might replace."""
    return {
        f"{type(owner).__name__}.{name}": value
        for owner in (evaluator, evaluator.task)
        for name, value in getattr(owner, "__dict__", {}).items()
        if not name.startswith("_") and name not in evaluator.state_attributes
    }


class RemoteReferee(Referee):
    """Gives the scores and firing rates that a `Referee` would."""

    def __init__(self, panel: Panel, occasion: Occasion) -> None:
        super().__init__(panel.post.evaluator, occasion, panel.post.backend)
        self._pool, self._networks = panel.pool, panel.post.networks

    def score(self, hook: Hook, lineups: Sequence[Lineup]) -> Array:
        count, state = min(self._pool.size, len(lineups)), declared_state(self.evaluator)
        order = _together(lineups)
        lineups = [lineups[index] for index in order]
        edges = [len(lineups) * share // count for share in range(count + 1)]
        shares = [
            Share(hook, self.occasion, state, *_packed(lineups[first:last], self._networks))
            for first, last in pairwise(edges)
        ]
        scores, rates = zip(*self._pool.map(_score_share, shares, at_once=count), strict=True)
        self.firing_rates += [part for share in rates for part in share]
        return np.concatenate(scores)[np.argsort(order)]


def _together(lineups: Sequence[Lineup]) -> list[int]:
    """An order by rarest member, so that few workers have to receive and simulate each genome."""
    uses = Counter(id(genome) for lineup in lineups for genome in lineup)
    ranks = {key: rank for rank, key in enumerate(sorted(uses, key=uses.__getitem__))}
    rarest = [min(ranks[id(genome)] for genome in lineup) for lineup in lineups]
    return sorted(range(len(lineups)), key=rarest.__getitem__)


def _packed(
    lineups: Sequence[Lineup], networks: list[Network]
) -> tuple[list[Rows], list[list[tuple[int, int]]]]:
    """Each genome's genes go once, however many line-ups it is in."""
    found: dict[int, tuple[int, Genome, set[int]]] = {}
    for lineup in lineups:
        for genome in lineup:
            if id(genome._matrix) not in found:
                found[id(genome._matrix)] = len(found), genome, set()
            found[id(genome._matrix)][2].add(genome._row)
    matrices = [
        Rows(networks.index(genome.network), list(rows), genome._matrix[list(rows)])
        for _, genome, rows in found.values()
    ]
    return matrices, [[(found[id(g._matrix)][0], g._row) for g in lineup] for lineup in lineups]


def _score_share(post: Post, share: Share) -> tuple[Array, list[Array]]:
    genomes: dict[tuple[int, int], Genome] = {}
    for place, (network, rows, genes) in enumerate(share.matrices):
        # Genomes keep their row numbers, which errors cite. The unused rows are never touched.
        matrix = np.empty((max(rows) + 1, genes.shape[1]), np.float32)
        matrix[rows] = genes
        matrix = read_only(matrix)
        genomes |= {
            (place, row): Genome._in_row(post.networks[network], matrix, row) for row in rows
        }
    referee = Referee(post.evaluator, share.occasion, post.backend)
    if share.occasion.phase == "validation":
        referee = post.validator = post.validator or referee
    referee.firing_rates = []
    for name, value in share.state.items():
        setattr(post.evaluator, name, value)
    before = {name: _fingerprint(value, name) for name, value in share.state.items()}
    scores = referee.score(share.hook, [[genomes[key] for key in keys] for keys in share.lineups])
    for name, value in declared_state(post.evaluator).items():
        if _fingerprint(value, name) != before[name]:
            raise HookError(
                f"{type(post.evaluator).__name__}.{share.hook} changed self.{name} on a worker, "
                "where the change would be lost; change it in a callback, or use no workers"
            )
    return scores, referee.firing_rates


def _fingerprint(state: Any, name: str) -> Any:
    encoder = Encoder()
    return encoder.encode(state, name), describe(encoder.arrays)
