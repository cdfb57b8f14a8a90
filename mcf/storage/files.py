"""Writing and reading the file. Loading runs no code from it, and checks all that it holds."""

import json
import os
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mcf.checking import expect
from mcf.estimator import Study
from mcf.panel import PanelStudy
from mcf.replacing import replacing
from mcf.storage.archive import Archive, write_archive
from mcf.storage.encoding import Encoder, decode
from mcf.storage.format_1 import migrate

FORMAT = "modified-causal-forest"
VERSION = 2
READERS = {1: migrate, 2: decode}


class NewerFormat(ValueError):
    """A later release wrote the file."""


def save(study: Study | PanelStudy, path: str | os.PathLike[str]) -> None:
    """Write a draft, and let it take the place of `path` once it has been read back."""
    encoder = Encoder()
    content = {"format": FORMAT, "version": VERSION, "study": encoder.encode(study)}
    arrays = dict(encoder.arrays)
    arrays["content"] = np.frombuffer(json.dumps(content).encode(), np.uint8)
    with replacing(path) as file:
        write_archive(file, arrays)
        file.flush()
        _read(file, complaint=f"The model would not load again, so {path} was not written.")


def load(path: str | os.PathLike[str]) -> Study | PanelStudy:
    with Path(path).expanduser().open("rb") as file:
        return _read(file, complaint=f"{path} is not a model saved by mcf, or is damaged.")


def _read(file: BinaryIO, complaint: str) -> Study | PanelStudy:
    """Return the checked study in a file, or raise a ValueError whose cause says what is wrong."""
    try:
        archive = Archive(file)
        content = archive.content()
        expect(content["format"] == FORMAT, f"the format {FORMAT!r}")
        version = content["version"]
        if version > VERSION:
            raise NewerFormat(
                f"{file.name} has format version {version}, but this release reads up to "
                f"{VERSION}. Upgrade modified-causal-forest."
            )
        study = READERS[version](content["study"], archive)
        expect(isinstance(study, Study | PanelStudy), "a study")
        study.check_parts()
    except NewerFormat, MemoryError:  # a sound file may be too large for this machine
        raise
    except Exception as error:  # zipfile, zlib, json, NumPy and pandas each have their own kinds
        raise ValueError(complaint) from error
    return study
