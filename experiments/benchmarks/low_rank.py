"""Races low-rank populations against JAX, and measures their memory on a million genes.

python experiments/benchmarks/low_rank.py [race] [memory]
"""

import resource
from functools import partial
from itertools import product

import numpy as np
from timing import fastest, median_ms, report, run_parts
from workloads import LOGIT_GAIN, classifier

import evospike as es

GENOMES, SAMPLES, STEPS, DIRECTIONS = 512, 128, 4, 8


def generation_ms(work, genomes, generations):
    evolve = partial(es.evolve, es.TaskEvaluator(work.task), work.network, seed=0, progress=False)
    run = evolve(es.ES(genomes), generations=generations)
    return 1e3 * np.diff(run.history.seconds).mean()


def low_rank_in_jax(work):
    """The same method in one compiled call, where each device takes its share of the pairs."""
    import jax
    import jax.numpy as jnp
    from peer_jax import DEVICES, KEYS

    network, pairs, own = work.network, GENOMES // 2 // DEVICES, DIRECTIONS // DEVICES
    inputs, neurons = network.segments["hidden1.weight"].shape
    first, x = (inputs - 1) * neurons, jnp.asarray(work.x)
    scale = np.asarray(work.spread[first:])

    def score(shared, along, tail):
        """A tail is a weight for each neuron, and then all genes after the first matrix."""
        p = {
            name: tail[part.start - first : part.span.stop - first].reshape(part.shape)
            for name, part in list(network.segments.items())[1:]
        }
        current = shared + along[:, None] * tail[:neurons] + p["hidden1.bias"]
        membrane = output = total = 0
        for _ in range(STEPS):
            membrane = p["hidden1.beta"] * membrane + current
            fired = membrane > p["hidden1.threshold"]
            membrane = jnp.where(fired, 0, membrane)
            added = fired.astype(jnp.float32) @ p["output.weight"] + p["output.bias"]
            total += (output := p["output.beta"] * output + added)
        return jax.nn.log_softmax(LOGIT_GAIN / STEPS * total)[np.arange(SAMPLES), work.y].mean()

    def advance(key, centre, size):
        weights, keys = centre[: inputs * neurons].reshape(inputs, neurons), jax.random.split(key)
        directions = jax.random.rademacher(keys[0], (own, inputs), jnp.float32)
        noise = jax.random.normal(keys[1], (pairs, len(scale)))
        tails = centre[first:].at[:neurons].set(0) + jnp.concatenate([noise, -noise]) * scale
        along = jnp.tile(directions @ x.T, (2 * pairs // own, 1))
        each = partial(score, x @ weights)
        scores = jax.lax.map(lambda pair: each(*pair), (along, tails), batch_size=size)
        ranks = scores.argsort().argsort() / pairs**2
        leads = (ranks[:pairs] - ranks[pairs:])[:, None] * noise * scale
        across = directions.T @ leads[:, :neurons].reshape(-1, own, neurons).sum(0)
        slope = jnp.concatenate([across.ravel(), leads[:, neurons:].sum(0)])
        return centre + jax.lax.pmean(slope, "devices")

    centres = jax.pmap(lambda centre: centre)(np.tile(work.genes[0], (DEVICES, 1)))
    forms = []
    for size, key in product((None, 8, 2 * pairs), KEYS):
        call = jax.pmap(partial(advance, size=size), "devices")
        given = (jax.random.split(key, DEVICES), centres)
        forms.append(lambda call=call, given=given: jax.block_until_ready(call(*given)))
    return fastest(forms)


def race():
    import peer_jax

    work = classifier(es.Network(784, 128, 10), SAMPLES, STEPS, genomes=GENOMES)
    print(f"a generation of {GENOMES} genomes of 784-128-10, on {SAMPLES} samples of {STEPS} steps")
    peers = {
        "evosax's full-rank ES": lambda: peer_jax.Peer(work).es_generation(),
        "the same low-rank method in JAX": lambda: low_rank_in_jax(work),
    }
    generation_ms(work, GENOMES, 11)  # Compiles.
    for name, make in peers.items():
        theirs = median_ms(make())
        report(name, generation_ms(work, GENOMES, 301), theirs)


def memory():
    """Run this part alone, since it reads the peak of the whole process."""
    for hidden in (1280, (660, 720)):
        work = classifier(es.Network(784, hidden, 10), 16, STEPS, genomes=1)
        milliseconds = generation_ms(work, 4096, 3)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        genes = f"{work.network}, {work.network.gene_count:,} genes"
        print(f"4,096 genomes of {genes}: {milliseconds:,.0f} ms a generation, peak {peak:.2f} GiB")


if __name__ == "__main__":
    run_parts(__doc__, race, memory)
