"""`evospike show` and `evospike export`, which work on what is stored."""

import argparse
from pathlib import Path

import evospike as es
from evospike.support import files
from evospike.support.checks import optional_module
from evospike.support.display import as_text


def show(options: argparse.Namespace) -> int:
    stored = _stored(options.path)
    if isinstance(stored, es.Study):
        if options.latex:
            print(stored.to_latex(options.metric), end="")
        else:
            print(study_text(stored, options.path, options.metric))
    elif options.metric or options.latex:
        raise ValueError(f"--metric and --latex are for a study, and {options.path} holds none")
    else:
        print(as_text(f"{type(stored).__name__} in {options.path}", stored.summary()))
    return 0


def export(options: argparse.Namespace) -> int:
    stored, output = _stored(options.path), options.output
    if isinstance(stored, es.Study):
        raise ValueError(f"{options.path} holds a study; name the folder of one of its runs")
    genome = stored.best if isinstance(stored, es.Run) else stored
    if genome is None:
        raise ValueError(f"the run in {options.path} has no champion yet")
    if output.exists() and not options.force:
        raise FileExistsError(f"{output} exists; pass --force to replace it")
    suffix = output.suffix.lower()
    for option, needed in (("target", ".nir"), ("name", ".c")):
        if getattr(options, option) is not None and suffix != needed:
            raise ValueError(f"--{option} is for an output whose name ends in {needed}")
    match suffix:
        case ".c":
            name = "brain" if options.name is None else options.name
            text = es.to_c(genome.pruned(), name=name)
            files.write_bytes(output, text.encode())
        case ".nir":
            graph = es.to_nir(genome, target=options.target)
            optional_module("nir", extra="nir").write(output, graph)
        case ".genome" | ".npz" | "":
            genome.save(output)
        case _:
            raise ValueError(
                f"there is no {output.suffix} format; end the name in .c, .nir or .genome"
            )
    return 0


def study_text(study: es.Study, folder: Path, metric: str | None = None) -> str:
    """How far the study has come, its first failures, and one metric's table."""
    results = study.results
    failed = results[
        results["error"].notna() & ~results["error"].isin(["interrupted", "unfinished"])
    ]
    counts = {
        "finished": len(results) - len(study.failures),
        "failed": len(failed),
        "unfinished": len(study.unfinished),
    }
    rows: dict[str, object] = {"cells": ", ".join(f"{n} {word}" for word, n in counts.items() if n)}
    if untested := len(study.runs) - results["test_seconds"].count():
        rows["untested"] = f"{untested} of them; to test them, resume the study"
    for row in failed.head(3).to_dict("records"):
        rows[f"{row['condition']} on {row['task']}, seed {row['seed']}"] = row["error"]
    if not study.metrics:
        return as_text(f"Study in {folder}", rows)
    rows["metrics"] = ", ".join(study.metrics)
    table = study.table(metric).rename_axis(index=None, columns=None).to_string()
    title = f"{metric or study.metrics[0]}: mean over seeds [95% interval]"
    return "\n".join([as_text(f"Study in {folder}", rows), "", title, table])


def _stored(path: Path) -> es.Run | es.Study | es.Genome:
    return es.load(path) if path.is_dir() else es.Genome.load(path)
