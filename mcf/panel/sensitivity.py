"""How far trends would have to part to undo a result (Rambachan and Roth 2023).

Suppose that in each period from the start on, the treated would have drifted from their comparisons
by at most M times the largest drift in one period before it. The average effect is then biased by
at most M × that drift × the mean number of periods since the last untreated one.

Which earlier drift is truly the largest is unknown. For each, and for either sign, the bound is a
linear combination of estimates with an ordinary interval. The union of those intervals covers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from mcf.data import Array
from mcf.designs import Target
from mcf.effects import Estimates
from mcf.glossary import Unit
from mcf.panel.averages import cell_means, treated_times
from mcf.panel.event_study import NO_PERIOD_BEFORE
from mcf.panel.study import PanelStudy
from mcf.plots import Axes
from mcf.plots.panels import plot_trend_bounds
from mcf.problems import NotApplicable, check_amount, check_share
from mcf.tables import Table, number

MULTIPLES = (0, 0.5, 1, 1.5, 2)  # unless the caller names others
LARGEST_MULTIPLE = 1000  # a result that stands up to this one is taken to stand for any


@dataclass(frozen=True, repr=False, eq=False)
class TrendSensitivity(Table):
    """Bounds on the average, if trends part by a `multiple` of the most that they did before.

    Attributes:
        table: For each `multiple`, the `lower_bound` and `upper_bound` on the effect, and the
            confidence limits `lower` and `upper` around them.
        breakdown: The least multiple at which those limits include zero.
        largest_drift: The most that the trends parted in one period before the start.
    """

    table: pd.DataFrame
    breakdown: float
    largest_drift: float
    outcome: str
    level: float
    title: str = "The average effect on the treated, if trends are not parallel"

    def to_frame(self) -> pd.DataFrame:
        """Return a copy of `table`."""
        return self.table.copy()

    @property
    def conclusion(self) -> str:
        """The breakdown, in plain words."""
        outcome = self.glossary.name(self.outcome)
        unit = self.unit(self.outcome)
        if self.breakdown == 0:
            return f"There is no clear effect on {outcome} even if the trends are parallel."
        return (
            f"The effect on {outcome} is no longer clear if the trends part, in each period, "
            f"by {self.breakdown:.2g} times the most that they did in a period before the start, "
            f"which was {unit.beside(number(unit.factor * self.largest_drift))}."
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the bounds and their limits against the multiple."""
        table = self.in_units(self.table)
        return plot_trend_bounds(table, self.title, table.outcome[0], self.level, ax)

    def unit(self, outcome: Any) -> Unit:
        return self.glossary.unit(outcome)

    def in_units(self, frame: pd.DataFrame) -> pd.DataFrame:
        return super().in_units(frame.assign(outcome=self.outcome))


def trend_sensitivity(
    study: PanelStudy, target: Target, multiples: Sequence[float], level: float
) -> TrendSensitivity:
    check_share("level", level)
    for multiple in multiples:
        check_amount("multiples", multiple)
    joint, drifts = _average_and_drifts(study, target)
    rows = study.treated_rows
    ticks = study.panel.times.ticks
    weight = study.panel.weight[rows.unit] * rows.on_support
    periods = np.average(rows.period + ticks[rows.start] - ticks[rows.start - 1], weights=weight)

    def bounds(multiple: float) -> dict[str, float]:
        weights = np.eye(len(joint))[0] + multiple * periods * np.vstack([drifts, -drifts])
        each = joint.combine(weights).to_frame(level)
        return {
            "multiple": multiple,
            "lower_bound": each.estimate.min(),
            "upper_bound": each.estimate.max(),
            "lower": each.lower.min(),
            "upper": each.upper.max(),
        }

    def clearance(multiple: float) -> float:
        """How far the limits are from including zero."""
        limits = bounds(multiple)
        return max(limits["lower"], -limits["upper"])

    breakdown = 0.0
    if clearance(LARGEST_MULTIPLE) > 0:
        breakdown = np.inf
    elif clearance(0) > 0:
        breakdown = brentq(clearance, 0, LARGEST_MULTIPLE, rtol=1e-4)
    return TrendSensitivity(
        table=pd.DataFrame(map(bounds, sorted(multiples))),
        breakdown=breakdown,
        largest_drift=float(np.abs(drifts @ joint.estimate).max()),
        outcome=str(study.design.outcomes[target.outcome]),
        level=level,
    )


def _average_and_drifts(study: PanelStudy, target: Target) -> tuple[Estimates, Array]:
    """The average and then the periods before; and each drift as weights (drifts, those)."""
    ticks = study.panel.times.ticks
    cohort, time = study.filled_cells.T
    from_base = ticks[time] - ticks[cohort - 1]
    before = np.unique(from_base[from_base < 0])
    overall = treated_times(study)

    def counts(start: int) -> Array:
        return np.hstack([overall(start), (ticks - ticks[start - 1])[:, None] == before])

    labels = np.append(0, before)
    joint = cell_means(study, [target], counts, {"period": labels}, "")
    known = ~np.isnan(joint.estimate)
    if not known[0] or known.sum() < 2:
        raise NotApplicable(f"trend_sensitivity {NO_PERIOD_BEFORE}")
    # The last drift leads to the base, whose effect is zero.
    effects = np.eye(known.sum())[1:]
    drifts = np.diff(effects, axis=0, append=0) / np.diff(labels[known][1:], append=0)[:, None]
    return joint.select(known), drifts
