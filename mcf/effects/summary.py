"""The sample, its centering and its common support, as tables and sentences."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mcf.data.grid import MISSING
from mcf.data.identity import NEW
from mcf.effects.population import Population
from mcf.estimator import Study
from mcf.estimator.scores import Target
from mcf.estimator.study import SET_ASIDE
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
    arms, rows = population.study.schema.arms, []
    counted = population.counted
    for arm, control in arms.contrasts():
        targets = Target(0, arm, control), Target(0, arm, None), Target(0, control, None)
        supported = [population.supported(target) for target in targets]
        both, own, other = (np.nan if s is None else (s & counted).sum() for s in supported)
        rows.append(
            (
                arms.labels[arm],
                arms.labels[control],
                both,
                counted.sum() - own,
                counted.sum() - other,
            )
        )
    return pd.DataFrame(
        rows, columns=["treatment", "control", "on_support", "off_in_treatment", "off_in_control"]
    )


def sample_sentences(population: Population) -> Iterator[str]:
    study, row = population.study, population.score_row
    config, new, aside = study.config, (row == NEW).sum(), (row == SET_ASIDE).sum()
    kinds = {
        "training rows, predicted out of bag": population.scored.sum(),
        "set aside (no weight, or used only for centering or feature selection)": aside,
        "new": new,
    }
    yield f"Rows: {'; '.join(f'{count:,} {kind}' for kind, count in kinds.items() if count)}."
    if not population.is_training and study.fit.training is not None:
        yield f"They are aggregated as a new population, taken as fixed: {population.obstacle}."
    if study.fit.training is None:
        yield "The model was saved without its training rows: it gives individual effects only."
        return
    scores, sample, arms = study.scores, study.scores.sample, study.schema.arms
    counts = np.bincount(sample.arm)
    role = "Arms" if study.schema.treatment is None else f"Instrument {arms.name!r}"
    yield f"{role} in training: {', '.join(f'{arms.labels[k]} {counts[k]:,}' for k in arms.shown)}."
    if sample.clustered:
        yield (
            f"Standard errors allow for {sample.cluster[-1] + 1:,} clusters of "
            f"{config.var_cluster_name!r}."
        )
    if config.var_w_name is not None:
        absent = not population.is_training and config.var_w_name not in population.frame.columns
        remark = "; these rows lack that column, and count alike" * absent
        yield f"Training rows are weighted by {config.var_w_name!r}{remark}."
    known_of = arms.shown if len(config.var_propensity_name) > 1 else [1]
    for name, k in zip(config.var_propensity_name, known_of, strict=False):
        yield f"{name!r} is taken as the known propensity of arm {arms.labels[k]}."
    if config.fs_yes:
        yield (
            "Features selected for the effects: "
            f"{listing(study.schema.features.names[f] for f in study.fit.features) or 'none'}."
        )
    deviation = sample.outcome - np.average(sample.outcome, axis=0, weights=sample.weight)
    unexplained = sample.weight @ (sample.outcome - scores.mean) ** 2
    varies = np.ptp(sample.outcome, axis=0) > 0
    r_squared = varies * (1 - unexplained / (sample.weight @ deviation**2 + 1e-300))
    shown = ", ".join(
        f"{name} {value:.2f}" for name, value in zip(config.var_y_name, r_squared, strict=False)
    )
    yield f"Out-of-fold R² of the centering: {shown}."


def support_sentences(population: Population) -> Iterator[str]:
    study, arms = population.study, population.study.schema.arms
    if study.config.cs_type == "off":
        yield "Common support is not checked (cs_type='off'): estimates are for all rows."
    elif population.propensity is None:
        yield (
            "Common support is unknown, as these rows' propensities cannot be had: estimates are "
            "for all rows."
        )
    else:
        table = support_table(population)
        lost = table[(table.off_in_treatment > 0) | (table.off_in_control > 0)]
        if lost.empty:
            yield "All rows have common support in every arm, so the estimates are for all of them."
        for treatment, control, kept, *off in lost.itertuples(index=False):
            reasons = [
                f"{count:,} lack support in {arm} (propensity below "
                f"{number(study.fit.floors[arms.number(arm)])})"
                for arm, count in zip((treatment, control), off, strict=True)
                if count
            ]
            yield (
                f"{treatment} vs {control} is for the {kept:,} rows on common support; "
                f"{' and '.join(reasons)}."
            )
    if study.fit.training is not None:
        yield from _empty_strata(study)


def _empty_strata(study: Study) -> Iterator[str]:
    """Values of discrete features at which an arm has no rows at all."""
    sample, features = study.scores.sample, study.schema.features
    assert study.position is not None
    found: dict[int, list[str]] = {}
    for f in np.flatnonzero((sample.grid.size <= 21) | ~sample.grid.ordered):
        cells = np.bincount(
            sample.codes[f].astype(int) * sample.arms + sample.arm,
            minlength=sample.grid.size[f] * sample.arms,
        )
        cells = cells.reshape(-1, sample.arms)
        due = np.outer(cells.sum(axis=1), cells.sum(axis=0)) / len(sample)
        for code, arm in np.argwhere((cells == 0) & (due >= EXPECTED_ROWS)):
            name, row = features.names[f], study.position[(sample.codes[f] == code).argmax()]
            value = "missing" if code == MISSING else study.frame[name].iloc[row]
            found.setdefault(arm, []).append(f"{name} is {value}")
    for arm, strata in found.items():
        more = f" (and in {len(strata) - STRATA_SHOWN} more strata)" * (len(strata) > STRATA_SHOWN)
        yield (
            f"Arm {study.schema.arms.labels[arm]} has no rows where "
            f"{' or '.join(strata[:STRATA_SHOWN])}{more}."
        )
