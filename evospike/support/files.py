"""Atomic, versioned files without pickles: JSON, or a zip of JSON and plain NumPy arrays."""

import json
import math
import os
import secrets
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from evospike.support.checks import Array, require_memory

FORMAT_VERSION = 2
DRAFTS = ".*.draft"  # What a process that is killed while it writes may leave behind.
_HEADER = "header.json"
_LARGEST_JSON = 2**26  # Bytes.

PathLike = str | os.PathLike[str]


class NewerFormatError(ValueError):
    """A later evospike wrote the file."""


def write(
    path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Replaces `path` atomically: a crash leaves the old file or the new, never a part."""
    with _replacing(path) as file, zipfile.ZipFile(file, "w") as zipped:
        zipped.writestr(zipfile.ZipInfo(_HEADER), _stamped(kind, header))
        for name, array in arrays.items():
            with zipped.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def write_json(path: PathLike, kind: str, header: Mapping[str, Any]) -> None:
    """`write` for a header alone, as text that people can read."""
    write_bytes(path, _stamped(kind, header, indent=1))


def write_bytes(path: PathLike, content: bytes) -> None:
    """Replaces `path` atomically."""
    with _replacing(path) as file:
        file.write(content)


def read(path: PathLike, kind: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays. A damaged, foreign or newer file raises `ValueError`."""
    with Path(path).expanduser().open("rb") as file, blamed(path, kind):
        zipped = zipfile.ZipFile(file)
        size = sum(member.file_size for member in zipped.infolist())
        if size > max(os.fstat(file.fileno()).st_size, _LARGEST_JSON):  # Nothing is compressed.
            raise ValueError(f"it is oversized: it claims to unpack to {size:,} bytes")
        require_memory(size, f"reading {path}", "read it on a larger machine")
        header = _header(zipped.read(_HEADER), path, kind)
        members = [member for member in zipped.infolist() if member.filename != _HEADER]
        return header, {m.filename.removesuffix(".npy"): _array(zipped, m) for m in members}


def read_json(path: PathLike, kind: str) -> dict[str, Any]:
    """What `write_json` wrote, with the errors of `read`."""
    with Path(path).expanduser().open("rb") as file, blamed(path, kind):
        if os.fstat(file.fileno()).st_size > _LARGEST_JSON:
            raise ValueError(f"it is oversized: it has more than {_LARGEST_JSON:,} bytes")
        return _header(file.read(), path, kind)


@contextmanager
def blamed(path: PathLike, kind: str) -> Iterator[None]:
    """Puts any failure to make sense of a file's contents down to the file."""
    try:
        yield
    except (NewerFormatError, MemoryError):
        raise
    except Exception as error:  # Parsers fail on bad bytes in too many ways to list.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"{path} is damaged, or is not an evospike {kind} file: {cause}"
        ) from error


@contextmanager
def _replacing(path: PathLike) -> Iterator[BinaryIO]:
    path = Path(path).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {path.parent} does not exist")
    draft = path.with_name(DRAFTS.replace("*", secrets.token_hex(8)))
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _stamped(kind: str, header: Mapping[str, Any], indent: int | None = None) -> bytes:
    stamp = {"format": f"evospike {kind}", "version": FORMAT_VERSION}
    return json.dumps({**stamp, **header} | stamp, indent=indent).encode()


def _header(text: bytes, path: PathLike, kind: str) -> dict[str, Any]:
    header = json.loads(text)
    if header["format"] != f"evospike {kind}":
        raise ValueError(f"its format is {header['format']!r}")
    if header["version"] > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format version {header['version']}, but this evospike reads up to "
            f"{FORMAT_VERSION}; upgrade evospike"
        )
    return header


def _array(zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with zipped.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
            raise ValueError(f"{member.filename} does not hold the {shape} values that it declares")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
