"""Whether the arms are comparable: their features before and after weighting."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from mcf.data import Array, effective_size
from mcf.designs import Target
from mcf.diagnostics.features import feature_terms, learnt_terms, term_mean, term_variance
from mcf.effects import Population
from mcf.effects.labels import assigned_glossary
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
    mirrors: tuple[str, ...] = ()  # the terms that are 1 less the next, as "sex: f" is of "sex: m"

    def to_frame(self) -> pd.DataFrame:
        """Return a copy of `differences`."""
        return self.differences.copy()

    @property
    def conclusion(self) -> str:
        """The largest differences, in a sentence."""
        before = self.differences.before.abs()
        after = self.differences.after.abs()
        if after.isna().all():
            return "No feature can be compared."
        worst_feature = self.glossary.name(self.differences.feature[after.idxmax()])
        return (
            f"The largest difference is {before.max():.2f} before weighting and "
            f"{after.max():.2f} after ({worst_feature}); "
            f"below {NOTABLE_IMBALANCE} is commonly taken as balanced."
        )

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{as_text(self._named(self.sizes))}"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each feature's largest absolute difference over the contrasts."""
        distinct = self.differences[~self.differences.feature.isin(self.mirrors)]
        return plot_balance(self._named(distinct), ax)


def balance(population: Population, targets: list[Target]) -> Balance:
    """Compare each target's two arms, as sampled and as weighted by inverse propensities."""
    population.require_training("balance")
    study = population.study
    labels = study.arms.labels
    rows = population.in_scores
    terms = feature_terms(study, rows)
    terms |= {name: values[rows] for name, values in learnt_terms(study).items()}

    differences = []
    sizes = []
    for target in targets:
        treatment, control = target.arms
        contrast = {"treatment": labels[treatment], "control": labels[control]}
        before, after = arm_weights(population, target)

        for name, values in terms.items():
            # One scale serves both, so that weighting cannot look good by widening the spread.
            scale = _pooled_deviation(values, before)
            differences.append(
                {
                    **contrast,
                    "feature": name,
                    "before": _mean_difference(values, before) / scale,
                    "after": _mean_difference(values, after) / scale,
                }
            )
        for arm, weight in zip(target.arms, after, strict=True):
            sizes.append(
                {
                    **contrast,
                    "arm": labels[arm],
                    "n": np.count_nonzero(weight),
                    "effective_n": effective_size(weight),
                }
            )

    # The columns are named, as there are no terms if every feature is constant.
    columns = ["treatment", "control", "feature", "before", "after"]
    return Balance(
        differences=pd.DataFrame(differences, columns=columns),
        sizes=pd.DataFrame(sizes),
        mirrors=mirrors(terms),
        glossary=assigned_glossary(study),
    )


def arm_weights(population: Population, target: Target) -> tuple[list[Array], list[Array]]:
    """Return the rows' weights in the target's two arms: as sampled, and by inverse propensity."""
    scores = population.study.scores
    rows = population.in_scores
    representer = scores.sample.weight * scores.supported(target) * scores.representer(target)
    before = [(scores.sample.weight * (scores.sample.arm == arm))[rows] for arm in target.arms]
    after = [(sign * representer[rows]).clip(0) for sign in (1, -1)]
    return before, after


def mirrors(terms: dict[str, Array]) -> tuple[str, ...]:
    """Name the first dummy of each feature with two levels, which tells nothing new."""
    pairs = pairwise(terms)
    return tuple(one for one, other in pairs if np.array_equal(terms[one], 1 - terms[other]))


def _mean_difference(values: Array, arm_weights: list[Array]) -> float:
    """Return the treated arm's mean less the control's. Each arm's weights are 0 outside it."""
    treated, control = arm_weights
    return term_mean(values, treated) - term_mean(values, control)


def _pooled_deviation(values: Array, arm_weights: list[Array]) -> float:
    """Return Rosenbaum and Rubin's scale, √((s₁² + s₀²) / 2), or NaN if neither arm varies."""
    variance = np.mean([term_variance(values, weight) for weight in arm_weights])
    return np.sqrt(variance) if variance > 0 else np.nan
