"""What a part of a model must offer to be saved. docs/format.md lists every kind of part."""

from typing import Any, ClassVar, Self

from mcf.checking import Expected
from mcf.disclosure import Pooling

State = dict[str, Any]
KINDS: dict[str, type[Saved]] = {}  # loading builds nothing but these


class Saved:
    """A part of a saved model, as in `class Grid(Saved, kind="grid")`.

    A file holds the part's kind and the entries of its `state()`, never the names of its class or
    its fields. Those can change freely, as long as `state` and `from_state` keep to the entries.
    """

    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str = "") -> None:
        cls.kind = kind  # never inherited, or a subclass would come back as its parent
        if kind:
            KINDS[kind] = cls

    def state(self) -> State:
        """The entries to save: arrays, plain values, other parts, and lists or dicts of those."""
        raise NotImplementedError(f"{type(self).__name__} has no state(), so it cannot be saved.")

    def check(self, expected: Expected) -> None:
        """Refuse any shape or index that training could not have made, and check the parts within.

        Loading has already compared the fields with their annotations. `mcf.checking` has the rest.
        """
        raise NotImplementedError(f"{type(self).__name__} has no check(), so it cannot be loaded.")

    def pooled(self, pooling: Pooling) -> Self:
        """The part for a file without data: it reads pooled codes, and rests on no few rows.

        A table over a feature's codes goes through `pooling.recodings[feature].table`, and a split
        through `threshold`. A part that holds neither, nor any sum of a few rows, returns itself.
        """
        raise NotImplementedError(
            f"{type(self).__name__} has no pooled(), so it cannot be saved without data."
        )

    def for_saving(self) -> Saved:
        """The part that a file holds in its place, if that is not the part itself."""
        return self

    @classmethod
    def from_state(cls, state: State) -> Self:
        """The part that wrote this state."""
        return cls(**state)
