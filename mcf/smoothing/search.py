"""Proposes the terms that the residuals call for. The evidence then decides which of them stay."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from mcf.data.grid import Array, Grid
from mcf.data.sample import starts
from mcf.smoothing.kernels import BEND, HIGH, LEVEL, LINEAR, LOW, SINGLE, SPREAD, scan
from mcf.smoothing.shapes import MAX_FACTORS, Column, Shape, Shapes, Term

DENSE_LEVELS = 24  # features with more levels get `LevelEffects` instead of a column a level
RETUNED = 6
PARENTS = 10  # products are grown from this many of the strongest shapes
PAIR_SCREEN_CELLS = 2_000_000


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

    def _scan(self, score: Array, variance: Array) -> tuple[Array, Array]:
        grid = self.grid
        found = scan(self.codes, grid.ordered, grid.size, grid.value, score, variance, True)
        design_effect = self.design_effect(score)
        found[:, [LINEAR, BEND, SINGLE, SPREAD]] /= design_effect[:, None]
        return found, design_effect

    def hints(self, evidence: Evidence) -> Array:
        """Whether each feature passes a test that about a third of idle ones would."""
        found, _ = self._scan(evidence.score, evidence.variance)
        return (found[:, [LINEAR, BEND, SINGLE, SPREAD]] - [1.5, 8, 6, 0.5]).max(axis=1) > 0

    def main_terms(self, evidence: Evidence, lines_only: bool) -> Iterator[Term]:
        """Terms in one feature."""
        found, design_effect = self._scan(evidence.score, evidence.variance)
        standard = evidence.standard
        extra = standard.per_log_feature * self.log_features
        line, bend = standard.line + extra, standard.bend + extra
        best = found[:, [LINEAR, BEND, SINGLE, SPREAD]].max(axis=1)
        for f in np.argsort(-best, kind="stable")[: (best > line).sum()].tolist():
            if f < self.real_features:
                for group, searched in self._shapes_of(f, found[f], line, bend, not lines_only):
                    caution = standard.searched_caution if searched else standard.caution
                    yield Term(
                        evidence.role,
                        tuple((shape,) for shape in group),
                        caution * design_effect[f],
                    )
        for f in range(self.real_features, len(self.grid)):
            if found[f, BEND] > bend:
                ramps = self.shapes.ramps(f, self._resolution(found[f, BEND]))
                columns = tuple((ramp._replace(form="bent"),) for ramp in ramps)
                yield Term(evidence.role, columns, standard.caution * design_effect[f])
        yield from self._faint_lines(
            evidence, found[: self.real_features, LINEAR], design_effect, line
        )

    def _shapes_of(
        self, f: int, tests: Array, line: float, bend: float, curves: bool
    ) -> Iterator[tuple[list[Shape], bool]]:
        """Groups of shapes whose tests pass, and whether each won a search."""
        ordered, bends = self.grid.ordered[f], curves and tests[BEND] > bend
        if tests[LINEAR] > line or bends:
            yield [Shape(f, "line")], False
        if bends:
            yield self.shapes.ramps(f, self._resolution(tests[BEND])), False
        if tests[SPREAD] > line and self.grid.size[f] <= DENSE_LEVELS:
            yield self.shapes.levels(f), False
        if tests[SINGLE] > (line if ordered else bend):  # of an ordered feature: being missing
            yield [Shape(f, "level", int(tests[LEVEL]))], not ordered
        if curves and tests[BEND] > 5 and tests[BEND] + min(tests[LINEAR], 3) > bend:
            yield [Shape(f, "ramp", int(tests[LOW]), int(tests[HIGH]))], True

    def retuned_terms(
        self, evidence: Evidence, information: Array, terms: Sequence[Term]
    ) -> Iterator[Term]:
        """One better column for each set of features whose products or ramps do much."""
        rivals: dict[tuple[int, ...], list[Term]] = {}
        for term in terms:
            features = tuple(shape.feature for shape in term.columns[0])
            tunable = len(features) > 1 or (features and term.columns[0][0].kind == "ramp")
            if term.role == evidence.role and tunable and (len(term.columns) == 1):
                rivals.setdefault(features, []).append(term)
        strength = {
            key: sum(np.sqrt(t.strength) for t in group) ** 2 for key, group in rivals.items()
        }
        for key in sorted(rivals, key=lambda key: -strength[key])[:RETUNED]:
            if strength[key] > 12:
                fitted = sum(self.shapes.values(t.columns[0]) * t.coefficients for t in rivals[key])
                leader = max(rivals[key], key=lambda term: term.strength)
                column = self._retuned(
                    leader.columns[0], evidence.score + information * fitted, evidence.variance
                )
                yield Term(leader.role, (column,), leader.caution)

    def _retuned(self, column: Column, score: Array, variance: Array) -> Column:
        """Search each factor anew in turn, given the others."""
        shapes, grid = list(column), self.grid
        for j, shape in enumerate(column):
            if not grid.ordered[shape.feature] or grid.size[shape.feature] < 4:
                continue
            f, others = slice(shape.feature, shape.feature + 1), (*shapes[:j], *shapes[j + 1 :])
            values = self.shapes.values(others) if others else 1
            tests = scan(
                self.codes[f],
                grid.ordered[f],
                grid.size[f],
                grid.value[f],
                score * values,
                variance * values**2,
                False,
            )[0]
            if tests[BEND] > tests[LINEAR] + 3:
                ramp = Shape(shape.feature, "ramp", int(tests[LOW]), int(tests[HIGH]))
                shapes[j] = max(
                    ramp.sides() if others else [ramp],
                    key=lambda side: self._test((side, *others), score, variance),
                )
        return tuple(shapes)

    def _test(self, column: Column, score: Array, variance: Array) -> float:
        values = self.shapes.values(column)
        values = values - values @ variance / variance.sum()
        return (values @ score) ** 2 / (values**2 @ variance + 1e-12)

    def _resolution(self, strength: float) -> int:
        return int(np.clip(4 * strength**0.2, 6, 20))

    def _faint_lines(
        self, evidence: Evidence, tests: Array, design_effect: Array, clear: float
    ) -> Iterator[Term]:
        """One ridge term for all lines, where many are too faint to enter alone."""
        tried = np.flatnonzero(tests > 0)
        if 6 <= len(tried) <= 300:
            capped = np.minimum(tests[tried], 4)  # under the null: mean 0.92, variance 1.27
            if capped.mean() - 0.92 > 2.5 * np.sqrt(1.27 / len(tried)):
                columns = tuple((Shape(f, "line"),) for f in tried.tolist())
                yield Term(evidence.role, columns, 1.2 * design_effect[tried].mean())

    def product_terms(self, evidence: Sequence[Evidence], terms: Sequence[Term]) -> Iterator[Term]:
        """Products of a shape or pair that is in the model with a shape of another feature."""
        strength: dict[tuple[int, Column], float] = {}
        for term in terms:
            for parent in self._parents(term):
                strength[term.role, parent] = strength.get((term.role, parent), 0) + term.strength
        ranked = sorted(strength, key=lambda key: -strength[key])
        for role_evidence in evidence:
            role = role_evidence.role
            own = [parent for r, parent in ranked if r == role]
            known = {shape.feature for parent in own for shape in parent}
            for parent in own[: max(3, 2 * PARENTS // max(2, len(evidence)))]:
                if (role, parent) not in self.barren and strength[role, parent] > 1:
                    yield from self._products(role_evidence, parent, known)

    def _parents(self, term: Term) -> set[Column] | list[Column]:
        first = term.columns[0]
        if len(term.columns) == 1:
            alone = [(shape._replace(form="centred"),) for shape in first]
            return alone + [first] * (1 < len(first) < MAX_FACTORS)
        if len(first) > 1 or first[0].kind == "line" or first[0].form == "bent":
            return []
        if first[0].kind == "ramp":
            return [(Shape(first[0].feature, "line"),)]
        assert term.coefficients is not None
        return [term.columns[np.abs(term.coefficients).argmax()]]

    def hidden_products(self, evidence: Evidence) -> Iterator[Term]:
        """Products of two features that have no effect alone, screened on their lines."""
        features = np.flatnonzero(self.grid.ordered[: self.real_features])
        if len(features) < 2:
            return
        rows = slice(None, None, 1 + len(features) * len(evidence.score) // PAIR_SCREEN_CELLS)
        lines = np.array(
            [self.shapes.table(Shape(f, "line"))[self.codes[f, rows]] for f in features.tolist()]
        )
        tests = np.triu(((lines * evidence.score[rows].astype(np.float32)) @ lines.T) ** 2, 1)
        best = tests.max(axis=1)
        for f in np.argsort(-best, kind="stable")[:3]:
            if best[f] > 3 * self.log_features * evidence.variance[rows].sum():
                yield from self._products(evidence, (Shape(int(features[f]), "line"),), set())

    def _products(self, evidence: Evidence, parent: Column, known: set[int]) -> Iterator[Term]:
        values = self.shapes.values(parent)
        values = values - values @ evidence.variance / evidence.variance.sum()
        found, design_effect = self._scan(evidence.score * values, evidence.variance * values**2)
        found[[shape.feature for shape in parent]] = 0
        found[self.real_features :] = 0
        # Free thresholds and unfamiliar features offer chance more tries.
        tests = np.column_stack(
            [found[:, LINEAR], found[:, LINEAR] + found[:, BEND] - 7, found[:, SINGLE] - 2]
        )
        needed = np.full(len(found), evidence.standard.product + 2 * self.log_features)
        needed[list(known)] = evidence.standard.product + np.log(len(known) + 1)
        margin = tests.max(axis=1) - needed - 2 * (len(parent) - 1)
        if margin.max() < -2:
            self.barren.add((evidence.role, parent))
        for f in np.argsort(-margin, kind="stable")[: min(3, (margin > 0).sum())].tolist():
            if tests[f].argmax() == 2:
                children = [Shape(f, "level", int(found[f, LEVEL]))]
            else:
                ramp = Shape(f, "ramp", int(found[f, LOW]), int(found[f, HIGH]))
                children = [Shape(f, "line")] + [ramp] * bool(found[f, BEND] > 6)
            standard = evidence.standard
            for columns in self._interactions(parent, children, margin[f]):
                caution = standard.searched_caution if len(columns) == 1 else standard.caution
                yield Term(evidence.role, columns, caution * design_effect[f])

    def _interactions(
        self, parent: Column, children: list[Shape], margin: float
    ) -> Iterator[tuple[Column, ...]]:
        """The ways to write an interaction; the evidence keeps the most compact."""
        heads = [(side,) for side in parent[0].sides()] if len(parent) == 1 else [parent]
        for child in children:
            yield ((child,),)
            for head, side in product(heads, child.sides()):
                yield (tuple(sorted((*head, side))),)
        pair = sorted((parent[0].feature, children[0].feature))
        if len(parent) == 1 and all(self.grid.ordered[f] and self.grid.size[f] > 3 for f in pair):
            count = 3 if margin < 15 else 4 if margin < 150 else 6
            tensor = tuple(product(*(self.shapes.ramps(f, count) for f in pair)))
            if tensor:
                yield tensor
