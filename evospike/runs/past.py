"""The champions of a run's checks, thinned as the run grows."""

from collections.abc import Iterator, Sequence
from typing import Any

from evospike.genomes.genome import Genome
from evospike.genomes.lineups import Lineup

MOST_CHECKS, MOST_BYTES = 64, 2**23

# A list for each of: the check's number, its generation, its scores, and each member's genes. A
# file holds a list of like arrays as one matrix.
Past = list[list[Any]]


def with_check(past: Past, generation: int, team: Lineup, scores: Sequence[float]) -> Past:
    """Keeps the newest check, and from the first on every second, fourth and so on, as fit."""
    genes = [genome.genes for genome in team]
    room = min(MOST_CHECKS, MOST_BYTES // max(1, sum(own.nbytes for own in genes)))
    if not genes or room < 2:
        return []
    number, stride = past[0][-1] + 1 if past else 0, 1
    while number > stride * (room - 1):
        stride *= 2
    entry = [number, generation, list(scores), *genes]
    if not past:
        return [[value] for value in entry]
    kept = [place for place, earlier in enumerate(past[0]) if not earlier % stride]
    return [[*map(own.__getitem__, kept), new] for own, new in zip(past, entry, strict=True)]


def champions_of(past: Past, like: Lineup) -> Iterator[tuple[int, list[Genome], list[float]]]:
    """Each one's generation, champions and scores. The champions have the networks of `like`."""
    for _, generation, scores, *genes in zip(*past, strict=True):
        members = zip(like, genes, strict=True)
        yield generation, [Genome._in_row(g.network, own[None], 0) for g, own in members], scores
