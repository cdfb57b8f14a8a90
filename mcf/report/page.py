"""A page of sections, and its template, in which everything is escaped."""

import io
import os
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import jinja2
import pandas as pd

from mcf.plots.style import fresh_figures
from mcf.problems import NotApplicable
from mcf.replacing import replacing
from mcf.tables import as_html

# The figures' resolution, in dots per inch.
FIGURE_DPI = 130

Answer = TypeVar("Answer")


class PageBlock(NamedTuple):
    """A paragraph, a listing, a table as HTML, or a figure as a PNG in base 64."""

    kind: Literal["text", "code", "table", "figure"]
    content: str
    caption: str = ""


@dataclass
class Section:
    """A heading, what stands under it, and the findings that it adds to the top of the page."""

    heading: str
    blocks: list[PageBlock] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)

    def say(self, *sentences: str) -> None:
        """Add a paragraph."""
        self.blocks.append(PageBlock(kind="text", content=" ".join(sentences)))

    def code(self, *lines: str) -> None:
        """Add lines in a fixed-width font."""
        self.blocks.append(PageBlock(kind="code", content="\n".join(lines)))

    def table(self, frame: pd.DataFrame, caption: str) -> None:
        """Add a table."""
        self.blocks.append(PageBlock(kind="table", content=as_html(frame), caption=caption))

    def figure(self, plot: Callable[..., Any], *arguments: Any) -> None:
        """Add what `plot(*arguments)` draws, on a figure that pyplot knows nothing of."""
        with fresh_figures():
            ax = plot(*arguments, ax=None)
        image = io.BytesIO()
        ax.figure.savefig(image, format="png", dpi=FIGURE_DPI)
        encoded = b64encode(image.getvalue()).decode()
        # Dollar signs were escaped for matplotlib, which would read them as mathematics.
        title = ax.get_title("left").replace(r"\$", "$")
        self.blocks.append(PageBlock(kind="figure", content=encoded, caption=title))

    def show(self, result: Any) -> None:
        """Add a result's plot and its table."""
        self.figure(result.plot)
        self.table(result.to_frame(), result.title)

    def attempt(
        self, compute: Callable[..., Answer], *arguments: Any, **keywords: Any
    ) -> Answer | None:
        """Return what `compute` gives; or, if it does not apply, say why and return None."""
        try:
            return compute(*arguments, **keywords)
        except NotApplicable as refusal:
            self.say(f"Not available: {refusal}")
            return None


class Page(ABC):
    """A report that can be written to a file."""

    @abstractmethod
    def html(self, title: str | None = None) -> str:
        """Compute every section, and return the page."""

    def write(self, path: str | os.PathLike[str], title: str | None = None) -> None:
        """Write the page. If this fails, an earlier file stays whole."""
        folder = Path(path).expanduser().parent
        if not folder.is_dir():  # fail now, rather than after all the work
            raise FileNotFoundError(f"There is no folder {str(folder)!r} for the report.")
        page = self.html(title).encode()
        with replacing(path) as file:
            file.write(page)


def render(title: str, sections: list[Section], assumption: str, counted: str = "rows") -> str:
    """Return the page as HTML. The `assumption` says when its findings are causal."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader("mcf", "report"), autoescape=True)
    return environment.get_template("template.html").render(
        title=title,
        findings=[finding for section in sections for finding in section.findings],
        assumption=assumption,
        counted=counted,
        sections=sections,
    )
