"""A page of sections, and its template, in which everything is escaped."""

import io
import os
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jinja2

from mcf.config import as_names
from mcf.effects import Estimates
from mcf.glossary import PLAIN, Glossary
from mcf.plots import Axes
from mcf.plots.style import fresh_figures
from mcf.problems import NotApplicable, require_among
from mcf.replacing import replacing
from mcf.sheets import Sheet
from mcf.tables import Table

# The figures' resolution, in dots per inch.
FIGURE_DPI = 130

# What `sections=` chooses among. A study has only those that apply to it.
SECTIONS = (
    "sample",
    "balance",
    "averages",
    "arms",
    "design",
    "groups",
    "individual",
    "tests",
    "drivers",
    "sensitivity",
    "policy",
    "learners",
    "settings",
)


class Topic(Enum):
    """The questions that the first page answers, in its order."""

    FOUND = "What was found"
    WHOM = "For whom"
    SURE = "How sure it is"
    OVERTURN = "What would overturn it"
    ACTION = "What to do"


class PageBlock(NamedTuple):
    """A paragraph, a listing, a `Sheet`, or a plot that is drawn only if its section is shown."""

    kind: Literal["text", "code", "table", "figure"]
    content: Any


class Picture(NamedTuple):
    png: str  # in base 64
    title: str


@dataclass
class Section:
    """A heading, what stands under it, and the findings that it adds to the first page."""

    name: str  # among SECTIONS
    heading: str
    glossary: Glossary = PLAIN  # for the results that it shows
    blocks: list[PageBlock] = field(default_factory=list)
    findings: list[tuple[Topic, str]] = field(default_factory=list)
    has_effect: bool = False  # whether it finds one that the average effects may hide

    def find(self, topic: Topic, *findings: str) -> None:
        """Add findings to the first page."""
        self.findings += [(topic, finding) for finding in findings if finding]

    def say(self, *sentences: str) -> None:
        """Add a paragraph."""
        self.blocks.append(PageBlock(kind="text", content=" ".join(sentences)))

    def code(self, *lines: str) -> None:
        """Add lines in a fixed-width font."""
        self.blocks.append(PageBlock(kind="code", content="\n".join(lines)))

    def table(self, result: Table | Sheet) -> None:
        """Add a table, without any counts of events, which may be of a few rows."""
        if isinstance(result, Estimates):
            result = replace(result, counts=None)
        sheet = result if isinstance(result, Sheet) else result.labelled(self.glossary).sheet()
        self.blocks.append(PageBlock(kind="table", content=sheet))

    def figure(self, plot: Callable[..., Any], *arguments: Any) -> None:
        """Add what `plot(*arguments)` draws."""
        self.blocks.append(PageBlock(kind="figure", content=partial(plot, *arguments)))

    def show(self, result: Any) -> None:
        """Add a result's plot and its table."""
        self.figure(result.labelled(self.glossary).plot)
        self.table(result)

    def attempt[Answer](
        self, compute: Callable[..., Answer], *arguments: Any, **keywords: Any
    ) -> Answer | None:
        """Return what `compute` gives; or, if it does not apply, say why and return None."""
        try:
            answer: Any = compute(*arguments, **keywords)
        except NotApplicable as refusal:
            self.say(f"Not available: {refusal}")
            return None
        if isinstance(answer, Table):
            answer = answer.labelled(self.glossary)
        return answer


class Page(ABC):
    """A report that can be written to a file."""

    @abstractmethod
    def sections(self) -> list[Section]:
        """Compute every section."""

    @property
    @abstractmethod
    def subject(self) -> str:
        """What the effects are of."""

    def html(self, title: str | None, chosen: Sequence[str]) -> str:
        """Return the page. Its findings are those of all sections, so no caveat can be left out."""
        sections = self.sections()
        findings: dict[Topic, list[str]] = {topic: [] for topic in Topic}
        for section in sections:
            for topic, finding in section.findings:
                findings[topic].append(finding)

        loader = jinja2.PackageLoader("mcf", "report")
        environment = jinja2.Environment(loader=loader, autoescape=True)
        return environment.get_template("template.html").render(
            title=title or f"Effects of {self.subject}",
            findings=findings,
            sections=[each for each in sections if each.name in chosen and each.blocks],
            draw=_draw,
            zip=zip,
        )

    def write(
        self, path: str | os.PathLike[str], title: str | None, sections: Sequence[str] | None
    ) -> None:
        """Write the page. If this fails, an earlier file stays whole."""
        # Mistakes are refused now, rather than after all the work.
        folder = Path(path).expanduser().parent
        if not folder.is_dir():
            raise FileNotFoundError(f"There is no folder {str(folder)!r} for the report.")
        chosen: Any = SECTIONS if sections is None else as_names(sections)
        for name in chosen:
            require_among(name, SECTIONS, "a section of the report")

        page = self.html(title, chosen).encode()
        with replacing(path) as file:
            file.write(page)


def _draw(plot: Callable[..., Axes]) -> Picture:
    """Draw on a figure that pyplot knows nothing of."""
    with fresh_figures():
        ax: Any = plot(ax=None)
    image = io.BytesIO()
    ax.figure.savefig(image, format="png", dpi=FIGURE_DPI)
    # Dollar signs were escaped for matplotlib, which would read them as mathematics.
    title = ax.get_title("left").replace(r"\$", "$")
    return Picture(png=b64encode(image.getvalue()).decode(), title=title)
