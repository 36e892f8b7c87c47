"""Given a head and a relation, rank the tails."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from evospike.backends import Brains, backend_named
from evospike.genomes.genome import Genome
from evospike.genomes.population import gather
from evospike.model.network import Network
from evospike.support.checks import (
    MAX_STEPS,
    Array,
    Floats,
    one_of,
    read_only,
    require_memory,
    whole,
)
from evospike.support.compiled.threads import share, thread_count
from evospike.support.defaults import notes_defaults
from evospike.support.randomness import stream
from evospike.support.ranking import ranks_from_scores
from evospike.tasks.data import labels
from evospike.tasks.graph import codes
from evospike.tasks.graph.graph import Graph
from evospike.tasks.graph.reading import COLUMNS, checked_order, is_path, read_rows
from evospike.tasks.softmax import COST_OF_LOGIT, log_probabilities
from evospike.tasks.splits import PHASES, SplitTask, is_share
from evospike.tasks.task import Phase

if TYPE_CHECKING:
    import pandas as pd

MAX_DIMENSIONS = 4096

_LOGITS_IN_CACHE = 2**17
_GAIN = {"membrane": 4.0, "spikes": 16.0}  # From scores to logits.
_SCORES_AT_ONCE = 2**20  # For one genome.
_MOST_RIVALS = 4096  # In training. Of more entities, so many are drawn for each generation.
_MOST_VALIDATED = 2000  # By default. Each costs a pass over all entities.


class _TenthAtMost:
    def __repr__(self) -> str:
        return f"<0.1, but at most {_MOST_VALIDATED:,} triples>"


_DEFAULT_VALIDATION = _TenthAtMost()


class Triples(NamedTuple):
    phase: Phase  # The split that the triples come from.
    numbers: Array  # Rows of head, relation and tail.
    is_for_learning: bool = False  # Whether evolution learns from the rewards, or only judges.
    drawn: Array | None = None  # The entities that may be rivals, if not all.


class _Codebook(NamedTuple):
    """A genome's interface as arrays, by this task's numbers."""

    interface: dict[str, Any]
    heads: Floats
    tails: Floats
    relation_inputs: Array


class LinkPrediction(SplitTask):
    """Ranks every entity as the tail of a (head, relation) pair.

    The brain sees the head's code and one input for the relation, and answers with a code. An
    entity's score is the dot product of that answer with its own code as a tail. Codes are fixed,
    and come from the training triples alone. In validation and tests the reward is the reciprocal
    of the filtered mid-rank, so its mean is the MRR; in training it is a log-probability.

    Args:
        triples: Rows of (head, relation, tail), as names or numbers: a list, an array, a tensor, a
            DataFrame, or the path of a text file with a triple in each line.
        validation: The share of triples kept apart for validation, or triples of its own. By
            default a tenth, but at most 2,000. With 0, the training triples validate.
        test: The same for a test, which evolution never sees, not even in a filter.
        dimensions: The length of an entity's code. By default 32, or the number of entities if that
            is less.
        steps: The brain's steps for each pair.
        batch_size: The triples drawn afresh for each generation.
        seed: Decides the split and the codes.
        order: What the columns hold if no header says so, such as `("head", "tail", "relation")`.
        encoding: The text encoding of the files.

    Attributes:
        entities: Every head and tail, in the order of their numbers.
        relations: Every relation, likewise.
        splits: Each phase's triples, as read-only rows of numbers.

    Raises:
        ValueError: For an empty cell, columns that seem to be in another order, and a triple that
            is in two splits.
    """

    entities: Array
    relations: Array
    splits: dict[Phase, Array]

    @notes_defaults
    def __init__(
        self,
        triples: Any,
        *,
        validation: Any = _DEFAULT_VALIDATION,
        test: Any = 0,
        dimensions: int | None = None,
        steps: int = 4,
        batch_size: int = 64,
        seed: int = 0,
        order: Sequence[str] | None = None,
        encoding: str = "utf-8",
    ) -> None:
        is_default = isinstance(validation, _TenthAtMost)
        held: dict[Phase, Any] = {"test": test, "validation": 0.1 if is_default else validation}
        super().__init__(held, batch_size, seed)
        self._fix(steps=whole(steps, "steps", maximum=MAX_STEPS))
        if dimensions is not None:
            dimensions = whole(dimensions, "dimensions", maximum=MAX_DIMENSIONS)
        if encoding != "utf-8" and not any(map(is_path, [triples, *held.values()])):
            raise ValueError(f"encoding={encoding!r} would have no effect without a file")
        order, self._encoding = checked_order(order), encoding
        tables: dict[Phase, Array] = {"training": read_rows(triples, "triples", 3, order, encoding)}
        for phase, given in held.items():
            if not is_share(given):
                tables[phase] = read_rows(given, phase, 3, order, encoding)
        self._graph = Graph(tables)
        entities = len(self._graph.entities.array)
        if dimensions and dimensions > entities:
            raise ValueError(
                f"dimensions must be at most the {entities} entities, not {dimensions}"
            )
        self._fix(outputs=dimensions or min(32, entities))
        if is_default:
            self.shares["validation"] = min(
                0.1, _MOST_VALIDATED / len(self._graph.given["training"])
            )
        self._prepare()

    def cases(self, phase: Phase, rng: np.random.Generator) -> Triples:
        name = self.split_named(phase)
        numbers, drawn = self.splits[name], None
        if phase != "training":
            return Triples(name, numbers)
        if len(numbers) > self.batch_size:
            numbers = rng.choice(numbers, self.batch_size, replace=False)
        if len(self.entities) > _MOST_RIVALS and self.version > 1:
            drawn = rng.choice(len(self.entities), _MOST_RIVALS, replace=False)
        return Triples(name, numbers, True, drawn)

    def play(self, seats: Sequence[Brains], cases: Triples) -> Array:
        (brains,) = seats
        if not cases.is_for_learning:
            return 1 / self._ranks(brains, cases)[0]
        options = len(self.entities if cases.drawn is None else cases.drawn)
        rewards = [
            self._log_probabilities(answers, cases._replace(numbers=part), brains.network)
            for part, answers in self._answers(brains, cases.numbers, options)
        ]
        return np.concatenate(rewards, axis=1)

    def count_steps(self, seats: Sequence[Brains], cases: Triples) -> int:
        """Counts each triple of `cases` as one step, however many entities it is ranked among."""
        return len(cases.numbers)

    def rank_table(
        self, genome: Genome, phase: Phase = "validation", backend: str = "kernel"
    ) -> "pd.DataFrame":
        """Ranks the true tail of each triple of a split among all entities.

        Args:
            genome: One that was evolved on this graph.
            phase: The split: `"training"`, `"validation"` or `"test"`.
            backend: What simulates the brains: `"kernel"`, `"snntorch"`, or `"snntorch:"` and a
                torch device.

        Returns:
            A table with each triple's `head`, `relation` and `tail`, its filtered mid-rank as
            `rank`, and its number of `candidates`.

        Raises:
            ValueError: For a test without a test split.
        """
        import pandas as pd

        one_of(phase, "phase", PHASES)
        phase = self.split_named(phase)
        cases = Triples(phase, self.splits[phase])
        ranks, candidates = self._ranks(self._tested_brain(genome, backend), cases)
        names = map(np.take, (self.entities, self.relations, self.entities), cases.numbers.T)
        table = dict(zip(COLUMNS, names, strict=True))
        return pd.DataFrame({**table, "rank": ranks[0], "candidates": candidates})

    def rankings(
        self, genome: Genome, phase: Phase = "validation", backend: str = "kernel"
    ) -> tuple[dict[Any, Array], dict[Any, Array]]:
        """Gives the ranks of `rank_table` by relation, as `PerEtypeLPEvaluator` takes them.

        It takes `genome`, `phase` and `backend` as `rank_table` does.

        Returns:
            The pair of `{relation: ranks}` and `{relation: candidate sizes}`.
        """
        groups = list(self.rank_table(genome, phase, backend).groupby("relation", sort=False))
        return (
            {relation: rows["rank"].to_numpy() for relation, rows in groups},
            {relation: rows["candidates"].to_numpy() for relation, rows in groups},
        )

    def scores(self, genome: Genome, x: Any, backend: str = "kernel") -> Floats:
        """Scores every entity as the tail of some pairs.

        Args:
            genome: One that was evolved on this graph.
            x: Rows of (head, relation), in any form that `triples` may have.
            backend: What simulates the brains: `"kernel"`, `"snntorch"`, or `"snntorch:"` and a
                torch device.

        Returns:
            An array of shape (rows, entities), in the order of `entities`.

        Raises:
            ValueError: For a head or a relation that the graph lacks.
            MemoryError: If the scores would not fit.
        """
        pairs = self._pairs(x)
        require_memory(8 * len(pairs) * len(self.entities), "the scores", "pass fewer pairs")
        return np.concatenate(list(self._scores(genome, pairs, backend)))

    def predict(self, genome: Genome, x: Any, backend: str = "kernel") -> Array:
        """Gives the tail that scores highest for each pair, whether it is known already or not.

        It takes `genome`, `x` and `backend` as `scores` does.

        Returns:
            An array of entities, of shape (rows,).
        """
        parts = self._scores(genome, self._pairs(x), backend)
        return self.entities[np.concatenate([scores.argmax(axis=1) for scores in parts])]

    def network(self) -> Network:
        return self.adapt(Network(self.inputs, 64, self.outputs))

    def scaling(self) -> tuple[Any, Any]:
        """Scales the inputs so that the head's code and the relation drive a brain equally."""
        return 0, (self.inputs / 2) ** 0.5

    def interface(self) -> dict[str, Any]:
        return self._interface

    def check(self, network: Network) -> None:
        super().check(network)
        self._codebook(network)

    def _prepare(self) -> None:
        graph, rng = self._graph, stream(self.split_seed, "graph")
        graph.renumber(as_spelled=self.version == 1)
        main, entities, relations = graph.given["training"], graph.entities, graph.relations
        rows = self._divide(np.zeros(len(main), int), rng.permutation, "triples")
        splits = {**graph.given, **{phase: read_only(main[own]) for phase, own in rows.items()}}
        self._fix(splits=splits, has_test_cases="test" in splits)
        self._fix(entities=entities.array, relations=relations.array)
        self._fix(inputs=self.outputs + len(self.relations))
        heads, tails = (
            codes.entity_codes(splits["training"], column, len(self.entities), self.outputs, rng)
            for column in (0, 2)
        )
        self._interface = {
            "entities": labels.to_json(self.entities),
            "relations": labels.to_json(self.relations),
            "head_codes": codes.to_json(heads),
            "tail_codes": codes.to_json(tails),
            "steps": self.steps,
        }
        self._last_codebook: _Codebook | None = None
        # A phase filters with its own triples and those of the phases before it.
        self._known, keys = {}, np.empty(0, np.int64)
        for phase in (phase for phase in PHASES if phase in splits):
            keys = self._known[phase] = np.sort(np.append(keys, graph.keys(splits[phase])))

    def _resume_options(self, stored: Mapping[str, Any], left_out: set[str]) -> bool:
        before = self.outputs
        if "dimensions" in left_out:
            self._fix(outputs=min(stored["outputs"], len(self.entities)))
        return self.outputs != before

    def _codebook(self, network: Network) -> _Codebook:
        """The genome's own codes, or else the task's. A run decodes them only once."""
        own, last = network.interface or self._interface, self._last_codebook
        if last is not None and last.interface is own:
            return last
        entities = self._graph.entities.places_in(own.get("entities", []), "entities")
        relations = self._graph.relations.places_in(own["relations"], "relations")
        heads, tails = (
            codes.from_json(own[name], len(entities))[entities]
            for name in ("head_codes", "tail_codes")
        )
        self._last_codebook = book = _Codebook(own, heads, tails, relations)
        return book

    def _pairs(self, x: Any) -> Array:
        heads, relations = read_rows(x, "x", 2, encoding=self._encoding).T
        graph = self._graph
        return np.c_[
            graph.entities.numbers(heads, "head"), graph.relations.numbers(relations, "relation")
        ]

    def _answers(
        self, brains: Brains, numbers: Array, options: int
    ) -> Iterator[tuple[Array, Floats]]:
        """The rows in parts that leave room for so many scores, each with (genomes, rows, code)."""
        self.check(brains.network)
        book = self._codebook(brains.network)
        size = max(1, _SCORES_AT_ONCE // max(options, self.inputs))
        for first in range(0, len(numbers), size):
            part = numbers[first : first + size]
            relations = book.relation_inputs[part[:, 1:2]] == np.arange(len(self.relations))
            x = np.hstack([book.heads[part[:, 0]], relations])
            yield part, brains.respond(x, book.interface["steps"])

    def _scores(self, genome: Genome, pairs: Array, backend: str) -> Iterator[Floats]:
        brains = backend_named(backend)(*gather([genome]))
        for _, answers in self._answers(brains, pairs, len(self.entities)):
            yield _products(answers[0], self._codebook(brains.network).tails)

    def _ranks(self, brains: Brains, cases: Triples) -> tuple[Array, Array]:
        """The filtered mid-ranks (genomes, triples), and each triple's number of candidates."""
        ranks, candidates = [], []
        for part, answers in self._answers(brains, cases.numbers, len(self.entities)):
            rivals = np.ones((len(part), len(self.entities)), bool)
            rivals[self._graph.right_tails(self._known[cases.phase], part)] = False
            right, tails = (np.arange(len(part)), part[:, 2]), self._codebook(brains.network).tails
            each = (_products(answer, tails) for answer in answers)
            ranks.append([ranks_from_scores(scores[right], scores, rivals) for scores in each])
            candidates.append(1 + np.count_nonzero(rivals, axis=1))
        return np.concatenate(ranks, axis=1), np.concatenate(candidates)

    def _log_probabilities(self, answers: Floats, cases: Triples, network: Network) -> Array:
        """(genomes, triples): of the right tail, under a softmax over it and its rivals."""
        tails = cases.numbers[:, 2]
        drawn = np.arange(len(self.entities)) if cases.drawn is None else cases.drawn
        options = drawn if cases.drawn is None else np.union1d(drawn, tails)
        handicap = np.full((len(tails), len(options)), -np.inf, np.float32)
        handicap[:, options.searchsorted(drawn)] = 0
        rows, known = self._graph.right_tails(self._known[cases.phase], cases.numbers)
        is_option = np.isin(known, options)
        handicap[rows[is_option], options.searchsorted(known[is_option])] = -np.inf
        right = options.searchsorted(tails)
        handicap[np.arange(len(tails)), right] = 0
        scaled = np.float32(_GAIN[network.readout]) * self._codebook(network).tails[options]
        rewards, size = np.empty(answers.shape[:2]), max(1, _LOGITS_IN_CACHE // handicap.size)
        firsts = iter(range(0, len(answers), size))

        def work(counter: Array) -> None:
            for first in firsts:  # The threads share it.
                if counter[0]:  # Only a cancellation, as after Ctrl-C, moves it.
                    return
                logits = answers[first : first + size] @ scaled.T
                logits += handicap
                rewards[first : first + size] = log_probabilities(logits, right, shares=False)

        share(work, thread_count(len(answers) * handicap.size * COST_OF_LOGIT))
        return rewards

    def __repr__(self) -> str:
        counts = f"{len(self.entities):,} entities and {len(self.relations):,} relations"
        return f"{type(self).__name__}({self._sizes(len)} triples, of {counts})"


def _products(answers: Floats, tail_codes: Floats) -> Floats:
    # Unlike BLAS, einsum sums every pair alike, so equal codes tie exactly.
    return np.einsum("rd,ed->re", answers, tail_codes)
