"""Whether the arms are comparable: their features before and after weighting."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mcf.diagnostics.shared import feature_terms, moments
from mcf.effects import Population
from mcf.effects.aggregates import target_labels
from mcf.estimator.scores import Target
from mcf.plots.diagnostics import NOTABLE_IMBALANCE, plot_balance
from mcf.tables import Table, as_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Balance(Table):
    """Differences in mean features between arms, in pooled standard deviations before weighting.

    Attributes:
        differences: For each contrast and feature, the difference `before` and `after`.
        sizes: For each contrast and arm, its rows on support `n`, and `effective_n`, the number
            of equally weighted rows that would be as precise.
    """

    differences: pd.DataFrame
    sizes: pd.DataFrame
    title: str = "Standardised differences, before and after weighting"

    def to_frame(self) -> pd.DataFrame:
        """A copy of `differences`."""
        return self.differences.copy()

    @property
    def conclusion(self) -> str:
        """The largest differences, in a sentence."""
        size = self.differences[["before", "after"]].abs()
        if not size.after.notna().any():
            return "No feature can be compared."
        return (
            f"The largest difference is {size.before.max():.2f} before weighting and "
            f"{size.after.max():.2f} after ({self.differences.feature[size.after.idxmax()]}); "
            f"below {NOTABLE_IMBALANCE} is commonly taken as balanced."
        )

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{as_text(self.sizes)}"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each feature's largest absolute difference over the contrasts."""
        return plot_balance(self.differences, ax)


def balance(population: Population, targets: list[Target]) -> Balance:
    population.require_training("balance")
    study, scores = population.study, population.study.scores
    terms, weight = feature_terms(study), scores.sample.weight * population.in_scores
    differences, sizes = [], []
    for target in targets:
        raw = [weight * (scores.sample.arm == arm) for arm in target.arms]
        weighted = [w * scores.supported(target) * np.abs(scores.representer(target)) for w in raw]
        rows = []
        for name, values in terms.items():
            (mean, variance), (other_mean, other_variance) = (moments(values, w) for w in raw)
            after = moments(values, weighted[0])[0] - moments(values, weighted[1])[0]
            spread = np.sqrt((variance + other_variance) / 2) or np.nan
            rows.append((name, (mean - other_mean) / spread, after / spread))
        differences.append(
            target_labels(
                study, [target], pd.DataFrame(rows, columns=["feature", "before", "after"])
            )
        )
        counts = {
            "arm": [study.schema.arms.labels[arm] for arm in target.arms],
            "n": [np.count_nonzero(w) for w in weighted],
            "effective_n": [w.sum() ** 2 / (w @ w or 1) for w in weighted],
        }
        sizes.append(target_labels(study, [target], pd.DataFrame(counts)))
    return Balance(
        *(
            pd.concat(tables, ignore_index=True).drop(columns="outcome")
            for tables in (differences, sizes)
        )
    )
