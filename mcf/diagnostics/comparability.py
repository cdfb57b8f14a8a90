"""Whether the arms are comparable: their features before and after weighting."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mcf.diagnostics.shared import feature_terms, moments
from mcf.effects import Population
from mcf.estimator import Target
from mcf.plots import Axes
from mcf.plots.diagnostics import NOTABLE_IMBALANCE, plot_balance
from mcf.tables import Table, as_text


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
    population.require_training("balance", instruments=True)
    study, scores = population.study, population.study.scores
    terms, weight = feature_terms(study), scores.sample.weight * population.in_scores
    differences, sizes = [], []
    for target in targets:
        raw = [weight * (scores.sample.arm == arm) for arm in target.arms]
        weighted = [w * scores.supported(target) * np.abs(scores.representer(target)) for w in raw]
        contrast = [study.schema.arms.labels[arm] for arm in target.arms]
        for name, values in terms.items():
            mean, variance = np.transpose([moments(values, w) for w in raw + weighted])
            spread = np.sqrt(variance[:2].mean()) or np.nan
            differences.append((*contrast, name, *(mean[::2] - mean[1::2]) / spread))
        for label, w in zip(contrast, weighted, strict=True):
            sizes.append((*contrast, label, np.count_nonzero(w), w.sum() ** 2 / (w @ w or 1)))
    return Balance(
        pd.DataFrame(differences, columns=["treatment", "control", "feature", "before", "after"]),
        pd.DataFrame(sizes, columns=["treatment", "control", "arm", "n", "effective_n"]),
    )
