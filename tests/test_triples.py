"""Triples mean the same from every source, and a large graph is no burden."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import evospike as es
from evospike.tasks import LinkPrediction
from evospike.tasks.graph import codes, link_prediction

NAMES = ["NA", "null", "007", "Zoë", "New York", "1.50", *(f"e{n}" for n in range(34))]
TRIPLES = [(NAMES[n % 40], f"r{n % 3}", NAMES[n * n % 37]) for n in range(120)]
CLEAN = LinkPrediction(TRIPLES)
SWAPPED = [(head, tail, relation) for head, relation, tail in TRIPLES]
NUMBERS = np.array([(n % 40, n % 3 * 5, n * n % 37) for n in range(120)])


def lines(form, rows=TRIPLES):
    return "".join(form.format(*row) for row in rows)


TABS = lines("{}\t{}\t{}\n")


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "graph.txt").write_bytes(text.encode(encoding))
        return tmp_path / "graph.txt"

    return save


def assert_same(task, clean=CLEAN):
    assert task.interface() == clean.interface()
    assert task.splits["validation"].tolist() == clean.splits["validation"].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "head\trelation\ttail\n" + TABS,
        "\ufeffHead\tTail\tRelation\r\n" + lines("{0}\t{2}\t{1}\r\n"),
        ",subject,predicate,object,weight\n" + lines("0,{},{},{},1.0\n"),
        "\n\t\t\n" + TABS + "\t\t\n\n",
        lines(" {} \t{}\t  {}\u00a0\t\n"),
        lines('"{}"\t"{}"\t"{}"\n'),
        lines('{}, "{}", {}\n'),
        lines("{};{};{}\r"),
        lines("\t{}\t{}\t{}\n"),
        "My graph\n\nhead,relation,tail\n" + lines("{},{},{}\n"),
        lines('"{}" {} "{}"\n'),
    ],
)
def test_an_untidy_file_is_read_as_the_clean_one(text, saved):
    assert_same(LinkPrediction(saved(text)))


@pytest.mark.parametrize(
    "triples",
    [
        pd.DataFrame(SWAPPED, columns=["Head", "Tail", "Relation"]),
        pl.DataFrame(SWAPPED, ["source_id", "target_id", "edge_type"], orient="row"),
        pd.DataFrame([row[::-1] for row in TRIPLES], columns=["tail", "kind", "head"]),
        pd.DataFrame(TRIPLES).to_dict("list"),
        list(pd.DataFrame(SWAPPED, columns=["Head", "Tail", "Relation"]).itertuples()),
        [{"tail": t, "head": h, "relation": r} for h, r, t in TRIPLES],
        [("head", "relation", "tail"), *TRIPLES, ("", "", ""), ()],
        [(f" {h}", f"{r} ", t) for h, r, t in TRIPLES],
        np.array(TRIPLES, "T"),
    ],
)
def test_other_sources_are_read_as_files_are(triples):
    assert_same(LinkPrediction(triples))


def test_text_stays_text(saved):
    odd = [("a, b", "r", '5" nail'), ("h", "r", "t"), ("#1", "r", "a;b")]
    odd += [('"Paris"@fr', "r", '"Tis'), ('"Al" Y', "r", 'say "no"')]
    assert set(LinkPrediction(saved(TABS)).entities) == set(NAMES)
    for rows in (odd, odd[1:3]):
        task = LinkPrediction(saved(lines("{}\t{}\t{}\n", rows)), validation=0)
        assert set(task.entities) == {name for row in rows for name in row[::2]}


def test_a_number_names_one_entity_in_a_file_and_in_an_array(saved):
    from_file = LinkPrediction(saved(lines("{}\t{}\t{}\n", NUMBERS[20:])), test=NUMBERS[:20])
    task = LinkPrediction(NUMBERS[20:], test=NUMBERS[:20])
    assert from_file.interface()["tail_codes"] == task.interface()["tail_codes"]
    genome = from_file.network().population(1, 0)[0]
    wanted = from_file.scores(genome, [(11, 10)])
    np.testing.assert_array_equal(task.scores(genome, [("11 ", "10")]), wanted)


def test_another_order_is_suggested_and_can_be_given(saved):
    path = saved(lines("{}\t{}\t{}\n", SWAPPED))
    bipartite = [(f"user {n}", f"film {n % 50}", f"r{n % 2}") for n in range(99)]
    for triples in (path, SWAPPED, NUMBERS[:, [0, 2, 1]], bipartite):
        with pytest.raises(ValueError, match=r"order=\('head', 'tail', 'relation'\) if"):
            LinkPrediction(triples)
    assert_same(LinkPrediction(path, order=("head", "tail", "relation")))
    assert len(LinkPrediction(bipartite, order="head relation tail").relations) == 50
    many_relations = [(n % 7, f"r{n % 55}", n % 6) for n in range(300)]
    assert len(LinkPrediction(many_relations).relations) == 55


def test_without_a_validation_split_the_training_triples_are_ranked():
    task = LinkPrediction(TRIPLES, validation=0)
    assert len(task.rank_table(task.network().population(1, 0)[0])) == len(TRIPLES)


def test_an_encoding_can_be_given(saved):
    with pytest.raises(ValueError, match=r"graph\.txt is not utf-8 in line 4"):
        LinkPrediction(saved(TABS, "cp1252"))
    with pytest.raises(ValueError, match="no effect without a file"):
        LinkPrediction(TRIPLES, encoding="cp1252")
    assert_same(LinkPrediction(saved(TABS, "cp1252"), encoding="cp1252"))
    assert_same(LinkPrediction(saved(TABS, "utf-16"), encoding="utf-16"))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a\tr\tb\n\nc\t \td\n", {}, r"graph\.txt has no relation in line 3"),
        ("a\tr\tb\nc\tr\n", {}, r"graph\.txt has no tail in line 2"),
        ("a\tr\tb\nc\tr\td\te\n", {}, r"graph\.txt .* line 2 is"),
        (TABS + "c\tr\td\te\n", {}, r"graph\.txt .* line 121"),
        ('a,r,b\n"c,r,d\ne",r,f\n', {}, "quote in line 2"),
        ("drug\taction\tprotein\n" + TABS, {}, r"line 1 of .*graph\.txt looks like a header"),
        ("head\trelation\ttail\n", {}, "empty"),
        ("head\trelation\ttail\n" + TABS, {"order": "h t r"}, "contradicts order"),
        (TABS, {"order": ("head", "tail")}, "order must name each"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(text, options, message, saved):
    with pytest.raises(ValueError, match=message):
        LinkPrediction(saved(text), **options)


def test_a_first_version_run_keeps_its_numbering_and_its_split(saved):
    """That version sorted a file's numbers as text."""
    path = saved(lines("{}\t{}\t{}\n", NUMBERS))
    old, new = LinkPrediction(path), LinkPrediction(path)
    stored = {"splits": {"validation": 0}, "steps": 4, "batch_size": 64, "outputs": 32}
    old.resume_with(stored)
    assert (old.entities[2], new.entities[2], old.relations[1]) == ("10", "2", "10")
    tested = LinkPrediction(path, test=0.02)
    tested.resume_with(stored)
    assert tested.splits["test"].tolist() == [[3, 1, 2], [9, 2, 3]]  # As 0.2.0 split them.
    assert tested.splits["validation"][:3].tolist() == [[0, 2, 39], [7, 0, 23], [10, 2, 28]]
    genome, pairs = old.network().population(1, 0)[0], NUMBERS[:, :2]
    places = old.entities.astype(int).argsort()
    np.testing.assert_array_equal(new.scores(genome, pairs), old.scores(genome, pairs)[:, places])


def test_a_large_graph_has_compact_codes_and_bounded_work(monkeypatch, tmp_path):
    monkeypatch.setattr(codes, "_LONGEST_LIST", 100)
    monkeypatch.setattr(link_prediction, "_MOST_RIVALS", 10)
    monkeypatch.setattr(link_prediction, "_MOST_VALIDATED", 5)
    task = LinkPrediction(TRIPLES)
    assert len(task.splits["validation"]) == 5
    assert len(LinkPrediction(TRIPLES, validation=0.1).splits["validation"]) == 12
    assert len(json.dumps(task.interface()["tail_codes"])) < 3 * 40 * 32
    run = es.evolve(es.TaskEvaluator(task), None, es.GA(4), generations=2, folder=tmp_path, seed=0)
    genome = es.Genome.load(tmp_path / "best.genome")
    assert (1 / task.rank_table(genome)["rank"]).mean() == pytest.approx(run.best_score)

    cases = task.cases("training", np.random.default_rng(0))
    brains = es.backends.KernelBrains(genome.network, genome.genes[None], np.array([0]))
    known = set(map(tuple, task.splits["training"]))
    for reward, (head, relation, tail) in zip(
        task.play([brains], cases)[0], cases.numbers, strict=True
    ):
        odds = np.exp(4 * task.scores(genome, [(task.entities[head], task.relations[relation])])[0])
        rivals = [other for other in cases.drawn if (head, relation, other) not in known]
        assert reward == pytest.approx(np.log(odds[tail] / odds[[tail, *rivals]].sum()), abs=1e-4)


def test_packed_codes_come_back_to_three_digits():
    values = np.random.default_rng(0).standard_normal((3000, 32))
    assert isinstance(codes.to_json(values), str)
    np.testing.assert_allclose(codes.from_json(codes.to_json(values), 3000), values, 1e-3, 1e-7)


@pytest.mark.parametrize("triples", [NUMBERS, np.array([(n, 0, n + 1) for n in range(39)])])
def test_codes_are_the_singular_vectors_of_who_has_which_link(triples):
    table = pd.crosstab(triples[:, 0], [triples[:, 1], triples[:, 2]]).reindex(range(40)).fillna(0)
    vectors, values, _ = np.linalg.svd(table.div(table.sum(axis=1).clip(1) ** 0.5, axis=0), False)
    found = codes.entity_codes(triples, 0, 40, 40, np.random.default_rng(0))
    wanted = vectors * values @ vectors.T * 40 / values.sum()
    np.testing.assert_allclose(found @ found.T, wanted, atol=2e-3)
