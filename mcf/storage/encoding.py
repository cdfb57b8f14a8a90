"""A model's parts as JSON, with their arrays beside it."""

from typing import Any

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.data.frames import StoredFrame
from mcf.data.scalars import PARSERS, parsed, written
from mcf.state import KINDS, Saved, State
from mcf.storage.annotations import check_fields
from mcf.storage.archive import Archive


class Encoder:
    """Turns values into JSON, and collects the arrays that it refers to by name."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._names: dict[int, str] = {}  # by id, so that an array which parts share is stored once

    def encode(self, value: Any) -> Any:
        match value:
            case np.number() | np.bool_() | np.str_() if value.dtype.kind != "m":
                return self.encode(written(value))
            case None | str() | int() | float():
                return value
            case np.ndarray():
                name = self._names.setdefault(id(value), f"a{len(self.arrays)}")
                self.arrays[name] = value
                return {"array": name}
            case list():
                return [self.encode(item) for item in value]
            case tuple():
                return {"tuple": self.encode(list(value))}
            case dict():
                return {"map": self._entries(value)}
            case pd.DataFrame():
                return self.encode(StoredFrame.of(value))
            case Saved():
                return self._part(value.for_saving())
        if type(value).__name__ in PARSERS:
            return {"scalar": written(value)}
        raise ValueError(
            f"A saved model cannot hold {value!r}, which has no state(). Use text or numbers as "
            "labels."
        )

    def _part(self, part: Saved) -> dict[str, Any]:
        if not part.kind:
            raise ValueError(f"{type(part).__name__} names no kind, so it cannot be saved.")
        return {"kind": part.kind, "state": self._entries(part.state())}

    def _entries(self, entries: dict[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value) for name, value in entries.items()}


def decode(value: Any, arrays: Archive) -> Any:
    """The value that was encoded."""
    match value:
        case list():
            return [decode(item, arrays) for item in value]
        case {"array": name}:
            return arrays[name]
        case {"tuple": items}:
            return tuple(decode(items, arrays))
        case {"scalar": scalar}:
            return parsed(scalar)
        case {"map": entries}:
            return {name: decode(entry, arrays) for name, entry in entries.items()}
        case {"kind": kind, "state": entries}:
            return build(kind, decode({"map": entries}, arrays))
        case dict():
            raise KeyError(value)
    return value


def build(kind: str, state: State) -> Any:
    """The part of this kind that has this state."""
    part = KINDS[kind].from_state(state)
    check_fields(part)
    return part.restored() if isinstance(part, StoredFrame) else part
