import numpy as np
import pandas as pd
import pytest
import torch

import evospike as es
from evospike.tasks import LinkPrediction

# Four groups of six; each relation links every member of a group to every member of another.
TRIPLES = [
    (f"e{head:02}", relation, f"e{tail:02}")
    for relation, shift in (("next", 1), ("opposite", 2))
    for head in range(24)
    for tail in range(24)
    if tail // 6 == (head // 6 + shift) % 4
]
TASK = LinkPrediction(TRIPLES, validation=0.15, test=0.15, dimensions=6, batch_size=32)
GENOME = TASK.network().population(1, seed=0)[0]


def named(phase):
    return list(TASK.rank_table(GENOME, phase).iloc[:, :3].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("phase", "filters"),
    [("validation", ["training", "validation"]), ("test", ["training", "validation", "test"])],
)
def test_ranks_are_filtered_mid_ranks(phase, filters):
    known = {triple for name in filters for triple in named(name)}
    table = TASK.rank_table(GENOME, phase)
    for row, scores in zip(table.itertuples(), TASK.scores(GENOME, table), strict=True):
        kept = [t == row.tail or (row.head, row.relation, t) not in known for t in TASK.entities]
        ranks = pd.Series(scores, TASK.entities)[kept].rank(ascending=False)
        assert (row.rank, row.candidates) == (ranks[row.tail], len(ranks))


def test_a_silent_brain_is_at_chance():
    silent = GENOME.copy()
    silent["output.weight"] = 0
    results, cases = es.measure(TASK, silent)
    assert results["amri"] == results["hit_at_1"] == 0
    assert cases["rank"].equals((cases["candidates"] + 1) / 2)
    assert results["mrr"] == pytest.approx(results["reward"])


def test_test_triples_change_nothing_in_a_run():
    def history(test):
        task = LinkPrediction(named("training"), validation=named("validation"), test=test)
        run = es.evolve(es.TaskEvaluator(task), None, es.GA(8), generations=2, seed=0)
        return run.history.drop(columns="seconds")

    assert history(named("test")).equals(history(0))


def test_evolution_learns_the_graph_and_the_evaluator_ends_the_run(tmp_path):
    judge = es.metrics.PerEtypeLPEvaluator(20, ["mrr", "amri"], use_early_stop=True)

    def validate(run):
        if not judge.do_eval(run.generations):
            return False
        ranks, sizes = TASK.rankings(run.best)
        score, _ = judge.evaluate(ranks, None, run.generations, val_candidate_sizes=sizes)
        return judge.do_early_stop(score)

    run = es.evolve(es.TaskEvaluator(TASK), callbacks=validate, generations=2000, seed=0)
    assert run.stop_reason == "callback"
    assert judge.history[-1][0]["amri"].keys() == {"next", "opposite"}
    assert es.measure(TASK, run.best).results["mrr"] > 0.9
    # A saved genome keeps its codes, whatever codes a new task would make.
    run.best.save(tmp_path / "best")
    other, pairs = LinkPrediction(TRIPLES, dimensions=6, seed=1), [t[:2] for t in TRIPLES]
    scores = other.scores(es.Genome.load(tmp_path / "best"), pairs)
    np.testing.assert_array_equal(scores, TASK.scores(run.best, pairs))
    assert ("e00", "next", *TASK.predict(run.best, [("e00", "next")])) in TRIPLES


def test_training_rewards_are_log_probabilities_whatever_the_batch_or_back_end():
    genomes, evaluator = TASK.network().population(300, seed=0), es.TaskEvaluator(TASK)
    cases = TASK.cases("training", np.random.default_rng(0))

    def rewards(rows):
        return TASK.play([es.backends.KernelBrains(genomes.network, genomes.genes, rows)], cases)

    np.testing.assert_array_equal(rewards(np.arange(300))[299], rewards(np.array([299]))[0])
    head, relation, tail = cases.numbers[0]
    pair, known = (TASK.entities[head], TASK.relations[relation]), named("training")
    odds = np.exp(4 * TASK.scores(genomes[0], [pair])[0])
    rivals = odds[[(*pair, entity) not in known for entity in TASK.entities]].sum()
    wanted = np.log(odds[tail] / (odds[tail] + rivals))
    assert rewards(np.array([0]))[0, 0] == pytest.approx(wanted, abs=1e-4)
    on_torch = es.measure(TASK, GENOME, backend="snntorch").results["mrr"]
    assert on_torch == pytest.approx(evaluator.rollout(GENOME).reward)


def test_every_form_of_triples_gives_the_same_task(tmp_path):
    frame = pd.DataFrame(TRIPLES, columns=["head", "relation", "tail"])
    frame.to_csv(path := tmp_path / "my graph.tsv", sep="\t", header=False, index=False)
    numbers = np.concatenate(list(TASK.splits.values()))
    wanted = LinkPrediction(TRIPLES)
    forms = [frame[["tail", "head", "relation"]], path, str(path), np.array(TRIPLES)]
    for form in [*forms, iter(TRIPLES * 2), numbers.astype(np.uint8), torch.tensor(numbers)]:
        task = LinkPrediction(form)
        assert task.interface()["tail_codes"] == wanted.interface()["tail_codes"]
        np.testing.assert_array_equal(task.splits["validation"], wanted.splits["validation"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LinkPrediction([]), "empty"),
        (lambda: LinkPrediction([("a", "r", "b"), ("a", "r")]), "row 1 is"),
        (lambda: LinkPrediction([("a", "r", "b"), ("a", None, "c")]), "no relation in row 1"),
        (lambda: LinkPrediction(TRIPLES, test=TRIPLES[:1]), "'e00', 'next', 'e06'.* more than one"),
        (lambda: LinkPrediction(TRIPLES[:1]), "none for training"),
        (lambda: LinkPrediction(TRIPLES, dimensions=6).rank_table(GENOME, "test"), "no test split"),
        (lambda: TASK.predict(GENOME, [("e99", "next")]), "the head 'e99' is not in the graph"),
        (
            lambda: LinkPrediction([*TRIPLES, ("x", "next", "y")], dimensions=6).rankings(GENOME),
            "evolved on other entities",
        ),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
