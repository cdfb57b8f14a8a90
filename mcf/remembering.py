"""A cached property for objects that tasks use."""

import functools
from typing import TYPE_CHECKING, Any


class _WithoutLock(functools.cached_property):
    """Before Python 3.12, all instances of a class share one lock for each cached property.

    A task that holds it may give up its core at a `checkpoint`. The tasks that then take all cores
    wait for that lock, and none ever ends. Without it, a value is at worst computed twice.
    """

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        return instance.__dict__.setdefault(self.attrname, self.func(instance))


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:
    cached_property = _WithoutLock
