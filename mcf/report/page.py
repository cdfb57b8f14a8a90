"""A page of sections, and its template, in which everything is escaped."""

import io
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jinja2
import pandas as pd

from mcf.plots.style import fresh_figures
from mcf.tables import as_html


@dataclass
class Section:
    heading: str
    blocks: list[tuple[str, str, str]] = field(default_factory=list)  # kind, content, caption

    def say(self, *sentences: str) -> None:
        self.blocks.append(("text", " ".join(sentences), ""))

    def code(self, *lines: str) -> None:
        self.blocks.append(("code", "\n".join(lines), ""))

    def table(self, frame: pd.DataFrame, caption: str) -> None:
        self.blocks.append(("table", as_html(frame), caption))

    def figure(self, plot: Callable[..., Any], **options: Any) -> None:
        with fresh_figures():
            ax = plot(**options)
        ax.figure.savefig(image := io.BytesIO(), format="png", dpi=130)
        title = ax.get_title("left").replace(r"\$", "$")
        self.blocks.append(("figure", b64encode(image.getvalue()).decode(), title))

    def show(self, result: Any) -> None:
        self.figure(result.plot)
        self.table(result.to_frame(), result.title)

    def attempt(self, compute: Callable[..., Any], **options: Any) -> Any:
        """A method that does not apply says why, and the rest of the report stands."""
        try:
            return compute(**options)
        except ValueError as refusal:
            self.say(f"Not available: {refusal}")
            return None


def render(**content: Any) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("mcf", "report"), autoescape=True)
    return environment.get_template("template.html").render(content)
