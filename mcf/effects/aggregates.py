"""Average and group effects, mean outcomes and lifts, labelled in the caller's terms."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from mcf.effects.estimates import Estimates
from mcf.effects.groups import Groups, everyone
from mcf.effects.inference import gather
from mcf.effects.labels import as_taken, target_labels
from mcf.effects.means import population_means
from mcf.effects.population import Population
from mcf.effects.ratios import ratios
from mcf.estimator import Study, Target, require_memory
from mcf.plots.estimates import Layout
from mcf.problems import SupportWarning, warn

NOTABLE_LOSS = 0.1
Estimator = Callable[[list[Target]], Estimates]


def means(population: Population, groups: Groups, targets: list[Target], title: str) -> Estimates:
    count, remedy = len(targets) * len(groups), "Pass outcome= or treatment=, or merge groups."
    require_memory(32 * count**2, f"The covariance of {count:,} estimates", remedy)
    labels = target_labels(population.study, targets, groups.labels)
    title += f" by {groups.name}" * bool(groups.name)
    return gather(population_means(population, groups, targets), title, labels, Layout(groups.name))


def group_effects(population: Population, groups: Groups, targets: list[Target]) -> Estimates:
    title = "Average effects" + " on the treated" * targets[0].treated
    estimator = partial(means, population, groups, title=title)
    found = among_compliers(population.study, targets, estimator)
    _warn_of_lost_rows(population, targets)
    return found


def instrument_effects(population: Population, groups: Groups, first_stage: bool) -> Estimates:
    study = population.study
    if not study.instrumented:
        raise ValueError("The model has no instrument. Name one in var_iv_name.")
    outcomes = [len(study.config.var_y_name)] if first_stage else study.outcomes()
    stage = "First stage" if first_stage else "Reduced form"
    title = f"{stage}: effect of {study.config.var_iv_name}"
    return means(population, groups, [Target(j, 1) for j in outcomes], title)


def headline(population: Population) -> list[Estimates]:
    """What a summary shows: the average effects and, with an instrument, what they are made of."""
    study, groups = population.study, everyone(population)
    if not study.has_rows:
        return []
    estimator = partial(means, population, groups, title="Average effects")
    stages = (instrument_effects(population, groups, first_stage) for first_stage in (True, False))
    averages = among_compliers(study, study.targets(), estimator)
    return [averages, *stages] if study.instrumented else [averages]


def among_compliers(study: Study, targets: list[Target], estimator: Estimator) -> Estimates:
    """The estimates as they are; with an instrument, divided by its effects on the treatment."""
    if not study.instrumented:
        return estimator(targets)
    if targets[0].treated:
        study.refuse_instrument("An effect on the treated")
    both = estimator([*targets, targets[0]._replace(outcome=len(study.config.var_y_name))])
    size = len(both) // (len(targets) + 1)
    top = np.arange(len(both) - size)
    found = ratios(both, top, len(top) + top % size, f"{both.title}, among compliers (LATE)")
    return replace(found, labels=as_taken(study, found.labels))


def less_average(population: Population, groups: Groups, targets: list[Target]) -> Estimates:
    """Each group's effect minus that of all rows."""
    study, size = population.study, len(groups) + 1

    def with_average(targets: list[Target]) -> Estimates:
        both = (population_means(population, g, targets) for g in (groups, everyone(population)))
        parts = [part for pair in zip(*both, strict=True) for part in pair]
        labels = target_labels(study, targets, groups.labels.reindex(range(size)))
        title = f"Effects by {groups.name}, minus the average"
        return gather(parts, title, labels, Layout(groups.name))

    both = among_compliers(study, targets, with_average)
    rows, identity = np.flatnonzero(np.arange(len(both)) % size < len(groups)), np.eye(len(both))
    weights = identity[rows] - identity[rows // size * size + len(groups)]
    found = both.combine(weights, both.labels.iloc[rows].reset_index(drop=True))
    note = np.where(both.note[rows] != "", both.note[rows], found.note)
    return replace(found, title=both.title, n=both.n[rows], note=note)


def mean_outcomes(population: Population, groups: Groups, outcome: Hashable) -> Estimates:
    """On rows with support in every arm, so that the arms can be compared."""
    outcomes, arms = population.study.outcomes(outcome), tuple(population.study.schema.arms.shown)
    targets = [Target(j, k, None, also_supported=arms) for j in outcomes for k in arms]
    found = means(population, groups, targets, "Average potential outcomes")
    _warn_of_lost_rows(population, targets[:1])
    return replace(found, layout=Layout(groups.name, value="Mean", zero=False))


def lifts(population: Population, groups: Groups, targets: list[Target]) -> Estimates:
    """Each effect as a percentage of the control's mean outcome, on the same rows."""
    bases = [Target(t.outcome, t.control or 0, None, also_supported=(t.arm,)) for t in targets]
    both = means(population, groups, targets + bases, "Effects in percent of the control's mean")
    top = np.arange(len(both) // 2)
    scale = np.repeat([100, 1], len(top))
    estimate, covariance = both.estimate * scale, both.covariance * np.outer(scale, scale)
    layout = Layout(groups.name, value="Lift (%)")
    both = replace(both, estimate=estimate, covariance=covariance, layout=layout)
    _warn_of_lost_rows(population, targets)
    return ratios(both, top, top + len(top), both.title)


def _warn_of_lost_rows(population: Population, targets: list[Target]) -> None:
    worst = 0.0
    for target in (target for target in targets if target.outcome == targets[0].outcome):
        if (supported := population.supported(target)) is not None:
            among = population.counted & (not target.treated or population.arm == target.arm)
            worst = max(worst, (among & ~supported).sum() / max(among.sum(), 1))
    if worst > NOTABLE_LOSS:
        warn(
            f"Up to {worst:.0%} of the rows lack common support in an arm of "
            f"{population.study.schema.arms.name!r} and are left out, so the estimates are for the "
            "rest. print(results) says which; atet() needs support in the control only.",
            SupportWarning,
        )
