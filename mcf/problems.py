"""The package's warnings, and help in wording its errors."""

import difflib
import inspect
import warnings
from collections.abc import Iterable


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
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("mcf", "functools"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def suggestion(wrong: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest choice, or lists the first few."""
    by_text = {str(choice).casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(wrong).casefold(), by_text, n=1)
    if nearest:
        return f"Did you mean {by_text[nearest[0]]!r}?"
    return f"Choose from {listing(by_text.values())}."


def listing(values: Iterable[object], most: int = 12) -> str:
    shown = [repr(value) for value in values]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    choices = list(choices)
    if value not in choices:
        raise ValueError(f"{name}={value!r} is not known. {suggestion(value, choices)}")
