"""Plots, notebook display and the report keep the caller's text as text."""

import base64
import re
from dataclasses import replace
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from mcf import Estimates, OptimalPolicy, rate
from mcf.policy.values import Changes
from mcf.report import findings
from tests.helpers import simple, trained_lightly
from tests.test_diagnostics import encouraged

# Labels that matplotlib would take for mathematics or hide, and a browser would take for tags.
ARMS = ["$1 or $2^{", "_b", "<b>c</b>"]
OUTCOME = "<i>pay</i> in $ & $"
FEATURE = "<u>age_$"

# Each entry finds a plotting method, given a model and its results.
PLOTS = {
    "ate": lambda model, results: results.ate().plot,
    "gate": lambda model, results: results.gate([FEATURE, "x1"], bins=2).plot,
    "curve": lambda model, results: results.gate(FEATURE, smooth=True).plot,
    "iate": lambda model, results: results.plot_iate,
    "overlap": lambda model, results: results.plot_overlap,
    "sensitivity": lambda model, results: results.sensitivity().plot,
    "test": lambda model, results: model.validator.oob().plot,
    "value": lambda model, results: OptimalPolicy(pt_depth=0).evaluate(results).plot,
    "tree": lambda model, results: OptimalPolicy(var_x_name_ord=FEATURE).solve(results).plot,
    "shares": lambda model, results: (
        OptimalPolicy(gen_method="best_policy_score").solve(results).plot
    ),
}


@pytest.fixture(scope="module")
def awkward_frame():
    frame = simple(900)
    arm = np.arange(900) % 3
    slope_by_arm = np.array([0, 2, -2])
    frame = frame.assign(
        d=np.array(ARMS)[arm],
        y=frame.y + slope_by_arm[arm] * frame.x2,
        school=np.arange(900) // 6,
    )
    frame.index = [f"person{k}" for k in range(900)]
    return frame.rename(columns={"y": OUTCOME, "x2": FEATURE})


@pytest.fixture(scope="module")
def awkward_model(awkward_frame):
    return trained_lightly(
        awkward_frame, var_y_name=OUTCOME, var_x_name_ord=["x1", FEATURE], gen_control=ARMS[0]
    )


def shown(ax):
    """Return all the text of a figure, as a reader would see it."""
    ax.figure.canvas.draw()
    texts = [text.get_text() for text in ax.figure.findobj(matplotlib.text.Text)]
    return " ".join(texts).replace(r"\$", "$").replace("\n", " ")


@pytest.mark.parametrize("name", PLOTS)
def test_plots_use_the_given_axes_and_show_labels_as_typed(awkward_model, name):
    settings = dict(matplotlib.rcParams)
    _, ax = pyplot.subplots()
    plot = PLOTS[name](awkward_model, awkward_model.predict())
    assert plot(ax=ax) is ax
    text = shown(ax)
    assert "_b" in text
    assert "<b>c</b>" in text
    assert dict(matplotlib.rcParams) == settings


def test_feature_plots_and_rate(awkward_model):
    results = awkward_model.predict()
    for result in (results.balance(), results.analyse(treatment="_b"), results.importance()):
        assert FEATURE in shown(result.plot())
        assert "<u>" not in result._repr_html_()
        assert "&lt;u&gt;" in result._repr_html_()
    assert "<b>c" not in results._repr_html_()
    assert "RATE" in shown(rate(np.arange(50.0), np.arange(50)).plot())


def test_ten_arms_with_long_labels_stay_legible():
    arms = [f"programme {k % 10} with a very long name" for k in range(1000)]
    frame = simple(1000).assign(d=arms)
    results = trained_lightly(frame, lc_cs_cv_k=2, gen_control=arms[0]).predict(frame)
    for ax in (results.plot_iate(), results.ate().plot(), results.gate("g").plot()):
        ax.figure.canvas.draw()
        legend = ax.get_legend()
        legend_texts = legend.get_texts() if legend else []
        for texts in (ax.get_yticklabels()[1:-1], legend_texts):
            boxes = [text.get_window_extent() for text in texts]
            assert all(box.y0 >= 0 for box in boxes)
            assert all(box.count_overlaps(boxes) == 1 for box in boxes)  # each overlaps itself


def test_outcomes_have_their_own_axes_unless_they_are_a_path(frame):
    months = {f"month {k}": frame.y + k * frame.x1 for k in range(4)}
    model = trained_lightly(frame.assign(**months), var_y_name=list(months))
    own_axes = model.predict().ate().plot().figure.axes
    assert [ax.get_xlabel().split(",")[0] for ax in own_axes] == [f"Effect on {m}" for m in months]

    ax = model.set_params(gen_outcome_path=True).predict().ate().plot()
    assert ax.figure.axes == [ax]
    assert [label.get_text() for label in ax.get_xticklabels()] == list(months)
    assert "simultaneous" in shown(ax)


# The report


class ParsedPage(HTMLParser):
    """A page's tags, its text, and the addresses that it refers to."""

    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.text = ""
        self.sources = []
        self.links = []
        self.ids = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name == "src"]
        self.links += [value for name, value in attributes if name == "href"]
        self.ids += [value for name, value in attributes if name == "id"]

    def handle_data(self, data):
        self.text += data


def reported(results, folder, **options):
    results.report(folder / "study.html", **options)
    return ParsedPage((folder / "study.html").read_text(encoding="utf-8"))


def test_the_report_is_self_contained_escaped_and_holds_no_row(awkward_frame, tmp_path):
    model = trained_lightly(
        awkward_frame.assign(other=awkward_frame.x1 + awkward_frame.tau),
        var_y_name=[OUTCOME, "other"],
        var_x_name_ord=["x1", FEATURE],
        var_cluster_name="school",
        gen_control=ARMS[0],
    )
    with_a_lone_row = awkward_frame.g.mask(awkward_frame.index == "person0", "only me")
    page = reported(
        model.predict(),
        tmp_path,
        groups=[FEATURE, with_a_lone_row],
        policy=OptimalPolicy(var_x_name_ord=FEATURE, var_y_name=OUTCOME),
        title="<script>x</script>",
    )

    assert not page.tags & {"script", "b", "i", "u", "link"}
    for text in [*ARMS, OUTCOME, FEATURE, "150 clusters", "gen_seed=0", "<script>x</script>"]:
        assert text in page.text
    assert not re.search(r"person\d|only me|Not available", page.text)
    assert page.links == [f"#{name}" for name in page.ids]
    assert page.sources
    for source in page.sources:
        image = base64.b64decode(source.removeprefix("data:image/png;base64,"))
        assert image.startswith(b"\x89PNG")
    assert not pyplot.get_fignums()


@pytest.fixture(scope="module")
def default_page(model, tmp_path_factory):
    return reported(model.predict(), tmp_path_factory.mktemp("report"))


def test_the_reports_findings_are_the_estimates(model, default_page):
    sentence = r"1 raises y by ([\d.]+) on average \(95% interval ([\d.]+) to ([\d.]+)"
    claimed = [float(value) for value in re.search(sentence, default_page.text).groups()]
    row = model.predict().ate().to_frame().iloc[0]
    decimals = 1 - int(np.floor(np.log10(row.se)))
    assert claimed == [round(value, decimals) for value in (row.estimate, row.lower, row.upper)]


def test_the_report_bounds_the_effect_as_sensitivity_does_by_default(model, default_page):
    bounds = model.predict().sensitivity()
    sheet = bounds.sheet()
    expected = "".join([sheet.caption, *sheet.cells.columns, *sheet.cells.iloc[0], sheet.note])
    assert "".join(expected.split()) in "".join(default_page.text.split())
    first_page = default_page.text.partition("Contents")[0]
    assert f"explained {bounds.to_frame().robustness[0]:.1%} of" in first_page


def test_the_report_groups_by_the_features_that_drive_the_effect(default_page):
    assert "The effect of d = 1 on y differs by x2" in default_page.text
    assert "Average effects by x2" in default_page.text
    assert "Average effects by x1" not in default_page.text


def test_the_report_with_an_instrument(tmp_path):
    results = trained_lightly(encouraged(0.5, 1500), var_iv_name="offer").predict()
    text = reported(results, tmp_path).text
    assert "Among compliers, compared with declined, took raises y" in text
    assert "First stage" in text
    assert "is not built for a study with an instrument" in text


def with_unit_errors(estimates, **labels):
    """Return two estimates whose 95% intervals are ± 1.96."""
    return Estimates(
        title="Gains",
        labels=pd.DataFrame(labels),
        estimate=np.array(estimates, float),
        covariance=np.eye(2),
        df=np.full(2, np.inf),
        n=np.full(2, 100),
        note=np.full(2, ""),
    )


def test_findings_word_negative_and_unclear_effects():
    effects = with_unit_errors([-5, 1], outcome="pay", treatment=["a", "b"], control="none")
    negative, unclear = findings.average_effects(effects, whom="")
    assert "a lowers pay by 5.0 on average (95% interval 3.0 to 7.0)" in negative
    assert "b has no clear effect on pay" in unclear


def test_findings_admit_when_a_rule_is_not_shown_to_beat_chance():
    unclear = Changes.of(with_unit_errors([5, 1], against=["nobody", "random"]))
    assert "not shown to beat chance" in findings.policy_value(unclear)
    clear = replace(unclear, estimate=np.array([1.0, 5.0]))
    assert "not shown to beat chance" not in findings.policy_value(clear)


def test_findings_admit_when_a_rule_does_worse_than_chance():
    worse = Changes.of(with_unit_errors([5, -5], against=["nobody", "random"]))
    assert "worse than chance" in findings.policy_value(worse)


def test_findings_say_whose_effect_the_bounds_for_gaps_are_of():
    bounds = with_unit_errors([1, 5], outcome=["pay", "pay"], treatment="a", control="none")
    assert "among those whose outcome would be seen either way" in findings.attrition(bounds)[0]
