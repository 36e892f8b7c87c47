"""The same work in hand-written JAX and evosax, in every form that might be the fastest."""

import os
from functools import partial
from itertools import product

from timing import CORES, fastest
from workloads import LOGIT_GAIN

# XLA leaves such small products on one core unless it is given more devices.
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={CORES}"

import jax
import jax.numpy as jnp
import numpy as np
import optax
from evosax import algorithms
from peer_environments import environment_of

DEVICES = jax.device_count()
KEYS = [jax.random.key(0, impl=name) for name in ("threefry2x32", "rbg")]  # Either can be faster.


def layers_of(network, genes):
    """Each layer's parameters by name."""
    layers = [layer.of(genes) for layer in network.layers]
    for p, name in product(layers, ("weight", "recurrent", "direct")):
        if f"{name}_scale" in p:
            p[name] = (
                p[name].round().clip(-network.top_level, network.top_level) * p[f"{name}_scale"]
            )
    return layers


def input_currents(layers, x):
    """One product for all steps: into the first layer, and directly into the last."""
    direct = x @ layers[-1]["direct"] if "direct" in layers[-1] else None
    return x @ layers[0]["weight"] + layers[0]["bias"], direct


def rest(layers, samples):
    """Only the state that each layer needs."""
    needs = {"membrane": "beta", "synapse": "alpha", "fatigue": "rho", "spikes": "recurrent"}
    return [
        {name: jnp.zeros((samples, len(p["bias"]))) for name in needs if needs[name] in p}
        for p in layers
    ]


def tick(network, layers, states, currents):
    """The next states, and the output."""
    (current, direct), states = currents, [dict(state) for state in states]
    for p, after, state in zip(layers, layers[1:], states, strict=False):
        if "recurrent" in p:
            current = current + state["spikes"] @ p["recurrent"]
        if "alpha" in p:
            current = state["synapse"] = p["alpha"] * state["synapse"] + current
        membrane = p["beta"] * state["membrane"] + current
        if network.reset == "subtract":
            membrane -= (state["membrane"] > p["threshold"]) * p["threshold"]
        if "rho" in p:  # `workloads.Tiring`.
            fired = membrane > 1 + state["fatigue"]
            state["fatigue"] = p["rho"] * state["fatigue"] + 0.1 * fired
        else:
            fired = membrane > p["threshold"]
        state["membrane"] = jnp.where(fired, 0, membrane) if network.reset == "zero" else membrane
        spikes = fired.astype(jnp.float32)
        if "recurrent" in p:
            state["spikes"] = spikes
        current = spikes @ after["weight"] + after["bias"]
    current = current if direct is None else current + direct
    output = states[-1]["membrane"] = layers[-1]["beta"] * states[-1]["membrane"] + current
    return states, output


def run(work, genes, x, unroll):
    """The mean output and every step's. XLA drops whichever is not used."""
    layers = layers_of(work.network, genes)
    currents, states = input_currents(layers, x), rest(layers, x.shape[-2])

    def step(carry, frame):
        states, output = tick(work.network, layers, carry[0], frame or currents)
        return (states, carry[1] + output), output

    frames, start = currents if x.ndim == 3 else None, (states, states[-1]["membrane"])
    (_, total), outputs = jax.lax.scan(step, start, frames, work.steps, unroll=unroll)
    return total / work.steps, outputs


def classify(work, genes, key, unroll):
    means, _ = run(work, genes, jnp.asarray(work.x), unroll)
    return jax.nn.log_softmax(LOGIT_GAIN * means)[jnp.arange(len(work.y)), work.y].mean()


def trace(work, genes, key, unroll):
    return run(work, genes, jnp.asarray(work.x), unroll)[1]


def spelt_out(layers, x):
    """`input_currents` as a sum of columns, which XLA fuses with the neurons' step."""
    rows = enumerate(layers[0]["weight"])
    return sum((x[:, source, None] * row for source, row in rows), layers[0]["bias"]), None


def play(work, genes, key, unroll, currents_of=input_currents):
    """The mean return. With no `unroll`, the loop ends as soon as every episode has.

    In a game the genome takes every seat, which lets one product serve them all.
    """
    task, environment = work.task, environment_of(work.task)
    layers, (offset, scale) = layers_of(work.network, genes), work.network.scaling
    _, options, low, high = task.actions.heads[0]

    def step(carry):
        states, seen, world, alive, total, elapsed = carry
        currents = currents_of(layers, (seen.reshape(-1, task.inputs) - offset) * scale)
        output = 0
        for _ in range(task.ticks):
            states, latest = tick(work.network, layers, states, currents)
            output += latest / task.ticks
        if not task.actions.are_whole:
            action = (high * output).clip(low, high)
        elif options == 1:
            action = output > 0
        else:
            action = jnp.int32(output[:, 1] > output[:, 0]) if options == 2 else output.argmax(1)
        seen, world, reward, done = environment.step(key, world, action)
        return states, seen, world, alive & ~done, total + alive * reward, elapsed + 1

    states, alive = rest(layers, task.episodes * task.players), jnp.ones(task.episodes, bool)
    carry = (states, *environment.reset(key), alive, jnp.zeros(task.episodes), 0)
    if unroll:
        carry, _ = jax.lax.scan(
            lambda c, _: (step(c), None), carry, None, work.steps, unroll=unroll
        )
    else:
        carry = jax.lax.while_loop(lambda c: c[3].any() & (c[5] < work.steps), step, carry)
    return carry[4].mean()


def policy(work, answer=jnp.argmax):
    """One step of the first genome, from an observation on the host to an answer there."""
    layers, (offset, scale) = layers_of(work.network, work.genes[0]), work.network.scaling
    states = rest(layers, 1)

    @jax.jit
    def step(states, seen):
        currents = input_currents(layers, (seen[None] - offset) * scale)
        states, output = tick(work.network, layers, states, currents)
        return states, answer(output[0])

    def act(seen):
        states[:], action = step(states, seen)
        return np.asarray(action)

    return act


class Peer:
    """The fastest form: a loop over genomes, batches of 8 or `vmap`; unrolled, or ending early."""

    def __init__(self, work, score=None):
        self.work, self.share = work, len(work.genes) // DEVICES
        score = score or (play if work.x is None else classify)
        shards = jax.pmap(lambda shard: shard)(work.genes.reshape(DEVICES, self.share, -1))
        forms = {}
        ways = [(score, 1), (score, 5)]
        if score is play:
            ways.append((play, 0))
        if score is play and work.network.inputs <= 6:
            ways += [(partial(play, currents_of=spelt_out), unroll) for unroll in (0, 1)]
        for size, (score, unroll) in product({None, min(8, self.share), self.share}, ways):

            def form(genes, size=size, score=score, unroll=unroll):
                key = jax.random.key(0)
                return jax.lax.map(lambda g: score(work, g, key, unroll), genes, batch_size=size)

            parallel = jax.pmap(form)
            forms[lambda parallel=parallel: jax.device_get(parallel(shards))] = form, parallel
        self.scores = fastest(forms)  # Of genes that already lie on the devices.
        self._form, self._parallel = forms[self.scores]

    def es_generation(self):
        """evosax's OpenAI-ES in one compiled call, where each device asks and tells its share."""
        work, optimiser = self.work, optax.sgd(0.01)
        strategy = algorithms.Open_ES(self.share, work.genes[0], optimizer=optimiser)
        settings = strategy.default_params

        def advance(key):
            steps, state = strategy.ask(key, start, settings)
            scores = self._form(work.genes[0] + work.spread * steps)
            state, _ = strategy.tell(key, steps, -scores, state, settings)
            return scores, jax.lax.pmean(state.mean, "devices")

        def call(keys):
            return jax.device_get(jax.block_until_ready(parallel(keys))[0])

        start, parallel = (
            strategy.init(KEYS[0], 0 * work.genes[0], settings),
            jax.pmap(advance, "devices"),
        )
        return fastest([partial(call, jax.random.split(key, DEVICES)) for key in KEYS])

    def generation(self, name):
        """For evosax's `"SimpleGA"` or `"CMA_ES"`, which need the whole population together."""
        work, zeros = self.work, 0 * self.work.genes
        strategy = getattr(algorithms, name)(len(zeros), zeros[0])
        settings = strategy.default_params
        founders = (zeros, zeros[:, 0]) if name == "SimpleGA" else (zeros[0],)
        start, tell = strategy.init(KEYS[0], *founders, settings), jax.jit(strategy.tell)

        @jax.jit
        def ask(key, state):
            steps, state = strategy.ask(key, state, settings)
            return (
                (work.genes[0] + work.spread * steps).reshape(DEVICES, self.share, -1),
                steps,
                state,
            )

        def advance(key, state):
            genes, steps, state = ask(key, state)
            scores = jax.device_get(self._parallel(jax.device_get(genes))).ravel()
            return jax.block_until_ready(tell(key, steps, -scores, state, settings))[0]

        warm = advance(KEYS[0], start)  # The first covariance is the identity, which is no work.
        return fastest([partial(advance, key, warm) for key in KEYS])
