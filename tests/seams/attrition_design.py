"""A design that the package knows nothing of: outcomes that are missing at random."""

from dataclasses import dataclass, replace

import numpy as np

from mcf.centering import Nuisance
from mcf.designs import ArmsDesign
from mcf.learners import Moments


@dataclass(frozen=True, kw_only=True)
class AttritionDesign(ArmsDesign, kind="test_attrition"):
    """The response is seen × Y / P(seen | D, X), which has the mean of Y given D and X."""

    def read(self, frame):
        (outcome,) = self.outcomes
        observed = super().read(frame.fillna({outcome: 0}))
        return replace(observed, columns={"seen": frame[outcome].notna().to_numpy()})

    def nuisances(self, sample, learners):
        cell = 2 * sample.arm + sample.columns["seen"]
        cells = Moments.of_mean(cell[:, None] == np.arange(2 * sample.arms), sample.weight)
        by_arm_and_seen = Nuisance("cell", learners.probabilities, lambda predicted: [cells])
        return [by_arm_and_seen, *super().nuisances(sample, learners)]

    def response(self, sample, predicted):
        by_arm = predicted["cell"][0].reshape(len(sample), sample.arms, 2)
        lost, seen = by_arm[np.arange(len(sample)), sample.arm].T
        return sample.outcome * ((lost + seen) / seen)[:, None]

    @property
    def assumption(self):
        return f"{super().assumption} Outcomes must be missing at random."
