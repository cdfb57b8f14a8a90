"""What a part of a model must offer to be saved. docs/format.md lists every kind of part."""

from typing import Any, ClassVar, Self

State = dict[str, Any]
KINDS: dict[str, type["Saved"]] = {}  # loading builds nothing but these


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

    def for_saving(self) -> "Saved":
        """The part that a file holds in its place, if that is not the part itself."""
        return self

    @classmethod
    def from_state(cls, state: State) -> Self:
        """The part that wrote this state."""
        return cls(**state)
