"""Compares exported C files with the kernel, spike by spike, over random networks.

python experiments/c_agreement.py --networks 300

Each file is compiled with -std=c99 -pedantic -Wall -Wextra -Werror, and run under the address and
undefined-behaviour sanitisers. A spike agrees if both fire it, out of all that either fires.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

import evospike as es

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from c_programs import with_kernel
from test_c import Oja, Wavy


def random_genome(rng):
    def pick(*options):
        return options[rng.integers(len(options))]

    def size():
        return int(rng.integers(1, 24))

    neurons = (None, None, "synaptic", "adaptive", "izhikevich", Wavy())
    rules = (*[None] * 8, "hebbian", "stdp", es.STDP(gate=-1), Oja())
    inputs, hidden = pick(size(), size(), size(), (2, 9), (2, 5, 6)), []
    if isinstance(inputs, tuple):
        for _ in range(pick(1, 2)):
            geometry = {"stride": pick(1, 2), "padding": pick(0, 1)}
            hidden.append(es.Conv(pick(1, 3), pick(2, 3), neuron=pick(*neurons), **geometry))
    for _ in range(pick(0 if hidden else 1, 1, 2)):
        options = {"recurrent": pick(False, True), "delays": pick(0, 0, 3, 9)}
        hidden.append(es.Layer(size(), neuron=pick(*neurons), plasticity=pick(*rules), **options))
    names = ["input", *(f"hidden{n + 1}" for n in range(len(hidden))), "output"]
    link = es.Connection(pick(*names), pick(*names[1:]), sign=pick(None, 1, -1))
    network = es.Network(
        inputs,
        hidden,
        pick(1, 3),
        reset=pick("zero", "zero", "subtract"),
        readout=pick("membrane", "spikes"),
        weight_bits=pick(*[None] * 10, *range(2, 9)),
        window=pick(1, 1, 1, 5, 40),
        connections=pick([], [link]),
        tied=pick((), (), "*.bias", "output.*"),
        input_offset=pick(0, 0.3),
        input_scale=pick(1, 0.7),
    )
    genes = network.population(1, seed=int(rng.integers(2**32)))[0].genes.copy()
    genes += 0.2 * network.mutation_scale * rng.standard_normal(len(genes))
    genes[network.is_weight & (rng.random(len(genes)) < pick(0, 0, 0.5, 0.9))] = 0
    genome = es.Genome(network, network.clipped(genes))
    return genome.pruned() if pick(False, True) else genome


def random_genomes(rng, count):
    genomes = []
    while len(genomes) < count:
        try:
            genomes.append(random_genome(rng))
        except ValueError:  # Some options exclude each other.
            continue
    return genomes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, counts = np.random.default_rng(arguments.seed), []
    while left := min(arguments.networks - len(counts), 10):
        genomes, level = random_genomes(rng, left), f"-O{'2s'[len(counts) // 10 % 2]}"
        with tempfile.TemporaryDirectory() as folder:
            results = with_kernel(genomes, rng, Path(folder), [level], steps=100)
        for genome, ((ours, output), (theirs, expected)) in zip(genomes, results, strict=True):
            is_close = np.allclose(output, expected, rtol=1e-3, atol=1e-3)
            counts.append(((ours * theirs).sum(), np.maximum(ours, theirs).sum(), is_close))
            if (ours != theirs).any() or not is_close:
                print(f"{(ours != theirs).sum()} of {counts[-1][1]:.0f} differ in {genome.network}")
    both, either, are_close = np.transpose(counts)
    print(
        f"{both.sum() / either.sum():.4%} of {either.sum():,.0f} spikes agree. Of {len(counts)} "
        f"networks, {(both == either).sum()} agree on all, and {are_close.sum():.0f} in outputs."
    )
