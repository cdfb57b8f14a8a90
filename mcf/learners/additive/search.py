"""Score tests of the residuals, from which terms are proposed."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mcf.data import Array, Grid
from mcf.learners.additive import kernels
from mcf.learners.additive.shapes import Column, Shape, ShapeTables
from mcf.learners.additive.tuning import TUNING, Standard
from mcf.learners.clusters import MoultonFactor
from mcf.parallel import spread

SCANNED_AT_ONCE = 300_000  # rows × features that are worth handing to another thread


@dataclass(frozen=True)
class RoleScores:
    """What the residuals say about one of the model's functions."""

    role: int
    standard: Standard
    score: Array  # (rows,): the gradient of the log-likelihood in the function's value
    variance: Array  # (rows,): of the score
    information: Array  # (rows,): how fast the score falls as the function's value rises


@dataclass(frozen=True)
class FeatureTests:
    """Score tests of each feature's shapes, as squared z-scores. All fields are (features,)."""

    line: Array
    bend: Array  # of the best ramp or step, which runs from code `low` to code `high`
    low: Array
    high: Array
    single_level: Array  # of the best indicator of one code, which is `level`
    level: Array
    all_levels: Array  # of all indicators at once
    design_effect: Array  # what the tests have been divided by

    def best_ramp(self, feature: int) -> Shape:
        return Shape(feature, "ramp", low=int(self.low[feature]), high=int(self.high[feature]))

    def best_level(self, feature: int) -> Shape:
        return Shape(feature, "level", low=int(self.level[feature]))


class TermSearch:
    """The features in which terms are sought, and what the search remembers between rounds.

    The last `indices` features are not the sample's, but the predictions of a first pass.
    """

    def __init__(self, codes: Array, grid: Grid, cluster: Array, indices: int = 0) -> None:
        self.codes = codes
        self.grid = grid
        self.tables = ShapeTables(codes, grid)
        self.moulton = MoultonFactor(codes, cluster)
        self.real_features = len(grid) - indices
        # The largest of p idle tests grows with log p, so thresholds do too.
        self.log_features = np.log(max(self.real_features, TUNING.fewest_features))
        # Roles and parents whose products are not worth another look.
        self.barren: set[tuple[int, Column]] = set()

    def test_features(self, score: Array, variance: Array) -> FeatureTests:
        """Test every feature's shapes, with ramps beyond the line, allowing for clusters."""
        step = max(1, SCANNED_AT_ONCE // len(score))
        groups = [slice(first, first + step) for first in range(0, len(self.grid) or 1, step)]
        scan = partial(self._scan, score=score, variance=variance, beyond_line=True)
        results = np.concatenate(spread(scan, groups))
        design_effect = self.moulton.of(score)
        return FeatureTests(
            line=results[:, kernels.LINE] / design_effect,
            bend=results[:, kernels.BEND] / design_effect,
            low=results[:, kernels.LOW],
            high=results[:, kernels.HIGH],
            single_level=results[:, kernels.SINGLE_LEVEL] / design_effect,
            level=results[:, kernels.LEVEL],
            all_levels=results[:, kernels.ALL_LEVELS] / design_effect,
            design_effect=design_effect,
        )

    def ramp_in_place_of_line(self, feature: int, score: Array, variance: Array) -> Shape | None:
        """Return the feature's best ramp, if that alone does clearly better than its line alone."""
        (results,) = self._scan(slice(feature, feature + 1), score, variance, beyond_line=False)
        if results[kernels.BEND] <= results[kernels.LINE] + TUNING.retuned_bend:
            return None
        return Shape(
            feature, "ramp", low=int(results[kernels.LOW]), high=int(results[kernels.HIGH])
        )

    def can_bend(self, feature: int) -> bool:
        """Say whether the feature is ordered and has more values than a line can fit."""
        values = self.grid.size[feature] - 1  # one code is for missing values
        return self.grid.ordered[feature] and values > 2

    def centred_values(self, column: Column, variance: Array) -> Array:
        """Return a column's value in each row, less its mean weighted by `variance`."""
        values = self.tables.values(column)
        return values - values @ variance / variance.sum()

    def _scan(self, features: slice, score: Array, variance: Array, beyond_line: bool) -> Array:
        return kernels.scan(
            self.codes[features],
            self.grid.ordered[features],
            self.grid.size[features],
            self.grid.value[features],
            score,
            variance,
            beyond_line,
            TUNING.scan_knots,
            TUNING.least_rows,
        )
