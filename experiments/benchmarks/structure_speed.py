"""Races connections, delays, plasticity, convolution and mismatch against JAX.

python experiments/benchmarks/structure_speed.py [structures] [imperfections] [--rows WORD ...]
"""

import numpy as np
from timing import chosen, generation_ms, median_ms, report, run_parts
from workloads import classifier

from evospike import Connection, Conv, Imperfections, Layer, Network

DALE = Connection("hidden1", "hidden1", sign=np.repeat([1, -1], [100, 28]))
ROWS = {  # The network, samples, steps and options. Inputs are spikes unless they are held.
    "Dale's law": (Network(20, 128, 5, connections=DALE), 32, 50, {}),
    "delays of 16": (Network(40, Layer(64, delays=16), 10), 32, 60, {}),
    "delays of 64": (Network(40, Layer(64, delays=64), 10), 32, 100, {}),
    "recurrent delays": (Network(20, Layer(64, delays=16, recurrent=True), 5), 32, 60, {}),
    "hebbian, small": (Network(6, Layer(12, plasticity="hebbian"), 3), 16, 100, {}),
    "hebbian": (Network(32, Layer(64, plasticity="hebbian"), 5), 16, 50, {}),
    "stdp": (Network(32, Layer(64, plasticity="stdp"), 5), 16, 50, {}),
    "conv, held image": (Network((1, 28, 28), Conv(8, 5, stride=2), 10), 32, 10, {"held": True}),
    "conv, event frames": (Network((2, 34, 34), Conv(8, 5, stride=2), 10), 16, 20, {}),
    "conv, series": (Network((3, 64), Conv(16, 5, stride=2), 4), 16, 20, {}),
}
IMPERFECT = {
    "spike trains": (Network(40, 64, 10), 32, 60, False),
    "recurrent": (Network(20, 128, 5, recurrent=True), 16, 50, False),
    "table": (Network(64, 128, 10), 128, 25, True),
}


def structures():
    import peer_jax
    import peer_structures

    print("a generation, against evosax + JAX")
    for name, (network, samples, steps, options) in chosen(ROWS):
        work = classifier(network, samples, steps, **{"held": False, "genomes": 64} | options)
        peer = peer_jax.Peer(work, peer_structures.score_for(network))
        np.testing.assert_allclose(peer.scores().ravel(), work.scores(), rtol=0.05)
        ours, run = generation_ms(work, seconds=1)
        theirs = median_ms(peer.es_generation())
        report(f"{name} (fires {run.history.firing_rate.mean():.0%})", ours, theirs)


def imperfections():
    """The faults are slight, so that brains fire as often as without them."""
    import peer_jax
    import peer_structures

    print("a generation with mismatch against evosax + JAX, and what each fault costs")
    for name, (network, samples, steps, held) in chosen(IMPERFECT):
        work, times = classifier(network, samples, steps, held=held, genomes=64), []
        for faults in (None, Imperfections(input_noise=1e-4), Imperfections(mismatch=1e-4)):
            work.task.imperfections = faults
            times.append(generation_ms(work, seconds=1)[0])
        peer, (ideal, noisy, ours) = peer_jax.Peer(work, peer_structures.mismatched), times
        np.testing.assert_allclose(peer.scores().ravel(), work.scores(), rtol=0.05)
        report(name, ours, median_ms(peer.es_generation()))
        print(f"    mismatch takes {ours / ideal:.1f}x as long, and noise {noisy / ideal:.1f}x")


if __name__ == "__main__":
    run_parts(__doc__, structures, imperfections)
