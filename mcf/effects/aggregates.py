"""Average and group effects, mean outcomes and lifts, labelled in the caller's terms."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from mcf.designs import Design, Question, Target
from mcf.effects.estimates import Estimates
from mcf.effects.groups import Groups, everyone
from mcf.effects.inference import Influence, gather
from mcf.effects.labels import as_assigned, assigned_glossary, target_labels
from mcf.effects.means import score_means
from mcf.effects.mixed_means import mixed_means
from mcf.effects.new_means import new_means
from mcf.effects.population import Population
from mcf.effects.ratios import ratios
from mcf.estimator import require_memory
from mcf.plots.estimates import Layout
from mcf.problems import SupportWarning, warn

NOTABLE_LOSS = 0.1  # a warning follows when a larger share of the rows lacks support
POPULATIONS = {"all": "", "controls": " on the controls", "overlap": ", with overlap weights"}
Estimator = Callable[[list[Target]], Estimates]  # gives equally many rows for each target


def population_means(
    population: Population, groups: Groups, targets: list[Target]
) -> list[Influence]:
    """For each target, its groups' means: of their own scores, as far as they have some."""
    population.require_averages()
    if population.is_training:
        scores = population.study.scores
        member = population.on_scores(groups.member, -1)
        return [score_means(scores, target, member, len(groups)) for target in targets]
    if population.keeps_score.any():
        return mixed_means(population, groups, targets)
    return new_means(population, groups, targets)


def _marked(title: str, population: Population) -> str:
    """A title that cannot be taken for that of an estimate from the rows' own outcomes."""
    predicted = population.counted & ~population.keeps_score
    if not predicted.any():
        return title
    if population.keeps_score.any():
        return f"{title} (a prediction for {predicted.sum():,} of the rows)"
    return f"{title} (a prediction)"


def means(population: Population, groups: Groups, targets: list[Target], title: str) -> Estimates:
    """Each target in each group."""
    count = len(targets) * len(groups)
    remedy = "Pass outcome= or treatment=, or merge groups."
    require_memory(32 * count**2, f"The covariance of {count:,} estimates", remedy)
    labels = target_labels(population.study.design, targets, groups.labels)
    if groups.name:
        title = f"{title} by {groups.name}"
    title = _marked(title, population)
    return gather(population_means(population, groups, targets), title, labels, Layout(groups.name))


def as_effects(design: Design, targets: list[Target], estimator: Estimator) -> Estimates:
    """The design's effects: the targets' estimates, divided by another's where it says so."""
    divisors = [design.divisor(target) for target in targets]
    distinct = list(dict.fromkeys(divisor for divisor in divisors if divisor is not None))
    if not distinct:
        effects = estimator(targets)
        return replace(effects, title=design.title(effects.title))
    both = estimator(targets + distinct)
    rows_of = np.arange(len(both)).reshape(len(targets) + len(distinct), -1)
    numerators = rows_of[: len(targets)].ravel()
    denominators = rows_of[[len(targets) + distinct.index(each) for each in divisors if each]]
    return ratios(both, numerators, denominators.ravel(), design.title(both.title))


def group_effects(population: Population, groups: Groups, targets: list[Target]) -> Estimates:
    """Each group's average effect, with a warning if many rows lack support."""
    design = population.study.design
    title = "Average effects"
    title += " on the treated" if targets[0].treated else POPULATIONS[targets[0].population]
    effects = as_effects(design, targets, partial(means, population, groups, title=title))
    warn_of_lost_rows(population, targets)
    return effects


def stage_effects(population: Population, groups: Groups, name: str) -> Estimates:
    """One of the parts that the design's effects are made of, such as a first stage."""
    design = population.study.design
    design.require(Question.STAGES, name)
    stage = design.stages[name]
    effects = means(population, groups, stage.targets, stage.title)
    labels = as_assigned(design, effects.labels)
    return replace(effects, labels=labels, glossary=assigned_glossary(population.study))


def headline(population: Population) -> list[Estimates]:
    """What a summary shows: the average effects, and any stages that they are made of."""
    study = population.study
    if not study.has_rows or population.why_no_averages:
        return []
    groups = everyone(population)
    estimator = partial(means, population, groups, title="Average effects")
    stages = [stage_effects(population, groups, name) for name in study.design.stages]
    return [as_effects(study.design, study.targets(), estimator), *stages]


def less_average(population: Population, groups: Groups, targets: list[Target]) -> Estimates:
    """Each group's effect minus that of all rows."""
    design = population.study.design

    def with_average(targets: list[Target]) -> Estimates:
        """For each target, the groups and then all rows."""
        by_group = population_means(population, groups, targets)
        overall = population_means(population, everyone(population), targets)
        parts = [part for pair in zip(by_group, overall, strict=True) for part in pair]
        labels = target_labels(design, targets, groups.labels.reindex(range(len(groups) + 1)))
        title = _marked(f"Effects by {groups.name}, minus the average", population)
        return gather(parts, title, labels, Layout(groups.name))

    both = as_effects(design, targets, with_average)
    rows_of = np.arange(len(both)).reshape(len(targets), -1)
    rows = rows_of[:, :-1].ravel()
    averages = rows_of[:, -1].repeat(len(groups))
    identity = np.eye(len(both))
    labels = both.labels.iloc[rows].reset_index(drop=True)
    differences = both.combine(identity[rows] - identity[averages], labels)
    note = np.where(both.note[rows] != "", both.note[rows], differences.note)
    return replace(differences, title=both.title, n=both.n[rows], note=note)


def mean_outcomes(population: Population, groups: Groups, outcome: Hashable) -> Estimates:
    """On rows with support in every arm, so that the arms can be compared."""
    study = population.study
    study.design.require(Question.LEVELS, "average_outcomes")
    arms = tuple(study.arms.shown)
    targets = [
        Target(outcome=j, arm=arm, control=None, also_supported=arms)
        for j in study.outcomes(outcome)
        for arm in arms
    ]
    outcomes = means(population, groups, targets, "Average potential outcomes")
    warn_of_lost_rows(population, targets[:1])
    layout = Layout(groups.name, value="Mean", zero=False)
    return replace(outcomes, title=study.design.title(outcomes.title), layout=layout)


def lifts(population: Population, groups: Groups, targets: list[Target]) -> Estimates:
    """Each effect as a percentage of the size of the control's mean outcome, on the same rows."""
    population.study.design.require(Question.LEVELS, "lift")
    bases = [
        Target(outcome=t.outcome, arm=t.control or 0, control=None, also_supported=(t.arm,))
        for t in targets
    ]
    both = means(population, groups, targets + bases, "Effects in percent of the control's mean")
    effects, base_rows = np.arange(len(both)).reshape(2, -1)
    # A gain is a positive lift also where the base is negative, as a smaller loss is.
    base_sign = np.where(both.estimate[base_rows] < 0, -1, 1)
    scale = np.append(np.full(len(effects), 100), base_sign)
    in_percent = replace(
        both,
        estimate=both.estimate * scale,
        covariance=both.covariance * np.outer(scale, scale),
        layout=Layout(groups.name, value="Lift (%)"),
    )
    warn_of_lost_rows(population, targets)
    return ratios(in_percent, effects, base_rows, both.title)


def warn_of_lost_rows(population: Population, targets: list[Target]) -> None:
    first_outcome = [target for target in targets if target.outcome == targets[0].outcome]
    worst = max(_share_lost(population, target) for target in first_outcome)
    if worst > NOTABLE_LOSS:
        warn(
            f"Up to {worst:.0%} of the rows lack common support in an arm of "
            f"{population.study.arms.name!r} and are left out, so the estimates are for the "
            "rest. print(results) says which; atet() needs support in the control only.",
            SupportWarning,
        )


def _share_lost(population: Population, target: Target) -> float:
    supported = population.supported(target)
    if supported is None:
        return 0.0
    wanted = population.counted
    if target.recipients is not None:
        wanted = wanted & (population.arm == target.recipients)
    return (wanted & ~supported).sum() / max(wanted.sum(), 1)
