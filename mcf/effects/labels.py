"""What targets are called, in the caller's terms."""

from dataclasses import replace
from typing import Any, Protocol

import pandas as pd

from mcf.config import Config
from mcf.data.arms import Arms
from mcf.data.meanings import plain_answers
from mcf.designs import Design, Target
from mcf.glossary import POINTS, Glossary, Unit
from mcf.recording import Censored

WORDS_FOR_PERCENT = ("%", "percent", "per cent", "pp", POINTS)


class AnyStudy(Protocol):
    """A trained study, of a panel or of any other design."""

    @property
    def config(self) -> Config: ...

    @property
    def design(self) -> Design: ...

    @property
    def frame(self) -> pd.DataFrame: ...


def glossary_of(study: AnyStudy) -> Glossary:
    """The caller's labels, with what the study knows of its outcomes."""
    design = study.design
    glossary = replace(
        Glossary.of(study.config.gen_labels),
        treatment=design.treatment_columns,
        is_path=study.config.gen_outcome_path,
    )
    if isinstance(design.recording, Censored):
        return _of_time(glossary, str(design.outcomes[0]), design.recording)
    risks = {str(name) for name in design.responses if _is_event(study, name)}
    # An event's mean is a share of 1, so a unit of percent asks for what a risk gets anyway.
    units = {
        name: unit
        for name, unit in glossary.units.items()
        if name not in risks or unit.casefold() not in WORDS_FOR_PERCENT
    }
    risks -= units.keys()
    measures = {
        name: f"the chance that {glossary.name(name)} is {event}"
        for name in risks
        if (event := _label_of_event(glossary.values.get(name, {})))
    }
    return replace(glossary, units=units, risks=frozenset(risks), measures=measures)


def _label_of_event(labels: dict[str, str]) -> str:
    """What an outcome's 1 or Yes is called. To lower "health" is good if its 1 means "ill"."""
    for value, label in labels.items():
        if value == "1" or plain_answers([value]) == [True]:
            return label
    return ""


def _is_event(study: AnyStudy, name: Any) -> bool:
    if name not in study.config.columns:  # It is one class of a column.
        return True
    if name not in study.frame:  # The model was saved without its rows.
        return False
    values = study.frame[name].dropna().unique()
    return len(values) <= 2 and (set(values) <= {0, 1} or plain_answers(list(values)) is not None)


def _of_time(glossary: Glossary, name: str, censored: Censored) -> Glossary:
    """Effects on a censored time are on its mean up to the horizon, or on outlasting that."""
    label = glossary.name(name)
    horizon = Unit(glossary.units.get(name, "")).beside(f"{censored.horizon:,g}")
    if not censored.is_survival:
        return replace(glossary, measures={name: f"{label} (counted up to {horizon})"})
    measure = f"the chance that {label} exceeds {horizon}"
    return replace(glossary, measures={name: measure}, risks=frozenset([name]))


def assigned_glossary(study: AnyStudy) -> Glossary:
    """For tables of the arms that were assigned, which with an instrument are its values."""
    return glossary_of(study).with_arms_of(study.design.arms.name)


def named_arms(study: AnyStudy) -> Arms:
    """The assigned arms under their labels."""
    arms = study.design.arms
    glossary = assigned_glossary(study)
    return replace(arms, name=glossary.name(arms.name), labels=list(map(glossary.arm, arms.labels)))


def label_of(design: Design, target: Target) -> dict[str, Any]:
    """Its outcome, and its arm or its treatment and control."""
    arms = design.treatment.labels
    outcome = design.responses[target.outcome]
    if target.control is None:
        return {"outcome": outcome, "arm": arms[target.arm]}
    return {"outcome": outcome, "treatment": arms[target.arm], "control": arms[target.control]}


def target_labels(design: Design, targets: list[Target], rows: Any = None) -> pd.DataFrame:
    """A row for each target, or for each target and each of `rows`: a frame, or its columns."""
    labels = pd.DataFrame([label_of(design, target) for target in targets])
    rows = pd.DataFrame(rows)
    return labels.merge(rows, how="cross") if len(rows.columns) else labels


def as_assigned(design: Design, labels: pd.DataFrame) -> pd.DataFrame:
    """Labels of the treatments, renamed to what was assigned, as the design's stages need them."""
    renamed = dict(zip(design.treatment.labels, design.assigned_labels, strict=True))
    return labels.assign(
        treatment=[renamed[label] for label in labels.treatment],
        control=[renamed[label] for label in labels.control],
    )
