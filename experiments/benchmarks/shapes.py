"""Races evospike against JAX away from the usual workloads, where it is likeliest to lose.

python experiments/benchmarks/shapes.py [workloads] [networks] [tasks] [methods] [calls] [scaling]
    [limit] [--rows WORD ...]
"""

import tracemalloc
from functools import partial

import numpy as np
from timing import chosen, generation_ms, median_ms, report, run_parts
from workloads import WORKLOADS, Tiring, classifier, control

import evospike as es
from evospike import Network

SHAPES = {  # The network, samples, steps and options. Inputs are spikes unless they are held.
    "3 neurons": (Network(5, 3, 2), 64, 30, {}),
    "odd sizes, held": (Network(37, 91, 7), 53, 11, {"held": True}),
    "2,000 neurons, held": (Network(784, 2000, 10), 64, 10, {"held": True, "genomes": 16}),
    "three layers": (Network(40, (101, 67, 33), 5), 32, 25, {}),
    "100 outputs, subtracting": (Network(30, 150, 100, reset="subtract"), 200, 8, {"held": True}),
    "synaptic, recurrent": (Network(20, 75, 6, neuron="synaptic", recurrent=True), 24, 50, {}),
    "1% firing": (Network(32, 300, 8, recurrent=True), 16, 50, {"firing": 0.01, "genomes": 32}),
    "20% firing": (Network(32, 300, 8, recurrent=True), 16, 50, {"firing": 0.2, "genomes": 32}),
    "50% firing": (Network(32, 300, 8, recurrent=True), 16, 50, {"firing": 0.5, "genomes": 32}),
    "2,000 recurrent, 50% firing": (
        Network(32, 2000, 8, recurrent=True),
        16,
        20,
        {"firing": 0.5, "genomes": 8},
    ),
    "2-bit weights": (Network(50, 70, 9, weight_bits=2), 64, 12, {"held": True}),
    "sparse": (Network(50, 70, 9, sparse=True), 64, 12, {"held": True}),
    "8 genomes": (Network(12, 40, 3), 32, 40, {"genomes": 8}),
    "10,000 genomes": (Network(6, 20, 3), 8, 20, {"genomes": 10_000}),
    "spike trains, 51": (Network(19, 51, 5), 32, 50, {}),
    "spike trains, 131": (Network(43, 131, 7), 27, 50, {}),
    "spike trains, 299": (Network(70, 299, 11), 21, 40, {}),
    "spike trains, 53 recurrent": (Network(19, 53, 5, recurrent=True), 32, 50, {}),
    "spike trains, 149 recurrent": (Network(43, 149, 7, recurrent=True), 27, 50, {"genomes": 64}),
    "a user's neuron": (Network(20, 100, 5, neuron=Tiring()), 32, 50, {}),
    "a user's neuron, recurrent": (
        Network(20, 100, 5, neuron=Tiring(), recurrent=True),
        32,
        50,
        {},
    ),
}
PLAIN_VOLLEYBALL = {"episodes": 16, "training_steps": 400, "drills": 0, "shaping": False}
TASKS = {  # The task, and the generations that its genomes have behind them.
    "solved CartPole": (es.tasks.CartPole, 100),
    "early CartPole": (es.tasks.CartPole, 0),
    "early Acrobot": (es.tasks.Acrobot, 0),
    "solved Acrobot": (es.tasks.Acrobot, 30),
    "MountainCar": (es.tasks.MountainCar, 0),
    "MountainCarContinuous": (es.tasks.MountainCarContinuous, 0),
    "Pendulum": (es.tasks.Pendulum, 0),
    "SlimeVolley": (lambda: es.tasks.SlimeVolley(**PLAIN_VOLLEYBALL), 0),
    "Spread": (lambda: es.tasks.Spread(episodes=16, ticks=3), 0),
}


def workloads():
    """The race's rows, against its closest peer alone."""
    import peer_jax

    print("a generation, against evosax + JAX")
    for name, make in chosen(WORKLOADS):
        work = make()
        report(
            name, generation_ms(work, seconds=1)[0], median_ms(peer_jax.Peer(work).es_generation())
        )


def tasks():
    import peer_jax

    print("a generation of 128 genomes with 16 episodes each, against evosax + JAX")
    rows = {f"{name}, {n} neurons": (*row, n) for name, row in TASKS.items() for n in (8, 64)}
    for name, (kind, generations, hidden) in chosen(rows):
        work = control(kind(), hidden, generations)
        task = work.task
        schedule = es.Teams(members="clones") if task.players > 1 else None
        if task.rivals:
            schedule = es.Competitive(opponents=1, hall_of_fame=0)
        ours, run = generation_ms(work, seconds=1, schedule=schedule)
        task.episodes *= 1 + task.rivals  # Each genome has played a match in either seat.
        peer = peer_jax.Peer(work)
        scores = f"scores {run.history['mean'].mean():.0f} and {peer.scores().mean():.0f}"
        report(f"{name} ({scores})", ours, median_ms(peer.es_generation()))


def networks():
    import peer_jax

    print("a generation, against evosax + JAX")
    for name, (network, samples, steps, options) in chosen(SHAPES):
        work = classifier(network, samples, steps, **{"held": False} | options)
        peer = peer_jax.Peer(work)
        np.testing.assert_allclose(peer.scores().ravel(), work.scores(), rtol=0.05)
        ours, run = generation_ms(work, es.GA if network.sparse else es.ES, seconds=1)
        theirs = peer.generation("SimpleGA") if network.sparse else peer.es_generation()
        report(f"{name} (fires {run.history.firing_rate.mean():.0%})", ours, median_ms(theirs))


def methods():
    """evosax has no NSGA-II, random search on fresh networks or schedules: those race its ES."""
    import peer_jax

    work = classifier(Network(10, 24, 4), 32, 30, held=False)
    peer = peer_jax.Peer(work)
    plain = peer.es_generation()
    custom = es.CustomEvaluator(lambda r: r.reward, work.task)
    two = es.CustomEvaluator(lambda r: (r.reward, r.synops), work.task, directions=("max", "min"))
    print("a generation of each algorithm and schedule, against evosax + JAX")
    rows = {
        "ES": ({}, None),
        "GA": ({"algorithm": es.GA}, "SimpleGA"),
        "CMAES": ({"algorithm": es.CMAES}, "CMA_ES"),
        "RandomSearch": ({"algorithm": es.RandomSearch}, None),
        "NSGA2 on a CustomEvaluator": ({"algorithm": es.NSGA2, "evaluator": two}, None),
        "ES on a CustomEvaluator": ({"evaluator": custom}, None),
        "Competitive": ({"schedule": es.Competitive()}, None),
        "Teams": ({"schedule": es.Teams()}, None),
    }
    for name, (settings, method) in chosen(rows):
        theirs = peer.generation(method) if method else plain
        report(name, generation_ms(work, seconds=1, **settings)[0], median_ms(theirs))


def calls():
    import jax
    import peer_jax

    def against(label, ours, theirs):
        report(label, median_ms(ours, 0.5), median_ms(theirs, 0.5))

    def single(work, function):
        forms = [jax.jit(partial(function, unroll=unroll)) for unroll in (1, 5)]
        genes = jax.numpy.asarray(work.genes[0])
        return peer_jax.fastest([lambda f=f: np.asarray(f(genes, work.x)) for f in forms])

    print("single calls, against compiled JAX")
    for name in ("small", "wide"):
        work = WORKLOADS[name]()
        genome, x, steps = work.genomes[0], work.x, work.steps
        traces = peer_jax.Peer(work, peer_jax.trace).scores
        against(f"simulate, {name}", partial(es.simulate, work.genomes, x, steps=steps), traces)
        theirs = single(work, lambda *a, work=work, **k: peer_jax.run(work, *a, **k)[1])
        against(f"genome.forward, {name}", partial(genome.forward, x, steps), theirs)
        theirs = single(work, lambda *a, work=work, **k: peer_jax.run(work, *a, **k)[0].argmax(1))
        against(f"task.predict, {name}", partial(work.task.predict, genome, x), theirs)
    work, seen = WORKLOADS["cartpole"](), np.zeros(4, np.float32)
    against(
        "a policy's step",
        partial(work.task.policy(work.genomes[0]), seen),
        partial(peer_jax.policy(work), seen),
    )
    theirs = partial(peer_jax.policy(work, answer=lambda output: output), seen)
    against("a stepper's step", partial(work.genomes[0].stepper(), seen), theirs)


def scaling():
    def cost(genomes=128, samples=256, generations=20):
        work = classifier(Network(64, 128, 10), samples, 25, genomes=1)
        settings = {"generations": generations, "seed": 0, "progress": False}
        evolve = partial(
            es.evolve, es.TaskEvaluator(work.task), work.network, es.ES(genomes), **settings
        )
        milliseconds = median_ms(evolve, least=1)
        tracemalloc.start()  # It sees every NumPy array, and the kernel allocates nothing else.
        evolve()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return np.array([milliseconds, peak])

    print("the wide workload at ten times the size")
    usual = cost()
    for name, size in {"genomes": 1280, "samples": 2560, "generations": 200}.items():
        time, memory = cost(**{name: size}) / usual
        print(f"  {size:,} {name}: {time:.1f}x the time and {memory:.1f}x the peak memory")


def limit():
    """The multiply-adds that a result needs, against BLAS on one large product."""
    square = np.ones((2048, 2048), np.float32)
    print("billions of synaptic operations a second")
    busy = classifier(
        Network(32, 256, 8, recurrent=True), 16, 100, held=False, genomes=32, firing=0.5
    )
    dense = classifier(Network(64, 128, 10), 2048, 1)
    rates = {}
    for name, work in {
        "dense inputs": dense,
        "recurrent": WORKLOADS["recurrent"](),
        "recurrent, 50% firing": busy,
    }.items():
        synops = np.mean([es.TaskEvaluator(work.task).rollout(g).synops for g in work.genomes[:8]])
        rates[name] = (
            synops * work.steps * len(work.y) * len(work.genomes) / median_ms(work.scores) / 1e6
        )
    blas = 2048**3 / median_ms(lambda: square @ square) / 1e6
    for name, rate in rates.items():
        print(f"  {name}: {rate:.1f}, or {rate / blas:.0%} of BLAS's {blas:.1f}")


if __name__ == "__main__":
    run_parts(__doc__, workloads, networks, tasks, methods, calls, scaling, limit)
