"""The sections that only some designs have: curves, versions, compliers, censoring and gaps."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mcf.config import Names
from mcf.designs import CrossedDesign, DoseDesign, NestedDesign, Question
from mcf.designs.nested import VERSION
from mcf.diagnostics.attrition import attrition_bounds
from mcf.diagnostics.compliers import complier_means
from mcf.disclosure import FEWEST_ROWS
from mcf.effects import Estimates, Population, doses, pairs
from mcf.effects.groups import everyone
from mcf.effects.labels import glossary_of
from mcf.effects.risks import is_risk, risk_ratios
from mcf.effects.survival import survival_curves
from mcf.plots.curves import plot_support
from mcf.recording import Censored, MissingAtRandom
from mcf.report import findings
from mcf.report.page import Section, Topic
from mcf.tables import heading

TIMES_A_ROW = 5  # The table of survival curves shows every so many of their times.


def design_sections(population: Population, outcomes: Names) -> Iterator[Section]:
    """Yield those that apply. Each needs the rows' own scores."""
    design = population.study.design
    if not population.is_training:
        return
    if isinstance(design, DoseDesign):
        yield _doses(population, outcomes)
    if isinstance(design, NestedDesign):
        yield _versions(population, design, outcomes)
    if isinstance(design, CrossedDesign):
        yield _crossed(population, outcomes)
    if design.answers(Question.STAGES):
        section = _section(population, "Who are the compliers?")
        if (means := section.attempt(complier_means, population)) is not None:
            sheet = means.sheet()  # That a mean is not zero is no news.
            section.table(replace(sheet, cells=sheet.cells.drop(columns=heading("p_value"))))
        yield section
    if design.answers(Question.LEVELS):
        yield from _of_outcomes(population, outcomes)


def _section(population: Population, heading: str) -> Section:
    return Section(name="design", heading=heading, glossary=glossary_of(population.study))


def _show(section: Section, compute: Callable[[], Estimates]) -> Estimates | None:
    """Add a result and return it, unless it does not apply."""
    estimates = section.attempt(compute)
    if estimates is not None:
        section.show(estimates)
    return estimates


def _doses(population: Population, outcomes: Names) -> Section:
    study = population.study
    section = _section(population, "The outcome along the dose")
    section.say(
        "Each point is the mean outcome if all rows got that dose. Where some rows have no "
        "counterparts at a dose, the model's curves stand in for them."
    )
    for outcome in outcomes:
        curve = _show(
            section, partial(doses.dose_response, population, everyone(population), None, outcome)
        )
        if curve is not None:
            section.find(Topic.FOUND, findings.dose_curve(curve, study.arms.name))
            turn = findings.dose_turn(curve, study.arms.name)
            section.find(Topic.FOUND, turn)
            section.has_effect |= bool(turn)
    support = doses.support_by_dose(population, doses.usual_doses(study))
    section.figure(plot_support, support, section.glossary.caption(study.arms.name))
    return section


def _versions(population: Population, design: NestedDesign, outcomes: Names) -> Section:
    section = _section(population, "The versions")
    section.say(
        "Each version's effect is drawn towards that of its programme, the more the fewer rows it "
        f"has. Versions of under {FEWEST_ROWS} rows are not shown."
    )
    version = population.study.scores.sample.columns[VERSION][population.in_scores]
    rows = np.bincount(version, minlength=len(design.programme))
    shown = [v for v in design.versions.shown if design.programme[v] and rows[v] >= FEWEST_ROWS]
    labels = [design.versions.labels[v] for v in shown]
    for outcome in outcomes if labels else ():
        given = population, everyone(population), labels, design.control, outcome
        if (effects := _show(section, partial(pairs.version_means, *given))) is not None:
            section.find(Topic.FOUND, findings.versions(effects))
            section.has_effect |= findings.has_clear_version(effects)
    return section


def _crossed(population: Population, outcomes: Names) -> Section:
    section = _section(population, "Main effects and interactions")
    section.say(
        "A main effect is averaged evenly over the levels of the other treatment. An interaction "
        "is what a pair adds to the sum of its two parts."
    )
    for outcome in outcomes:
        given = population, everyone(population), outcome
        _show(section, partial(pairs.main_effects, *given))
        if (interactions := _show(section, partial(pairs.interactions, *given))) is not None:
            section.find(Topic.FOUND, findings.interactions(interactions))
    return section


def _of_outcomes(population: Population, outcomes: Names) -> Iterator[Section]:
    study = population.study
    recording = study.design.recording
    groups = everyone(population)
    if isinstance(recording, Censored):
        section = _section(population, "Survival curves")
        curves = section.attempt(survival_curves, population, groups, None)
        if curves is not None:
            section.say("The curves are estimated anew, so they differ a little from the averages.")
            section.figure(curves.plot)
            differences = curves.differences()
            section.figure(differences.plot)
            times = np.unique(differences.labels.time)[::-TIMES_A_ROW]
            section.table(differences.select(differences.labels.time.isin(times)))
        yield section
    if risks := [name for name in outcomes if is_risk(population, study.outcome(name))]:
        section = _section(population, "Risk ratios")
        for name in risks:
            _show(
                section,
                partial(risk_ratios, population, groups, study.targets(outcome=name), "risk"),
            )
        yield section
    if isinstance(recording, MissingAtRandom):
        section = _section(population, "What if the missing outcomes are not random?")
        for name in outcomes:
            bounds = _show(
                section, partial(attrition_bounds, population, study.targets(outcome=name))
            )
            if bounds is not None:
                section.find(Topic.OVERTURN, *findings.attrition(bounds))
        yield section
