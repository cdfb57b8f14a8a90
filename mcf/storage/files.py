"""Writing and reading the file. Loading runs no code from it."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from mcf.estimator import Study
from mcf.replacing import replacing
from mcf.storage.encoding import Encoder, decode
from mcf.storage.format_1 import migrate

FORMAT = "modified-causal-forest"
VERSION = 2
READERS = {1: migrate, 2: decode}
DAMAGE = (
    zipfile.BadZipFile,
    AttributeError,
    EOFError,
    IndexError,
    KeyError,
    NotImplementedError,
    OSError,
    TypeError,
    ValueError,
)


def save(study: Study, path: str | os.PathLike[str]) -> None:
    encoder = Encoder()
    content = {"format": FORMAT, "version": VERSION, "study": encoder.encode(study)}
    arrays: dict[str, Any] = dict(encoder.arrays)
    arrays["content"] = np.frombuffer(json.dumps(content).encode(), np.uint8)
    with replacing(path) as file:
        np.savez(file, **arrays)


def load(path: str | os.PathLike[str]) -> Study:
    with Path(path).expanduser().open("rb") as file:
        try:
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
            content = json.loads(arrays["content"].tobytes())
            if content["format"] != FORMAT:
                raise KeyError(content["format"])
            version = content["version"]
            if version <= VERSION:
                return READERS[version](content["study"], arrays)
        except DAMAGE as error:
            raise ValueError(f"{path} is not a model saved by mcf, or is damaged.") from error
    raise ValueError(
        f"{path} has format version {version}, but this release reads up to {VERSION}. "
        "Upgrade modified-causal-forest."
    )
