"""A test of a model's rankings: each fold's RATE as a z-score, and those pooled."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr

from mcf.data import Array, renumber
from mcf.designs import Target
from mcf.effects import p_values, t_ratio, target_labels
from mcf.estimator import Study
from mcf.problems import check_choice
from mcf.validation.pooling import Alternative, PooledZ, Pooling, holm
from mcf.validation.ranking import Weighting
from mcf.validation.rate import Rate
from mcf.validation.refits import Refits
from mcf.validation.verdicts import HeterogeneityTest

# A tail probability that underflowed to zero would give an infinite z-score.
SMALLEST_TAIL = 1e-300


@dataclass(frozen=True)
class RankTest:
    """What to test. It is set up before the costly refits, so that bad arguments fail at once."""

    study: Study
    targets: list[Target]  # contrasts of one outcome
    weighting: Weighting
    alternative: Alternative

    def __post_init__(self) -> None:
        check_choice("target", self.weighting, get_args(Weighting))
        check_choice("alternative", self.alternative, get_args(Alternative))

    @property
    def outcome(self) -> int:
        return self.targets[0].outcome

    def run(self, name: str, refits: Refits, pooling: Pooling) -> HeterogeneityTest:
        """Test each contrast on the rankings of `refits`, and adjust for their number."""
        rates = []
        tables = []
        pooled = []
        for target in self.targets:
            by_fold = _rates_by_fold(self.study, refits, target, self.weighting)
            table = _fold_table(by_fold, refits, self.alternative)
            rates.append(list(by_fold.values()))
            tables.append(target_labels(self.study.design, [target], table))
            pooled.append(_pool_informative_folds(table, pooling))

        unadjusted = np.array([contrast.p_value for contrast in pooled])
        by_arm = target_labels(self.study.design, self.targets).assign(
            statistic=[contrast.statistic for contrast in pooled],
            p_value=holm(unadjusted),
            p_unadjusted=unadjusted,
        )
        sides = "one-sided" if self.alternative == "greater" else "two-sided"
        return HeterogeneityTest(
            title=f"{name}: {self.weighting}, {sides}",
            by_arm=by_arm,
            by_fold=pd.concat(tables, ignore_index=True),
            rates=rates,
        )


def _rates_by_fold(
    study: Study, refits: Refits, target: Target, weighting: Weighting
) -> dict[int, Rate]:
    """Return the RATE of each tested fold that has two or more clusters on common support."""
    scores = study.scores
    effect = study.design.row_scores(scores, target)
    priority = target.of(refits.priorities)
    supported = scores.supported(target)
    rates = {}
    for fold in refits.split.tested:
        rows = np.flatnonzero((refits.split.fold == fold) & supported)
        cluster = renumber(scores.sample.cluster[rows])
        if cluster.max(initial=0) > 0:
            rates[fold] = Rate(
                scores=effect[rows],
                priorities=(priority[rows],),
                target=weighting,
                weight=scores.sample.weight[rows],
                cluster=cluster,
            )
    return rates


def _fold_table(rates: dict[int, Rate], refits: Refits, alternative: Alternative) -> pd.DataFrame:
    """Tabulate each fold's sizes, RATE, z-score and p-value. The table counts folds from 1."""
    rows = [
        {
            "fold": fold + 1,
            "n_train": refits.split.trains(fold).sum() + refits.split.trained_elsewhere,
            "n": len(rate.scores),
            "estimate": rate.estimate,
            "se": rate.se,
            "df": rate.df,
        }
        for fold, rate in rates.items()
    ]
    # The columns are named, as no fold may be left.
    table = pd.DataFrame(rows, columns=["fold", "n_train", "n", "estimate", "se", "df"])
    t = t_ratio(table.estimate.to_numpy(float), table.se.to_numpy(float))
    z = _t_to_z(t, table.df.to_numpy(float))
    return table.assign(z=z, p_value=p_values(z, np.inf, alternative))


def _t_to_z(t: Array, df: Array) -> Array:
    """Return the normal z-scores with the same tail probabilities, Φ⁻¹(T_df(t)).

    With few clusters t has heavy tails, so that a sum of t-ratios would reject too often. For
    example, t = 2.78 with 4 degrees of freedom is only z = 1.96.
    """
    # The lower tail keeps its precision where the upper one would round to 1.
    tail = stdtr(df, -np.abs(t)).clip(SMALLEST_TAIL)
    return -np.sign(t) * ndtri(tail)


def _pool_informative_folds(by_fold: pd.DataFrame, pooling: Pooling) -> PooledZ:
    """Pool the folds whose ranking is not constant. The others say nothing, and would dilute."""
    informative = by_fold[by_fold.se > 0]
    if informative.empty:
        return PooledZ(statistic=0.0, p_value=1.0)
    return pooling(informative)
