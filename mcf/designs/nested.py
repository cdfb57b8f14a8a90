"""Programmes that come in versions, such as a course from several providers.

The programmes are the arms, so a thin version is never in the way. A version's effect is then its
programme's, which varies with the features, plus a deviation that does not. That deviation is the
version's mean residual, weighted by its propensity and shrunk as `designs/borrowing.py` says.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.centering import Nuisance
from mcf.centering.support import DEFAULT_FLOOR
from mcf.checking import Expected, expect, expect_floats
from mcf.config import Config
from mcf.data import Array, Sample
from mcf.data.arms import Arms
from mcf.data.averages import averaging
from mcf.data.grouping import Cells
from mcf.data.pairs import learn_pairs, pair_column
from mcf.designs.arms import ArmsDesign
from mcf.designs.borrowing import Borrowed, borrow
from mcf.designs.design import Assignment, Question, RowEffects
from mcf.designs.options import Options, Profile, needed
from mcf.designs.scores import Scores, Target
from mcf.learners import Learners, Moments, Stack
from mcf.learners.versions import WithinProgrammes
from mcf.problems import require_among
from mcf.state import State

VERSION = (
    "version"  # the sample's column of the versions' numbers, and the nuisance of their shares
)
MOST_VERSIONS = 500
MOST_INDICATORS = 50  # further versions share them, and are told apart by a number
POOLED_ROWS = 20  # a version's variance is pooled with so many rows' worth of its programme's


@dataclass(frozen=True, kw_only=True)
class NestedDesign(ArmsDesign, kind="nested_design"):
    """A label is a pair of a programme and a version; or a programme with all its versions."""

    versions: Arms
    profiles: list[Profile] = field(default_factory=list)  # by outcome: the versions' θ
    shares: Array = field(default_factory=lambda: np.zeros(0))  # (versions,) of their programmes

    @classmethod
    def assignment_in(cls, frame: pd.DataFrame, config: Config) -> dict[str, Any]:
        names = config.treatment_columns
        control = config.gen_control
        pair = control if isinstance(control, tuple) else None
        arms = Arms.learn(frame[names[0]], pair[0] if pair else control, "treatment")
        versions = learn_pairs(frame, names, pair, MOST_VERSIONS)
        if pair is None:
            first = next(each for each in versions.labels if each[0] == arms.labels[0])
            versions = learn_pairs(frame, names, first, MOST_VERSIONS)
        return {"arms": arms, "versions": versions}

    def read_assignment(self, frame: pd.DataFrame) -> Assignment:
        version = self.versions.read(pair_column(frame, self.versions.name))
        return Assignment(arm=self.programme[version], columns={VERSION: version})

    @property
    def treatment_columns(self) -> tuple:
        assert isinstance(self.versions.name, tuple)
        return self.versions.name

    @cached_property
    def programme(self) -> Array:
        """(versions,): each one's arm."""
        return np.array([self.arms.number(label) for label, _ in self.versions.labels])

    def nuisances(self, sample: Sample, learners: Learners) -> list[Nuisance]:
        got = sample.columns[VERSION][:, None] == np.arange(len(self.programme))
        shares = [Moments.of_mean(got, sample.weight)]
        within = Nuisance(VERSION, Stack((WithinProgrammes(self.programme),)), lambda _: shares)
        return [*super().nuisances(sample, learners), within]

    def received(self, sample: Sample) -> Array:
        number, place = np.divmod(sample.columns[VERSION], MOST_INDICATORS)
        indicators = place[:, None] == np.arange(min(len(self.programme), MOST_INDICATORS))
        return np.column_stack([super().received(sample), indicators, number])

    def all_in(self, sample: Sample, arm: int) -> Sample:
        versions = np.resize(sample.columns[VERSION][sample.arm == arm], len(sample))
        return replace(super().all_in(sample, arm), columns=sample.columns | {VERSION: versions})

    def of_outcome(self, outcome: int) -> Self:
        return replace(super().of_outcome(outcome), profiles=[])

    # Labels

    def locate(self, label: Any) -> tuple[int, int | None]:
        """A label's arm, and its version if it is a pair."""
        if not isinstance(label, tuple):
            return self.arms.number(label), None
        require_among(label, self.versions.labels, f"a pair of {self.versions.name}")
        version = self.versions.labels.index(label)
        return int(self.programme[version]), version

    def contrasts(self, treatment: Any, control: Any) -> list[tuple[int, int]]:
        if isinstance(treatment, tuple) or isinstance(control, tuple):
            raise ValueError(
                f"This works on the programmes, so name values of {self.arms.name!r}, not pairs."
            )
        return super().contrasts(treatment, control)

    # Deviations

    def has_version(self, shares: Array, floors: Array) -> Array:
        """(rows, versions): whether rows like each get the version, if they get its programme."""
        return shares >= (DEFAULT_FLOOR if floors.any() else 0) * self.shares

    def deviations(self, scores: Scores, outcome: int, rows: Array) -> Borrowed:
        """θ among the rows of a mask."""
        sample = scores.sample
        version = sample.columns[VERSION]
        count = len(self.programme)
        in_programme = sample.weight * rows * (scores.inverse * scores.support).sum(axis=1)
        weight = in_programme / self._own_share(scores)
        by_version = averaging(version, weight, count)
        residual = scores.residual(outcome) + scores.remainder[:, outcome]
        return borrow(
            means=by_version @ residual,
            variances=self._variances(sample, residual, share=by_version.sum(axis=0)),
            mixes=by_version @ scores.further[VERSION][0],
            programme=self.programme,
            noise=float(residual.std()) or 1e-9,
        )

    def _own_share(self, scores: Scores) -> Array:
        """(rows,): the propensity of each row's version within its programme, with a floor."""
        (shares,) = scores.further[VERSION]
        version = scores.sample.columns[VERSION]
        own = shares[np.arange(len(version)), version]
        return np.maximum(own, DEFAULT_FLOOR * self.shares[version])

    def _variances(self, sample: Sample, residual: Array, share: Array) -> Array:
        """(versions,): of Σ share × residual. A thin version's own rows cannot tell it."""
        version = sample.columns[VERSION]
        count = len(self.programme)
        rows = np.bincount(version, minlength=count)
        within = residual - (np.bincount(version, residual, count) / rows.clip(1))[version]
        squares = np.bincount(version, within**2, count)
        freedom = (rows - 1).clip(0)
        pooled = np.bincount(self.programme, squares) + residual.var()
        pooled /= np.bincount(self.programme, freedom) + 1
        of_row = (squares + POOLED_ROWS * pooled[self.programme]) / (freedom + POOLED_ROWS)

        # The correlation within clusters is that among the rows of one version there.
        units, unit = np.unique(sample.cluster * count + version, return_inverse=True)
        sizes = np.bincount(unit)
        products = np.sum(np.bincount(unit, residual) ** 2) - residual @ residual
        pairs = sizes @ (sizes - 1)
        correlation = np.clip(products / pairs / (residual.var() or 1), 0, 1) if pairs else 0
        alone = np.bincount(version, share**2, count)
        together = np.bincount(units % count, np.bincount(unit, share) ** 2, count)
        variances = of_row * ((1 - correlation) * alone + correlation * together)
        return np.where(alone > 0, variances.clip(1e-100), np.inf)

    def finished(self, scores: Scores, absorbed: list[Cells]) -> Self:
        everyone = np.ones(len(scores.sample), bool)
        (shares,) = scores.further[VERSION]
        design = replace(self, shares=np.average(shares, axis=0, weights=scores.sample.weight))
        each = (design.deviations(scores, j, everyone) for j in range(len(self.outcomes)))
        return replace(
            design, profiles=[Profile(mean=b.mean, covariance=b.covariance) for b in each]
        )

    def loadings(self, label: Any, shares: Array) -> Array:
        """(rows, versions): on θ, of the label's deviation from its programme at each row."""
        arm, version = self.locate(label)
        if version is None:
            return np.zeros(shares.shape)
        return (np.arange(len(self.programme)) == version) - shares * (self.programme == arm)

    def row_deviations(self, labels: list[Any], outcome: int, shares: Array) -> Array:
        """(rows, labels): θ_v less the mean θ that rows like each one get in v's programme."""
        theta = self.profiles[outcome].mean
        by_arm = theta[:, None] * (self.programme[:, None] == np.arange(len(self.arms.labels)))
        mixed = np.einsum("iv,vk->ik", shares, by_arm)
        deviations = np.zeros((len(shares), len(labels)))
        for column, (arm, version) in zip(deviations.T, map(self.locate, labels), strict=True):
            if version is not None:
                column[:] = theta[version] - mixed[:, arm]
        return deviations

    def option_effects(self, labels: list[Any], outcome: int, effects: RowEffects) -> Array:
        arms = [self.locate(label)[0] for label in labels]
        deviations = self.row_deviations(labels, outcome, needed(effects.nuisance(VERSION, 0)))
        by_label = effects.effects(outcome)[:, arms] + deviations
        return by_label - by_label[:, :1]

    def option_variances(self, labels: list[Any], outcome: int, effects: RowEffects) -> Array:
        shares = needed(effects.nuisance(VERSION, 0))
        control, _ = self.locate(labels[0])
        of_control = self.loadings(labels[0], shares)
        variances = []
        for label in labels:
            loadings = self.loadings(label, shares) - of_control
            of_versions = (loadings @ self.profiles[outcome].covariance * loadings).sum(axis=1)
            of_arms = effects.variance(Target(outcome, self.locate(label)[0], control))
            variances.append(of_arms + of_versions.clip(0))
        return np.column_stack(variances)

    def options(
        self, scores: Scores, outcome: int, doses: list[Any] | None, absorbed: list[Cells]
    ) -> Options:
        """A programme's score, with the version's own residual in the place of the programme's.

        To choose by, only the share of that change is kept which the version's mean keeps.
        """
        of_arms = super().options(scores, outcome, doses, absorbed)
        version = scores.sample.columns[VERSION]
        got = version[:, None] == np.arange(len(self.programme))
        inverse = scores.inverse[:, self.programme]
        by_version = inverse * got / self._own_share(scores)[:, None]
        weight = scores.sample.weight
        # A thin version's few weights are made to add up, and one without rows has no change.
        total = weight @ by_version
        by_version *= weight @ inverse / total.clip(1e-300)
        change = (by_version - inverse) * (total > 0) * scores.residual(outcome)[:, None]
        borrowed = self.deviations(scores, outcome, np.ones(len(version), bool))
        return Options(
            arms=self.versions,
            scores=of_arms.scores[:, self.programme] + change,
            steadied=of_arms.scores[:, self.programme] + borrowed.kept * change,
            supported=of_arms.supported,
            received=version,
        )

    def refusal(self, question: Question) -> str:
        if question is Question.SIMULATED_ARMS:
            return "without a column is not built for versions."
        return super().refusal(question)

    @property
    def control(self) -> Any:
        return self.arms.labels[0]

    def check(self, expected: Expected) -> None:
        super().check(expected)
        labels = self.versions.labels
        expect(all(isinstance(each, tuple) and len(each) == 2 for each in labels), "pairs")
        self.versions.check(expected)
        expect(len(self.programme) > 0 and len(self.profiles) == len(self.outcomes), "profiles")
        expect_floats(self.shares, len(labels))
        for profile in self.profiles:
            profile.check(replace(expected, terms=len(labels)))

    def state(self) -> State:
        own = {"versions": self.versions, "profiles": self.profiles, "shares": self.shares}
        return super().state() | own
