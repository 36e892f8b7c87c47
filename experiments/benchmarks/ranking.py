"""Times PerEtypeLPEvaluator on ten million ranks against the bare NumPy expressions."""

from functools import partial
from timeit import repeat

import numpy as np

import evospike as es

RANKS, CANDIDATES = 10_000_000, 1_000
BARE = {
    "mrr": lambda ranks, sizes: (1 / ranks).mean(),
    "hit_at_10": lambda ranks, sizes: (ranks <= 10).mean(),
    "amri": lambda ranks, sizes: 1 - 2 * (ranks - 1).sum() / (sizes - 1).sum(),
}


def bare(names, ranks, sizes):
    return [BARE[name](ranks, sizes) for name in names]


def ours(names, ranks, sizes):
    given = {"edge": sizes} if "amri" in names else None
    evaluator = es.metrics.PerEtypeLPEvaluator(1, names)
    scores = evaluator.compute_score({"edge": ranks}, candidate_sizes=given)
    return [scores[name]["edge"] for name in names]


def main():
    sizes = np.full(RANKS, CANDIDATES)
    drawn = np.random.default_rng(0).integers(1, CANDIDATES + 1, RANKS)
    print(f"{'ranks':8} {'metrics':20} {'NumPy ms':>9} {'ours ms':>8} {'ratio':>6}")
    for dtype in ("int64", "float64", "float32"):
        ranks = drawn.astype(dtype)
        for names in [*([name] for name in BARE), list(BARE)]:
            calls = [partial(way, names, ranks, sizes) for way in (bare, ours)]
            np.testing.assert_allclose(*(call() for call in calls), atol=1e-5)
            theirs, own = (1000 * min(repeat(call, number=1, repeat=7)) for call in calls)
            print(f"{dtype:8} {' '.join(names):20} {theirs:9.1f} {own:8.1f} {own / theirs:6.2f}")


if __name__ == "__main__":
    main()
