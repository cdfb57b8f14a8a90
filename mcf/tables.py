"""How results that are tables show themselves: as text, in notebooks, and to readers."""

import html
import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.glossary import PLAIN, Glossary, Unit
from mcf.sheets import Sheet

type Translations = dict[str, Callable[[Any], Any]]  # for each column, of one of its values

SIGNIFICANT_DIGITS = 4
SMALLEST_PLAIN = 1e-4  # Numbers from this size up to the next are written without an exponent.
LARGEST_PLAIN = 1e12
SMALLEST_P_VALUE = 0.001  # Smaller p-values are shown only as below this.
MAX_TEXT_ROWS = 80  # A longer table shows only its head and tail as text.
ERROR_DIGITS = 2  # For readers, an estimate ends where this many digits of its standard error do.

# What the columns of a result's frame hold
ARMS = ("treatment", "control", "arm")
NAMES = ("outcome", "feature", "term")
AMOUNTS = ("estimate", "se", "lower", "upper", "lower_bound", "upper_bound")
JOINT_AMOUNTS = ("joint_lower", "joint_upper")
P_VALUES = ("p_value", "p_alone", "p_value_one")
SHARES = ("robustness", "robustness_limit")
HEADINGS = {
    "se": "Std. error",
    "p_value": "p-value",
    "p_alone": "p-value alone",
    "p_value_one": "p-value against 1",
    "n": "n",
    "effective_n": "Effective n",
    "e_value": "E-value",
    "e_value_limit": "E-value limit",
}


def number(value: float) -> str:
    """Write a number with about four significant digits, such as 0.01235, 12.35 or 123,457."""
    is_everyday_size = SMALLEST_PLAIN <= abs(value) < LARGEST_PLAIN  # NaN is not.
    if not is_everyday_size:
        return f"{value:.3g}"
    exponent = int(np.floor(np.log10(abs(value))))
    decimals = max(0, SIGNIFICANT_DIGITS - 1 - exponent)
    return f"{value:,.{decimals}f}"


def rounded(value: float, error: float) -> str:
    """Write a number to the second digit of its error: 19.8632 with 4.017 is 19.9."""
    if not np.isfinite(value) or not 0 < error < np.inf:
        return number(value)
    exponent = int(f"{error:.{ERROR_DIGITS - 1}e}".partition("e")[2])
    decimals = ERROR_DIGITS - 1 - exponent
    return f"{round(float(value), decimals):z,.{max(decimals, 0)}f}"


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


def sheet_of(frame: pd.DataFrame, caption: str, note: str = "") -> Sheet:
    """Write out a result's frame, with plain headings and with amounts to their precision."""
    cells = {heading(name): _written(frame, name) for name in frame}
    # A note names columns in backticks.
    note = re.sub(r"`(\w+)`", lambda name: heading(name[1]) if name[1] in frame else name[0], note)
    return Sheet(caption=caption, cells=pd.DataFrame(cells, dtype=object), note=note)


def heading(name: str) -> str:
    return HEADINGS.get(name, name.replace("_", " ").capitalize())


def _written(frame: pd.DataFrame, name: str) -> list[str]:
    column = frame[name]
    if name in AMOUNTS and "lower" in frame:
        # Bounds have no standard error, but their limits are about two of them further out.
        error = frame.se if "se" in frame else (frame.lower_bound - frame.lower) / 2
        texts = list(map(rounded, column, error, strict=True))
    elif name in P_VALUES:
        texts = list(map(p_text, column))
    elif name in SHARES:
        texts = [f"{share:.1%}" for share in column]
    elif pd.api.types.is_float_dtype(column):
        # Numbers that someone chose, such as doses, are written as they were typed.
        are_round = all(float(f"{value:g}") == value for value in column.dropna())
        texts = [f"{value:g}" if are_round else number(value) for value in column]
    else:
        texts = [f"{value:,}" if name == "n" else str(value) for value in column]
    return ["-" if is_gap else text for text, is_gap in zip(texts, column.isna(), strict=True)]


@dataclass(frozen=True, repr=False, eq=False)
class Labelled:
    """A result that knows the caller's words for what it holds."""

    glossary: Glossary = field(default=PLAIN, kw_only=True)

    def labelled(self, glossary: Glossary) -> Self:
        """The same result with this glossary, unless it has one."""
        return replace(self, glossary=glossary) if self.glossary is PLAIN else self


class Table(Labelled, ABC):
    """A result with a title, a tidy frame and perhaps a closing remark."""

    title: str

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Return the result as a tidy frame."""

    @property
    def conclusion(self) -> str:
        """The remark that is shown below the table, if any."""
        return ""

    def to_latex(self) -> str:
        """Return a LaTeX table with labels and rounded numbers. It needs booktabs and graphicx."""
        return self.sheet().to_latex()

    def to_markdown(self) -> str:
        """Return a Markdown table with labels, units and rounded numbers."""
        return self.sheet().to_markdown()

    def sheet(self) -> Sheet:
        """The table as readers get it. What all its rows share moves into the caption."""
        frame = self.in_units(self.to_frame())
        caption = self._title
        for names in (["outcome"], ["treatment", "control"]):
            is_shared = set(names) <= set(frame) and len(frame[names].drop_duplicates()) == 1
            if is_shared and len(frame) > 1:
                caption += f"; {' vs '.join(map(str, frame[names].iloc[0]))}"
                frame = frame.drop(columns=names)
        return sheet_of(frame, caption, self._note)

    @property
    def _title(self) -> str:
        return self.glossary.title(self.title)

    @property
    def _note(self) -> str:
        return self.conclusion

    def unit(self, outcome: Any) -> Unit:
        """The unit of the amounts in an outcome's rows."""
        return Unit()

    def _named(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with the caller's labels in the place of columns' names and arms."""
        translations: Translations = dict.fromkeys(ARMS, self.glossary.arm)
        translations |= dict.fromkeys(NAMES, self.glossary.name)
        return translated(frame, translations)

    def in_units(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The named frame, with each outcome's unit beside it and its amounts in that unit."""
        named = self._named(frame)
        if "outcome" not in frame:
            return named
        units = list(map(self.unit, frame.outcome))
        factor = np.array([unit.factor for unit in units])
        amounts = {name: factor * frame[name] for name in AMOUNTS + JOINT_AMOUNTS if name in frame}
        return named.assign(outcome=list(map(self._outcome_caption, frame.outcome)), **amounts)

    def _outcome_caption(self, outcome: Any) -> str:
        return self.unit(outcome).after(self._outcome_name(outcome))

    def _outcome_name(self, outcome: Any) -> str:
        """What an outcome's amounts are of. Points are those of a chance, and not of a time."""
        is_chance = str(outcome) in self.glossary.risks
        return self.glossary.measure(outcome) if is_chance else self.glossary.name(outcome)

    def __repr__(self) -> str:
        parts = [self._title, as_text(self._named(self.to_frame())), self.conclusion]
        return "\n".join(part for part in parts if part)

    def _repr_html_(self) -> str:
        title = html.escape(self._title)
        table = as_html(self._named(self.to_frame()))
        conclusion = html.escape(self.conclusion)
        return f"<p><strong>{title}</strong></p>{table}<p>{conclusion}</p>"


def translated(frame: pd.DataFrame, translations: Translations) -> pd.DataFrame:
    """Put each of these columns that the frame has through its function."""
    columns = {
        name: list(map(translate, frame[name]))
        for name, translate in translations.items()
        if name in frame
    }
    return frame.assign(**columns)


class Labelling(ABC):
    """A class whose public methods hand its glossary to every table that they return."""

    @property
    @abstractmethod
    def _glossary(self) -> Glossary: ...

    def __init_subclass__(cls) -> None:
        for name, method in list(vars(cls).items()):
            if inspect.isfunction(method) and not name.startswith("_"):
                setattr(cls, name, _labelling(method))


def _labelling(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def labelling_method(self: Labelling, *arguments: Any, **keywords: Any) -> Any:
        result = method(self, *arguments, **keywords)
        return result.labelled(self._glossary) if isinstance(result, Labelled) else result

    return labelling_method
