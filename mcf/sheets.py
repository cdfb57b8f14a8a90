"""A table of text that is ready for readers, and its LaTeX and Markdown. Text stays text."""

import html
import re
from dataclasses import dataclass

import pandas as pd

LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these would be read as options of the line break before it.
        "[": "{[}",
        "*": "{*}",
    }
)
SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]|$~#]|^[=+]")
NUMBER = re.compile(r"<?-?(\d[\d,.]*(e[-+]\d+)?|inf)%?|-")


@dataclass(frozen=True, eq=False)
class Sheet:
    """A caption, cells that are all text, and a note to go below them."""

    caption: str
    cells: pd.DataFrame
    note: str = ""

    @property
    def holds_numbers(self) -> list[bool]:
        """For each column, whether it is set flush right."""
        return [all(map(NUMBER.fullmatch, column)) for _, column in self.cells.items()]

    def to_latex(self) -> str:
        """A `table` environment, which needs the packages booktabs and graphicx."""
        cells = self.cells.map(_latex).rename(columns=_latex)
        alignment = "".join("r" if each else "l" for each in self.holds_numbers)
        tabular = cells.style.hide().to_latex(column_format=alignment, hrules=True)
        lines = [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{_latex(self.caption)}}}",
            SHRINK_TO_FIT + "{%",
            tabular.strip() + "}",
            rf"\par\smallskip{{\footnotesize {_latex(self.note)}\par}}" if self.note else "",
            r"\end{table}",
        ]
        return "".join(f"{line}\n" for line in lines if line)

    def to_markdown(self) -> str:
        """A pipe table between its caption and its note."""
        cells = self.cells.map(_markdown).rename(columns=_markdown)
        alignment = ["right" if each else "left" for each in self.holds_numbers]
        table = cells.to_markdown(
            index=False, colalign=alignment if len(cells) else None, disable_numparse=True
        )
        parts = [f"**{_markdown(self.caption)}**", table, _markdown(self.note)]
        return "\n\n".join(part for part in parts if part) + "\n"


def _on_one_line(text: str) -> str:
    return " ".join(text.split())


def _latex(text: str) -> str:
    escaped = _on_one_line(text).translate(LATEX_ESCAPES)
    return re.sub(r"^-(?=\d|inf$)", "$-$", escaped)  # a minus, and not a hyphen


def _markdown(text: str) -> str:
    if NUMBER.fullmatch(text):
        return text
    escaped = MARKDOWN_SPECIALS.sub(r"\\\g<0>", _on_one_line(text))
    return html.escape(escaped, quote=False)
