"""The one file format: a zip of plain NumPy arrays and a JSON header, without pickles."""

import json
import math
import os
import secrets
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from evospike.checks import Array, require_memory

FORMAT_VERSION = 1
_HEADER = "header.json"

PathLike = str | os.PathLike[str]


def write(
    path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Replaces `path` atomically: a crash leaves the old file or the new, never a part."""
    path = Path(path).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {path.parent} does not exist")
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    stamp = {"format": f"evospike {kind}", "version": FORMAT_VERSION}
    try:
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w") as zipped:
                zipped.writestr(_HEADER, json.dumps({**stamp, **header}))
                for name, array in arrays.items():
                    with zipped.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read(path: PathLike, kind: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays. A damaged, foreign or newer file raises `ValueError`."""
    path = Path(path).expanduser()
    try:
        with zipfile.ZipFile(path) as zipped:
            members = zipped.infolist()
            require_memory(
                sum(m.file_size for m in members), f"reading {path}", "it may be damaged"
            )
            header = json.loads(zipped.read(_HEADER))
            if header["format"] != f"evospike {kind}":
                raise ValueError(f"its format is {header['format']!r}")
            if header["version"] <= FORMAT_VERSION:
                arrays = (member for member in members if member.filename != _HEADER)
                return header, {m.filename.removesuffix(".npy"): _array(zipped, m) for m in arrays}
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is damaged, or is not an evospike {kind} file: {error}"
        ) from error
    raise ValueError(
        f"{path} has format version {header['version']}, but this evospike reads up to "
        f"{FORMAT_VERSION}; upgrade evospike"
    )


def _array(zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with zipped.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
            raise ValueError(f"{member.filename} does not hold the {shape} values that it declares")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
