"""Single values of types that JSON lacks, written as [name of the type, arguments...]."""

import datetime
import sys
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from mcf.checking import expect


def _decimal(text: str) -> Decimal:
    """Read a decimal, unless turning it into a whole number would take for ever."""
    value = Decimal(text)
    expect(value.adjusted() <= sys.float_info.max_10_exp, "a decimal that a float can hold")
    return value


PARSERS: dict[str, Callable[..., Any]] = {
    "bytes": bytes.fromhex,
    "complex": complex,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "datetime64": np.datetime64,
    "Decimal": _decimal,
    "Fraction": lambda numerator, denominator: Fraction(numerator, denominator),
    "Interval": lambda left, right, closed: pd.Interval(parsed(left), parsed(right), closed),
    "Period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    "time": datetime.time.fromisoformat,
    "timedelta": lambda text: pd.Timedelta(text).to_pytimedelta(),
    "Timedelta": pd.Timedelta,
    "Timestamp": pd.Timestamp,
    "UUID": UUID,
}


def written(value: Any) -> Any:
    """Return a value in a form that can be saved.

    One of an unknown type becomes what training read it as: a number if it is one, or its text.
    """
    match value:
        case tuple():
            return tuple(map(written, value))
        case np.datetime64():
            return ["datetime64", str(value)]
        case np.timedelta64():
            return written(pd.Timedelta(value))
        case bytes():
            return ["bytes", value.hex()]
        case np.generic() if not isinstance(value, np.longdouble):
            return written(value.item())
        case None | int() | float():
            return value
        case Fraction():
            return ["Fraction", value.numerator, value.denominator]
        case pd.Interval():
            return ["Interval", written(value.left), written(value.right), value.closed]
        case pd.Period():
            return ["Period", value.ordinal, value.freqstr]
    if type(value).__name__ in PARSERS:
        return [type(value).__name__, str(value)]
    return float(value) if hasattr(value, "__float__") else str(value)


def parsed(value: Any) -> Any:
    """Undo `written`."""
    match value:
        case tuple():
            return tuple(map(parsed, value))
        case [type_name, *arguments]:
            return PARSERS[type_name](*arguments)
        case None | str() | int() | float():
            return value
    raise TypeError(f"A {type(value).__name__} is not a single value.")
