"""Compiles exported C files strictly and under the sanitisers, and runs them on given samples."""

import os
import subprocess
from typing import NamedTuple

import numpy as np

import evospike as es
from evospike.backends import backend_named
from evospike.backends.recorder import Recorder
from evospike.genomes.population import gather

COMPILER = os.environ.get("CC", "cc")
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
SANITISERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]

_MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static double take(void) {
    double x;
    if (fread(&x, sizeof x, 1, stdin) != 1) abort();
    return x;
}
static void emit(double x) { fwrite(&x, sizeof x, 1, stdout); }
#define EMIT_ALL(a) for (size_t e = 0; e < sizeof a / sizeof *a; e++) emit(a[e]);
int main(void) {%s}
"""
_JOB = """{
    static @_state state;
    memset(&state, 0x7f, sizeof state); /* A reset must undo anything. */
    for (int samples = take(); samples--;) {
        @_reset(&state);
        for (int frames = take(); frames--;) {
            %s input[@_INPUTS];
            float output[@_OUTPUTS];
            for (size_t i = 0; i < @_INPUTS; i++) input[i] = take();
            (void)input, (void)output;
            %s
        }
    }
    emit(-1e300);
}"""


class Job(NamedTuple):
    """`code` runs on each frame. In it `@` is the file's prefix, and `emit` gives a number back."""

    genome: es.Genome
    samples: object  # Each is (frames, inputs).
    code: str = "@_step(&state, input, output); EMIT_ALL(output)"
    task: object = None


def run(jobs, folder, options=()):
    """For each job, what it emitted: (all frames, numbers)."""
    includes, blocks, numbers = "", "", []
    for number, job in enumerate(jobs):
        text = es.to_c(job.genome, job.task, name=(name := f"NET{number}"))
        (folder / f"{name}.c").write_text(text, encoding="ascii")
        kind = "double" if "const double input[" in text else "float"
        includes += f'#include "{name}.c"\n'
        blocks += (_JOB % (kind, job.code)).replace("@", name)
        numbers += [[len(job.samples)], *([len(x), *np.ravel(x)] for x in job.samples)]
    (folder / "main.c").write_text(includes + _MAIN % blocks)
    subprocess.run([COMPILER, *STRICT, *SANITISERS, *options, "main.c"], cwd=folder, check=True)
    # Nothing is allocated, and the search for leaks fails in some containers.
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    given = np.concatenate(numbers, dtype=float).tobytes()
    emitted = np.frombuffer(subprocess.check_output(folder / "a.out", input=given, env=environment))
    parts = np.split(emitted, np.flatnonzero(emitted == -1e300) + 1)
    pairs = zip(jobs, parts, strict=False)
    return [part[:-1].reshape(sum(map(len, job.samples)), -1) for job, part in pairs]


def with_kernel(genomes, rng, folder, options=(), steps=30):
    """For each genome on random inputs: the spikes and outputs in C, and those of the kernel."""
    jobs, expected = [], []
    for genome in genomes:
        network = genome.network
        x = 2 * rng.standard_normal((3, steps, network.inputs)) * (rng.random((3, steps, 1)) < 0.8)
        code = "".join(f"EMIT_ALL(state.{g.name}.spikes)" for g in network.layers if g.fires)
        jobs.append(Job(genome, x, f"@_step(&state, input, output); {code} EMIT_ALL(output)"))
        recorder = Recorder(backend_named("kernel")(*gather([genome])), with_neurons=True)
        recorder.forward(x.swapaxes(0, 1))
        traces = (recorder.traces()[name][0].swapaxes(0, 1) for name in ("spikes", "output"))
        expected.append([trace.reshape(3 * steps, -1) for trace in traces])
    pairs = zip(run(jobs, folder, options), genomes, strict=True)
    found = [np.split(emitted, [genome.network.spiking_neurons], 1) for emitted, genome in pairs]
    return zip(found, expected, strict=True)
