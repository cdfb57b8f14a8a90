"""The package's error and warnings, and checks whose errors name the remedy."""

import difflib
import inspect
import math
import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from types import FrameType


class NotApplicable(ValueError):
    """A method cannot answer for this study. The message says why, and what to do instead."""


class McfWarning(UserWarning):
    """Base class of the package's warnings."""


class UnseenLevelWarning(McfWarning):
    """New rows have levels that training did not; they count as missing."""


class SupportWarning(McfWarning):
    """An estimate leaves out a notable share of rows for lack of common support."""


class SearchWarning(McfWarning):
    """A policy search will take long."""


def warn(message: str, category: type[McfWarning]) -> None:
    """Warn, pointing at the caller's line however deep in the package we are."""
    frame = inspect.currentframe()
    level = 1
    while frame and _package_of(frame) in ("mcf", "functools"):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def _package_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "").partition(".")[0]


def suggestion(wrong: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest choice, or lists the first few."""
    by_text = {str(choice).casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(wrong).casefold(), by_text, n=1)
    if nearest:
        return f"Did you mean {by_text[nearest[0]]!r}?"
    return f"Choose from {listing(by_text.values())}."


def listing(values: Iterable[object], most: int = 12) -> str:
    """The first few values, as Python would show them."""
    shown = [repr(value) for value in values]
    if len(shown) > most:
        shown = [*shown[:most], "..."]
    return ", ".join(shown)


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    require_among(value, list(choices), "known", f"{name}=")


def require_among(value: object, choices: Sequence, what: str, prefix: str = "") -> None:
    if value not in choices:
        raise ValueError(f"{prefix}{value!r} is not {what}. {suggestion(value, choices)}")


def check_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_share(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {value!r}.")


def check_amount(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a number of 0 or more, not {value!r}.")
