"""Per-gene variation for a whole population at once."""

from typing import NamedTuple

import numpy as np

from evospike.model.parameters import ParameterSpace
from evospike.support.checks import Array, Floats, read_only
from evospike.support.compiled.jit import inlined, kernel
from evospike.support.compiled.threads import jobs, share, thread_count
from evospike.support.randomness import quick_normals

_SPARE_NOISE = 2048
_COST_PER_GENE = 20  # In multiply-adds: the loop waits for memory.


class Noise(NamedTuple):
    """Gaussian vectors that are windows onto one pool, each `stride` further on.

    Each vector is standard normal and any two are uncorrelated at every gene, yet a large
    population needs hardly more random numbers than one genome.
    """

    pool: Floats
    stride: int

    @classmethod
    def draw(cls, vectors: int, genes: int, rng: np.random.Generator) -> "Noise":
        stride = min(genes, max(1, _SPARE_NOISE // max(vectors, 1)))
        return cls(quick_normals(rng, genes + vectors * stride), stride)


def offspring(
    space: ParameterSpace,
    parents: Floats,
    mothers: Array,
    noise: Noise,
    windows: Array,
    steps: Array,
    scale: Floats,
    fathers: Array | None = None,
    from_father: Array | None = None,
    by_strength: bool = False,
) -> Floats:
    """Child i is parent `mothers[i]` + `steps[i]` * `scale` * noise vector `windows[i]`, clipped.

    With `fathers`, it first takes the neurons that `from_father[i]` flags from `fathers[i]`.
    With `by_strength`, a weight changes in proportion to its size, and an absent one stays absent:
    few synapses must each be strong.
    """
    children = np.empty((len(mothers), space.gene_count), np.float32)
    couples = np.stack([mothers, mothers if fathers is None else fathers], axis=1).astype(np.int64)
    flags = np.zeros((1, 1), bool) if from_father is None else from_father
    crossing = (read_only(parents), couples, flags, space.owners)
    mutation = (noise.pool, windows.astype(np.int64) * noise.stride, steps.astype(np.float32))
    limits = (
        read_only(np.asarray(scale)),
        space.is_weight[: space.gene_count * by_strength],
        *map(np.asarray, space.bounds),  # Numba is slow to recognise a subclass.
    )
    cost = children.size * _COST_PER_GENE
    share(
        lambda counter: _breed(counter, *crossing, *mutation, *limits, children),
        thread_count(cost),
        cost,
    )
    return children


@kernel
def _breed(
    counter: Array,
    parents: Floats,
    couples: Array,
    from_father: Array,
    owners: Array,
    pool: Floats,
    offsets: Array,
    steps: Floats,
    scale: Floats,
    by_strength: Array,
    low: Floats,
    high: Floats,
    children: Floats,
) -> None:
    for row in jobs(counter, len(children)):
        child, mother, father = children[row], parents[couples[row, 0]], parents[couples[row, 1]]
        noise, step = pool[offsets[row] :], steps[row]
        if couples[row, 0] != couples[row, 1]:
            for gene in range(len(child)):
                own, other = mother[gene], father[gene]
                child[gene] = other if from_father[row, owners[gene]] else own
        elif len(by_strength):
            for gene in range(len(child)):
                child[gene] = mother[gene]
        else:  # The usual case, in one pass.
            for gene in range(len(child)):
                child[gene] = _moved(
                    mother[gene], step * scale[gene], noise[gene], low[gene], high[gene]
                )
            continue
        for gene in range(len(child)):
            value, reach = child[gene], scale[gene]
            if len(by_strength) and by_strength[gene]:
                reach = max(abs(value), reach) * np.float32(value != 0)
            child[gene] = _moved(value, step * reach, noise[gene], low[gene], high[gene])


@inlined
def _moved(value: float, step: float, noise: float, low: float, high: float) -> float:
    value += step * noise
    value = value if value > low else low
    return value if value < high else high


def weighted_moments(noise: Noise, genes: int, first: Array, second: Array) -> Floats:
    """Over the noise vectors z: the sums of `first` * z and of `second` * z², as two rows."""
    moments = np.zeros((2, genes), np.float32)
    _sum_moments(noise.pool, noise.stride, np.array([first, second], np.float32), moments)
    return moments


@kernel
def _sum_moments(pool: Floats, stride: int, weights: Floats, moments: Floats) -> None:
    for start in range(0, moments.shape[1], 2048):  # A block stays in the fastest cache.
        linear, square = moments[0, start : start + 2048], moments[1, start : start + 2048]
        for vector in range(weights.shape[1]):
            noise, first, second = (
                pool[vector * stride + start :],
                weights[0, vector],
                weights[1, vector],
            )
            for gene in range(len(linear)):
                value = noise[gene]
                linear[gene] += first * value
                square[gene] += second * value * value
