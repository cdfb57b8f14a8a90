"""Checks a loaded part's fields against the types that its class declares."""

import dataclasses
import functools
import sys
from collections.abc import Hashable
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from mcf.checking import Damage
from mcf.state import Saved


def check_fields(part: Saved) -> None:
    """Refuse a part that holds, say, a number where its class has a list of trees."""
    part_class: type = type(part)
    for name, annotation in _annotations(part_class).items():
        if not _is_of_type(getattr(part, name), annotation):
            raise Damage(f"Expected {annotation} as the {name} of a {part.kind}.")


@functools.cache
def _annotations(part_class: Any) -> dict[str, Any]:
    if not dataclasses.is_dataclass(part_class):
        return {}
    hints = get_type_hints(part_class)
    return {field.name: hints[field.name] for field in dataclasses.fields(part_class)}


def _is_of_type(value: Any, annotation: Any) -> bool:
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin in (Union, UnionType):
        return any(_is_of_type(value, option) for option in arguments)
    if origin is dict:
        return isinstance(value, dict) and _are_of_type(value.values(), arguments[1])
    if origin is list or arguments[1:] == (...,):
        return isinstance(value, origin or tuple) and _are_of_type(value, arguments[0])
    if annotation is Hashable:
        return _is_name(value)
    if annotation is float:  # JSON's whole numbers have no limit, and NaN fails the comparison
        return type(value) in (int, float) and (
            abs(value) <= sys.float_info.max or abs(value) == float("inf")
        )
    if annotation is int:
        return type(value) is int and abs(value) <= sys.maxsize
    declared = origin or annotation
    return declared is Any or not isinstance(declared, type) or isinstance(value, declared)


def _are_of_type(values: Any, annotation: Any) -> bool:
    return annotation is Any or all(_is_of_type(value, annotation) for value in values)


def _is_name(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_name, value))
    return isinstance(value, Hashable) and not isinstance(value, Saved)
