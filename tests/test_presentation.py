"""Plots, notebook display and the report keep the caller's text as text."""

import base64
import re
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

from mcf import OptimalPolicy, rate
from tests.helpers import simple, trained
from tests.test_diagnostics import encouraged

ARMS, OUTCOME, FEATURE = ["$1 or $2^{", "_b", "<b>c</b>"], "<i>pay</i> in $ & $", "<u>age_$"
PLOTS = {
    "ate": lambda m, r: r.ate().plot,
    "gate": lambda m, r: r.gate([FEATURE, "x1"], bins=2).plot,
    "curve": lambda m, r: r.gate(FEATURE, smooth=True).plot,
    "iate": lambda m, r: r.plot_iate,
    "overlap": lambda m, r: r.plot_overlap,
    "sensitivity": lambda m, r: r.sensitivity().plot,
    "test": lambda m, r: m.validator.oob().plot,
    "value": lambda m, r: lambda ax: OptimalPolicy(pt_depth=0).evaluate(r).plot(ax),
    "tree": lambda m, r: OptimalPolicy(var_x_name_ord=FEATURE).solve(r).plot,
    "shares": lambda m, r: OptimalPolicy(gen_method="best_policy_score").solve(r).plot,
}


@pytest.fixture(scope="module")
def awkward():
    frame, arm = simple(900), np.arange(900) % 3
    frame = frame.assign(
        d=np.array(ARMS)[arm],
        y=frame.y + 2 * frame.x2 * (arm == 1) - 2 * frame.x2 * (arm == 2),
        school=np.arange(900) // 6,
    )
    frame = frame.rename(columns={"y": OUTCOME, "x2": FEATURE}).set_axis(
        [f"person{k}" for k in range(900)]
    )
    return frame, {"var_y_name": OUTCOME, "var_x_name_ord": ["x1", FEATURE]}


@pytest.fixture(scope="module")
def awkward_model(awkward):
    return trained(awkward[0], **awkward[1])


def shown(ax):
    ax.figure.canvas.draw()
    return (
        " ".join(text.get_text() for text in ax.figure.findobj(matplotlib.text.Text))
        .replace(r"\$", "$")
        .replace("\n", " ")
    )


@pytest.mark.parametrize("name", PLOTS)
def test_plots_use_the_given_axes_and_show_labels_as_typed(awkward_model, name):
    settings, (_, ax) = dict(matplotlib.rcParams), pyplot.subplots()
    assert PLOTS[name](awkward_model, awkward_model.predict())(ax=ax) is ax
    assert "_b" in shown(ax) and "<b>c</b>" in shown(ax)
    assert dict(matplotlib.rcParams) == settings


def test_feature_plots_and_rate(awkward_model):
    results = awkward_model.predict()
    for result in (results.balance(), results.analyse(treatment="_b"), results.importance()):
        assert FEATURE in shown(result.plot())
        assert "<u>" not in result._repr_html_() and "&lt;u&gt;" in result._repr_html_()
    assert "<b>c" not in results._repr_html_()
    assert "RATE" in shown(rate(np.arange(50.0), np.arange(50)).plot())


def test_ten_arms_with_long_labels_stay_legible():
    frame = simple(1000).assign(
        d=[f"programme {k % 10} with a very long name" for k in range(1000)]
    )
    results = trained(frame, lc_cs_cv_k=2).predict(frame)
    for ax in (results.plot_iate(), results.ate().plot(), results.gate("g").plot()):
        ax.figure.canvas.draw()
        legend = ax.get_legend()
        for texts in (ax.get_yticklabels()[1:-1], legend.get_texts() if legend else []):
            boxes = [text.get_window_extent() for text in texts]
            assert all(box.y0 >= 0 and box.count_overlaps(boxes) == 1 for box in boxes)


def test_many_outcomes_are_drawn_as_a_path_with_a_simultaneous_band(frame):
    months = {f"month {k}": frame.y + k * frame.x1 for k in range(4)}
    ax = trained(frame.assign(**months), var_y_name=list(months)).predict().ate().plot()
    assert [label.get_text() for label in ax.get_xticklabels()] == list(months)
    assert "simultaneous" in shown(ax)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.sources = set(), "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_escaped_and_holds_no_row(awkward, tmp_path):
    frame, roles = awkward
    model = trained(
        frame.assign(other=frame.x1 + frame.tau),
        **(roles | {"var_y_name": [OUTCOME, "other"]}),
        var_cluster_name="school",
    )
    results, lone = model.predict(), frame.g.mask(frame.index == "person0", "only me")
    policy = OptimalPolicy(var_x_name_ord=FEATURE, var_y_name=OUTCOME)
    results.report(
        tmp_path / "study.html", groups=[FEATURE, lone], policy=policy, title="<script>x</script>"
    )
    page = Page(tmp_path / "study.html")
    assert not page.tags & {"script", "b", "i", "u", "link"}
    assert all(
        text in page.text
        for text in [*ARMS, OUTCOME, FEATURE, "150 clusters", "gen_seed=0", "<script>x</script>"]
    )
    assert not re.search(r"person\d|only me|Not available", page.text)
    assert all(
        base64.b64decode(source.removeprefix("data:image/png;base64,")).startswith(b"\x89PNG")
        for source in page.sources
    )
    assert not pyplot.get_fignums()


def test_the_reports_findings_are_the_estimates(model, tmp_path):
    model.predict().report(tmp_path / "study.html")
    claimed = re.search(
        r"1 raises y by ([\d.]+) on average \(95% interval ([\d.]+) to ([\d.]+)",
        Page(tmp_path / "study.html").text,
    )
    expected = model.predict().ate().to_frame().loc[0, ["estimate", "lower", "upper"]]
    np.testing.assert_allclose(
        [float(value) for value in claimed.groups()], expected.astype(float), rtol=1e-3
    )


def test_the_report_with_an_instrument(tmp_path):
    trained(encouraged(0.5, 1500), var_iv_name="offer").predict().report(tmp_path / "study.html")
    text = Page(tmp_path / "study.html").text
    assert "Among compliers, compared with declined, took raises y" in text
    assert "First stage" in text and "no meaning with an instrument" in text
