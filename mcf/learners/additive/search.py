"""Score tests of the residuals, and the terms in one feature that they call for."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcf.data import Array, Grid, starts
from mcf.learners.additive.kernels import BEND, HIGH, LEVEL, LINEAR, LOW, SINGLE, SPREAD, scan
from mcf.learners.additive.shapes import Column, Shape, Shapes, Term
from mcf.parallel import checkpoint

DENSE_LEVELS = 24  # features with more levels get `LevelEffects` instead of a column a level
TESTS = [LINEAR, BEND, SINGLE, SPREAD]


@dataclass(frozen=True)
class Standard:
    """The evidence that a role's terms need, in squared z-scores."""

    caution: float
    searched_caution: float  # for shapes that won a search over thresholds or partners
    line: float
    bend: float
    product: float
    per_log_feature: float  # added to `line` and `bend`, for the number of features tried


# A confounder left out biases every estimate, whereas an idle term in an effect only adds noise.
LENIENT = Standard(caution=1.5, searched_caution=4, line=0, bend=6, product=9, per_log_feature=1)
STRICT = Standard(caution=2, searched_caution=7, line=-2, bend=6, product=10, per_log_feature=2)


@dataclass(frozen=True)
class Evidence:
    """What the residuals say about one role."""

    role: int
    standard: Standard
    score: Array  # each row's gradient
    variance: Array


class Search:
    def __init__(self, codes: Array, grid: Grid, cluster: Array, indices: int = 0) -> None:
        self.shapes = Shapes(codes, grid)
        self.codes, self.grid = codes, grid
        self.real_features = len(grid) - indices
        self.barren: set[tuple[int, Column]] = set()  # parents not worth another look
        self.log_features = np.log(max(self.real_features, 5))
        self.starts = starts(cluster)
        self.clustered = len(self.starts) < len(cluster)
        self.between = np.zeros(len(grid))  # each feature's intraclass correlation
        if self.clustered:
            most = (np.bincount(cluster) ** 2).sum() / len(cluster)
            self.between[:] = [(self._inflation(column) - 1) / (most - 1) for column in codes]

    def _inflation(self, values: Array) -> float:
        centred = values - values.mean()
        clustered = (np.add.reduceat(centred, self.starts) ** 2).sum()
        return max(clustered / (centred @ centred or 1), 1)

    def design_effect(self, score: Array) -> Array:
        """Moulton's factor by feature: how far clusters overstate the evidence for it."""
        return 1 + self.between * (self._inflation(score) - 1 if self.clustered else 0)

    def hints(self, evidence: Evidence) -> Array:
        """Whether each feature passes a test that about a third of idle ones would."""
        found, _ = self.scan(evidence.score, evidence.variance)
        return (found[:, TESTS] - [1.5, 8, 6, 0.5]).max(axis=1) > 0

    def main_terms(self, evidence: Evidence, lines_only: bool) -> Iterator[Term]:
        """Terms in one feature."""
        found, design_effect = self.scan(evidence.score, evidence.variance)
        role, standard = evidence.role, evidence.standard
        extra = standard.per_log_feature * self.log_features
        line, bend = standard.line + extra, standard.bend + extra
        best = found[: self.real_features, TESTS].max(axis=1)
        for f in np.argsort(-best, kind="stable")[: (best > line).sum()].tolist():
            for group, searched in self._shapes_of(f, found[f], line, bend, not lines_only):
                caution = standard.searched_caution if searched else standard.caution
                yield Term(role, tuple((shape,) for shape in group), caution * design_effect[f])
        for f in range(self.real_features, len(self.grid)):
            if found[f, BEND] > bend:
                columns = tuple((r._replace(form="bent"),) for r in self._ramps(f, found[f, BEND]))
                yield Term(role, columns, standard.caution * design_effect[f])
        yield from self._faint_lines(role, found[: self.real_features, LINEAR], design_effect)

    def _shapes_of(
        self, f: int, tests: Array, line: float, bend: float, curves: bool
    ) -> Iterator[tuple[list[Shape], bool]]:
        """Groups of shapes whose tests pass, and whether each won a search."""
        ordered, bends = self.grid.ordered[f], curves and tests[BEND] > bend
        if tests[LINEAR] > line or bends:
            yield [Shape(f, "line")], False
        if bends:
            yield self._ramps(f, tests[BEND]), False
        if tests[SPREAD] > line and self.grid.size[f] <= DENSE_LEVELS:
            yield self.shapes.levels(f), False
        if tests[SINGLE] > (line if ordered else bend):  # of an ordered feature: being missing
            yield [Shape(f, "level", int(tests[LEVEL]))], not ordered
        if curves and tests[BEND] > 5 and tests[BEND] + min(tests[LINEAR], 3) > bend:
            yield [best_ramp(f, tests)], True

    def _ramps(self, feature: int, strength: float) -> list[Shape]:
        """The stronger a curve, the finer its knots."""
        return self.shapes.ramps(feature, int(np.clip(4 * strength**0.2, 6, 20)))

    def _faint_lines(self, role: int, tests: Array, design_effect: Array) -> Iterator[Term]:
        """One ridge term for all lines, where many are too faint to enter alone."""
        tried = np.flatnonzero(tests > 0)
        if 6 <= len(tried) <= 300:
            capped = np.minimum(tests[tried], 4)  # under the null: mean 0.92, variance 1.27
            if capped.mean() - 0.92 > 2.5 * np.sqrt(1.27 / len(tried)):
                columns = tuple((Shape(f, "line"),) for f in tried.tolist())
                yield Term(role, columns, 1.2 * design_effect[tried].mean())

    def scan(self, score: Array, variance: Array) -> tuple[Array, Array]:
        """Each feature's score tests, deflated by its design effect; and that effect."""
        checkpoint()
        grid = self.grid
        found = scan(self.codes, grid.ordered, grid.size, grid.value, score, variance, True)
        design_effect = self.design_effect(score)
        found[:, TESTS] /= design_effect[:, None]
        return found, design_effect


def best_ramp(feature: int, tests: Array) -> Shape:
    return Shape(feature, "ramp", int(tests[LOW]), int(tests[HIGH]))
