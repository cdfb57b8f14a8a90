"""How results that are tables show themselves, as text and in notebooks."""

import html
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd

SIGNIFICANT_DIGITS = 4
SMALLEST_PLAIN = 1e-4  # Numbers from this size up to the next are written without an exponent.
LARGEST_PLAIN = 1e12
SMALLEST_P_VALUE = 0.001  # Smaller p-values are shown only as below this.
MAX_TEXT_ROWS = 80  # A longer table shows only its head and tail as text.


def number(value: float) -> str:
    """Write a number with about four significant digits, such as 0.01235, 12.35 or 123,457."""
    is_everyday_size = SMALLEST_PLAIN <= abs(value) < LARGEST_PLAIN  # NaN is not.
    if not is_everyday_size:
        return f"{value:.3g}"
    exponent = int(np.floor(np.log10(abs(value))))
    decimals = max(0, SIGNIFICANT_DIGITS - 1 - exponent)
    return f"{value:,.{decimals}f}"


def p_text(p_value: float) -> str:
    """Write a p-value with three decimals."""
    if p_value < SMALLEST_P_VALUE:
        return f"<{SMALLEST_P_VALUE}"
    return f"{p_value:.3f}"


def as_text(frame: pd.DataFrame) -> str:
    """Return the frame as plain text, without its index."""
    return frame.to_string(max_rows=MAX_TEXT_ROWS, **_display_options(frame))


def as_html(frame: pd.DataFrame) -> str:
    """Return the frame as an HTML table, without its index. Everything in it is escaped."""
    return frame.to_html(border=0, **_display_options(frame))


def _display_options(frame: pd.DataFrame) -> dict[str, Any]:
    return {
        "index": False,
        "float_format": number,
        "formatters": {"p_value": p_text} if "p_value" in frame else None,
        "na_rep": "-",
    }


class Table(ABC):
    """A result with a title, a tidy frame and perhaps a closing remark."""

    title: str

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Return the result as a tidy frame."""

    @property
    def conclusion(self) -> str:
        """The remark that is shown below the table, if any."""
        return ""

    def __repr__(self) -> str:
        parts = [self.title, as_text(self.to_frame()), self.conclusion]
        return "\n".join(part for part in parts if part)

    def _repr_html_(self) -> str:
        title = html.escape(self.title)
        table = as_html(self.to_frame())
        conclusion = html.escape(self.conclusion)
        return f"<p><strong>{title}</strong></p>{table}<p>{conclusion}</p>"
