"""The README's and the manual's code, the tutorials and the example study all run."""

import re
import runpy
from dataclasses import fields
from functools import partial

import matplotlib.pyplot as plt
import pytest

import mcf
from mcf import example_data, example_panel
from mcf.config import Config
from mcf.policy.settings import PolicySettings
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S))


def test_the_manuals_code_runs(tmp_path, monkeypatch):
    """On fewer rows, which saves minutes. The tests below check conclusions, on all rows."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        mcf, "example_data", lambda rows=900, seed=0: example_data(min(rows, 900), seed)
    )
    monkeypatch.setattr(mcf, "example_panel", partial(example_panel, 300))
    start = {}
    exec(code(ROOT / "docs" / "index.md"), start)
    for page in PAGES:
        if page.name not in ("index.md", "method.md"):
            exec(
                compile(code(page), page.name, "exec"),
                {} if page.name == "README.md" else dict(start),
            )
            plt.close("all")
    assert {path.name for path in tmp_path.iterdir()} == {
        "study.html",
        "study.mcf",
        "shareable.mcf",
    }


def numbers(text):
    return [float(each.replace(",", "")) for each in re.findall(r"-?\d[\d,]*\.?\d*", text)]


def test_the_methods_example_prints_the_numbers_on_its_page(capsys):
    page = (ROOT / "docs" / "method.md").read_text(encoding="utf-8")
    steps = re.findall(r"```python\n(.*?)```\s+```text\n(.*?)```", page, re.S)
    assert len(steps) == page.count("```python")
    names = {}
    for step, printed in steps:
        exec(step, names)
        # Other versions of the libraries can change the numbers a little.
        expected = pytest.approx(numbers(printed), rel=0.02, abs=0.015)
        assert numbers(capsys.readouterr().out) == expected, printed


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("mcf/__main__.py", "Do the effects vary"),
        ("tutorials/first_study.py", r"All regions alike: p = 0\.0"),
        (
            "tutorials/local_centering.py",
            r"the default\): individual effects are off by [2-5]\d\d\b",
        ),
        (
            "tutorials/heterogeneity.py",
            "(?s)effect on earnings varies.*does not find that the effect on flat",
        ),
        ("tutorials/panel.py", r"(?s)trends differed.*are not shown to differ.*with employees"),
        ("tutorials/doses.py", r"(?s)earnings +400 +0 +(1,[4-9]|2,[0-3]).*age"),
        ("tutorials/durations.py", r"(?s)days +subsidy +none +-0\.1[3-9].*Risk ratios"),
        ("tutorials/budgeted_rule.py", r"True gain a head: [5-7]\d\d\b"),
        ("tutorials/fair_rule.py", r"(?s)Unequal rule.*gap 0\.[23].*gain 5\d\d a head, gap 0\.0"),
        ("tutorials/public_data.py", r"(?s)wt82_71 +1 +0 +3\.[1-7].*got +1 +0 +0\.4[3-7]"),
    ],
)
def test_scripts_reach_their_conclusions(script, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / script), run_name="__main__")
    assert re.search(expected, capsys.readouterr().out)


def test_the_ray_tutorial(python):
    pytest.importorskip("ray")
    assert "identical" in python(ROOT / "tutorials" / "on_ray.py")


def test_every_keyword_is_listed_with_its_default():
    page = (ROOT / "docs" / "keywords.md").read_text(encoding="utf-8")
    for field in (*fields(Config), *fields(PolicySettings)):
        default = "(none|required)" if field.default == () else f"(`{field.default!r}`|required)"
        assert re.search(rf"\| `{field.name}` \| {default} \|", page), field.name
