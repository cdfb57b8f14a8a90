"""Shapley shares of a panel's individual effects, among which are the period's and the cohort's."""

import numpy as np
import pandas as pd

from mcf.data import Array
from mcf.diagnostics.explanation import EffectFunction, Explanation, feature_shares
from mcf.panel.individual import in_each_cohort, treated_frame
from mcf.panel.population import PanelRows
from mcf.panel.stacking import COHORT


def explanation(
    rows: PanelRows, effects: pd.DataFrame, positions: Array, walks: int | None
) -> Explanation:
    """For the rows of the table of `effects` at these positions, against the treated rows."""
    study = rows.study
    stacked = study.stacked
    function = EffectFunction.of(stacked, effects)
    is_treated = stacked.scores.sample.arm == 1

    def shares_of(timed: pd.DataFrame) -> Array:
        return feature_shares(function, stacked.read_rows(timed), is_treated, walks)

    if rows.position is None:
        cohorts = list(in_each_cohort(study, rows.frame.iloc[positions]))
        shares = sum(share[:, None] * shares_of(timed) for share, timed in cohorts)
        shown = cohorts[0][1].assign(**{COHORT: "any"})
    else:
        chosen = rows.position[study.treated_rows.position].argsort()[positions]
        timed = treated_frame(study).iloc[chosen]
        shares = shares_of(timed)
        starts = pd.Index(study.panel.times.labels)[study.treated_rows.start[chosen]]
        shown = timed.assign(**{COHORT: starts})
    return Explanation(
        effects=effects.iloc[positions],
        features=shown.reindex(columns=list(stacked.config.features)),
        unordered=stacked.config.var_x_name_unord,
        shares=np.asarray(shares),
    )
