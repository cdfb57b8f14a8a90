"""A test of one ranking: each fold's RATE as a z-score, and those pooled."""

from collections.abc import Callable, Iterator
from typing import Literal, get_args

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr

from mcf.data import renumber
from mcf.effects import p_values, t_ratio, target_labels
from mcf.estimator import Study, Target
from mcf.problems import check_choice
from mcf.validation.ranking import Weighting
from mcf.validation.rate import Rate
from mcf.validation.refits import Refits, Split
from mcf.validation.verdicts import HeterogeneityTest, holm

Alternative = Literal["two-sided", "greater"]
Pooling = Callable[[pd.DataFrame], tuple[float, float]]  # folds to a statistic and a p-value


class RankTest:
    """Checks its arguments before any refit is made."""

    def __init__(
        self, study: Study, targets: list[Target], weighting: Weighting, alternative: str
    ) -> None:
        check_choice("target", weighting, get_args(Weighting))
        check_choice("alternative", alternative, get_args(Alternative))
        self.study, self.targets, self.outcome = study, targets, targets[0].outcome
        self.weighting, self.alternative = weighting, alternative

    def run(self, title: str, refits: Refits, pooled: Pooling) -> HeterogeneityTest:
        tables, verdicts, rates = [], [], []
        for target in self.targets:
            by_fold = dict(self._rates(refits, target))
            table = self._table(by_fold, refits.split)
            # A constant ranking says nothing, and must not dilute the folds that do.
            verdicts.append(pooled(table[table.se > 0]) if (table.se > 0).any() else (0.0, 1.0))
            tables.append(target_labels(self.study, [target], table))
            rates.append(list(by_fold.values()))
        statistic, p_value = np.transpose(verdicts)
        by_arm = target_labels(self.study, self.targets)
        by_arm = by_arm.assign(statistic=statistic, p_value=holm(p_value), p_unadjusted=p_value)
        title += f": {self.weighting}, {self.alternative.replace('greater', 'one-sided')}"
        return HeterogeneityTest(title, by_arm, pd.concat(tables, ignore_index=True), rates)

    def _rates(self, refits: Refits, target: Target) -> Iterator[tuple[int, Rate]]:
        scores, sample = self.study.scores, self.study.scores.sample
        effect, priority = scores.of(target), target.of(refits.priorities)
        for k in refits.split.tested:
            rows = np.flatnonzero((refits.split.fold == k) & scores.supported(target))
            weight, cluster = sample.weight[rows], renumber(sample.cluster[rows])
            if cluster.any():
                yield k, Rate(effect[rows], (priority[rows],), self.weighting, weight, cluster)

    def _table(self, rates: dict[int, Rate], split: Split) -> pd.DataFrame:
        sizes = {k: (k + 1, split.trains(k).sum(), len(r.scores)) for k, r in rates.items()}
        rows = [(*sizes[k], r.estimate, r.se, r.df) for k, r in rates.items()]
        table = pd.DataFrame(rows, columns=["fold", "n_train", "n", "estimate", "se", "df"])
        t = t_ratio(table.estimate.to_numpy(float), table.se.to_numpy(float))
        # With few clusters t has heavy tails; z has the same tail probability.
        z = -np.sign(t) * ndtri(stdtr(table.df.to_numpy(float), -np.abs(t)).clip(1e-300))
        return table.assign(z=z, p_value=p_values(z, np.inf, self.alternative))
