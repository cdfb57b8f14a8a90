"""Saved models: one zip file of NumPy arrays and JSON. Loading runs no code from the file.

The JSON mirrors the dataclasses in `CLASSES`, field by field. To change any of their fields, raise
`VERSION`, and have `load` upgrade the JSON of earlier versions.
"""

import json
import os
import uuid
import zipfile
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np
import pandas as pd

from mcf.centering import PropensityModel
from mcf.centering.outcome import OutcomeModel
from mcf.centering.own_learners import OwnLearner
from mcf.data.frames import StoredFrame
from mcf.data.sample import Frames
from mcf.estimator import Study

FORMAT, VERSION = "modified-causal-forest", 1
DAMAGE = zipfile.BadZipFile, EOFError, OSError, KeyError, TypeError, ValueError, NotImplementedError


def _classes() -> dict[str, type]:
    """The dataclasses that a study can hold, by name. Loading builds nothing else."""
    found: dict[str, type] = {}
    waiting: list[Any] = [Study, StoredFrame, OutcomeModel, PropensityModel]
    while waiting:
        waiting += get_args(kind := waiting.pop())
        if is_dataclass(kind) and isinstance(kind, type) and kind.__name__ not in found:
            found[kind.__name__] = kind
            waiting += get_type_hints(kind).values()
    return found


CLASSES = _classes()


def save(study: Study, path: str | os.PathLike[str]) -> None:
    arrays: dict[str, Any] = {}
    content = {"format": FORMAT, "version": VERSION, "study": _encode(study, arrays)}
    arrays["content"] = np.frombuffer(json.dumps(content).encode(), np.uint8)

    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)  # it may be restricted for a reason
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Study:
    with Path(path).expanduser().open("rb") as file:
        try:
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
            content = json.loads(arrays["content"].tobytes())
            if content["format"] != FORMAT:
                raise KeyError(content["format"])
            if content["version"] <= VERSION:
                return _decode(content["study"], arrays)
        except DAMAGE as error:
            raise ValueError(f"{path} is not a model saved by mcf, or is damaged.") from error
    raise ValueError(
        f"{path} has format version {content['version']}, but this release reads up to {VERSION}. "
        "Upgrade modified-causal-forest."
    )


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, OwnLearner | Frames):
        return None
    if isinstance(value, pd.DataFrame):
        value = StoredFrame.of(value)
    if isinstance(value, np.ndarray):
        arrays[name := f"a{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if type(value) in CLASSES.values():
        encoded = {f.name: _encode(getattr(value, f.name), arrays) for f in fields(value)}
        return {"class": type(value).__name__, "fields": encoded}
    if hasattr(value, "fit"):
        return {"learner": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"A saved model cannot hold {value!r}. Use text or numbers as labels.")


def _decode(value: Any, arrays: Any) -> Any:
    match value:
        case list():
            return [_decode(item, arrays) for item in value]
        case {"array": name}:
            return arrays[name]
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"learner": description}:
            return UnsavedLearner(description)
        case {"class": kind, "fields": encoded}:
            built = CLASSES[kind](**{name: _decode(v, arrays) for name, v in encoded.items()})
            return built.restored() if isinstance(built, StoredFrame) else built
        case dict():
            raise KeyError(value)
    return value


@dataclass(frozen=True, repr=False)
class UnsavedLearner:
    """Stands where the caller's learner was, so that retraining cannot quietly use another."""

    description: str

    def __repr__(self) -> str:
        return self.description

    def get_params(self, *_: Any, **__: Any) -> Any:
        raise ValueError(f"The saved file does not hold {self}. Pass it again with set_params.")

    fit = predict = predict_proba = get_params
