"""Results that can be sent as they are: labels, exports, and the report's first page."""

import re
import shutil
import subprocess
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from mcf import ModifiedCausalForest, OptimalPolicy, Rule
from mcf.config import Config
from mcf.effects.groups import groups_of_values
from mcf.glossary import PLAIN
from mcf.pointers import pointer
from mcf.policy.settings import PolicySettings
from mcf.report import findings
from mcf.report.page import Section
from mcf.report.variation import Variation
from mcf.tables import rounded
from tests.helpers import quick, simple, trained_lightly
from tests.test_diagnostics import encouraged
from tests.test_presentation import ParsedPage, reported, shown, with_unit_errors

ARMS = ["=1+1 & $x$", "[a]_b_ 50% | ~^\\ #{", "*<b>c</b>* `d`"]
LABELS = {
    "y": {"label": "weekly pay", "unit": "$"},
    "job": "having a job",
    "d": {"label": "the offer", "values": dict(enumerate(ARMS))},
    "sex": {"label": "<i>sex</i>", "values": {"f": "women", "m": "men"}},
    "x1": "age",
}


@pytest.fixture(scope="module")
def people():
    """Arm 1 adds 1 for men and 3 for women, and arm 2 adds 5 for everyone."""
    rng = np.random.default_rng(1)
    frame = simple(600).assign(d=np.arange(600) % 3, sex=rng.choice(["f", "m"], 600))
    effect = np.choose(frame.d, [0, 1 + 2 * (frame.sex == "f"), 5])
    return frame.assign(y=frame.x1 + effect + rng.normal(size=600), job=rng.integers(2, size=600))


@pytest.fixture(scope="module")
def labelled(people):
    roles = {"var_y_name": ["y", "job"], "var_x_name_ord": "x1", "var_x_name_unord": "sex"}
    return trained_lightly(people, **roles, cf_boot=8, gen_labels=LABELS)


# Labels


def test_labels_are_shown_but_frames_keep_their_own_names(labelled):
    effects = labelled.predict().gate("sex", outcome="y").differences(by="group")
    frame = effects.to_frame()
    assert frame[["outcome", "treatment", "group", "minus"]].iloc[0].tolist() == ["y", 1, "m", "f"]
    for text in (repr(effects), shown(effects.plot())):
        assert all(words in text for words in ("weekly pay", "by <i>sex</i>", "women", ARMS[2]))
    assert "weekly pay" in labelled.validator.pooled(outcome="y").conclusion
    assert f"{ARMS[0]} 200" in " ".join(repr(labelled.predict()).split())


def test_risks_are_in_percent_and_their_effects_in_points(labelled):
    results = labelled.predict()
    for estimates, unit in [
        (results.ate(), "percentage points"),
        (results.average_outcomes(), "%"),
    ]:
        last = estimates.sheet().cells.iloc[-1]
        assert last.Outcome == f"having a job ({unit})"
        assert float(last.Estimate) == round(100 * estimates.estimate[-1], 1)
    effects = results.ate(outcome="job")
    np.testing.assert_allclose(effects.plot().lines[0].get_xdata(), 100 * effects.estimate)
    ratios = results.ratio(outcome="job")
    assert float(ratios.sheet().cells.Estimate[0]) == pytest.approx(ratios.estimate[0], abs=0.005)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [(19.8632, 4.017, "19.9"), (8133.2, 1483, "8,100"), (-0.0004, 0.2, "0.00"), (5.55, 9.99, "6")],
)
def test_numbers_end_at_the_second_digit_of_their_error(value, error, text):
    assert rounded(value, error) == text


def test_a_frames_labels_are_used_and_saved_without_those_of_rare_values(frame, tmp_path):
    coded = frame.assign(g=frame.g.mask(frame.index == 0, "z"))
    coded.attrs = {
        "column_names_to_labels": {"y": "pay", "d": "offer", "x1": None},
        "variable_value_labels": {"d": {0.0: "no", 1.0: "yes"}, "g": {"a": "Aa", "z": "Secret"}},
    }
    model = trained_lightly(coded, var_x_name_unord="g", cf_boot=4, gen_labels={"y": {"unit": "€"}})
    model.save(tmp_path / "model")
    loaded = ModifiedCausalForest.load(tmp_path / "model").set_params(gen_labels={"g": "grade"})
    text = loaded.predict().gate("g").to_markdown()
    assert "by grade; pay (€); yes vs no" in text
    assert "Aa" in text
    assert "Secret" not in repr(loaded.study.config)


def test_an_instruments_values_do_not_get_the_treatments_labels():
    frame = encouraged(0.5, 400)
    frame = frame.assign(d=1 * (frame.d == "took"), offer=pd.factorize(frame.offer, sort=True)[0])
    labels = {"d": {"values": {0: "out", 1: "in"}}, "offer": {"values": {0: "lost", 1: "won"}}}
    results = trained_lightly(frame, var_iv_name="offer", cf_boot=4, gen_labels=labels).predict()
    assert results.ate().sheet().cells.Treatment[0] == "in"
    for table in (results.first_stage(), results.balance(), results.describe()):
        assert "won" in table.to_markdown()


@pytest.mark.parametrize("labels", [["y"], {"y": 1}, {"y": {"units": "$"}}, {"d": {"values": [1]}}])
def test_malformed_labels_are_refused(labels):
    with pytest.raises(ValueError, match="gen_labels"):
        quick(gen_labels=labels)


def test_arms_that_share_a_label_stay_apart():
    glossary = PLAIN.of({"d": {"values": {"1": "course", "2": "course"}}}).with_arms_of("d")
    assert [glossary.arm(1), glossary.arm(2.0)] == ["course (1)", "course (2)"]


# Tables


def tables_of(model):
    results = model.predict()
    return [
        results,
        results.average_outcomes(outcome="y"),
        results.gate("sex"),
        results.describe(),
        results.balance(),
        results.sensitivity(),
        model.validator.pooled(outcome="y"),
    ]


def test_markdown_keeps_labels_as_text(labelled):
    markdown = MarkdownIt().enable(["table", "strikethrough"])
    for table in tables_of(labelled):
        page = ParsedPage(markdown.render(table.to_markdown()))
        assert page.tags <= {"p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
        assert "td" in page.tags
        assert all(arm in page.text for arm in ARMS)


def test_latex_escapes_every_special_character(labelled):
    latex = labelled.predict().average_outcomes(outcome="y").to_latex()
    assert r"=1+1 \& \$x\$ & " in latex
    assert r"{[}a]\_b\_ 50\% \textbar{} \textasciitilde{}\textasciicircum{}" in latex
    assert r"\textbackslash{} \#\{ & " in latex
    assert r"{*}\textless{}b\textgreater{}c" in latex


def test_latex_compiles(labelled, tmp_path):
    if not shutil.which("pdflatex") or subprocess.run(["kpsewhich", "booktabs.sty"]).returncode:
        pytest.skip("LaTeX with booktabs is not installed")
    tables = "\\clearpage\n".join(table.to_latex() for table in tables_of(labelled))
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(preamble + tables + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert b"Overfull" not in run.stdout


def test_a_list_picks_outcomes_in_its_order(labelled):
    results = labelled.predict()
    swapped = results.ate(outcome=["job", "y"]).estimate
    np.testing.assert_array_equal(swapped, np.roll(results.ate().estimate, 2))
    assert results.iate(1, outcome=["y"]).equals(results.iate(1, outcome="y"))
    for wrong, message in [(["y", "job"], "Say which"), (["jobs"], "'job'"), ([], "empty")]:
        with pytest.raises(ValueError, match=message):
            results.iate(1, outcome=wrong)


def test_describe_gives_plain_means_and_welchs_error(frame, model):
    description = model.predict().describe()
    means = description.to_frame().set_index("variable")
    by_arm = frame.groupby("d")
    for name in ("y", "x1"):
        np.testing.assert_allclose(
            means.loc[name, ["mean_control", "mean_treated"]].tolist(), by_arm[name].mean()
        )
    assert means.mean_treated["rows"] == frame.d.sum()
    assert abs(means.weighted_difference["x1"]) < means.difference["x1"] / 3

    unadjusted = description.unadjusted
    assert unadjusted.estimate[0] == pytest.approx(means.difference["y"])
    assert unadjusted.se[0] == pytest.approx(np.hypot(*by_arm.y.sem()), rel=0.005)


# Plots and groups


def test_a_binary_feature_is_one_row_of_the_balance_plot(labelled):
    rows = [label.get_text() for label in labelled.predict().balance().plot().get_yticklabels()]
    assert [row for row in rows if row.startswith("<i>sex</i>:")] == ["<i>sex</i>: men"]


@pytest.mark.parametrize("shareable", [False, True])
def test_a_mostly_zero_column_has_a_group_of_zeros_and_several_beside_it(shareable):
    amounts = np.random.default_rng(0).lognormal(4, size=200)
    column = pd.Series(np.append(np.zeros(800), amounts))
    groups = groups_of_values(column, unordered=False, bins=5, shareable=shareable)
    assert groups.labels.group[0] == "0"
    np.testing.assert_array_equal(groups.member == 0, column == 0)
    np.testing.assert_allclose(np.bincount(groups.member)[1:], [50] * 4, atol=5)


# The report


@pytest.fixture(scope="module")
def page(labelled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    return reported(labelled.predict(), folder, groups=["sex", "x1"], sections=["arms", "drivers"])


def test_the_first_page_draws_on_sections_that_are_not_shown(labelled, page):
    first, _, rest = page.text.partition("Contents")
    assert len(page.links) == 2
    assert "Effects by group" not in rest
    assert not page.tags & {"b", "i"}

    men = labelled.predict().gate("sex", treatment=1, outcome="y").sheet().cells.Estimate[1]
    assert f"The effect of {ARMS[1]} on weekly pay differs by <i>sex</i>" in first
    assert f"against ${men} (men)" in first
    assert "No clear difference was found by age. These findings allow for having made 8" in first
    assert re.search(r"A hidden factor .* could erase the effect of .* on weekly pay", first)
    assert "has no clear effect on having a job" in first
    assert not re.search(r"No feature was found to drive .* on weekly pay", rest)


def test_the_report_compares_the_arms(labelled, page):
    gap = labelled.predict().ate(treatment=2, control=1, outcome="y").sheet().cells.Estimate[0]
    assert f"weekly pay is ${gap} higher with {ARMS[2]} than with {ARMS[1]}" in page.text
    assert "No clear difference in having a job was found between" in page.text


def test_a_gap_between_groups_must_outlast_the_number_of_comparisons(model):
    def findings(gaps):
        def group_effects(column, outcome):
            labels = {"outcome": outcome, "treatment": 1, "control": 0, "group": ["a", "b"]}
            return with_unit_errors([0, gaps[column]], **labels)

        variation = Variation(
            population=model.predict().population,
            features=(),
            outcomes=("y",),
            glossary=PLAIN,
            groups=list(range(len(gaps))),
            group_effects=group_effects,
        )
        return " ".join(finding for _, finding in variation.by_group().findings)

    gap = 2.2 * np.sqrt(2)  # p = 0.028
    assert "differs" in findings([gap])
    assert "differs" not in findings([gap, 0, 0])


def test_a_reports_tables_leave_out_the_counts_of_events(labelled):
    ratios = labelled.predict().ratio(outcome="job")
    section = Section(name="design", heading="Risk ratios")
    section.table(ratios)
    assert "Events control" in ratios.sheet().cells
    assert "Events control" not in section.blocks[0].content.cells


def test_an_unknown_section_is_refused(model, tmp_path):
    with pytest.raises(ValueError, match="Did you mean 'groups'"):
        model.predict().report(tmp_path / "page", sections=["group"])


# Keywords of the PyPI package


@pytest.mark.parametrize(
    ("make", "keyword", "advice"),
    [
        (quick, "p_atet", r"results\.atet"),
        (quick, "var_z_name_ord", r"results\.gate"),
        (quick, "var_id_name", "index"),
        (quick, "cf_n_min_treat", "no tuning"),
        (quick, "cf_something_new", "lists them all"),
        (OptimalPolicy, "pt_depth_tree_1", "Use pt_depth"),
    ],
)
def test_a_keyword_that_we_lack_gets_a_pointer_and_no_guess(make, keyword, advice):
    with pytest.raises(ValueError, match=advice) as refusal:
        make(**{keyword: 1})
    assert "Did you mean" not in str(refusal.value)


def test_no_pointer_leads_away_from_a_keyword_that_we_have():
    ours = [field.name for field in (*fields(Config), *fields(PolicySettings))]
    assert not [name for name in ours if pointer(name)]


def test_an_event_whose_unit_is_percent_is_still_shown_in_percent(people):
    model = trained_lightly(
        people, var_y_name="job", var_x_name_ord="x1", var_x_name_unord=[], cf_boot=8
    )
    plain = model.predict().ate().to_markdown()
    model.set_params(gen_labels={"job": {"unit": "%"}})
    assert model.predict().ate().to_markdown() == plain


@pytest.mark.parametrize("values", [(0, 1), ("No", "Yes")])
def test_a_sentence_says_which_labelled_value_is_the_event(people, values):
    frame = people.assign(health=np.where(people.d > 0, values[0], np.take(values, people.job)))
    labels = {"health": {"values": dict(zip(values, ["well", "ill"], strict=True))}}
    roles = {"var_y_name": "health", "var_x_name_ord": "x1", "var_x_name_unord": []}
    averages = trained_lightly(frame, **roles, cf_boot=8, gen_labels=labels).predict().ate()
    assert "lowers the chance that health is ill by" in findings.average_effects(averages, "")[0]


def test_a_chance_of_survival_is_not_called_a_time(people):
    frame = people.assign(y=np.exp(people.y / 5), seen=np.arange(600) % 10 > 0)
    censored = {"var_event_name": "seen", "gen_horizon": 1.5, "gen_y_type": "survival"}
    roles = {"var_x_name_ord": "x1", "var_x_name_unord": []}
    labels = {"y": {"label": "time to relapse", "unit": "years"}}
    results = trained_lightly(frame, **roles, **censored, cf_boot=8, gen_labels=labels).predict()
    chance = "the chance that time to relapse exceeds 1.5 years"
    assert f"{chance} (%)" in results.describe(treatment=1).to_markdown()
    assert f"{chance} (percentage points)" in results.ate().to_markdown()

    gains = OptimalPolicy(var_x_name_ord="x1", pt_depth=1, gen_mp_parallel=1).evaluate(results)
    assert f"Change in {chance}" in findings.policy_value(gains.labelled(results.ate().glossary))


def test_a_rule_is_shown_with_labels_but_keeps_its_own_names(labelled):
    results = labelled.predict()
    keywords = {"var_y_name": "y", "other_max_shares": {2: 0.5}, "gen_mp_parallel": 1}
    tree = OptimalPolicy(var_x_name_unord="sex", pt_depth=1, **keywords).solve(results)
    for text in (str(tree), shown(tree.plot()), str(Rule.from_json(tree.to_json(), labelled))):
        assert "<i>sex</i> is women" in text
    assert ARMS[1] in str(tree)
    assert tree.shares.index.tolist() == [0, 1, 2]
    assert "women" not in tree.to_json()

    by_score = OptimalPolicy(gen_method="best_policy_score", var_protected_name="sex", **keywords)
    rule = by_score.solve(results)
    assert all(words in str(rule) for words in ("predicted weekly pay", "women", ARMS[2]))
    assert ARMS[2] in shown(rule.plot())
    assert rule.group_shares.index.tolist() == ["sex f", "sex m"]


def test_what_a_rule_is_worth_has_labels_and_units(labelled):
    policy = OptimalPolicy(var_y_name="job", pt_depth=0, gen_mp_parallel=1)
    value = policy.evaluate(labelled.predict(), by="sex")
    assert f"everyone in {ARMS[1]}" in repr(value)
    assert "women" in repr(value.shares)
    assert "everyone in 1" in value.to_frame().against.tolist()
    for changes in (value.differences(), policy.qini(labelled.predict(), folds=2)):
        assert "having a job (percentage points)" in changes.to_markdown()


def test_balanced_effects_name_their_columns_by_label(labelled):
    assert "balanced in 'age'" in repr(labelled.predict().bgate("sex", ["x1"], outcome="y"))


def test_a_dose_is_shown_with_its_label_and_unit(people):
    labels = {"x2": {"label": "teaching", "unit": "hours"}}
    roles = {"var_d_name": "x2", "gen_d_type": "continuous", "var_x_name_ord": "x1"}
    results = trained_lightly(people[:200], **roles, cf_boot=8, gen_labels=labels).predict()
    assert "The dose 'teaching (hours)'" in repr(results)
    assert results.plot_overlap().get_xlabel() == "teaching (hours)"


def test_a_policys_tables_give_risks_in_points_as_the_first_page_does(labelled):
    policy = OptimalPolicy(var_x_name_ord="x1", var_y_name="job", pt_depth=1, gen_mp_parallel=1)
    results = labelled.predict()
    for value in (policy.evaluate(results, by="sex"), policy.frontier(results, at=[0.5, 1])):
        sheet = value.sheet()
        assert sheet.caption.endswith("having a job (percentage points)")
        assert sheet.cells.Estimate[0] == rounded(100 * value.estimate[0], 100 * value.se[0])


@pytest.mark.parametrize("design", ["hump", "versions"])
def test_the_first_page_finds_effects_that_cancel_in_the_average(design, people, tmp_path):
    frame = people.assign(y=np.random.default_rng(0).normal(size=600))
    if design == "hump":
        frame["d"] = np.linspace(-2, 2, 600)
        frame["y"] -= frame.d**2
        keywords = {"gen_d_type": "continuous"}
    else:
        frame = frame.assign(y=frame.y + np.choose(frame.d, [0, 2, -2]), offer=1 * (frame.d > 0))
        keywords = {"gen_d_type": "nested", "var_d_name": ["offer", "d"]}
    model = trained_lightly(frame, var_x_name_ord="x1", var_x_name_unord=[], cf_boot=8, **keywords)
    text = reported(model.predict(), tmp_path, sections=[]).text
    assert "has no clear effect on y" in text
    assert "Do not count on an effect" not in text
    assert ("the mean of y is highest" in text) == (design == "hump")
