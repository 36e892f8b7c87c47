"""One individual: genes for a network, with a DEAP fitness."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from deap import base

from evospike.backends import Brains, backend_named
from evospike.backends.stepper import Stepper
from evospike.genomes.ablation import ablated
from evospike.genomes.foreign.nir_graph import read_nir
from evospike.model import structure
from evospike.model.network import Network
from evospike.support import files
from evospike.support.checks import Array, Floats, as_floats, one_of, read_only
from evospike.support.display import as_html
from evospike.support.gene_values import GeneValues

if TYPE_CHECKING:
    from evospike.backends.torch.brain import Brain


class Fitness(base.Fitness):
    """DEAP's fitness with the weights on the instance, so that it needs no `deap.creator`."""

    def __init__(self, values: Sequence[float] = (), weights: Sequence[float] = (1.0,)) -> None:
        self.weights = tuple(weights)
        if len(values):
            self.values = values

    def __deepcopy__(self, memo: Any) -> "Fitness":
        copy = Fitness(weights=self.weights)
        copy.wvalues = self.wvalues
        return copy


class Genome:
    """A DEAP individual: a mutable sequence of genes with a `fitness`.

    Index it by position, by slice or by a segment's name, as in `genome["hidden1.beta"] = 0.9`.
    An index into the segment may follow its name: `genome["output.weight", 0] = 0`.
    Reading gives read-only copies. Writing clears the fitness; by position or slice it clips values
    to their bounds, so that DEAP's operators are safe, and by name it refuses values outside them.
    Only a write by name changes frozen genes.

    Args:
        network: The network that the genes describe.
        genes: `network.gene_count` finite numbers within `network.bounds`. They are copied.

    Raises:
        TypeError: If `network` is not a `Network`.
        ValueError: If the genes have another length, are not finite or lie out of bounds. A write
            raises it for a genome of a run, which is read-only: change a `copy()`.
    """

    __slots__ = ("__dict__", "__weakref__", "_fitness", "_matrix", "_network", "_row")

    def __init__(self, network: Network, genes: Any) -> None:
        if not isinstance(network, Network):
            raise TypeError(f"Genome(network, genes) needs a Network first, not {type(network)}")
        self._network = network
        self._matrix, self._row = network.check_genes(genes, 1)[None].copy(), 0
        self._fitness: Fitness | None = None

    @classmethod
    def _in_row(cls, network: Network, matrix: Any, row: int) -> "Genome":
        """A genome whose genes are a row of a checked matrix."""
        genome = object.__new__(cls)
        genome._network, genome._matrix, genome._row, genome._fitness = network, matrix, row, None
        return genome

    @classmethod
    def from_brain(cls, brain: "Brain") -> "Genome":
        """Makes a genome from a brain, with whatever the brain has learnt since it was made.

        Args:
            brain: A module that `brain()` made. For any other, use `from_module`.

        Raises:
            TypeError: For any other module.
        """
        from evospike.backends.torch.brain import Brain

        if not isinstance(brain, Brain):
            raise TypeError(f"from_brain needs a module made by genome.brain(), not {type(brain)}")
        return cls(brain.present_network(), brain.genes())

    @classmethod
    def from_module(cls, module: Any, *, inputs: int | Sequence[int] | None = None) -> "Genome":
        """Makes the genome that fires as a snntorch `Sequential` does in `eval` mode.

        Its output is that of the last layer: spikes; or the membrane, for a `Leaky` with
        `reset_mechanism="none"` and `output=True`.

        Args:
            module: A `Sequential` of `Linear`, `Conv1d`, `Conv2d`, `Flatten`, batch norms and
                dropout, and of snntorch's `Leaky`, `Synaptic`, `RLeaky` and `RSynaptic`. It may
                also be a `genome.brain()`.
            inputs: The shape of one input, with the channels first. A convolution needs it.

        Raises:
            TypeError: For any other kind of module.
            ValueError: For a layer or an option that a genome cannot hold. The message names it.
        """
        from torch.nn import Module

        from evospike.backends.torch.brain import Brain
        from evospike.genomes.foreign.sequential import read_sequential

        if not isinstance(module, Module):
            raise TypeError(f"from_module needs a torch.nn.Sequential, not {type(module)}")
        if isinstance(module, Brain):
            return cls.from_brain(module)
        return cls(*read_sequential(module, inputs))

    @classmethod
    def from_nir(cls, graph_or_path: Any, *, dt: float | None = None) -> "Genome":
        """Makes the genome that gives a NIR graph's spikes under forward Euler steps.

        The edge that closes a loop delivers a step later, and every other edge in the same step.

        Args:
            graph_or_path: A `nir.NIRGraph`, or its file.
            dt: The seconds in a step. By default the graph's `metadata["dt"]`; or else snntorch's
                1e-4, or 1 if no neuron has a time constant.

        Raises:
            ValueError: For a node or a value that a genome cannot hold. The message names it.
        """
        return cls(*read_nir(graph_or_path, dt))

    @classmethod
    def load(cls, path: files.PathLike) -> "Genome":
        """Reads the genome that `save` wrote to `path`. Nothing in the file is executed.

        Returns:
            The genome, with its network and its fitness.

        Raises:
            FileNotFoundError: If there is no such file.
            ValueError: If the file is damaged, is no genome file, or comes from a later evospike.
        """
        header, arrays = files.read(path, "genome")
        try:
            genome = cls(Network(**header["network"]), arrays["genes"])
            genome.fitness = Fitness(**header["fitness"])
        except (AssertionError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error}") from error
        return genome

    def save(self, path: files.PathLike) -> None:
        """Writes the network, the genes and the fitness to a file, for `load`.

        Args:
            path: The file's whole name, to which no suffix is added. A file that is there is
                replaced.
        """
        values = [float(value) for value in self.fitness.values]
        fitness = {"values": values, "weights": self.fitness.weights}
        header = {"network": self.network.settings(), "fitness": fitness}
        files.write(path, "genome", header, {"genes": self.genes})

    @property
    def network(self) -> Network:
        """The network that the genes describe. It cannot be replaced."""
        return self._network

    @network.setter
    def network(self, network: Network) -> None:
        raise AttributeError("a genome keeps its network; make a new Genome(network, genome.genes)")

    @property
    def genes(self) -> Floats:
        """A read-only float32 view of the genes, of shape (`network.gene_count`,)."""
        return read_only(self._matrix[self._row])

    @property
    def fitness(self) -> Fitness:
        """DEAP's fitness. Its `values` are empty until the genome is scored, and after a write."""
        if self._fitness is None:
            self._fitness = Fitness()
        return self._fitness

    @fitness.setter
    def fitness(self, fitness: Fitness) -> None:
        if not isinstance(fitness, base.Fitness):
            raise TypeError(
                f"to give a genome a score, set fitness.values, not fitness={fitness!r}"
            )
        self._fitness = fitness

    def brain(self) -> "Brain":
        """Makes a torch module of snntorch neurons, with its own copy of the genes.

        Returns:
            A module that takes raw inputs. `brain(x)` runs whole sequences from rest, and
            `brain.step(x)` takes a single step.
        """
        from evospike.backends.torch.brain import Brain

        return Brain(self.network, self.genes)

    def stepper(self, ticks: int = 1) -> Stepper:
        """Makes a function that runs the genome on the kernel, one step for each call.

        It gives what `brain().step(x)` gives, as a NumPy array, with the genes as they are now.

        Args:
            ticks: The brain's steps for each call, which then gives their mean output.

        Returns:
            A `Stepper`. Call its `reset()` when an episode starts, and then `output = stepper(x)`
            at each step.
        """
        return Stepper(self.copy()._on_kernel(), ticks)

    def forward(self, x: Any, steps: int | None = None) -> Floats:
        """Runs the genome from rest on the kernel, and gives what `brain()(x, steps)` gives.

        Args:
            x: Raw inputs of shape (steps, batch, inputs), or (batch, inputs) to hold for `steps`.
                The network's `input_shape` may take the place of the last axis.
            steps: For how long a held input lasts.

        Returns:
            The output at every step, of shape (steps, batch, outputs).

        Raises:
            ValueError: If `x` is not finite, or does not fit the network or `steps`.
        """
        return self._on_kernel().forward(self.network.sequence_as_rows(x, steps), steps)[0]

    def _on_kernel(self) -> Brains:
        return backend_named("kernel")(self.network, self.genes[None], np.zeros(1, int))

    @property
    def live_synapses(self) -> int:
        """The number of non-zero weights that can affect the output."""
        return int(structure.live_parts(self.network, self.genes)[1].sum())

    @property
    def live_neurons(self) -> int:
        """The number of hidden neurons that can affect the output."""
        nodes, _ = structure.live_parts(self.network, self.genes)
        return int(nodes[self.network.sizes[0] : -self.network.outputs].sum())

    def pruned(self) -> "Genome":
        """Makes a genome that behaves alike, on a network of just the live neurons and synapses."""
        return Genome(*structure.pruned(self.network, self.genes))

    def ablated(self, neurons: int | Iterable[int], layer: str | None = None) -> "Genome":
        """Makes a genome of the same network, in which some hidden neurons have no effect.

        Their synapses in both directions and their biases are zero.

        Args:
            neurons: One or several, counted from 0 through the hidden layers, as in a rollout's
                `spikes`.
            layer: Counts them within this layer instead, such as `"hidden2"`.

        Raises:
            ValueError: If there is no such neuron, or if synapses that learn or are shared keep it
                both driven and heard.
        """
        return Genome(self.network, ablated(self.network, self.genes, neurons, layer))

    def converted(self, **options: Any) -> "Genome":
        """Makes a genome like this one for a network with other options.

        Fewer bits round the weights, and a segment that becomes tied takes its mean.

        Args:
            **options: New values for any of `sparse`, `direct`, `weight_bits`, `frozen` and `tied`,
                as `Network` takes them.

        Raises:
            ValueError: For any other option, or a value that `Network` refuses.
        """
        for name in options:
            one_of(name, "an option to convert", structure.CONVERTIBLE)
        network = replace(self.network, **options)
        return Genome(network, structure.converted(self.network, self.genes, network))

    def _twin(self) -> "Genome":
        """Another object over the same genes, which it cannot change."""
        return self._in_row(self.network, read_only(self._matrix), self._row)

    def copy(self) -> "Genome":
        """Makes an independent genome with equal genes and fitness, which can be changed."""
        copy = self._in_row(self.network, self.genes[None].copy(), 0)
        vars(copy).update(vars(self))
        if self._fitness is not None:
            copy._fitness = self._fitness.__deepcopy__({})
        return copy

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> "Genome":
        copy = self.copy()
        vars(copy).update(deepcopy(vars(self), memo))
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        state = (vars(self) or None, {"_fitness": self._fitness})
        return self._in_row, (self.network, self.genes[None].copy(), 0), state

    def __len__(self) -> int:
        return self._matrix.shape[1]

    def __iter__(self) -> Iterator[float]:
        return iter(self.genes.tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.genes, dtype, copy=copy)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int):
            return self._matrix.item(self._row, key)
        name, index = _name_and_index(key)
        values = (self.genes if name is None else self.network.segment(name).of(self.genes))[index]
        # DEAP's crossovers read two slices before they write either, so a view would not do.
        return GeneValues.of(values.copy()) if values.ndim else values.item()

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self._matrix.flags.writeable:
            raise ValueError("the genomes of a run are read-only; change a genome.copy()")
        genes, (low, high) = self._matrix[self._row], self.network.bounds
        network, is_plain = self.network, not self.network.is_constrained
        if isinstance(key, int) and isinstance(value, float) and value == value:
            if is_plain or network.is_free.item(key):
                genes[key] = min(max(value, low.item(key)), high.item(key))
        elif (named := _name_and_index(key))[0] is not None:
            changed = genes.copy()
            self.network.segment(named[0]).of(changed)[named[1]] = as_floats(value, named[0])
            genes[:] = self.network.check_genes(changed, 1)
        else:
            values, places = as_floats(value, "a gene"), genes[key]
            if values.ndim and values.shape != places.shape:
                raise ValueError(
                    f"{values.size} values cannot replace {places.size} of a genome's genes: their "
                    "number is fixed, which rules out operators such as cxMessyOnePoint"
                )
            values = np.clip(values, low[key], high[key])
            genes[key] = values if is_plain else np.where(network.is_free[key], values, places)
        if not is_plain:
            network.tie(genes)
        if self._fitness is not None:
            del self._fitness.values

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Genome):
            return NotImplemented
        return self.network == other.network and np.array_equal(self.genes, other.genes)

    def summary(self) -> dict[str, object]:
        """Gives the rows that a notebook and `evospike show` show, by their labels."""
        fitness = ", ".join(f"{value:.6g}" for value in self.fitness.values) or "not scored"
        live = f"{self.live_synapses:,} synapses, {self.live_neurons:,} hidden neurons"
        return self.network.summary() | {"live": live, "fitness": fitness}

    def _repr_html_(self) -> str:
        return as_html("Genome", self.summary())

    def __repr__(self) -> str:
        fitness = f", fitness={self.fitness.values}" if self.fitness.valid else ""
        return f"Genome({self.network}, {len(self):,} genes{fitness})"


def _name_and_index(key: Any) -> tuple[str | None, Any]:
    """The segment that a key names, if any, and the index into that or into all genes."""
    if isinstance(key, str):
        return key, ...
    if isinstance(key, tuple) and key and isinstance(key[0], str):
        return key[0], key[1:]
    return None, key


def checked_genomes(genomes: Iterable[Any]) -> list[Genome]:
    """One or more genomes, as a list."""
    genomes = list(genomes)
    if not genomes:
        raise ValueError("there are no genomes")
    for kind in set(map(type, genomes)):
        if not issubclass(kind, Genome):
            raise TypeError(f"expected a Genome, not {kind}")
    return genomes
