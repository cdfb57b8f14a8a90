"""Python's and scikit-learn's conventions for classes that take keywords."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Any, ClassVar, Self, TypeVar

from mcf.config import Keywords

Class = TypeVar("Class", bound=type)


class Configurable:
    """Takes its keywords, their types and their defaults from one dataclass."""

    _settings_class: ClassVar[type[Keywords]]

    def __init_subclass__(cls) -> None:
        cls.__signature__ = inspect.signature(cls._settings_class)  # type: ignore[attr-defined]

    def __init__(self, **keywords: Any) -> None:
        self._settings: Any = self._settings_class.parse(keywords)
        self._keywords = keywords

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Every keyword with its value."""
        defaults = {field.name: field.default for field in fields(self._settings_class)}
        return defaults | self._keywords

    def set_params(self, **keywords: Any) -> Self:
        """Change keywords. They apply from the next training; earlier results stay as they are."""
        Configurable.__init__(self, **(self._keywords | keywords))
        return self

    def changed_keywords(self) -> dict[str, Any]:
        """The keywords that differ from their defaults."""
        return self._settings.changed()

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in self.changed_keywords().items())
        return f"{type(self).__name__}({shown})"


def spells_out(keywords: type) -> Callable[[Class], Class]:
    """In `help` and in notebooks, a class's methods then show what their `**which` takes."""
    names = keywords.__annotations__
    added = [inspect.Parameter(x, inspect.Parameter.KEYWORD_ONLY, default=None) for x in names]

    def decorate(cls: Class) -> Class:
        for method in filter(inspect.isfunction, vars(cls).values()):
            *own, last = (signature := inspect.signature(method)).parameters.values()
            if last.name == "which":
                vars(method)["__signature__"] = signature.replace(parameters=own + added)
        return cls

    return decorate
