"""Learns a level anew, as a few lines plus a sum of rules such as "a ≤ 3 and b > 5 and c ≤ 0".

Trees must get their first splits right. Here a rule can also lose, reverse or move any of its
conditions, so nested criteria are found in any order. Each round proposes rules, refits all
coefficients by least squares, and drops those that are no longer significant.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Self

import numpy as np

from mcf.checking import ANY, Expected, expect, expect_array, expect_floats, expect_indices
from mcf.data import Array, Rows
from mcf.disclosure import Pooling, too_few
from mcf.learners.boosting.kernels import NO_FEATURE, best_splits, indicators
from mcf.learners.boosting.trees import splittable
from mcf.learners.boosting.tuning import TUNING
from mcf.learners.corrections import Correction, subsample
from mcf.learners.folds import Fold, FoldModel, Trial
from mcf.learners.learner import Interaction, sum_by_features
from mcf.learners.moments import as_level
from mcf.parallel import checkpoint, spread
from mcf.state import State

Condition = tuple[int, int, int]  # a feature, a cut, and 1 for the codes up to the cut
Conjunction = tuple[Condition, ...]  # sorted, so that equal rules are equal tuples
LINE_RANGE = 4  # in standard deviations either side
PARENTS_AT_ONCE = 16  # that are worth handing to another thread
BLOCK = 16_384  # rows whose indicators are held at once


def _table(rules: Sequence[Conjunction]) -> Array:
    """(rules, conditions, 3), as the kernels read them."""
    table = np.full((len(rules), TUNING.most_conditions, 3), NO_FEATURE, np.int32)
    for position, rule in enumerate(rules):
        if rule:
            table[position, : len(rule)] = rule
    return table


def _with(rule: Iterable[Condition], condition: Condition) -> Conjunction:
    return tuple(sorted({*rule, condition}))


def _without(rule: Conjunction, condition: Condition) -> Conjunction:
    return tuple(other for other in rule if other != condition)


def _recoded(table: Array, pooling: Pooling) -> Array:
    """The rules, with their cuts among the pooled codes."""
    table = table.copy()
    for feature, recoding in enumerate(pooling.recodings):
        conditions = table[:, :, 0] == feature
        table[conditions, 1] = recoding.threshold(table[conditions, 1])
    return table


@dataclass(frozen=True, kw_only=True)
class RuleSum(FoldModel, kind="rule_sum"):
    """level(x) = constant + lines × slopes + rules' indicators × coefficients."""

    constant: float
    lines: Array  # (lines,) features
    slopes: Array  # (lines,)
    rules: Array  # (rules, conditions, 3)
    coefficients: Array  # (rules,)
    neighbours: Array  # (any, conditions, 3) the last round's rules, and each without a condition

    def predict(self, rows: Rows, guess: Array | None) -> Array:
        assert guess is not None
        level = np.full(len(rows), self.constant)
        for feature, slope in zip(self.lines, self.slopes, strict=True):
            level += slope * rows.values[feature].clip(-LINE_RANGE, LINE_RANGE)
        for start in range(0, len(rows), BLOCK):
            block = slice(start, start + BLOCK)
            meets = indicators(rows.codes[:, block], self.rules)
            for coefficient, indicator in zip(self.coefficients, meets, strict=True):
                level[block] += coefficient * indicator
        return as_level(level - guess[:, 0], guess.shape[1])

    def basis(self, rows: Rows) -> Array:
        return TUNING.basis_scale * indicators(rows.codes, self.neighbours).T

    def interactions(self, rows: Rows) -> list[Interaction]:
        features = [rule[rule[:, 0] != NO_FEATURE, 0] for rule in self.rules]
        meets = (indicators(rows.codes, rule[None])[0] for rule in self.rules)
        return sum_by_features(features, map(np.multiply, meets, self.coefficients, strict=True))

    def check(self, expected: Expected) -> None:
        features = len(expected.sizes)
        expect(expected.has_guess and np.isfinite(self.constant), "a level to correct")
        expect_indices(self.lines, ANY, below=features)
        expect_floats(self.slopes, len(self.lines))
        for rules in (self.rules, self.neighbours):
            expect_array(rules, [np.int32], (ANY, ANY, 3))
            expect_indices(rules[:, :, 0], ANY, ANY, least=NO_FEATURE, below=features)
        expect_floats(self.coefficients, len(self.rules))

    def pooled(self, pooling: Pooling) -> Self:
        """A rule that sets a few rows apart counts for nothing."""
        rules = _recoded(self.rules, pooling)
        meeting = np.array([indicators(pooling.pooled_codes, rule[None]).sum() for rule in rules])
        sets_few_apart = too_few(meeting) | too_few(pooling.codes.shape[1] - meeting)
        return replace(
            self,
            rules=rules[~sets_few_apart],
            coefficients=self.coefficients[~sets_few_apart],
            neighbours=_recoded(self.neighbours, pooling),
        )

    def state(self) -> State:
        return {
            "constant": self.constant,
            "lines": self.lines,
            "slopes": self.slopes,
            "rules": self.rules,
            "coefficients": self.coefficients,
            "neighbours": self.neighbours,
        }


@dataclass(frozen=True)
class BoostedRules(Correction):
    """Each fold makes its own search, as a rule that was chosen with a row would fit its noise."""

    most_rows: int = TUNING.most_rows
    least_z: float = TUNING.rules_least_z
    name = "boosted rules"

    def trial(self, fold: Fold) -> Trial | None:
        model = RuleSearch(subsample(fold)).run(TUNING.trial_rounds)
        return Trial(learner=self, model=model, least_z=self.least_z)

    def fit(self, fold: Fold) -> FoldModel:
        return RuleSearch(fold.thinned(self.most_rows)).run(TUNING.rounds)


class RuleSearch:
    """The rules so far, with their coefficients and what they leave."""

    def __init__(self, fold: Fold) -> None:
        sample = fold.sample
        self.codes = sample.codes
        self.size = sample.grid.size
        self.features = splittable(sample.grid)
        self.weight = fold.moments.weight / fold.moments.weight.mean()
        self.cluster_effect = fold.cluster_effect
        level = fold.own_guess[:, 0]
        self.centre = np.average(level + fold.residual, weights=self.weight)
        self.y = level + fold.residual - self.centre

        ordered = np.flatnonzero(sample.grid.ordered)
        values = sample.values[ordered].clip(-LINE_RANGE, LINE_RANGE)
        relevant = np.argsort(-np.abs(values @ (self.weight * self.y)))[: TUNING.most_lines]
        self.lines = ordered[relevant]
        self.line_values = values[relevant]

        self.rules: dict[Conjunction, float] = {}  # with their coefficients, the strongest first
        self.slopes = np.zeros(len(self.lines))
        self.constant = 0.0
        self.residual = self.y

    @property
    def noise(self) -> float:
        return self.cluster_effect * float(np.mean((self.weight * self.residual) ** 2)) + 1e-300

    @property
    def loss(self) -> float:
        return float(self.weight @ self.residual**2)

    def run(self, rounds: int) -> RuleSum:
        """The mean of the later rounds' fits, which is steadier than the last."""
        fits = []
        for _ in range(rounds):
            checkpoint()
            before = self.loss
            self._refit(list(dict.fromkeys([*self.rules, *self._proposals()])))
            fits.append((self.constant, self.slopes, self.rules))
            if before - self.loss < TUNING.progress * self.noise:
                break
        constants, slopes, later = zip(*fits[len(fits) // 2 :], strict=True)
        coefficients: dict[Conjunction, float] = defaultdict(float)
        for rules in later:
            for rule, coefficient in rules.items():
                coefficients[rule] += coefficient / len(later)
        shorter = (_without(rule, condition) for rule in self.rules for condition in rule)
        neighbours = list(dict.fromkeys([*self.rules, *shorter]))[: TUNING.most_parents]
        return RuleSum(
            constant=float(self.centre + np.mean(constants)),
            lines=self.lines,
            slopes=np.mean(slopes, axis=0),
            rules=_table(list(coefficients)),
            coefficients=np.array(list(coefficients.values())),
            neighbours=_table(neighbours),
        )

    def _splits(self, parents: list[Conjunction], features: Array, residual: Array) -> Array:
        def of_some(some: tuple[Conjunction, ...]) -> Array:
            data = residual, self.weight, TUNING.fewest_rows
            return best_splits(self.codes, self.size, features, _table(some), *data)

        return np.concatenate(
            spread(of_some, list(batched(parents, PARENTS_AT_ONCE, strict=False)))
        )

    def _proposals(self) -> list[Conjunction]:
        return [rule for rule in (*self._longer_rules(), *self._edited_rules()) if rule]

    def _longer_rules(self) -> list[Conjunction]:
        """Both sides of the best splits within a rule, also with a condition lost or reversed."""
        parents: list[Conjunction] = [()]
        for rule in self.rules:
            parents.append(rule)
            for feature, cut, side in rule:
                shorter = _without(rule, (feature, cut, side))
                parents += [shorter, _with(shorter, (feature, cut, 1 - side))]
        if len(self.rules) < TUNING.few_rules:
            parents += self._halves()
        parents = [each for each in dict.fromkeys(parents) if len(each) < TUNING.most_conditions]
        parents = parents[: TUNING.most_parents]
        gain, feature, cut = self._splits(parents, self.features, self.residual).T
        best = np.argsort(-gain, kind="stable")[: TUNING.proposals]
        return [
            _with(parents[j], (int(feature[j]), int(cut[j]), side))
            for j in best[gain[best] > TUNING.to_enter * self.noise]
            for side in (1, 0)
        ]

    def _halves(self) -> list[Conjunction]:
        """Parents to start from, as a first criterion may show only together with a second."""
        features = self.features[: TUNING.most_halved].tolist()
        return [((f, int(self.size[f]) // 2, side),) for f in features for side in (1, 0)]

    def _edited_rules(self) -> list[Conjunction]:
        """Each rule with the best cut for one of its conditions, or without that condition."""
        edited = []
        meets = indicators(self.codes, _table(list(self.rules)))
        for (rule, coefficient), indicator in zip(self.rules.items(), meets, strict=True):
            residual = self.residual + coefficient * indicator
            for feature, cut, side in rule:
                shorter = _without(rule, (feature, cut, side))
                ((gain, _, best_cut),) = self._splits([shorter], np.array([feature]), residual)
                if gain < (TUNING.to_stay + TUNING.per_condition) * self.noise:
                    edited.append(shorter)
                elif best_cut != cut:
                    edited.append(_with(shorter, (feature, int(best_cut), side)))
        return edited

    def _refit(self, candidates: list[Conjunction]) -> None:
        """Least squares on the lines and these rules, less those that are not significant."""
        meets = indicators(self.codes, _table(candidates))
        large = meets.sum(axis=1) >= TUNING.fewest_rows
        candidates = [rule for rule, is_large in zip(candidates, large, strict=True) if is_large]
        columns = np.vstack([self.line_values, meets[large]])
        means = columns @ self.weight.astype(np.float32) / len(self.y)
        root = np.sqrt(self.weight).astype(np.float32)
        columns -= means[:, None]
        columns *= root

        lines = len(self.lines)
        of_rules = [TUNING.to_stay + TUNING.per_condition * len(rule) for rule in candidates]
        needed = self.noise * np.array([TUNING.line_to_stay] * lines + of_rules)
        gram = (columns @ columns.T).astype(float)
        coefficients, margin = _eliminate(gram, columns @ (root * self.y), needed)

        strongest = np.argsort(-margin[lines:], kind="stable")[: TUNING.most_rules]
        kept = strongest[np.isfinite(margin[lines + strongest])]
        coefficients[lines + np.setdiff1d(np.arange(len(candidates)), kept)] = 0
        self.rules = {candidates[j]: float(coefficients[lines + j]) for j in kept}
        self.slopes = coefficients[:lines]
        self.constant = float(-means @ coefficients)
        self.residual = self.y - coefficients.astype(np.float32) @ columns / root


def _eliminate(gram: Array, moment: Array, needed: Array) -> tuple[Array, Array]:
    """Backward elimination, under a ridge worth one row.

    Returns the coefficients, and by how much each column's gain exceeds what it `needed`. A column
    that was dropped has a coefficient of zero, and a margin of minus infinity.
    """
    inverse = np.linalg.inv(gram + np.diag(1 + 1e-5 * gram.diagonal()))
    coefficients = inverse @ moment
    dropped = np.zeros(len(gram), bool)
    while True:
        margin = coefficients**2 / np.where(dropped, 1, inverse.diagonal()) - needed
        margin[dropped] = np.inf
        if not len(margin) or margin.min() >= 0:
            return np.where(dropped, 0, coefficients), np.where(dropped, -np.inf, margin)
        weakest = margin.argmin()
        link = inverse[weakest] / inverse[weakest, weakest]
        coefficients = coefficients - link * coefficients[weakest]
        inverse -= np.outer(link, inverse[weakest])
        dropped[weakest] = True
