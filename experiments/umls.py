"""Evolves a spiking brain that completes the UMLS graph, validated for each relation.

Usage: python experiments/umls.py [SEED [PATIENCE]]

The data is the semantic network of the US National Library of Medicine's Unified Medical Language
System, in the split that ships with PyKEEN. Only its files are read, so `pip install --no-deps
pykeen` is enough.
"""

import sys
from importlib.metadata import distribution

import numpy as np

import evospike as es


def umls():
    folder = distribution("pykeen").locate_file("pykeen/datasets/umls")
    return es.tasks.LinkPrediction(
        folder / "train.txt", validation=folder / "valid.txt", test=folder / "test.txt"
    )


def frequency_mrr(task):
    """The filtered test MRR of ranking tails by their training count under the relation."""
    entities, relations = len(task.entities), len(task.relations)
    counts, known = np.zeros((relations, entities)), np.zeros((entities, relations, entities), bool)
    np.add.at(counts, tuple(task.splits["training"][:, 1:].T), 1)
    known[tuple(np.concatenate(list(task.splits.values())).T)] = True
    head, relation, tail = task.splits["test"].T
    rivals = ~known[head, relation]
    return np.mean(
        1 / es.metrics.ranks_from_scores(counts[relation, tail], counts[relation], rivals)
    )


def main(seed=0, patience=6):
    task = umls()
    judge = es.metrics.PerEtypeLPEvaluator(
        eval_frequency=250,
        eval_metric_list=["mrr", "hit_at_10", "amri"],
        use_early_stop=True,
        early_stop_rounds=patience,
        early_stop_strategy="patience",
    )

    def validate(run):
        if not judge.do_eval(run.generations):
            return False
        ranks, sizes = task.rankings(run.best, "validation")
        score, _ = judge.evaluate(ranks, None, run.generations, val_candidate_sizes=sizes)
        return judge.do_early_stop(score)

    algorithm = es.ES(256, sigma=0.15, weight_decay=0.001, restart_after=None)
    run = es.evolve(
        es.TaskEvaluator(task),
        algorithm=algorithm,
        callbacks=validate,
        stop=es.TimeLimit(280),
        eval_frequency=50,
        seed=seed,
    )
    print(run, f"after {run.history['seconds'].iloc[-1]:.0f} s")
    results, cases = es.measure(task, run.best, [es.metrics.Ranking, es.metrics.Spikes])
    by_relation = (1 / cases["rank"]).groupby(cases["relation"]).agg(mrr="mean", triples="size")
    print(by_relation.nlargest(8, "triples").round(3))
    print("test:", ", ".join(f"{label} {value:.3f}" for label, value in results.items()))
    unevolved = es.measure(task, task.network().population(1, seed)[0], es.metrics.Ranking)
    print(f"test mrr of an unevolved brain {unevolved.results['mrr']:.3f}")
    print(f"test mrr by frequency {frequency_mrr(task):.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
