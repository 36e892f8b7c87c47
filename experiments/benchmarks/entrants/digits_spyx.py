"""The same shape in Spyx and evosax. Arguments: the data file, a seed and a deadline."""

import os
import sys
import time

os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={len(os.sched_getaffinity(0))}"

import jax
import numpy as np
import optax
import spyx.nn
from evosax.algorithms import Open_ES
from flax import nnx

CORES = jax.device_count()
STEPS, POPULATION, BATCH, SIGMA, RATE = 4, 128, 128, 0.05, 0.01

x, x_test, y, y_test = np.load(sys.argv[1]).values()
x, x_test = (np.float32(part - x.mean(0)) / 4 for part in (x, x_test))
seed, deadline = int(sys.argv[2]), float(sys.argv[3])


class Brain(nnx.Module):
    def __init__(self, rngs):
        self.first, self.second = nnx.Linear(64, 64, rngs=rngs), nnx.Linear(64, 10, rngs=rngs)
        self.hidden, self.readout = spyx.nn.LIF((64,), rngs=rngs), spyx.nn.LI((10,), rngs=rngs)

    def __call__(self, x):
        membrane = current = self.first(x)  # Spyx fires a step late, so that step is skipped.
        output, total = self.readout.initial_state(len(x)), 0
        for _ in range(STEPS):
            spikes, membrane = self.hidden(current, membrane)
            _, output = self.readout(self.second(spikes), output)
            total += output
        return total / STEPS


shape, founder = nnx.split(Brain(nnx.Rngs(seed)))
strategy = Open_ES(
    POPULATION // CORES,
    founder,
    optimizer=optax.identity(),
    std_schedule=optax.constant_schedule(SIGMA),
)
settings, adam = strategy.default_params, optax.adamw(RATE, weight_decay=0.05)
start = strategy.init(jax.random.key(0), founder, settings)


def generation(carry, key):
    """Each device asks and tells its share, and Adam follows their mean gradient."""
    mean, moments = carry
    rows = jax.random.randint(key, (BATCH,), 0, len(x))
    inputs, labels = jax.numpy.asarray(x)[rows], jax.numpy.asarray(y)[rows]

    def loss(genes):
        logits = nnx.merge(shape, genes)(inputs)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    key = jax.random.fold_in(key, jax.lax.axis_index("devices"))
    population, state = strategy.ask(key, start.replace(mean=mean), settings)
    told, _ = strategy.tell(key, population, jax.lax.map(loss, population), state, settings)
    gradient = jax.lax.pmean(told.mean - mean, "devices")
    step, moments = adam.update(gradient, moments, mean)
    return (mean + step, moments), None


def ten_generations(carry, number):
    keys = jax.random.split(jax.random.key(number), 10)
    carry, _ = jax.lax.scan(generation, carry, keys)
    answers = nnx.merge(shape, strategy.get_mean(start.replace(mean=carry[0])))(x_test).argmax(1)
    return carry, (answers == y_test).mean()


carry = jax.pmap(lambda mean: (mean, adam.init(mean)), "devices")(np.tile(start.mean, (CORES, 1)))
advance, number = jax.pmap(ten_generations, "devices", in_axes=(0, None)), seed * 10**6
while time.time() < deadline:
    carry, accuracy = advance(carry, number := number + 1)
    if np.asarray(accuracy)[0] >= 0.96:
        print(time.time())
        break
