"""MAP-Elites on Pendulum by pyribs with snntorch, and wholly in hand-written JAX."""

from functools import partial
from itertools import product

import numpy as np
from timing import fastest, median_ms

import evospike as es

STEPS, SCANNED = 200, 10  # Of an episode; the generations of one compiled call.
ISO, LINE = 0.2, 0.2


def swing(xp, angle, speed, output):
    """A step of Pendulum-v1 on the arrays of `xp`: the next angle and speed, and the reward."""
    torque = (2 * output).clip(-2, 2)
    cost = ((angle + np.pi) % (2 * np.pi) - np.pi) ** 2 + 0.1 * speed**2 + 0.001 * torque**2
    speed = (speed + 0.05 * (15 * xp.sin(angle) + 3 * torque)).clip(-8, 8)
    return angle + 0.05 * speed, speed, -cost


def starts_of(task):
    """Each episode's angle and speed."""
    return np.float32(task.cases("training", None).states.T[:2])


def check(play, task, network):
    """Refuses a peer that does other work. A swing can be chaotic, so only most must agree."""
    genomes = network.population(8, seed=0)
    wanted = [es.TaskEvaluator(task).rollout(genome).reward for genome in genomes]
    assert np.median(abs(np.array(play(np.array(genomes.genes))[0]) / wanted - 1)) < 0.02
    return play


def one_by_one(task, network):
    """As pyribs' tutorials do: each solution becomes a module, which plays in Gymnasium."""
    import gymnasium
    import torch

    world = gymnasium.make("Pendulum-v1").unwrapped

    def episode(brain, start):
        world.state, total = np.float64(start), 0.0
        brain.reset()
        seen = world._get_obs()
        for _ in range(STEPS):
            seen, reward, *_ = world.step(2 * brain.step(torch.from_numpy(seen[None]))[0].numpy())
            total += reward
        return total, seen[::2]

    @torch.inference_mode()
    def play(genes):
        brains = (es.Genome(network, network.clipped(np.float32(row))).brain() for row in genes)
        played = [[episode(brain, start) for start in starts] for brain in brains]
        return [np.mean([r for r, _ in own]) for own in played], [own[0][1] for own in played]

    starts = starts_of(task).T
    return check(play, task, network)


def batched(task, network):
    """snntorch's neurons with an axis of genomes, and the pendulums as arrays."""
    import snntorch
    import torch

    hidden = snntorch.Leaky(0.5, reset_mechanism="zero", reset_delay=False)
    output, starts = snntorch.Leaky(0.5, reset_mechanism="none"), starts_of(task)
    offset, scale = network.scaling

    @torch.inference_mode()
    def play(genes):
        genes = torch.from_numpy(network.clipped(np.float32(genes)))
        p = {name: part.of(genes) for name, part in network.segments.items()}
        p = {name: own if own.ndim > 2 else own[:, None] for name, own in p.items()}
        hidden.beta, hidden.threshold = p["hidden1.beta"], p["hidden1.threshold"]
        output.beta = p["output.beta"]
        hidden.reset_mem(), output.reset_mem()
        (angle, speed), total = starts[:, None].repeat(len(genes), axis=1), 0
        for _ in range(STEPS):
            seen = np.stack([np.cos(angle), np.sin(angle), speed], axis=-1)
            x = torch.from_numpy((seen - offset) * scale)
            spikes, _ = hidden(torch.baddbmm(p["hidden1.bias"], x, p["hidden1.weight"]))
            _, answer = output(torch.baddbmm(p["output.bias"], spikes, p["output.weight"]))
            angle, speed, reward = swing(np, angle, speed, answer.numpy()[..., 0])
            total += reward
        return total.mean(axis=1), np.column_stack([np.cos(angle[:, 0]), speed[:, 0]])

    return check(play, task, network)


def pyribs_generation(play, network, ranges, cells, genomes):
    from ribs import archives, emitters, schedulers

    first = network.population(1, seed=0).genes[0]
    grid = archives.GridArchive(solution_dim=len(first), dims=cells, ranges=ranges, seed=0)
    steps = {"iso_sigma": ISO * float(network.mutation_scale.mean()), "line_sigma": LINE}
    emitter = emitters.IsoLineEmitter(grid, x0=first, batch_size=genomes, seed=0, **steps)
    scheduler = schedulers.Scheduler(grid, [emitter])
    return lambda: scheduler.tell(*play(scheduler.ask()))


def jax_generation_ms(task, network, ranges, cells, genomes):
    """Whole generations in one compiled loop on all cores, in the fastest of several forms."""
    from peer_jax import DEVICES, KEYS, input_currents, jax, jnp, layers_of, rest, spelt_out, tick

    starts, (offset, scale), share = starts_of(task), network.scaling, genomes // DEVICES
    low, high = map(np.asarray, network.bounds)

    def episodes(genes, currents_of, unroll):
        layers = layers_of(network, genes)

        def step(carry, _):
            states, angle, speed, total = carry
            seen = jnp.stack([jnp.cos(angle), jnp.sin(angle), speed], axis=1)
            states, output = tick(
                network, layers, states, currents_of(layers, (seen - offset) * scale)
            )
            angle, speed, reward = swing(jnp, angle, speed, output[:, 0])
            return (states, angle, speed, total + reward), None

        start = (rest(layers, starts.shape[1]), *starts, jnp.zeros(starts.shape[1]))
        (_, angle, speed, total), _ = jax.lax.scan(step, start, None, STEPS, unroll=unroll)
        return total.mean(), jnp.array([jnp.cos(angle[0]), speed[0]])

    forms, sample = {}, np.array(network.population(share, seed=0).genes)
    for size, currents_of, unroll in product((8, share), (input_currents, spelt_out), (1, 5)):
        one = partial(episodes, currents_of=currents_of, unroll=unroll)
        form = jax.jit(partial(jax.lax.map, one, batch_size=size))
        forms[lambda form=form: jax.block_until_ready(form(sample))] = form
    play = check(forms[fastest(forms)], task, network)

    def generation(archive, key):
        (elites, scores), keys = archive, jax.random.split(key, 3)
        is_filled = jnp.float32(scores > -jnp.inf).at[0].add(1e-6)
        mothers, fathers = elites[jax.random.choice(keys[0], len(scores), (2, share), p=is_filled)]
        noise = ISO * np.asarray(network.mutation_scale) * jax.random.normal(keys[1], mothers.shape)
        line = LINE * jax.random.normal(keys[2], (share, 1)) * (fathers - mothers)
        children = (mothers + noise + line).clip(low, high)
        children, new, measures = jax.lax.all_gather((children, *play(children)), "all", tiled=True)
        places = jnp.int32((measures - ranges[:, 0]) / np.ptp(ranges, axis=1) * np.array(cells))
        cell = jnp.ravel_multi_index(tuple(places.T), cells, mode="clip")
        scores = scores.at[cell].max(new)
        won = jnp.where(new == scores[cell], cell, len(scores))
        return (elites.at[won].set(children, mode="drop"), scores), None

    def run(key):
        archive = jnp.tile(sample[0], (np.prod(cells), 1)), jnp.full(np.prod(cells), -jnp.inf)
        return jax.lax.scan(generation, archive, jax.random.split(key, SCANNED))[0][1]

    def call(keys):
        return jax.block_until_ready(parallel(keys))

    parallel = jax.pmap(run, "all")
    return median_ms(fastest([partial(call, jax.random.split(k, DEVICES)) for k in KEYS])) / SCANNED
