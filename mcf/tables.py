"""How results that are tables show themselves, as text and in notebooks."""

import html
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd


def number(value: float) -> str:
    """About four significant digits, with separators rather than exponents for everyday sizes."""
    if not np.isfinite(value) or value == 0 or not 1e-4 <= abs(value) < 1e12:
        return f"{value:.3g}"
    return f"{value:,.{max(0, 3 - int(np.floor(np.log10(abs(value)))))}f}"


def p_text(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _formats(frame: pd.DataFrame) -> dict[str, Any]:
    formatters = {"p_value": p_text} if "p_value" in frame else None
    return {"index": False, "float_format": number, "formatters": formatters, "na_rep": "-"}


def as_text(frame: pd.DataFrame) -> str:
    return frame.to_string(max_rows=80, **_formats(frame))


def as_html(frame: pd.DataFrame) -> str:
    """Everything in the table is escaped."""
    return frame.to_html(border=0, **_formats(frame))


class Table(ABC):
    """A result with a title, a tidy frame and perhaps a closing remark."""

    title: str

    @abstractmethod
    def to_frame(self) -> pd.DataFrame: ...

    @property
    def conclusion(self) -> str:
        return ""

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.title, as_text(self.to_frame()), self.conclusion]))

    def _repr_html_(self) -> str:
        title, conclusion = html.escape(self.title), html.escape(self.conclusion)
        return f"<p><strong>{title}</strong></p>{as_html(self.to_frame())}<p>{conclusion}</p>"
