"""The sample by arm, as a paper's first table shows it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.designs import Target
from mcf.designs.slopes import SlopeDesign
from mcf.diagnostics.comparability import arm_weights, mirrors
from mcf.diagnostics.features import feature_terms, term_mean
from mcf.effects import Estimates, Population, gather, target_labels
from mcf.effects.inference import Influence, dense_influence
from mcf.effects.labels import as_assigned, assigned_glossary
from mcf.glossary import PERCENT
from mcf.plots.estimates import Layout
from mcf.problems import NotApplicable
from mcf.sheets import Sheet
from mcf.tables import Table, heading, rounded, translated

MEANS = ("mean_treated", "mean_control", "difference")
WEIGHTED_MEANS = ("weighted_treated", "weighted_control", "weighted_difference")
WEIGHTING = (
    "Weighting is by inverse propensities, on common support. An outcome's plain difference is "
    "not adjusted for the features."
)
COMPLETED = "Outcomes are corrected for censoring or gaps."


@dataclass(frozen=True, repr=False, eq=False)
class Description(Table):
    """The mean of each outcome and feature in two arms, as sampled and after weighting.

    Attributes:
        means: For each contrast and `variable`, both arms' means and their difference, before
            weighting and after. The first variable is the number of rows, or of a panel's units.
        unadjusted: The outcomes' plain differences between the arms, with standard errors.
    """

    means: pd.DataFrame
    unadjusted: Estimates
    note: str  # on how the weights and the outcomes came about
    title: str = "The sample by arm, before and after weighting"

    def to_frame(self) -> pd.DataFrame:
        """Return a copy of `means`."""
        return self.means.copy()

    @property
    def conclusion(self) -> str:
        return self.note

    def sheet(self) -> Sheet:
        """Each variable's numbers are rounded alike, and risks are in percent."""
        sheet = super().sheet()
        is_risk = self.means.variable.astype(str).isin(self.glossary.risks).to_numpy()
        numbers = self.means[[*MEANS, *WEIGHTED_MEANS]].to_numpy()
        numbers = np.where(is_risk[:, None], PERCENT.factor * numbers, numbers)
        cells = sheet.cells.copy()
        cells[list(map(heading, MEANS + WEIGHTED_MEANS))] = list(map(_rounded_alike, numbers))
        cells.loc[is_risk, heading("variable")] += f" ({PERCENT.name})"
        return replace(sheet, cells=cells)

    def _named(self, frame: pd.DataFrame) -> pd.DataFrame:
        return translated(super()._named(frame), {"variable": self.glossary.averaged})

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{self.unadjusted!r}"


def describe(population: Population, targets: list[Target]) -> Description:
    """Describe the two arms of each of the targets' contrasts."""
    population.require_training("describe")
    study = population.study
    design = study.design
    if isinstance(design, SlopeDesign):
        raise NotApplicable(
            "describe has no meaning for an amount, which has no arms. Use balance."
        )
    sample = study.scores.sample
    rows = population.in_scores
    outcomes = list(dict.fromkeys(target.outcome for target in targets))
    of_outcomes = [(design.outcomes[j], sample.outcome[rows, j]) for j in outcomes]
    terms = feature_terms(study, rows)

    tables = []
    for target in (target for target in targets if target.outcome == outcomes[0]):
        arms = [study.arms.labels[arm] for arm in target.arms]
        tables.append(
            means_by_arm(arms, "rows", of_outcomes, terms, *arm_weights(population, target))
        )

    glossary = assigned_glossary(study)
    differences = [_plain_difference(population, target) for target in targets]
    labels = as_assigned(design, target_labels(design, targets))
    title = design.recording.title("Unadjusted differences")
    unadjusted = gather(differences, title, labels, Layout())
    is_complete = all(design.recording.seen(sample, j).all() for j in outcomes)
    return Description(
        means=pd.concat(tables, ignore_index=True),
        unadjusted=unadjusted.labelled(glossary),
        note=WEIGHTING if is_complete else f"{WEIGHTING} {COMPLETED}",
        glossary=glossary,
    )


def means_by_arm(
    arms: list,
    counted: str,
    outcomes: list[tuple],
    terms: dict[str, Array],
    before: list[Array],
    after: list[Array],
) -> pd.DataFrame:
    """The `means` of one contrast, given the weights of its two arms `before` and `after`."""
    repeated = mirrors(terms)
    variables = outcomes + [
        (name, values) for name, values in terms.items() if name not in repeated
    ]
    by_variable = [
        pd.DataFrame({"variable": [counted, *(name for name, _ in variables)]}),
        pd.DataFrame(_means(variables, before), columns=list(MEANS)),
        pd.DataFrame(_means(variables, after), columns=list(WEIGHTED_MEANS)),
    ]
    contrast = pd.DataFrame({"treatment": arms[:1], "control": arms[1:]})
    return contrast.merge(pd.concat(by_variable, axis=1), how="cross")


def _means(variables: list[tuple], weights: list[Array]) -> list[tuple[float, float, float]]:
    """The rows in either arm, and then each variable's two means and their difference."""
    in_treatment, in_control = (int(np.count_nonzero(weight)) for weight in weights)
    table: list[tuple[float, float, float]] = [(in_treatment, in_control, np.nan)]
    for _, values in variables:
        treated, control = (term_mean(values, weight) for weight in weights)
        table.append((treated, control, treated - control))
    return table


def _rounded_alike(numbers: Array) -> list[str]:
    """Give the largest three digits, or all that come before the point."""
    precision = min(np.abs(np.nan_to_num(numbers)).max(), 100) / 10
    return ["-" if np.isnan(value) else rounded(value, precision) for value in numbers]


def _plain_difference(population: Population, target: Target) -> Influence:
    """The difference of two arms' mean outcomes, with sampling weights and clusters."""
    sample = population.study.scores.sample
    outcome = sample.outcome[:, target.outcome]
    weights = [sample.weight * population.in_scores * (sample.arm == arm) for arm in target.arms]
    if not all(weight.any() for weight in weights):
        raise NotApplicable("describe compares arms, but these rows lack one of them.")
    treated, control = (weight / weight.sum() for weight in weights)
    by_row = treated * (outcome - treated @ outcome) - control * (outcome - control @ outcome)
    difference = np.array([(treated - control) @ outcome])
    return dense_influence(difference, by_row[:, None], treated + control, sample.cluster)
