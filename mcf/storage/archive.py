"""The arrays and the JSON in a file, read with no trust in the sizes that it declares."""

import json
import math
import os
import zipfile
from typing import Any, BinaryIO

import numpy as np

from mcf.checking import expect
from mcf.data import Array

PLAIN_KINDS = "biufcmMSU"  # of NumPy's types: numbers, times and text, but no objects or records
DEEPEST_JSON = 100  # a model's is about 30 deep

# A file may unpack to so many times its size, plus a fixed allowance. An array counts each time
# that it is referred to. Ours grow about threefold, but far more with features of many levels.
GROWTH = 200
ALLOWANCE = 50_000_000  # bytes
COMPRESSION = 4  # NumPy's own level takes twice as long, for much the same size


def write_archive(file: BinaryIO, arrays: dict[str, Array]) -> None:
    """Write the arrays as `numpy.savez_compressed` does."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=COMPRESSION) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)


class Archive:
    """Gives a file's arrays by name."""

    def __init__(self, file: BinaryIO) -> None:
        self._bytes_left = GROWTH * file.seek(0, os.SEEK_END) + ALLOWANCE
        self._zip = zipfile.ZipFile(file)
        self._arrays: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        member = self._zip.getinfo(f"{name}.npy")
        self._bytes_left -= member.file_size
        expect(self._bytes_left >= 0, "arrays in proportion to the file's size")
        if name not in self._arrays:
            self._arrays[name] = self._read(member)
        return self._arrays[name]

    def content(self) -> Any:
        """Return the file's JSON."""
        content = json.loads(self["content"].tobytes())
        level = [content]
        for _ in range(DEEPEST_JSON):
            level = [inner for value in level for inner in _containers_in(value)]
        expect(not level, "less deeply nested parts")
        return content

    def _read(self, member: zipfile.ZipInfo) -> Array:
        """Read an array, once its header is known to ask for just the bytes that follow it."""
        methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # others unpack without a limit
        expect(member.compress_type in methods, "a plain zip file")
        with self._zip.open(member) as stream:
            expect(np.lib.format.read_magic(stream) == (1, 0), "an array with a short header")
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
            expect(dtype.kind in PLAIN_KINDS and dtype.itemsize > 0, "an array of plain values")
            declared = math.prod(shape) * dtype.itemsize
            expect(declared == member.file_size - stream.tell(), "an array of its declared size")
            # An array without entries could declare any length for its other axes.
            expect(declared or sum(shape) <= np.iinfo(np.uint16).max, "a modest empty array")
            stream.seek(0)
            return np.lib.format.read_array(stream, allow_pickle=False)


def _containers_in(value: Any) -> list[Any]:
    items = value.values() if isinstance(value, dict) else value
    return [item for item in items if isinstance(item, dict | list)]
