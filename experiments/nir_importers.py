"""Runs exported files through outside NIR importers, and prints the manual's table of them.

pip install --no-deps nirtorch norse sinabs pbr
python experiments/nir_importers.py

A cell says "same" if 99.9% of outputs agree with the brain's, over 200 steps of 4 samples.
"""

import argparse
import contextlib
import io
import logging
import tempfile
import warnings
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import nir
import torch

import evospike as es

BATCH = 4
IMPORTERS = {
    "snntorch": lambda graph: import_module("snntorch.import_nir").import_from_nir(graph),
    "norse": lambda graph: import_module("norse.torch").from_nir(graph, dt=graph.metadata["dt"]),
    "sinabs": lambda graph: import_module("sinabs.nir").from_nir(graph, batch_size=BATCH),
}
COLUMNS = [("snntorch", "snntorch"), ("norse", "norse"), *((name, None) for name in IMPORTERS)]
SPIKES = {"readout": "spikes"}
FEEDBACK = [es.Connection("hidden2", "hidden1"), es.Connection("output", "hidden1")]
CASES = {  # The inputs, the hidden layers and the options.
    "Leaky, membrane readout (the default)": (3, 8, {}),
    "Leaky, spike readout": (3, 8, SPIKES),
    "Leaky, spike readout, tied decays and thresholds": (
        3,
        8,
        SPIKES | {"tied": ["*.beta", "*.threshold"]},
    ),
    "Synaptic, membrane readout": (3, 8, {"neuron": "synaptic"}),
    "Synaptic, spike readout": (3, 8, SPIKES | {"neuron": "synaptic"}),
    "Inputs scaled without an offset": (3, 8, SPIKES | {"neuron": "synaptic", "input_offset": 0}),
    "A window": (3, 8, {"window": 20}),
    "2-bit weights": (3, 8, {"weight_bits": 2}),
    "Recurrent": (3, (8, 6), {"recurrent": True}),
    "Feedback": (3, (8, 6), {"connections": FEEDBACK}),
    "Direct synapses": (3, 8, {"direct": True}),
    "Delays": (3, es.Layer(8, delays=4, recurrent=True), {}),
    "Convolution": ((2, 5, 5), (es.Conv(3, 3, padding=1), 8), {}),
}


def genome_of(inputs, hidden, options):
    network = es.Network(inputs, hidden, 4, **{"input_offset": 0.1, "input_scale": 2} | options)
    genome = network.population(1, seed=0)[0]
    if not network.tied:  # Evolution gives each neuron its own.
        thresholds = genome["hidden1.threshold"]
        genome["hidden1.threshold"] = torch.linspace(0.5, 1.5, len(thresholds))
    return genome


def outputs_of(module, x):
    outputs, state = [], None
    for frame in x:
        result = module(frame) if state is None else module(frame, state)
        output, state = result if isinstance(result, tuple) else (result, None)
        outputs.append(output.detach().reshape(BATCH, -1))
    return torch.stack(outputs)


def verdict(genome, importer, target):
    """The cell, and its cause."""
    try:
        graph = es.to_nir(genome, target=target)
    except ValueError as error:
        return "refused", str(error)
    shape = graph.nodes["input"].input_type["input"].tolist()
    x = torch.randn(200, BATCH, *shape, generator=torch.Generator().manual_seed(0))
    expected = genome.brain()(x).detach()
    assert expected.std(0).any()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        nir.write(path := Path(folder, "brain.nir"), graph)
        try:
            outputs = outputs_of(IMPORTERS[importer](nir.read(path)), x)
        except ImportError:
            raise
        except Exception as error:
            return "fails", f"{error!r:.150}"
    if outputs.shape != expected.shape:
        return "**wrong**", f"outputs of shape {outputs.shape}"
    share = torch.isclose(outputs.float(), expected, atol=1e-4).float().mean()
    return "same" if share >= 0.999 else "**wrong**", f"{share:.2%} agree"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--causes", action="store_true", help="add each cell's error or agreement")
has_causes = parser.parse_args().causes
warnings.simplefilter("ignore")
logging.disable()
titles = [f'`target="{t}"`' if t else f"{name} {version(name)}, no target" for name, t in COLUMNS]
print("| Network |", " | ".join(titles), "|")
print("|---" * (1 + len(COLUMNS)) + "|")
for case, parts in CASES.items():
    cells = [verdict(genome_of(*parts), *column) for column in COLUMNS]
    shown = (f"{cell} ({cause})" if has_causes else cell for cell, cause in cells)
    print(f"| {case} |", " | ".join(shown), "|", flush=True)
