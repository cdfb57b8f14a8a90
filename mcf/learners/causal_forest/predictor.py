"""A fitted Modified Causal Forest."""

from dataclasses import dataclass, replace
from itertools import islice
from math import ceil
from typing import Self

import numpy as np

from mcf.checking import Expected, expect, expect_floats
from mcf.data import Array, Index, mean_of
from mcf.disclosure import Pooling
from mcf.forest import DEPTHS, TUNING, Grove
from mcf.learners.blend import weighted_sum
from mcf.learners.causal_forest.loads import solve
from mcf.learners.learner import Predictor, Query
from mcf.learners.stack import outer_squares
from mcf.state import Saved, State

MIDDLE = 1  # the part that is the plain trees' middle depth


@dataclass(frozen=True, kw_only=True)
class Filled(Saved, kind="filled_trees"):
    """Trees that were grown on one half of the rows, with the other half's loads in their nodes."""

    grove: Grove
    sums: Array  # (nodes, columns): the count, and the sums of the loads
    noise_sums: Array | None = None  # of sign-flipped residuals, in the first few trees

    @property
    def noise_grove(self) -> Grove:
        """The first trees, which have `noise_sums`."""
        assert self.noise_sums is not None
        roots = self.grove.starts[:, 0]
        return self.grove.between(0, int(roots.searchsorted(len(self.noise_sums))))

    def read_noise(self, codes: Array, depths: Array) -> Array:
        assert self.noise_sums is not None
        return self.noise_grove.read(self.noise_sums, codes, depths=depths)

    def first(self, trees: int) -> Filled:
        """At most so many trees, as copies, so that the others' nodes and sums can be freed."""
        assert self.noise_sums is not None
        grove = self.grove.between(0, trees)
        nodes = len(grove.nodes)
        return Filled(
            grove=replace(grove, nodes=grove.nodes.copy()),
            sums=self.sums[:nodes].copy(),
            noise_sums=self.noise_sums[:nodes].copy(),
        )

    def part(self, number: int, trees: int) -> Filled:
        """One of the runs of about so many trees, without the noise."""
        parts = max(len(self.grove) // trees, 1)
        first = len(self.grove) * (number % parts) // parts
        end = len(self.grove) * (number % parts + 1) // parts
        sums = self.sums[self.grove.starts[first, 0] : self.grove.starts[end, 0]]
        return Filled(grove=self.grove.between(first, end), sums=sums)

    def check(self, expected: Expected) -> None:
        terms = expected.terms
        gram_columns = terms * (terms + 1) // 2
        self.grove.check(expected)
        self.grove.check_sums(self.sums, gram_columns + terms)
        expect(self.noise_sums is not None and len(self.noise_grove) > 0, "trees with noise")
        self.noise_grove.check_sums(self.noise_sums, gram_columns + terms * TUNING.sign_flips)

    def pooled(self, pooling: Pooling) -> Self:
        assert self.noise_sums is not None
        return type(self)(
            grove=self.grove.pooled(pooling),
            sums=self.grove.shareable_sums(self.sums),
            noise_sums=self.noise_grove.shareable_sums(self.noise_sums),
        )

    def state(self) -> State:
        return {"grove": self.grove, "sums": self.sums, "noise_sums": self.noise_sums}


@dataclass(frozen=True, kw_only=True)
class Forests(Predictor, kind="causal_forest"):
    """Plain trees, guided ones, and perhaps large ones. Each depth of each kind is a part."""

    halves: list[list[Filled]]  # by half, then by kind
    gram: Array  # (terms, terms) of all training rows
    guide_index: Index | None  # makes the guide's predictions features of the guided trees

    def predict(self, query: Query) -> Array:
        codes = self._codes(query)
        means = [sum(each.grove.read(each.sums, codes) for each in kind) for kind in self._kinds]
        return solve(np.concatenate(means, axis=1), self.gram, columns=1)[None, ..., 0]

    def covariance(self, query: Query, weights: Array) -> Array | float:
        """Σ_i α_i(x)² r_i², where α_i(x) is row i's weight in the estimate and r_i its residual.

        That is the mean square of the estimates on residuals whose signs were flipped at random,
        so no row's weight needs to be formed or kept.
        """
        codes = self._codes(query)
        is_alone = self.guide_index is None
        used = (weights != 0) | (is_alone & (np.arange(len(weights)) == MIDDLE))
        if not used.any():
            return 0.0

        by_kind = []
        for kind, depths in zip(self._kinds, used.reshape(-1, DEPTHS), strict=True):
            if depths.any():
                means = sum(each.read_noise(codes, depths) for each in kind)
                by_kind.append(np.compress(depths, means, axis=1))
        noise = solve(np.concatenate(by_kind, axis=1), self.gram, TUNING.sign_flips)

        squares = outer_squares(weighted_sum(weights[used], noise))
        if is_alone:  # pooling would hide what the forest alone does not know
            squares += outer_squares(noise[:, used[:MIDDLE].sum()])
        return squares / TUNING.sign_flips

    def leaves(self, query: Query, trees: int) -> Array:
        groves = [half[0].grove for half in self.halves]
        each = min(trees // len(groves), *map(len, groves))
        return np.array([list(islice(grove.leaves(query.rows.codes), each)) for grove in groves])

    def trimmed(self, weights: Array) -> Self:
        trees = sum(len(filled.grove) for half in self.halves for filled in half)
        needed = _trees_needed(weights, TUNING.kept_share * trees)
        needed[0] = max(needed[0], TUNING.fewest_plain_trees)
        each = [ceil(count / len(self.halves)) for count in needed]
        halves = [list(map(Filled.first, half, each, strict=True)) for half in self.halves]
        return replace(self, halves=halves)

    def sketch(self, number: int, weights: Array) -> Self:
        needed = _trees_needed(weights, TUNING.sketched_trees)
        taken = min(max(needed), len(self.halves))
        each = [ceil(count / taken) for count in needed]
        halves = []
        for turn in range(number * taken, (number + 1) * taken):
            run, half = divmod(turn, len(self.halves))
            pairs = zip(self.halves[half], each, strict=True)
            halves.append([filled.part(run, trees) for filled, trees in pairs])
        return replace(self, halves=halves)

    @property
    def _kinds(self) -> list[tuple[Filled, ...]]:
        """By kind, then by half."""
        return list(zip(*self.halves, strict=True))

    def _codes(self, query: Query) -> Array:
        guess = query.guess
        if self.guide_index is None or guess is None:
            return query.rows.codes
        return self.guide_index.append(query.rows.codes, mean_of(guess))

    def check(self, expected: Expected) -> None:
        kinds = expected.parts // DEPTHS
        expect(len(self.halves) > 0 and expected.parts == DEPTHS * kinds > 0, "trees to weigh")
        by_kind = [expected] * kinds
        if self.guide_index is not None:
            expect(expected.has_guess, "a guide before guided trees")
            by_kind[1:] = [self.guide_index.checked(expected, expected.terms)] * (kinds - 1)
        expect_floats(self.gram, expected.terms, expected.terms)
        for half in self.halves:
            for filled, of_kind in zip(half, by_kind, strict=True):
                filled.check(of_kind)

    def pooled(self, pooling: Pooling) -> Self:
        halves = [[filled.pooled(pooling) for filled in half] for half in self.halves]
        return replace(self, halves=halves)

    def state(self) -> State:
        return {"halves": self.halves, "gram": self.gram, "guide_index": self.guide_index}


def _trees_needed(weights: Array, trees: float) -> list[int]:
    """By kind, the trees that are as steady under its weights as so many `trees` of weight one.

    The Monte Carlo variance of T trees with the weight w is in proportion to w² / T.
    """
    by_kind = np.abs(weights).reshape(-1, DEPTHS).sum(axis=1)
    return [max(ceil(trees * weight**2), 1) for weight in by_kind]
