"""The test for heterogeneity that does not turn on a split of the rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mcf.designs import Target
from mcf.effects import target_labels
from mcf.effects.labels import glossary_of
from mcf.estimator import Study
from mcf.parallel import single_blas_thread
from mcf.plots import Axes
from mcf.plots.diagnostics import plot_evidence
from mcf.plots.estimates import describe
from mcf.validation.patterns import Pattern, clearest_patterns
from mcf.validation.pooling import holm
from mcf.validation.steadying import steady_scores
from mcf.validation.testing import SMALLEST_TAIL
from mcf.validation.verdicts import NOT_REJECTED, SIGNIFICANCE_LEVEL, Verdict

VARIES = "The effect on {outcome} varies for {contrast}. The clearest sign is {pattern}."
WORDS = {
    "trend": "a trend across the features",
    "shape": "a change with {}",
    "pair": "a joint pattern in {} and {}",
}


@dataclass(frozen=True, repr=False, eq=False)
class PooledTest(Verdict):
    """A test of whether the effect changes with the features in any of several ways.

    Attributes:
        by_arm: Each contrast's `statistic` and `p_value`, Holm-adjusted over the contrasts,
            and its `p_unadjusted`. The statistic is the z-score with that two-sided p-value.
        by_pattern: For each contrast, the clearest `pattern` of each kind, with a `p_value` that
            allows for all the patterns that were tried, and the `features` that it is in.
    """

    by_pattern: pd.DataFrame

    @property
    def conclusion(self) -> str:
        """What may be concluded at the 5% level, in plain words."""
        rejected = self.by_arm.p_value < SIGNIFICANCE_LEVEL
        ordered = self._named(self.by_pattern).sort_values("p_value", kind="stable")
        clearest = ordered.groupby(describe(ordered, ["treatment", "control"])).pattern.first()
        sentences = [
            VARIES.format(outcome=self._outcome, contrast=contrast, pattern=clearest[contrast])
            for contrast in self._contrasts[rejected]
        ]
        return " ".join([*sentences, *self.sentences({NOT_REJECTED: ~rejected})])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each pattern's p-value."""
        table = self._named(self.by_pattern)
        labels = table.pattern
        if len(self.by_arm) > 1:
            labels = describe(table, ["treatment", "control"]) + ": " + labels
        title = f"Does the effect on {self._outcome} vary?"
        return plot_evidence(labels, table.p_value, SIGNIFICANCE_LEVEL, title, ax)


def pooled_test(study: Study, targets: list[Target]) -> PooledTest:
    """Test each contrast, by the least of its patterns' adjusted p-values."""
    scores = steady_scores(study, targets[0].outcome)
    design = study.design.of_outcome(targets[0].outcome)
    alone = [target._replace(outcome=0) for target in targets]
    with single_blas_thread():
        found = [clearest_patterns(scores, t, design.row_scores(scores, t)) for t in alone]
    tables = [
        target_labels(study.design, [target], _table(study, patterns))
        for target, patterns in zip(targets, found, strict=True)
    ]
    unadjusted = np.array([table.p_value.to_numpy(float).min(initial=1) for table in tables])
    by_arm = target_labels(study.design, targets).assign(
        statistic=np.abs(ndtri(unadjusted.clip(SMALLEST_TAIL) / 2)),
        p_value=holm(unadjusted),
        p_unadjusted=unadjusted,
    )
    by_pattern = pd.concat(tables, ignore_index=True)
    return PooledTest(title="Pooled test", by_arm=by_arm, by_pattern=by_pattern)


def _table(study: Study, patterns: list[Pattern]) -> pd.DataFrame:
    """Šidák's 1 - exp(-p) is Bonferroni's p where that is small, and stays below one."""
    names = study.schema.features.names
    label = glossary_of(study).name
    features = [[names[f] for f in each.features] for each in patterns]
    words = [
        WORDS[each.kind].format(*map(label, of_each))
        for each, of_each in zip(patterns, features, strict=True)
    ]
    p_values = [-np.expm1(-each.p_value) for each in patterns]
    return pd.DataFrame({"pattern": words, "p_value": p_values, "features": features})
