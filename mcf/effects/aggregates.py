"""Average and group effects, mean outcomes and lifts, labelled in the caller's terms."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mcf.effects.estimates import Estimates
from mcf.effects.groups import Groups, everyone
from mcf.effects.inference import gather
from mcf.effects.means import population_means
from mcf.effects.population import Population
from mcf.effects.ratios import ratios
from mcf.estimator import Study
from mcf.estimator.scores import Target
from mcf.plots.estimates import Layout
from mcf.problems import SupportWarning, warn

NOTABLE_LOSS = 0.1


def effect_targets(
    study: Study,
    treatment: Any = None,
    control: Any = None,
    outcome: Hashable = None,
    treated: bool = False,
) -> list[Target]:
    if study.config.var_iv_name is not None and (treatment is not None or control is not None):
        raise ValueError(
            "With an instrument there is one contrast; leave out treatment and control."
        )
    pairs = study.schema.arms.contrasts(treatment, control)
    return [
        Target(j, arm, against, treated) for j in study.outcomes(outcome) for arm, against in pairs
    ]


def one_target(study: Study, treatment: Any, control: Any, outcome: Hashable) -> Target:
    """The only target that the arguments allow, or an error that says which is missing."""
    study.outcome(outcome)
    if study.schema.treatment is None:
        study.schema.arms.contrast(treatment, control)
    return effect_targets(study, treatment, control, outcome)[0]


def target_labels(
    study: Study, targets: list[Target], rows: pd.DataFrame | None = None
) -> pd.DataFrame:
    """A row for each target, or for each target and each of `rows`."""
    arms, outcomes = study.schema.arms.labels, [*study.config.var_y_name, study.config.var_d_name]
    labels = pd.DataFrame({"outcome": [outcomes[target.outcome] for target in targets]})
    if targets[0].control is None:
        labels["arm"] = [arms[target.arm] for target in targets]
    else:
        labels["treatment"] = [arms[target.arm] for target in targets]
        labels["control"] = [arms[target.control or 0] for target in targets]
    return labels if rows is None or not len(rows.columns) else labels.merge(rows, how="cross")


def effect_labels(study: Study, targets: list[Target]) -> pd.DataFrame:
    """As `target_labels`; with an instrument, in terms of the treatment that it moves."""
    labels, treatment = target_labels(study, targets), study.schema.treatment
    return (
        labels
        if treatment is None
        else labels.assign(treatment=treatment.labels[1], control=treatment.labels[0])
    )


def means(population: Population, groups: Groups, targets: list[Target], title: str) -> Estimates:
    labels = target_labels(population.study, targets, groups.labels)
    title += f" by {groups.name}" * bool(groups.name)
    return gather(population_means(population, groups, targets), title, labels, Layout(groups.name))


def group_effects(population: Population, groups: Groups, targets: list[Target]) -> Estimates:
    title = "Average effects" + " on the treated" * targets[0].treated
    found = among_compliers(
        population.study, targets, lambda both: means(population, groups, both, title)
    )
    _warn_of_lost_rows(population, targets)
    return found


def instrument_effects(population: Population, groups: Groups, on_treatment: bool) -> Estimates:
    study = population.study
    if study.schema.treatment is None:
        raise ValueError("The model has no instrument. Name one in var_iv_name.")
    outcomes = [len(study.config.var_y_name)] if on_treatment else study.outcomes()
    title = (
        f"{'First stage' if on_treatment else 'Reduced form'}: effect of {study.config.var_iv_name}"
    )
    return means(population, groups, [Target(j, 1) for j in outcomes], title)


def headline(population: Population) -> list[Estimates]:
    """What a summary shows: the average effects and, with an instrument, what they are made of."""
    study, groups = population.study, everyone(population)
    if study.fit.training is None:
        return []
    found = [
        among_compliers(
            study,
            effect_targets(study),
            lambda both: means(population, groups, both, "Average effects"),
        )
    ]
    stages = () if study.schema.treatment is None else (True, False)
    return found + [instrument_effects(population, groups, stage) for stage in stages]


def among_compliers(
    study: Study, targets: list[Target], estimator: Callable[[list[Target]], Estimates]
) -> Estimates:
    """The estimates as they are; with an instrument, divided by its effects on the treatment."""
    if study.schema.treatment is None:
        return estimator(targets)
    if targets[0].treated:
        study.refuse_instrument("An effect on the treated")
    both = estimator([*targets, targets[0]._replace(outcome=len(study.config.var_y_name))])
    size = len(both) // (len(targets) + 1)
    top = np.arange(len(both) - size)
    untreated, treated = study.schema.treatment.labels
    labels = both.labels.iloc[top].assign(treatment=treated, control=untreated)
    return ratios(both, top, len(top) + top % size, f"{both.title}, among compliers (LATE)", labels)


def effects_less_average(
    population: Population, groups: Groups, targets: list[Target]
) -> Estimates:
    """Each group's effect minus that of all rows."""

    def with_average(targets: list[Target]) -> Estimates:
        parts = zip(
            *(population_means(population, g, targets) for g in (groups, everyone(population))),
            strict=True,
        )
        labels = target_labels(
            population.study, targets, groups.labels.reindex(range(len(groups) + 1))
        )
        title = f"Effects by {groups.name}, minus the average"
        return gather([part for pair in parts for part in pair], title, labels, Layout(groups.name))

    both = among_compliers(population.study, targets, with_average)
    rows, size = np.arange(len(both)), len(groups) + 1
    rows, identity = rows[rows % size < len(groups)], np.eye(len(both))
    weights = identity[rows] - identity[rows // size * size + len(groups)]
    found = both.combine(weights, both.labels.iloc[rows].reset_index(drop=True))
    note = np.where(both.note[rows] != "", both.note[rows], found.note)
    return replace(found, title=both.title, n=both.n[rows], note=note)


def mean_outcomes(population: Population, groups: Groups, outcome: Hashable) -> Estimates:
    """On rows with support in every arm, so that the arms can be compared."""
    study, arms = population.study, population.study.schema.arms.shown
    targets = [
        Target(j, k, None, also_supported=tuple(arms))
        for j in study.outcomes(outcome)
        for k in arms
    ]
    found = means(population, groups, targets, "Average potential outcomes")
    _warn_of_lost_rows(population, targets[:1])
    return replace(found, layout=Layout(groups.name, value="Mean", zero=False))


def lifts(population: Population, groups: Groups, targets: list[Target]) -> Estimates:
    """Each effect as a percentage of the control's mean outcome, on the same rows."""
    bases = [Target(t.outcome, t.control or 0, None, also_supported=(t.arm,)) for t in targets]
    parts = population_means(population, groups, targets + bases)
    labels = target_labels(population.study, targets * 2, groups.labels)
    top = np.arange(len(labels) // 2)
    parts[len(targets) :] = [
        part._replace(estimate=part.estimate / 100, by_cluster=part.by_cluster / 100)
        for part in parts[len(targets) :]
    ]
    both = gather(parts, "", labels, Layout(groups.name, value="Lift (%)"))
    _warn_of_lost_rows(population, targets)
    title = "Effects in percent of the control's mean" + f" by {groups.name}" * bool(groups.name)
    return ratios(both, top, top + len(top), title)


def _warn_of_lost_rows(population: Population, targets: list[Target]) -> None:
    study, worst = population.study, 0.0
    for target in targets:
        supported = population.supported(target)
        if supported is not None and target.outcome == targets[0].outcome:
            supported = supported[
                population.counted & (not target.treated or population.arm == target.arm)
            ]
            worst = max(worst, 1 - supported.mean() if len(supported) else 0)
    if worst > NOTABLE_LOSS:
        warn(
            f"Up to {worst:.0%} of the rows lack common support in an arm of "
            f"{study.schema.arms.name!r} and are left out, so the estimates are for the rest. "
            "print(results) says which; atet() needs support in the control only.",
            SupportWarning,
        )
