"""Files: what they hold, and what happens when they or their disk fail."""

import copy
import errno
import io
import json
import os
import pickle
import resource
import threading
import warnings
import zipfile
from collections import Counter, OrderedDict, defaultdict, deque
from pathlib import Path

import filelock
import numpy as np
import pandas as pd
import pytest
import torch
from small_runs import NETWORK, contents, evolve, outcome, python

import evospike as es
from evospike.runs.storage.encoding import Decoder, Encoder
from evospike.support import files


@pytest.fixture
def folder(tmp_path):
    """With checkpoints after generations 4 and 6."""
    evolve(generations=6, folder=tmp_path, save_every=4)
    return tmp_path


def checkpoints(folder):
    return sorted(folder.glob("checkpoint-*"))


def rewrite(path, edit_header=None, members=None, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as zipped:
        parts = {name: zipped.read(name) for name in zipped.namelist()}
    header = json.loads(parts["header.json"])
    if edit_header:
        edit_header(header)
    with zipfile.ZipFile(path, "w", compression) as zipped:
        for name, content in (
            parts | {"header.json": json.dumps(header)} | (members or {})
        ).items():
            zipped.writestr(name, content)


def test_a_folder_holds_the_documented_files(folder):
    names = {path.name for path in folder.iterdir()} - {".lock"}
    wanted = {"checkpoint-000000004.npz", "checkpoint-000000006.npz"}
    assert names == {"run.json", "history.csv", "best.genome", *wanted}
    run = es.load(folder)
    assert es.Genome.load(folder / "best.genome") == run.best
    assert pd.read_csv(folder / "history.csv").to_numpy() == pytest.approx(
        run.history.to_numpy(), nan_ok=True
    )
    assert json.loads((folder / "run.json").read_text())["versions"]["numpy"] == np.__version__
    with np.load(checkpoints(folder)[-1], allow_pickle=False) as arrays:
        assert any(np.array_equal(array, run.population.genes) for array in arrays.values())


def test_a_checkpoint_grows_only_by_its_history_and_its_past(tmp_path):
    sizes = []

    def measure(run):
        sizes.append(
            [p.stat().st_size for p in (checkpoints(tmp_path)[-1], tmp_path / "history.csv")]
        )

    evolve(generations=60, eval_frequency=1, folder=tmp_path, save_every=1, callbacks=measure)
    checkpoint, history = np.array(sizes).T
    assert np.ptp(checkpoint[1:]) < 60 * (4 * es.load(tmp_path).best.network.gene_count + 120)
    assert np.diff(history).max() < 200
    assert len(checkpoints(tmp_path)) == 2


def test_a_folder_opens_at_any_moment_of_its_run(tmp_path):
    loaded, expected = [], evolve(generations=60).history["mean"].tolist()
    evolve(generations=1, folder=tmp_path)
    options = {"generations": 60, "folder": tmp_path, "resume": True, "save_every": 1}
    writer = threading.Thread(target=evolve, kwargs=options)
    writer.start()
    with warnings.catch_warnings(action="error"):
        while not loaded or writer.is_alive():
            loaded.append(es.load(tmp_path).history["mean"].tolist())
    assert all(means and means == expected[: len(means)] for means in loaded)
    assert es.load(tmp_path).generations == 60


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[content.index(b"NUMPY") + 130] ^= 1
    path.write_bytes(content)


def npy(array, **options):
    np.lib.format.write_array(file := io.BytesIO(), array, **options)
    return file.getvalue()


def declare_a_terabyte(path):
    header = {"descr": "<f4", "fortran_order": False, "shape": (2**38,)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    rewrite(path, members={"0.npy": file.getvalue()})


class Trap:
    """Unpickling it leaves a file behind."""

    def __init__(self, path):
        self.path = path.with_name("executed")

    def __reduce__(self):
        return Path.touch, (self.path,)


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-200]),
    "one bit": flip_a_bit,
    "text": lambda path: path.write_text("hello"),
    "a pickle": lambda path: path.write_bytes(pickle.dumps(Trap(path))),
    "a pickled array": lambda path: rewrite(path, members={"0.npy": npy(np.array([Trap(path)]))}),
    "another kind": lambda path: rewrite(path, lambda header: header.update(format="other")),
    "deep JSON": lambda path: rewrite(path, members={"header.json": "[" * 10**5}),
    "no contents": lambda path: rewrite(path, lambda h: [h.pop(key) for key in list(h)[2:]]),
    "a huge shape": declare_a_terabyte,
    "a huge member": lambda path: rewrite(
        path, members={"0.npy": npy(np.zeros(2**26, np.uint8))}, compression=zipfile.ZIP_DEFLATED
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_falls_back_and_says_so(folder, damage):
    DAMAGE[damage](checkpoints(folder)[-1])
    message = r"000006.npz is damaged.*Falling back to generation 4"
    with pytest.warns(RuntimeWarning, match=message):
        assert es.load(folder).generations == 4
    with pytest.warns(RuntimeWarning, match=message):
        assert outcome(evolve(folder=folder, resume=True)) == outcome(evolve())
    assert not (folder / "executed").exists()


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_genome_is_named(tmp_path, damage):
    NETWORK.population(1, 0)[0].save(path := tmp_path / "my.genome")
    DAMAGE[damage](path)
    with pytest.raises(ValueError, match=r"my\.genome is damaged"):
        es.Genome.load(path)
    assert not (tmp_path / "executed").exists()


def test_no_flipped_bit_gives_another_genome_or_another_error(tmp_path):
    genome = es.Network(1, 1, 1).population(1, 0)[0]
    genome.save(path := tmp_path / "genome")
    sound, refusals = path.read_bytes(), []
    for position in range(len(sound)):
        flipped = sound[position] ^ 1 << position % 8
        path.write_bytes(sound[:position] + bytes([flipped]) + sound[position + 1 :])
        try:
            assert es.Genome.load(path) == genome
        except ValueError as error:
            refusals.append(str(error))
    assert len(refusals) > len(sound) / 2
    assert all("is damaged" in refusal for refusal in refusals)


EDITS = {
    "deleted": Path.unlink,
    "cut short": lambda path: os.truncate(path, path.stat().st_size - 5),
    "saved by pandas": lambda path: pd.read_csv(path).to_csv(path),
    "saved by a spreadsheet": lambda path: pd.read_csv(path).to_csv(
        path, sep=";", decimal=",", index=False, lineterminator="\r\n", encoding="utf-8-sig"
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("edit", EDITS)
def test_a_run_needs_none_of_the_files_that_people_edit(folder, edit):
    whole = outcome(es.load(folder))
    EDITS[edit](folder / "history.csv")
    edited = [path.read_bytes() for path in folder.glob("history.csv") if "saved" in edit]
    (folder / "run.json").write_text("my notes")
    (folder / "best.genome").unlink()
    assert outcome(es.load(folder)) == whole
    run = evolve(folder=folder, resume=True)
    assert outcome(run) == outcome(evolve())
    assert pd.read_csv(folder / "history.csv")["mean"].tolist() == pytest.approx(
        run.history["mean"]
    )
    assert [path.read_bytes() for path in folder.glob("history-earlier*")] == edited


@pytest.mark.parametrize("also", ["*.json", "*.csv", "nothing"])
def test_a_folder_that_has_lost_its_checkpoints_keeps_its_champion(folder, also):
    for path in [*checkpoints(folder), *folder.glob(also)]:
        path.unlink()
    before = contents(folder)
    with pytest.raises(ValueError, match=r"no sound checkpoint.*best\.genome"):
        evolve(folder=folder, resume=True)
    with pytest.raises(FileExistsError):
        evolve(folder=folder)
    assert contents(folder) == before


def test_every_champion_that_was_returned_stays_in_the_folder(tmp_path):
    options = {"folder": tmp_path, "resume": True, "eval_frequency": 4}
    returned = [evolve("ES Solo", generations=n, **options).best for n in (2, 3, 3, 6, 7, 12)]
    kept = [es.Genome.load(path) for path in tmp_path.glob("*.genome")]
    assert all(champion in kept for champion in returned)
    assert len(kept) > 2


def test_a_lock_that_no_system_frees_says_how_to_go_on(folder, monkeypatch):
    monkeypatch.setattr("filelock.FileLock", filelock.SoftFileLock)
    (folder / ".lock").write_text("1\nanother-host\n")
    with pytest.raises(BlockingIOError, match=r"delete .*\.lock"):
        evolve(folder=folder, resume=True)
    (folder / ".lock").unlink()
    assert evolve(folder=folder, resume=True).generations == 10


def test_a_run_without_a_sound_checkpoint_is_never_started_over(folder):
    for path in checkpoints(folder):
        flip_a_bit(path)
    with pytest.raises(ValueError, match="no sound checkpoint"):
        evolve(folder=folder, resume=True)
    assert len(checkpoints(folder)) == 2


def test_a_newer_format_is_refused_rather_than_skipped(folder):
    for path in (checkpoints(folder)[-1], folder / "best.genome"):
        rewrite(path, lambda header: header.update(version=99))
    with pytest.raises(ValueError, match=r"format version 99.*upgrade"):
        evolve(folder=folder, resume=True)
    with pytest.raises(ValueError, match=r"format version 99.*upgrade"):
        es.Genome.load(folder / "best.genome")


@pytest.mark.parametrize(
    ("text", "size", "message"),
    [
        ('{"format": "evospike run", "version": 99}', None, "format version 99"),
        ('{"format": "evospike run", "version": 1}', None, "lacks 'settings'"),
        ('{"another": "program"}', None, "not an evospike run"),
        ("[1, 2", None, "is damaged"),
        ("", 2**32, "oversized"),
    ],
)
def test_a_bad_description_is_refused_and_kept(tmp_path, text, size, message):
    (path := tmp_path / "run.json").write_text(text)
    os.truncate(path, size or len(text))  # A hole takes no room.
    with pytest.raises(ValueError, match=message):
        es.load(tmp_path)
    with pytest.raises(ValueError, match=message):
        evolve(folder=tmp_path)
    assert os.listdir(tmp_path) == ["run.json"]


def test_loading_what_is_no_run(folder):
    with pytest.raises(FileNotFoundError, match="holds no run"):
        es.load(folder / "nowhere")
    with pytest.raises(NotADirectoryError, match="is a file"):
        es.load(folder / "best.genome")


@pytest.mark.parametrize("room", [500, 2000], ids=["in the history", "in the checkpoint"])
def test_a_full_disk_costs_a_warning_and_keeps_the_checkpoint_before(tmp_path, room):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    unbroken = outcome(evolve())

    def fill_the_disk(run):
        if run.generations == 4:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))

    with pytest.warns(RuntimeWarning, match="falls back to generation 4") as caught:  # noqa: PT031
        try:
            run = evolve(folder=tmp_path, save_every=1, callbacks=fill_the_disk)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(caught) == 2  # At the first failure, and at the end.
    assert outcome(run) == unbroken
    assert es.load(tmp_path).generations == 4
    assert not list(tmp_path.glob(files.DRAFTS))
    assert outcome(evolve(folder=tmp_path, resume=True)) == unbroken


def test_saving_catches_up_when_the_disk_has_room_again(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill_for_a_while(run, fsync=os.fsync):
        monkeypatch.setattr(os, "fsync", full if 2 <= run.generations < 7 else fsync)

    with pytest.warns(RuntimeWarning, match="No space left.*the run goes on"):
        run = evolve(folder=tmp_path, save_every=1, callbacks=fill_for_a_while)
    assert outcome(es.load(tmp_path)) == outcome(run)


def test_state_comes_back_with_its_types(tmp_path):
    genome = NETWORK.population(1, 0)[0]
    genome.fitness.values = (-np.inf,)
    matrix = np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3))
    state = {
        "plain": [None, True, 2**70, -0.0, 0.1, float("nan"), "é", (), {(1, 2): {"tuple": 3}}],
        "numpy": (np.float32(0.1), np.bool_(True), np.array(3), matrix, matrix.T, np.zeros((0, 0))),
        "others": [genome, NETWORK, torch.arange(3.0), np.array(["a", "bc"])],
        "collections": [
            {1, 2},
            frozenset("a"),
            deque([1], 3),
            Counter("aab"),
            OrderedDict(a=b"\0"),
        ],
        "rows": [[np.float32(n) for n in range(20)], list(np.eye(16)), defaultdict(list, a=[1])],
        "tables": [table := pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}, [5, 7]), table["a"]],
    }
    encoder = Encoder()
    files.write(tmp_path / "f", "test", {"state": encoder.encode(state)}, encoder.arrays)
    header, arrays = files.read(tmp_path / "f", "test")
    decoded = Decoder(arrays, encoder.networks).decode(header["state"])
    assert repr(decoded) == repr(state)
    assert decoded["others"][0] == genome
    assert decoded["numpy"][3].flags.f_contiguous


def test_a_state_field_that_is_newer_than_the_file_takes_its_default(tmp_path):
    def drop_best_team(header):
        part = header["parts"]["schedule"]
        part["dict"] = [pair for pair in part["dict"] if not pair[0].startswith("best_")]

    evolve(generations=2, folder=tmp_path)  # Before the first validation, they are at the default.
    rewrite(checkpoints(tmp_path)[-1], drop_best_team)
    assert outcome(evolve(folder=tmp_path, resume=True)) == outcome(evolve())


def test_a_used_brain_can_be_pickled_copied_and_saved_for_a_new_process(tmp_path):
    brain = es.Network(4, 6, 2, readout="spikes").population(1, 0)[0].brain()
    x = torch.linspace(-3, 3, 240).reshape(20, 3, 4)
    spikes = brain(x)
    assert 0 < spikes.mean() < 1
    torch.save((pickle.loads(pickle.dumps(brain)), copy.deepcopy(brain), x), tmp_path / "brains")
    es.Genome.from_brain(brain).save(tmp_path / "genome")
    script = """import torch, evospike as es
*brains, x = torch.load("brains", weights_only=False)
print([brain(x).tolist() for brain in [*brains, es.Genome.load("genome").brain()]])"""
    assert json.loads(python("-c", script, cwd=tmp_path)) == [spikes.tolist()] * 3
