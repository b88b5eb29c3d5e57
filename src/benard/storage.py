"""Files that are replaced in one step, and versioned archives of arrays with a JSON header."""

import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from benard.errors import InputError

FORMAT = 1


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once the block has written it without error."""
    scratch = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Check the folder and its free space."
        ) from error
    finally:
        if scratch.exists():
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, "utf-8")


class Lazy(Mapping[str, np.ndarray]):
    """Arrays that are read or made only when they are asked for, and are not kept."""

    def __init__(self, makers: Mapping[str, Callable[[], np.ndarray]]) -> None:
        self.makers = makers

    def __getitem__(self, name: str) -> np.ndarray:
        return self.makers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self.makers)

    def __len__(self) -> int:
        return len(self.makers)


def write_archive(path: Path, header: Mapping[str, Any], *groups: Mapping[str, Any]) -> None:
    """NumPy's .npz, written one array at a time. The same contents give the same bytes."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for arrays in ({"header": json.dumps({"format": FORMAT, **header})}, *groups):
            for name, array in arrays.items():
                entry, array = zipfile.ZipInfo(f"{name}.npy"), np.asarray(array)
                entry.compress_type = zipfile.ZIP_DEFLATED if array.nbytes < 2**16 else zipfile.ZIP_STORED
                with archive.open(entry, "w", force_zip64=array.nbytes > 2**30) as file:
                    np.lib.format.write_array(file, array, allow_pickle=False)


@contextmanager
def _reading(path: object) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Give the folder that `benard fit` wrote.") from error
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged, or was not written by benard: {error}") from error


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    header, arrays = open_archive(path)
    return header, dict(arrays)


def open_archive(path: Path | BinaryIO) -> tuple[dict[str, Any], Lazy]:
    """The file stays open while its arrays are within reach, so replacing it does not change them."""

    def member(name: str) -> np.ndarray:
        with _reading(path), archive.open(name) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    with _reading(path):
        archive = zipfile.ZipFile(path)
        header = json.loads(str(member("header.npy")))
        version = header["format"]
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, and this benard reads up to {FORMAT}. Upgrade benard.")
    names = [name for name in archive.namelist() if name != "header.npy"]
    return header, Lazy({name.removesuffix(".npy"): partial(member, name) for name in names})


def group(arrays: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    """The arrays that are stored as "name:key", by key."""
    return {key.removeprefix(f"{name}:"): arrays[key] for key in arrays if key.startswith(f"{name}:")}
