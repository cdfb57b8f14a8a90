"""The sample, its centering and its common support, as tables, sentences and a plot."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mcf.data import MISSING
from mcf.data.identity import NEW
from mcf.effects.groups import MAX_DISCRETE
from mcf.effects.population import Population
from mcf.estimator import SET_ASIDE, Study, Target
from mcf.plots import Axes
from mcf.plots.distributions import plot_overlap
from mcf.problems import listing
from mcf.tables import number

STRATA_SHOWN = 4
EXPECTED_ROWS = 10  # a stratum's lack of an arm is no accident if this many rows were due


def centering_table(study: Study) -> pd.DataFrame:
    scores, arms, names = study.scores, study.schema.arms, study.config.var_y_name
    columns = {}
    for j, name in enumerate(names):
        columns[f"{name}_predicted"] = scores.mean[:, j]
        columns[f"{name}_centred"] = scores.sample.outcome[:, j] - scores.mean[:, j]
    columns |= {f"propensity_{arms.labels[k]}": scores.propensity[:, k] for k in arms.shown}
    table = pd.DataFrame(columns, index=study.position).reindex(range(len(study.frame)))
    return table.set_axis(study.frame.index)


def support_table(population: Population) -> pd.DataFrame:
    """For each contrast, the rows that its average effect is for, and why others are not."""
    arms, counted, rows = population.study.schema.arms, population.counted, []
    for arm, control in arms.contrasts():
        targets = Target(0, arm, control), Target(0, arm, None), Target(0, control, None)
        supported = map(population.supported, targets)
        both, *each = (np.nan if s is None else (s & counted).sum() for s in supported)
        rows.append((arms.labels[arm], arms.labels[control], both, *(counted.sum() - each)))
    columns = ["treatment", "control", "on_support", "off_in_treatment", "off_in_control"]
    return pd.DataFrame(rows, columns=columns)


def sample_sentences(population: Population) -> Iterator[str]:
    study, config, row = population.study, population.study.config, population.score_row
    kinds = {
        "training rows, predicted out of bag": population.scored,
        "set aside (no weight, or used only for centering or feature selection)": row == SET_ASIDE,
        "new": row == NEW,
    }
    yield f"Rows: {'; '.join(f'{of.sum():,} {kind}' for kind, of in kinds.items() if of.any())}."
    if not study.has_rows:
        yield "The model was saved without its training rows: it gives individual effects only."
        return
    if not population.is_training:
        yield f"They are aggregated as a new population, taken as fixed: {population.obstacle}."
    sample, arms = study.scores.sample, study.schema.arms
    counts, role = np.bincount(sample.arm), f"Instrument {arms.name!r}"
    sizes = ", ".join(f"{arms.labels[k]} {counts[k]:,}" for k in arms.shown)
    yield f"{role if study.instrumented else 'Arms'} in training: {sizes}."
    if sample.clusters < len(sample):
        clusters = f"{sample.clusters:,} clusters of {config.var_cluster_name!r}"
        yield f"Standard errors allow for {clusters}."
    if config.var_w_name is not None:
        absent = not population.is_training and config.var_w_name not in population.frame.columns
        remark = "; these rows lack that column, and count alike" * absent
        yield f"Training rows are weighted by {config.var_w_name!r}{remark}."
    known_of = arms.shown if len(config.var_propensity_name) > 1 else [1]
    for name, k in zip(config.var_propensity_name, known_of, strict=False):
        yield f"{name!r} is taken as the known propensity of arm {arms.labels[k]}."
    if config.fs_yes:
        selected = listing(study.schema.features.names[f] for f in study.fit.features)
        yield f"Features selected for the effects: {selected or 'none'}."
    deviation = sample.outcome - np.average(sample.outcome, axis=0, weights=sample.weight)
    unexplained = sample.weight @ (sample.outcome - study.scores.mean) ** 2
    varies = np.ptp(sample.outcome, axis=0) > 0
    r_squared = varies * (1 - unexplained / (sample.weight @ deviation**2 + 1e-300))
    shown = ", ".join(map("{} {:.2f}".format, config.var_y_name, r_squared))
    yield f"Out-of-fold R² of the centering: {shown}."


def support_sentences(population: Population) -> Iterator[str]:
    study, arms, for_all = population.study, population.study.schema.arms, "estimates are for all"
    if study.config.cs_type == "off":
        yield f"Common support is not checked (cs_type='off'): {for_all} rows."
    elif population.propensity is None:
        yield f"Common support is unknown without these rows' propensities: {for_all} rows."
    else:
        lost = support_table(population).query("off_in_treatment + off_in_control > 0")
        if lost.empty:
            yield f"All rows have common support in every arm, so the {for_all} of them."
        for treatment, control, kept, *off in lost.itertuples(index=False):
            reasons = " and ".join(
                f"{count:,} lack support in {arm} (propensity below "
                f"{number(study.fit.floors[arms.number(arm)])})"
                for arm, count in zip((treatment, control), off, strict=True)
                if count
            )
            yield f"{treatment} vs {control} is for the {kept:,} rows on common support; {reasons}."
    if study.has_rows:
        yield from _empty_strata(study)


def _empty_strata(study: Study) -> Iterator[str]:
    """Values of discrete features at which an arm has no rows at all."""
    sample, names, found = study.scores.sample, study.schema.features.names, defaultdict(list)
    for f in np.flatnonzero((sample.grid.size <= MAX_DISCRETE + 1) | ~sample.grid.ordered):
        cells = np.array([np.bincount(sample.codes[f], arm) for arm in sample.indicators.T]).T
        due = np.outer(cells.sum(axis=1), cells.sum(axis=0)) / len(sample)
        for code, arm in np.argwhere((cells == 0) & (due >= EXPECTED_ROWS)):
            row = study.position[(sample.codes[f] == code).argmax()]
            value = "missing" if code == MISSING else study.frame[names[f]].iloc[row]
            found[study.schema.arms.labels[arm]].append(f"{names[f]} is {value}")
    for label, strata in found.items():
        more = f" (and in {len(strata) - STRATA_SHOWN} more strata)" * (len(strata) > STRATA_SHOWN)
        yield f"Arm {label} has no rows where {' or '.join(strata[:STRATA_SHOWN])}{more}."


def plot_propensities(study: Study, label: Any, ax: Axes | None) -> Axes:
    sample, propensity, arms = study.scores.sample, study.scores.propensity, study.schema.arms
    poorest = int(np.argmin(np.quantile(propensity, 0.01, axis=0) / sample.shares))
    arm = arms.number(label) if label is not None else 1 if sample.arms == 2 else poorest
    members = {arms.labels[k]: sample.arm == k for k in arms.shown}
    by_arm = {name: (propensity[rows, arm], sample.weight[rows]) for name, rows in members.items()}
    floors = study.fit.floors
    limits = [floors[arm], 1 - floors[1 - arm]] if sample.arms == 2 else [floors[arm]]
    return plot_overlap(by_arm, arms.labels[arm], limits, ax)
