"""Delays, plasticity, convolution and mismatch in JAX, each as scores for `peer_jax.Peer`."""

import peer_jax  # First: it sets XLA's flags.

# isort: split
import jax
import jax.numpy as jnp
import numpy as np
from workloads import LOGIT_GAIN


def score(work, genes, unroll, frames, current_of, memory=(), learn=None):
    """The mean log-probability, for one leaky hidden layer under a membrane readout.

    `current_of(p, memory, frame, spikes)` gives the hidden current, and the next memory.
    """
    hidden, readout = peer_jax.layers_of(work.network, genes)
    shape = (len(work.y), work.network.sizes[1] // len(hidden["bias"]), len(hidden["bias"]))
    shape = shape if shape[1] > 1 else shape[::2]

    def step(carry, frame):
        membrane, spikes, output, total, memory = carry
        current, memory = current_of(hidden, memory, frame, spikes)
        membrane = hidden["beta"] * membrane + current + hidden["bias"]
        fired = membrane > hidden["threshold"]
        spikes = fired.astype(jnp.float32)
        memory = learn(hidden, memory, frame, spikes) if learn else memory
        heard = spikes.reshape(len(spikes), -1) @ readout["weight"]
        output = readout["beta"] * output + heard + readout["bias"]
        return (jnp.where(fired, 0, membrane), spikes, output, total + output, memory), None

    rest, silence = jnp.zeros(shape), jnp.zeros((len(work.y), work.network.outputs))
    carry = (rest, rest, silence, silence, memory)
    total = jax.lax.scan(step, carry, frames, work.steps, unroll=unroll)[0][3]
    means = LOGIT_GAIN * total / work.steps
    return jax.nn.log_softmax(means)[jnp.arange(len(work.y)), work.y].mean()


def delays_of(work, genes, name):
    """The weights, their whole delays, and the longest delay that there can be."""
    weights, delays = (work.network.segments[f"hidden1.{name}{end}"] for end in ("", "_delay"))
    return weights.of(genes), jnp.int32(delays.of(genes) + 0.5), int(delays.high)


def by_slices(work, genes):
    """Each synapse takes a shifted slice of its source's whole sequence.

    A convolution over time, with a one-hot filter for each synapse, took ten times as long.
    """
    weights, delays, longest = delays_of(work, genes, "weight")
    past = jnp.pad(work.x.transpose(2, 0, 1), ((0, 0), (longest, 0), (0, 0)))

    def add(total, source):
        sequence, own, lags = source
        shifted = jax.vmap(
            lambda d: jax.lax.dynamic_slice_in_dim(sequence, longest - d, work.steps)
        )
        return total + own[:, None, None] * shifted(lags), None

    zero = jnp.zeros((weights.shape[1], *work.x.shape[:2]))
    return jax.lax.scan(add, zero, (past, weights, delays), unroll=10)[0].transpose(1, 2, 0)


def delayed(work, genes, key, unroll):
    currents = by_slices(work, genes)
    if not work.network.hidden[0].recurrent:
        return score(work, genes, unroll, currents, lambda p, memory, frame, _: (frame, memory))
    weights, delays, longest = delays_of(work, genes, "recurrent")
    sources = jnp.arange(len(weights))[:, None]

    def current_of(p, memory, frame, spikes):
        """A ring of past spikes, with the samples side by side."""
        ring, now = memory
        ring = ring.at[now].set(spikes.T)
        arrived = ring[(now - delays) % (longest + 1), sources]
        return frame + (arrived * weights[..., None]).sum(0).T, (ring, (now + 1) % (longest + 1))

    ring = jnp.zeros((longest + 1, len(weights), len(work.y)))
    return score(work, genes, unroll, currents, current_of, (ring, 0))


def plastic(work, genes, key, unroll):
    first = work.network.segments["hidden1.weight"].of(genes)
    weights = jnp.broadcast_to(first, (len(work.y), *first.shape))

    def learn(p, memory, pre, post):
        (weights, *traces), pre, post = memory, pre[:, :, None], post[:, None]
        if traces:
            arrived, fired = p["weight_decay"] * traces[0] + pre, p["weight_decay"] * traces[1]
            change = (
                p["weight_potentiation"] * arrived * post - p["weight_depression"] * fired * pre
            )
            traces = arrived, fired + post
        else:
            a, b, c, d, rate = (p[f"weight_{name}"] for name in (*"abcd", "rate"))
            change = rate * ((a * post + b) * pre + (c * post + d))
        return (weights + change).clip(-32, 32), *traces

    def current_of(p, memory, frame, spikes):
        return jnp.einsum("bs,bsn->bn", frame, memory[0]), memory

    traces = [0 * weights] * len(work.network.links[0].rule.state)
    return score(work, genes, unroll, jnp.asarray(work.x), current_of, (weights, *traces), learn)


def convolved(work, genes, key, unroll):
    """One product with the inputs' patches, which all genomes share."""
    link = work.network.links[0]
    patches = jnp.asarray(work.x[..., link.patches.sources])
    currents = patches @ link.segment.of(genes)
    if work.x.ndim == 2:
        return score(work, genes, unroll, None, lambda p, memory, *_: (currents, memory))
    return score(work, genes, unroll, currents, lambda p, memory, frame, _: (frame, memory))


def mismatched(work, genes, key, unroll):
    """Each sample has its own factor for every gene. They are drawn once, outside the timing."""
    shape = (len(work.y), len(genes))
    factors = np.random.default_rng(0).lognormal(0, work.task.imperfections.mismatch, shape)

    def mean_output(own, x):
        return peer_jax.run(work, genes * own, x[..., None, :], unroll)[0][0]

    means = jax.vmap(mean_output, (0, -2))(jnp.float32(factors), work.x)
    return jax.nn.log_softmax(LOGIT_GAIN * means)[jnp.arange(len(work.y)), work.y].mean()


def score_for(network):
    """`None` if the usual one will do."""
    link = network.links[0]
    return delayed if link.delays else plastic if link.rule else link.patches and convolved
