"""A panel in sentences: its units, cohorts and comparisons, and what was left out."""

from collections.abc import Iterator

import numpy as np

from mcf.panel.layout import ABSENT
from mcf.panel.study import PanelStudy

COHORTS_NAMED = 12

ASSUMPTION = (
    "These are causal effects if, without the treatment, the treated units' outcomes would have "
    "changed as those of comparison units with the same features did, and if no unit reacted "
    "before its start."
)


def panel_sentences(study: PanelStudy) -> Iterator[str]:
    panel = study.panel
    config = study.config
    labels = panel.times.labels
    absent = np.count_nonzero(panel.row == ABSENT)
    yield (
        f"A panel of {len(panel):,} units at {len(labels)} times, from {labels[0]} to {labels[-1]}"
        + (f"; {absent:,} of its rows are missing." if absent else ".")
    )

    sizes = np.bincount(panel.start, minlength=len(labels) + 1)
    cohorts = ", ".join(f"{sizes[start]:,} at {labels[start]}" for start in panel.cohorts)
    if len(panel.cohorts) > COHORTS_NAMED:
        cohorts = f"{panel.is_treated.sum():,} at {len(panel.cohorts)} different times"
    yield f"Units that start: {cohorts}. Never treated: {sizes[-1]:,}."
    comparisons = "never treated" if panel.against_never else "never or not yet treated"
    yield f"They are compared with the units that are {comparisons}."

    for reason, count in panel.left_out.items():
        yield f"Left out: {count:,} units that are {reason}."
    lost = np.count_nonzero(~study.treated_rows.on_support)
    if lost:
        rows = len(study.treated_rows.unit)
        yield f"Left out: {lost:,} of {rows:,} treated rows, which have no comparisons like them."

    if config.confounders:
        yield f"Features are those of {labels[panel.cohorts[0] - 1]}, before any unit starts."
    if config.var_cluster_name is not None:
        clusters = panel.cluster[-1] + 1
        yield f"Standard errors allow for {clusters:,} clusters of {config.var_cluster_name!r}."
    if config.var_w_name is not None:
        yield f"Units are weighted by {config.var_w_name!r}, as it was before any unit starts."
