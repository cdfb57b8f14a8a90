"""Python's and scikit-learn's conventions for classes that take keywords."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Any, ClassVar, Self

from mcf.config import Keywords


class Configurable:
    """Takes its keywords, their types and their defaults from one dataclass."""

    _settings_class: ClassVar[type[Keywords]]

    def __init_subclass__(cls) -> None:
        """Make `help` and notebooks show the keywords, not `**keywords`."""
        cls.__signature__ = inspect.signature(cls._settings_class)  # type: ignore[attr-defined]

    def __init__(self, **keywords: Any) -> None:
        self._settings: Any = self._settings_class.parse(keywords)
        self._keywords = keywords

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return every keyword with its value."""
        defaults = {field.name: field.default for field in fields(self._settings_class)}
        return defaults | self._keywords

    def set_params(self, **keywords: Any) -> Self:
        """Change keywords. They apply from the next training; earlier results stay as they are."""
        Configurable.__init__(self, **(self._keywords | keywords))
        return self

    def changed_keywords(self) -> dict[str, Any]:
        """Return the keywords that differ from their defaults."""
        return self._settings.changed()

    def __repr__(self) -> str:
        changed = self.changed_keywords()
        shown = ", ".join(f"{name}={value!r}" for name, value in changed.items())
        return f"{type(self).__name__}({shown})"


def spells_out[Class: type](keywords: type) -> Callable[[Class], Class]:
    """Decorate a class so that `help` and notebooks show what its methods' `**which` takes.

    The annotations of `keywords` give the names.
    """
    spelt_out = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for name in keywords.__annotations__
    ]

    def decorate(cls: Class) -> Class:
        for _, method in inspect.getmembers(cls, inspect.isfunction):
            signature = inspect.signature(method)
            if "which" in signature.parameters:
                own = [each for each in signature.parameters.values() if each.name != "which"]
                method.__signature__ = signature.replace(  # type: ignore[attr-defined]
                    parameters=own + spelt_out
                )
        return cls

    return decorate
