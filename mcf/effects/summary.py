"""The sample, its centering and its common support, as tables, sentences and a plot."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mcf.data import MISSING, Array, Sample
from mcf.data.identity import NEW
from mcf.designs import Scores, Target
from mcf.designs.slopes import SlopeDesign
from mcf.disclosure import FEWEST_ROWS
from mcf.effects.groups import MAX_DISCRETE
from mcf.effects.labels import assigned_glossary, glossary_of, named_arms
from mcf.effects.population import Population
from mcf.estimator import SET_ASIDE, Study
from mcf.plots import Axes
from mcf.plots.distributions import plot_overlap
from mcf.problems import listing
from mcf.tables import number

STRATA_SHOWN = 4  # further strata without an arm are only counted
EXPECTED_ROWS = 10  # a stratum's lack of an arm is no accident if this many rows were due
LOW_QUANTILE = 0.01  # of an arm's propensities, by which its overlap is judged


def centering_table(study: Study) -> pd.DataFrame:
    """Return each training row's out-of-fold predictions; NaN for rows that were set aside."""
    scores = study.scores
    columns = {}
    for outcome, name in enumerate(study.design.outcomes):
        predicted = scores.mean[:, outcome]
        columns[f"{name}_predicted"] = predicted
        columns[f"{name}_centred"] = scores.response[:, outcome] - predicted
    columns |= study.design.centering_columns(scores)
    by_position = pd.DataFrame(columns, index=study.position).reindex(range(len(study.frame)))
    return by_position.set_axis(study.frame.index)


def support_table(population: Population) -> pd.DataFrame:
    """Count, for each contrast, the rows that its average effect is for, and why others are not."""
    arms = population.study.arms
    total = population.counted.sum()

    def on_support(arm: int, control: int | None = None) -> float:
        supported = population.supported(Target(outcome=0, arm=arm, control=control))
        return np.nan if supported is None else (supported & population.counted).sum()

    contrasts = [
        {
            "treatment": arms.labels[arm],
            "control": arms.labels[control],
            "on_support": on_support(arm, control),
            "off_in_treatment": total - on_support(arm),
            "off_in_control": total - on_support(control),
        }
        for arm, control in arms.contrasts()
    ]
    return pd.DataFrame(contrasts)


def sample_sentences(population: Population) -> Iterator[str]:
    """Say which rows the results are for, and how the model was trained."""
    study = population.study
    yield _kinds_of_rows(population)
    if not study.has_rows:
        yield "The model was saved without its training rows: it gives individual effects only."
        return
    if study.is_held_out:
        yield from _held_out_sentences(study)
    elif not population.is_training:
        yield f"They are aggregated as a new population, taken as fixed: {population.obstacle}."
        if population.keeps_score.any():
            yield "The training rows among them count by their own scores."
    elif population.is_unsure:
        yield "Some have equal features, and it cannot be told which of those is which."
    if population.is_test_set and not population.why_no_averages:
        yield "This is a prediction, which ignores their outcomes; model.evaluate(df) uses them."
    if population.why_no_averages:
        yield population.why_no_averages
    yield from _design_sentences(population)

    label = glossary_of(study).name
    for name in study.absorbed:
        yield (
            f"The groups of {label(name)} predict the arm, so rows are compared within them; "
            "a group that lacks an arm has no support in it."
        )

    if study.config.fs_yes:
        selected = listing(
            label(study.schema.features.names[feature]) for feature in study.effect_features
        )
        yield f"Features selected for the effects: {selected or 'none'}."
    # The scores may have further responses after the outcomes.
    by_outcome = zip(study.design.outcomes, _r_squared(study.scores), strict=False)
    shown = ", ".join(f"{label(name)} {r_squared:.2f}" for name, r_squared in by_outcome)
    if study.absorbed:
        yield f"R² of the centering, with the groups' own means: {shown}."
    else:
        yield f"Out-of-fold R² of the centering: {shown}."


def _held_out_sentences(study: Study) -> Iterator[str]:
    yield "Average and group effects come from these rows' own outcomes."
    if not study.trained.has_rows:
        yield "The model was saved without its rows, so it cannot check that none is among these."
    if study.lacks_learners:
        yield "The saved model lacks your learners, so the default ones centred these rows."


def _kinds_of_rows(population: Population) -> str:
    """Count the rows that trained the model, those that were set aside, and the new ones."""
    set_aside = population.score_row == SET_ASIDE
    scored = "held out" if population.study.is_held_out else "training rows, predicted out of bag"
    new = "that may be new" if population.is_unsure else "new"
    kinds = {
        scored: population.scored,
        "set aside (no weight, or used only for centering or feature selection)": set_aside,
        new: population.score_row == NEW,
    }
    counts = "; ".join(f"{rows.sum():,} {kind}" for kind, rows in kinds.items() if rows.any())
    return f"Rows: {counts}."


def _design_sentences(population: Population) -> Iterator[str]:
    """Describe the training rows' arms, clusters, weights and known propensities."""
    study = population.study
    config = study.config
    sample = study.scores.sample
    arms = named_arms(study)

    where = "among them" if study.is_held_out else "in training"
    with_unit = replace(arms, name=glossary_of(study).caption(study.arms.name))
    yield replace(study.design, arms=with_unit).assigned_sentence(sample, where)
    yield from recording_sentences(study)

    if sample.clusters < len(sample):
        yield _cluster_sentence(study)

    if config.var_w_name is not None:
        rows = "They" if study.is_held_out else "Training rows"
        weighted = f"{rows} are weighted by {config.var_w_name!r}"
        if population.is_training or config.var_w_name in population.frame.columns:
            yield f"{weighted}."
        else:
            yield f"{weighted}; these rows lack that column, and count alike."

    # A single column is the propensity of the arm that is not the control.
    known_arms = arms.shown if len(config.var_propensity_name) > 1 else [1]
    for name, arm in zip(config.var_propensity_name, known_arms, strict=False):
        yield f"{name!r} is taken as the known propensity of arm {arms.labels[arm]}."


def recording_sentences(study: Study) -> Iterator[str]:
    """Say how much of the outcomes is censored or missing."""
    outcomes = tuple(map(glossary_of(study).name, study.design.outcomes))
    yield from study.design.recording.sentences(study.scores.sample, named_arms(study), outcomes)


def _cluster_sentence(study: Study) -> str:
    """Say what the clusters are: the caller's, or sets of rows that are copies of each other."""
    name = study.config.var_cluster_name
    allow = f"Standard errors allow for {study.scores.sample.clusters:,} clusters"
    if name is None:
        return (
            f"{allow}: some rows are copies of each other, more than chance explains, and stay "
            "together. If they are repeated people, name their id in var_cluster_name."
        )
    if study.frame[name].iloc[study.position].nunique() > study.scores.sample.clusters:
        return f"{allow} of {name!r}, in which those that hold copies of one row are joined."
    return f"{allow} of {name!r}."


def _r_squared(scores: Scores) -> Array:
    """Return the share of each outcome's variance that the centering explains; 0 for a constant."""
    outcome = scores.response
    weight = scores.sample.weight
    total = weight @ (outcome - np.average(outcome, axis=0, weights=weight)) ** 2
    unexplained = weight @ (outcome - scores.mean) ** 2
    varies = np.ptp(outcome, axis=0) > 0
    return 1 - np.divide(unexplained, total, out=np.ones(len(total)), where=varies)


def support_sentences(population: Population) -> Iterator[str]:
    """Say which rows lack common support, and where an arm has no training rows at all."""
    study = population.study
    outside = np.count_nonzero(population.far_outside & population.counted)
    if study.config.cs_type == "off":
        yield "Common support is not checked (cs_type='off'): estimates are for all rows."
    elif not study.is_held_out and population.predictions.propensity is None:
        which = "within the training range" if outside else "rows"
        yield (
            "Common support is unknown without these rows' propensities: "
            f"estimates are for all {which}."
        )
    elif isinstance(study.design, SlopeDesign):
        yield _slope_sentence(support_table(population), study)
    else:
        table = support_table(population)
        yield from _loss_sentences(table, study, bool(outside) and not study.is_held_out)
    if outside:
        yield (
            f"{outside:,} rows lie far beyond the training range of some feature, so their "
            "individual effects are off support."
        )
    if study.has_rows and not isinstance(study.design, SlopeDesign):
        yield from _strata_sentences(study)


def _slope_sentence(table: pd.DataFrame, study: Study) -> str:
    lost = table.off_in_treatment[0]
    among = f"{named_arms(study).name!r} varies among rows like them"
    if not lost:
        return f"All rows have a slope, as {among}."
    return f"Slopes are for the {table.on_support[0]:,} rows for which {among}; {lost:,} lack that."


def _loss_sentences(table: pd.DataFrame, study: Study, any_outside: bool) -> Iterator[str]:
    """Put into words each contrast of a `support_table` that loses rows."""
    floors = study.shareable_floors
    arm = assigned_glossary(study).arm
    below = "below about" if study.config.cs_type == "min_max" else "below"
    or_outside = ", or out of range" if any_outside else ""
    losing = table[table.off_in_treatment + table.off_in_control > 0]
    if losing.empty:
        yield "All rows have common support in every arm, so the estimates are for all of them."
    for contrast in losing.to_dict("records"):
        reasons = []
        for role in ("treatment", "control"):
            label = contrast[role]
            lost = contrast[f"off_in_{role}"]
            if lost:
                floor = number(floors[study.arms.number(label)])
                cause = f"propensity {below} {floor}{or_outside}"
                reasons.append(f"{lost:,} lack support in {arm(label)} ({cause})")
        yield (
            f"{arm(contrast['treatment'])} vs {arm(contrast['control'])} is for the "
            f"{contrast['on_support']:,} rows on common support; {' and '.join(reasons)}."
        )


def _strata_sentences(study: Study) -> Iterator[str]:
    """Name, for each arm, the values of discrete features at which it has no rows."""
    sample = study.scores.sample
    glossary = assigned_glossary(study)
    strata_by_arm = defaultdict(list)
    for feature, code, arm in _empty_strata(sample):
        name = study.schema.features.names[feature]
        if code == MISSING:
            strata_by_arm[arm].append(f"{glossary.name(name)} is missing")
            continue
        # A bin may hold several values, and only one that many rows share may be named.
        rows = study.frame[name].iloc[study.position[sample.codes[feature] == code]].value_counts()
        if rows.iloc[0] >= FEWEST_ROWS:
            value = glossary.value(name, rows.index[0])
            strata_by_arm[arm].append(f"{glossary.name(name)} is {value}")

    for arm, strata in strata_by_arm.items():
        where = " or ".join(strata[:STRATA_SHOWN])
        if len(strata) > STRATA_SHOWN:
            where += f" (and in {len(strata) - STRATA_SHOWN} more strata)"
        yield f"Arm {glossary.arm(study.arms.labels[arm])} has no rows where {where}."


def _empty_strata(sample: Sample) -> Iterator[tuple[int, int, int]]:
    """Yield each discrete feature, code and arm that never occur together, though they should."""
    few_values = sample.grid.size <= MAX_DISCRETE + 1  # one code is for missing values
    for feature in np.flatnonzero(few_values | ~sample.grid.ordered).tolist():
        codes = sample.codes[feature]
        observed = np.column_stack([np.bincount(codes, in_arm) for in_arm in sample.indicators.T])
        # The counts (codes, arms) that are due if the arm is independent of the feature.
        expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / len(sample)
        for code, arm in np.argwhere((observed == 0) & (expected >= EXPECTED_ROWS)):
            yield feature, code, arm


def plot_propensities(study: Study, label: Any, ax: Axes | None) -> Axes:
    """Draw one arm's propensity among the rows of each arm, with the limits of common support."""
    scores = study.scores
    sample = scores.sample
    arms = named_arms(study)
    plotted = _arm_to_plot(scores) if label is None else study.arms.number(label)

    by_arm = {}
    for arm in arms.shown:
        rows = sample.arm == arm
        by_arm[arms.labels[arm]] = (scores.chances[rows, plotted], sample.weight[rows])

    floors = study.shareable_floors
    limits = [floors[plotted]]
    if sample.arms == 2:
        # The propensities sum to one, so the other arm's floor is a ceiling for this one.
        limits.append(1 - floors[1 - plotted])
    if isinstance(study.design, SlopeDesign):  # whose floors are variances
        limits = []
    return plot_overlap(by_arm, arms.labels[plotted], limits, ax)


def _arm_to_plot(scores: Scores) -> int:
    """Pick the treated arm of two; of more, the one with the poorest overlap for its size."""
    if scores.sample.arms == 2:
        return 1
    low = np.quantile(scores.propensity, LOW_QUANTILE, axis=0)
    return int(np.argmin(low / scores.sample.shares))
