"""Times NSGA-II's selection of 500 among 1,000 genomes."""

import numpy as np
from timing import median_ms

import evospike as es

rng, algorithm = np.random.default_rng(0), es.NSGA2(1000)
for objectives in (2, 3):
    scores = rng.random((1000, objectives))

    def tell(scores=scores):
        algorithm.start(es.Network(1, 1, 1), seed=0).ask()
        algorithm.tell(scores)

    print(f"{objectives} objectives: {median_ms(tell):.1f} ms, with a tiny network's ask")
