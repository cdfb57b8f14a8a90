"""Fills the page's template, with everything escaped."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from mcf.effects.groups import Column
from mcf.report.sections import Contents

if TYPE_CHECKING:
    from mcf.policy import OptimalPolicy
    from mcf.results import Results


def write_report(
    results: Results,
    path: str | os.PathLike[str],
    groups: Sequence[Column] | None,
    policy: OptimalPolicy | None,
    title: str | None,
) -> None:
    target, config = Path(path).expanduser(), results.population.study.config
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"There is no folder {str(target.parent)!r} to write the report in."
        )
    contents = Contents(results, groups, policy)
    environment = jinja2.Environment(loader=jinja2.PackageLoader("mcf", "report"), autoescape=True)
    page = environment.get_template("template.html").render(
        title=title or f"Effects of {config.var_d_name}",
        findings=contents.findings,
        sections=contents.sections,
        instrument=config.var_iv_name,
    )
    target.write_text(page, encoding="utf-8")
