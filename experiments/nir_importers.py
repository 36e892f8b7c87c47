"""Runs exported files through outside NIR importers, and compares their output with the brain's.

pip install --no-deps nirtorch norse sinabs
"""

import tempfile
from importlib import import_module
from pathlib import Path

import nir
import torch

import evospike as es

IMPORTERS = {
    "snntorch": lambda graph: import_module("snntorch.import_nir").import_from_nir(graph),
    "Norse": lambda graph: import_module("norse.torch").from_nir(graph, dt=graph.metadata["dt"]),
    "Sinabs": lambda graph: import_module("sinabs.nir").from_nir(graph, batch_size=1),
}
CASES = {  # Network options, and whether each layer's neurons are made alike.
    "leaky, alike": ({"readout": "spikes"}, True),
    "leaky": ({"readout": "spikes"}, False),
    "leaky, membrane readout": ({}, False),
    "leaky, recurrent": ({"readout": "spikes", "recurrent": True}, False),
    "synaptic": ({"readout": "spikes", "neuron": "synaptic"}, False),
}


def outputs_of(module, x):
    outputs, state = [], None
    for frame in x:
        result = module(frame) if state is None else module(frame, state)
        output, state = result if isinstance(result, tuple) else (result, None)
        outputs.append(output.detach().reshape(frame.shape[0], -1))
    return torch.stack(outputs)


x = 2 * torch.randn(200, 1, 3, generator=torch.Generator().manual_seed(0))
for case, (options, alike) in CASES.items():
    genome = es.Network(3, 8, 4, input_offset=0.1, **options).population(1, seed=0)[0]
    if alike:
        genome["hidden1.beta"] = genome["output.beta"] = 0.75
    else:
        genome["hidden1.threshold"] = torch.linspace(0.5, 1.5, 8)
    expected = genome.brain()(x).detach()
    with tempfile.TemporaryDirectory() as folder:
        nir.write(path := Path(folder, "brain.nir"), es.to_nir(genome))
        for name, importer in IMPORTERS.items():
            try:
                same = torch.isclose(outputs_of(importer(nir.read(path)), x), expected, atol=1e-4)
                verdict = f"{same.float().mean():.1%} of outputs agree"
            except Exception as error:
                verdict = f"fails with {error!r:.100}"
            print(f"{case}: {name}: {verdict}")
