"""The same brains in hand-written JAX, in every form that might be the fastest."""

import os
from itertools import product

from workloads import CORES

# XLA leaves such small products on one core unless it is given more devices.
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={CORES}"

import gymnax
import jax
import jax.numpy as jnp
import optax
from evosax.algorithms import Open_ES

LOGIT_GAIN = 4.0


def parameters(network, genes):
    return {name: genes[part.span].reshape(part.shape) for name, part in network.segments.items()}


def tick(p, state, current):
    membrane, spikes, output = state
    if "hidden1.recurrent" in p:
        current = current + spikes @ p["hidden1.recurrent"]
    membrane = p["hidden1.beta"] * membrane + current
    fired = membrane > p["hidden1.threshold"]
    spikes = fired.astype(jnp.float32)
    output = p["output.beta"] * output + spikes @ p["output.weight"] + p["output.bias"]
    return jnp.where(fired, 0, membrane), spikes, output


def rest(network, samples):
    hidden = jnp.zeros((samples, *network.hidden))
    return hidden, hidden, jnp.zeros((samples, network.outputs))


def classifier(work, unroll):
    x, y = jnp.asarray(work.x), jnp.asarray(work.y)

    def score(genes, _):
        p = parameters(work.network, genes)
        currents = x @ p["hidden1.weight"] + p["hidden1.bias"]  # One product for all steps.

        def step(carry, current):
            state = tick(p, carry[0], currents if current is None else current)
            return (state, carry[1] + state[2]), None

        state = rest(work.network, len(y))
        each = currents if x.ndim == 3 else None
        (_, total), _ = jax.lax.scan(step, (state, state[2]), each, work.steps, unroll=unroll)
        return jax.nn.log_softmax(LOGIT_GAIN * total / work.steps)[jnp.arange(len(y)), y].mean()

    return score


def cartpole(network, episodes, unroll):
    """gymnax's `step_env` skips the automatic reset, which would only cost time."""
    environment, settings = gymnax.make("CartPole-v1")
    offset, scale = network.scaling
    reset = jax.vmap(environment.reset_env, (0, None))
    advance = jax.vmap(environment.step_env, (None, 0, 0, None))

    def score(genes, key):
        p = parameters(network, genes)

        def step(carry, _):
            brain, seen, world, alive, total = carry
            brain = tick(
                p, brain, (seen - offset) * scale @ p["hidden1.weight"] + p["hidden1.bias"]
            )
            action = (brain[2][:, 1] > brain[2][:, 0]).astype(jnp.int32)
            seen, world, reward, done, *_ = advance(key, world, action, settings)
            return (brain, seen, world, alive & ~done, total + alive * reward), None

        start = reset(jax.random.split(key, episodes), settings)
        carry = (rest(network, episodes), *start, jnp.ones(episodes, bool), jnp.zeros(episodes))
        return jax.lax.scan(step, carry, None, 500, unroll=unroll)[0][-1].mean()

    return score


def forms(make_score, population_size):
    """Functions of (genes split among the cores, key), from a plain loop over genomes to vmap."""
    for size, unroll in product((None, 8, population_size // CORES), (1, 5)):

        def shard(genes, key, size=size, unroll=unroll):
            score = make_score(unroll)
            return jax.lax.map(lambda row: score(row, key), genes, batch_size=size)

        yield jax.pmap(shard, in_axes=(0, None))


def scoring(form, genes):
    """Scores genes that already lie on the devices."""
    shards = jax.pmap(lambda shard: shard)(genes.reshape(CORES, -1, genes.shape[1]))
    key = jax.random.key(0)
    return lambda: jax.device_get(form(shards, key)).ravel()


def generation(form, genes, sigma):
    """Ask, score and tell with evosax's OpenAI-ES."""
    strategy = Open_ES(
        len(genes),
        genes[0],
        optimizer=optax.sgd(sigma / 10),
        std_schedule=optax.constant_schedule(sigma),
    )
    settings, key = strategy.default_params, jax.random.key(0, impl="rbg")  # The faster generator.
    ask, tell = jax.jit(strategy.ask), jax.jit(strategy.tell)
    state = strategy.init(key, genes[0], settings)

    def run():
        population, asked = ask(key, state, settings)
        shards = jax.device_get(population).reshape(CORES, -1, genes.shape[1])
        scores = jax.device_get(form(shards, jax.random.key(0))).ravel()
        jax.block_until_ready(tell(key, population, -scores, asked, settings))
        return scores

    return run
