"""Checks the cost metrics against the `neurobench` package, which runs the snntorch brains."""

import numpy as np
import torch
from neurobench.benchmarks import Benchmark
from neurobench.metrics import static, workload
from neurobench.models import TorchModel
from torch.utils.data import DataLoader, TensorDataset

import evospike as es

METRICS = ["SynapticOperations", "ActivationSparsity", "ConnectionSparsity", "Size"]


class Stepped(TorchModel):
    def __call__(self, batch):
        self.net.reset()
        return torch.stack([self.net.step(frame) for frame in batch.unbind(1)], dim=1)

    def activation_layers(self):
        """A membrane readout is a snntorch neuron too, but it sends no spikes."""
        spiking = self.net.layers[: None if self.net.network.readout == "spikes" else -1]
        return [{"layer_name": str(i), "layer": layer.neuron} for i, layer in enumerate(spiking)]


def by_neurobench(genome, x):
    kinds = [
        [static.ConnectionSparsity, static.ParameterCount, static.Footprint],
        [workload.ActivationSparsity, workload.SynapticOperations],
    ]
    data = DataLoader(TensorDataset(torch.tensor(x), torch.zeros(len(x))), batch_size=len(x))
    found = Benchmark(Stepped(genome.brain()), data, [], [], kinds).run(quiet=True)
    return {
        "effective_acs": found["SynapticOperations"]["Effective_ACs"],
        "effective_macs": found["SynapticOperations"]["Effective_MACs"],
        "dense_ops": found["SynapticOperations"]["Dense"],
        "activation_sparsity": found["ActivationSparsity"],
        "connection_sparsity": found["ConnectionSparsity"],
        "parameters": found["ParameterCount"],
        "footprint_bytes": found["Footprint"],
    }


def main():
    rng = np.random.default_rng(0)
    currents, y = rng.normal(size=(32, 20, 6)).astype(np.float32), np.arange(32) % 3
    networks = [
        es.Network(6, 16, 3),
        es.Network(6, 16, 3, direct=True),
        es.Network(6, (16, 8), 3, recurrent=True, readout="spikes"),
        es.Network(6, 16, 3, neuron="synaptic", reset="subtract", recurrent=True),
    ]
    for x in (currents, (currents > 0.5).astype(np.float32)):
        task = es.tasks.Classification(x[:, ::-1], y, test=(x, y))
        for network in networks:
            genome = network.population(1, seed=0)[0]
            for name in ("hidden1.weight", "output.weight"):
                genome[name] = genome[name] * (rng.random(genome[name].shape) > 0.3)
            ours = es.measure(task, genome, [getattr(es.metrics, name) for name in METRICS]).results
            print(network)
            for label, theirs in by_neurobench(genome, x).items():
                print(f"  {label:20} {ours[label]:12.4f} {theirs:12.4f}")
                # NeuroBench rounds connection sparsity to four places.
                np.testing.assert_allclose(ours[label], theirs, rtol=0, atol=1e-4)
    print("All agree.")


if __name__ == "__main__":
    main()
