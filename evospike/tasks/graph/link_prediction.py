"""Given a head and a relation, rank the tails."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from evospike.checks import Array, Floats, one_of, whole
from evospike.compiled.threads import share, thread_count
from evospike.genome import Genome
from evospike.network import Network
from evospike.population import gather
from evospike.randomness import stream
from evospike.ranking import ranks_from_scores
from evospike.simulation import Brains, backend_named
from evospike.tasks.data import labels
from evospike.tasks.graph.triples import COLUMNS, entity_codes, numbered, read_graph, read_rows
from evospike.tasks.task import Phase, Task, split_for

if TYPE_CHECKING:
    import pandas as pd

_GAIN = {"membrane": 4.0, "spikes": 16.0}  # From scores to logits.
_SCORES_AT_ONCE = 2**20  # For one genome.
_SCORES_IN_CACHE = 2**17
_PHASES: tuple[Phase, ...] = ("training", "validation", "test")


class Triples(NamedTuple):
    phase: Phase
    numbers: Array  # Rows of head, relation and tail.


class LinkPrediction(Task):
    """Ranks every entity as the tail of a (head, relation) pair.

    The brain sees the head's code and one input for the relation, and answers with a code. An
    entity's score is the dot product of that answer with its own code as a tail. Codes are fixed,
    and come from the training triples alone. In validation and tests the reward is the reciprocal
    of the filtered mid-rank, so its mean is the MRR; in training it is a log-probability.

    Args:
        triples: Rows of (head, relation, tail), as names or numbers: a list, an array, a tensor,
            a DataFrame, or the path of a tab-separated file without a header.
        validation: The share of triples kept apart for validation, or triples of its own. With
            0, the training triples validate.
        test: The same for a test, which evolution never sees, not even in a filter.
        dimensions: The length of an entity's code.
        steps: The brain's steps for each pair.
        batch_size: The triples drawn afresh for each generation.
        seed: Decides the split and the codes.

    Attributes:
        entities: Every head and tail, in the order of their numbers.
        relations: Every relation, likewise.
        splits: Each phase's triples, as rows of numbers.
    """

    def __init__(
        self,
        triples: Any,
        *,
        validation: Any = 0.1,
        test: Any = 0,
        dimensions: int = 32,
        steps: int = 4,
        batch_size: int = 64,
        seed: int = 0,
    ) -> None:
        rng = stream(whole(seed, "seed", minimum=0), "graph")
        graph = read_graph(triples, {"test": test, "validation": validation}, rng)
        self.entities, self.relations, self.splits = graph
        self.steps, self.batch_size = whole(steps, "steps"), whole(batch_size, "batch_size")
        self.has_test_cases = "test" in self.splits
        self.outputs = min(whole(dimensions, "dimensions"), len(self.entities))
        self.inputs = self.outputs + len(self.relations)
        heads, tails = (
            entity_codes(self.splits["training"], column, len(self.entities), self.outputs, rng)
            for column in (0, 2)
        )
        self._interface = {
            "entities": labels.to_json(self.entities),
            "relations": labels.to_json(self.relations),
            "head_codes": heads.tolist(),
            "tail_codes": tails.tolist(),
            "steps": self.steps,
        }
        # A phase filters with its own triples and those of the phases before it.
        self._known, keys = {}, np.empty(0, np.int64)
        for phase in _PHASES:
            if phase in self.splits:
                keys = np.union1d(keys, self._keys(self.splits[phase]) + self.splits[phase][:, 2])
            self._known[phase] = keys

    def cases(self, phase: Phase, rng: np.random.Generator) -> Triples:
        numbers = split_for(phase, self.splits)
        if phase == "training" and len(numbers) > self.batch_size:
            numbers = rng.choice(numbers, self.batch_size, replace=False)
        return Triples(phase, numbers)

    def play(self, seats: Sequence[Brains], cases: Triples) -> Array:
        (brains,) = seats
        if cases.phase != "training":
            return 1 / self._ranks(brains, cases)[0]
        gain = np.float32(_GAIN[brains.network.readout])
        rewards = [
            _log_probabilities(answers, gain * codes, part[:, 2], self._rivals(cases.phase, part))
            for part, answers, codes in self._answers(brains, cases.numbers)
        ]
        return np.concatenate(rewards, axis=1)

    def rank_table(
        self, genome: Genome, phase: Phase = "validation", backend: str = "kernel"
    ) -> "pd.DataFrame":
        """Each triple's `head`, `relation`, `tail`, filtered mid-`rank` and `candidates`."""
        import pandas as pd

        one_of(phase, "phase", self.splits)
        cases = Triples(phase, self.splits[phase])
        ranks, candidates = self._ranks(backend_named(backend)(*gather([genome])), cases)
        names = map(np.take, (self.entities, self.relations, self.entities), cases.numbers.T)
        table = dict(zip(COLUMNS, names, strict=True))
        return pd.DataFrame({**table, "rank": ranks[0], "candidates": candidates})

    def rankings(
        self, genome: Genome, phase: Phase = "validation", backend: str = "kernel"
    ) -> tuple[dict[Any, Array], dict[Any, Array]]:
        """The ranks and the candidate sizes by relation, as `PerEtypeLPEvaluator` takes them."""
        groups = list(self.rank_table(genome, phase, backend).groupby("relation", sort=False))
        return (
            {relation: rows["rank"].to_numpy() for relation, rows in groups},
            {relation: rows["candidates"].to_numpy() for relation, rows in groups},
        )

    def scores(self, genome: Genome, x: Any, backend: str = "kernel") -> Floats:
        """For rows of (head, relation), each entity's score as the tail: (rows, entities)."""
        brains, pairs = backend_named(backend)(*gather([genome])), read_rows(x, "x", width=2)
        numbers = list(map(numbered, pairs.T, (self.entities, self.relations), COLUMNS))
        parts = self._answers(brains, np.stack(numbers, axis=1))
        return np.concatenate([_scores(answers[0], codes) for _, answers, codes in parts])

    def predict(self, genome: Genome, x: Any, backend: str = "kernel") -> Array:
        """For rows of (head, relation), the tail that scores highest, known already or not."""
        return self.entities[self.scores(genome, x, backend).argmax(axis=1)]

    def network(self) -> Network:
        return self.adapt(Network(self.inputs, 64, self.outputs))

    def scaling(self) -> tuple[Any, Any]:
        """The code and the relation each have a length of 1, and share the drive equally."""
        return 0, (self.inputs / 2) ** 0.5

    def interface(self) -> dict[str, Any]:
        return self._interface

    def check(self, network: Network) -> None:
        super().check(network)
        for name in ("entities", "relations"):
            if network.interface and network.interface.get(name) != self._interface[name]:
                raise ValueError(f"this genome was evolved on other {name} than this task has")

    def _answers(self, brains: Brains, numbers: Array) -> Iterator[tuple[Array, Floats, Floats]]:
        """The rows in parts, each with its answers (genomes, rows, code) and the tails' codes."""
        self.check(brains.network)
        own = brains.network.interface or self._interface
        heads, tails = (np.array(own[name], np.float32) for name in ("head_codes", "tail_codes"))
        size = max(1, _SCORES_AT_ONCE // max(len(tails), self.inputs))
        for first in range(0, len(numbers), size):
            part = numbers[first : first + size]
            x = np.hstack([heads[part[:, 0]], part[:, 1:2] == np.arange(len(self.relations))])
            yield part, brains.respond(x, own["steps"]), tails

    def _ranks(self, brains: Brains, cases: Triples) -> tuple[Array, Array]:
        """The filtered mid-ranks (genomes, triples), and each triple's number of candidates."""
        ranks, candidates = [], []
        for part, answers, codes in self._answers(brains, cases.numbers):
            rivals, right = self._rivals(cases.phase, part), (np.arange(len(part)), part[:, 2])
            each = (_scores(answer, codes) for answer in answers)
            ranks.append([ranks_from_scores(scores[right], scores, rivals) for scores in each])
            candidates.append(1 + rivals.sum(axis=1))
        return np.concatenate(ranks, axis=1), np.concatenate(candidates)

    def _keys(self, numbers: Array) -> Array:
        """A number for each (head, relation), to which a tail's number adds to give a triple's."""
        return (numbers[:, 0] * len(self.relations) + numbers[:, 1]) * len(self.entities)

    def _rivals(self, phase: Phase, numbers: Array) -> Array:
        """(triples, entities): true for each tail that is not known to be right."""
        known, keys = self._known[phase], self._keys(numbers)
        rivals = np.ones((len(numbers), len(self.entities)), bool)
        begin, end = known.searchsorted([keys, keys + len(self.entities)])
        rows = np.arange(len(keys)).repeat(end - begin)
        places = np.arange(len(rows)) + (end - np.cumsum(end - begin))[rows]
        rivals[rows, known[places] - keys[rows]] = False
        return rivals

    def __repr__(self) -> str:
        sizes = ", ".join(f"{len(self.splits[p]):,} {p}" for p in _PHASES if p in self.splits)
        return f"{type(self).__name__}({sizes} triples)"


def _scores(answers: Floats, codes: Floats) -> Floats:
    # Unlike BLAS, einsum sums every pair alike, so equal codes tie exactly.
    return np.einsum("rd,ed->re", answers, codes)


def _log_probabilities(answers: Floats, codes: Floats, tails: Array, rivals: Array) -> Array:
    """(genomes, triples): of the right tail, under a softmax over it and its rivals."""
    rows, rewards = np.arange(len(tails)), np.empty(answers.shape[:2])
    handicap = np.where(rivals.T, np.float32(0), np.float32(-np.inf)).copy()
    handicap[tails, rows] = 0
    size = max(1, _SCORES_IN_CACHE // handicap.size)
    firsts = iter(range(0, len(answers), size))  # The threads share it.

    def work(_: Array) -> None:
        for first in firsts:
            logits = codes @ answers[first : first + size].transpose(0, 2, 1)
            logits += handicap
            logits -= logits.max(axis=1, keepdims=True)
            right = logits[:, tails, rows]
            rewards[first : first + size] = right - np.log(np.exp(logits, out=logits).sum(axis=1))

    share(work, thread_count(answers.size * len(codes)))
    return rewards
