"""A panel's treated units beside their comparisons, as they were before any of them started."""

from dataclasses import replace

from mcf.data import Array
from mcf.data.schema import Schema
from mcf.designs import Target
from mcf.diagnostics.description import Description, means_by_arm
from mcf.diagnostics.features import terms_of
from mcf.effects.labels import glossary_of
from mcf.panel.averages import cell_means, sides_of, treated_times
from mcf.panel.study import PanelStudy
from mcf.panel.trends import Trends

TITLE = "The units at the baseline, before and after weighting"
NOTE = (
    "A unit counts as often as it is treated, or compared with the treated; one that starts late "
    "may be both. Weighting is by the odds of starting, on common support. The unadjusted "
    "difference in differences ignores the features."
)


def describe(study: PanelStudy, targets: list[Target]) -> Description:
    panel = study.panel
    plain = replace(study, trends=Trends.without_features(panel))
    at_baseline = panel.outcome[:, panel.row == panel.baseline_rows()[:, None]]
    outcomes = [(study.design.outcomes[j], at_baseline[j]) for j in (t.outcome for t in targets)]
    terms = terms_of(study.units, Schema.learn(study.units, study.config).features.readers)
    control, treatment = study.design.arms.labels
    weights = _weights(plain), _weights(study)

    glossary = glossary_of(study)
    title = "Unadjusted differences in differences"
    return Description(
        title=TITLE,
        means=means_by_arm([treatment, control], "units", outcomes, terms, *weights),
        unadjusted=cell_means(plain, targets, treated_times(plain), None, title).labelled(glossary),
        note=NOTE,
        glossary=glossary,
    )


def _weights(study: PanelStudy) -> list[Array]:
    """Each unit's weight in the average effect: among the treated, and among the comparisons."""
    sides = sides_of(study, 0, treated_times(study))
    return [sides.treated[:, 0], sides.others[:, 0]]
