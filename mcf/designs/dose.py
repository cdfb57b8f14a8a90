"""A dose, which is as good as random given the features: slopes, and curves along it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from mcf.centering import PROPENSITY, Nuisance, Predicted
from mcf.checking import Expected, expect, expect_floats
from mcf.config import Config
from mcf.data import Array, Index, Sample, standardise
from mcf.data.arms import Arms
from mcf.data.doses import Dose, expectation, read_doses
from mcf.data.grouping import Cells
from mcf.data.outliers import tamed
from mcf.designs.curves import RowCurves, bin_variances, curve_residual, mean_curve
from mcf.designs.design import NO_INSTRUMENT, UNCONFOUNDED, Assignment, Question, RowEffects
from mcf.designs.options import Options, Profile, needed
from mcf.designs.scores import Scores
from mcf.designs.slopes import (
    DOSE,
    SLOPE,
    SlopeDesign,
    SlopeScores,
    halves_of,
    one_more,
    refuse_keywords_of_arms,
)
from mcf.learners import Context, Learners, Moments, Stack
from mcf.learners.additive import Problem, fit_additive
from mcf.learners.additive.learners import Guide
from mcf.learners.clusters import by_cluster
from mcf.learners.doses import Bins, smooth
from mcf.state import State
from mcf.tables import number

BEND = "bend"  # the nuisance by which each row's curve bends more or less than the shape
SHAPE_ROWS = 30_000  # a limit on cost, as is the next
AVERAGED_ROWS = 300
# A shape gets a parabola of this size, in units of the noise. It gives a straight shape a direction
# in which rows' curves may still bend.
NUDGE = 0.03
LARGEST_BEND_ERROR = 0.35  # of b(x), which is 1 on average; set by simulation
WINDOW = 0.15  # a policy's scores at a dose draw on the rows within this share of its rank
LEAST_WINDOW = 1 / 20  # of a window's mean weight, below which a row lacks support at its dose


@dataclass(frozen=True, kw_only=True)
class DoseDesign(SlopeDesign, kind="dose_design"):
    """Its equations are those of the slopes. `designs/curves.py` builds the curves on them."""

    shapes: list[Array] = field(default_factory=list)  # by outcome, (knots,)
    bend_units: list[float] = field(default_factory=list)  # by outcome, in which a bend is learnt
    profiles: list[Profile] = field(default_factory=list)  # by outcome, at the knots
    shares: Array = field(default_factory=lambda: np.zeros(0))  # (knots,) of the training rows

    @classmethod
    def assignment_in(cls, frame: pd.DataFrame, config: Config) -> dict[str, Any]:
        refuse_keywords_of_arms(config, "a dose")
        if config.gen_control is not None:
            raise ValueError("A dose has no gen_control. Pass control= to ate, gate or iate.")
        dose = Dose.learn(read_doses(frame, config.var_d_name), config.var_d_name)
        return {"arms": halves_of(dose.name), "dose": dose}

    def read_assignment(self, frame: pd.DataFrame) -> Assignment:
        doses = read_doses(frame, self.dose.name)
        return Assignment(arm=self.dose.half(doses), columns={DOSE: doses})

    def amounts(self, sample: Sample) -> dict[Any, Array]:
        return {self.dose.name: sample.columns[DOSE]}

    def prepared(self, learners: Learners, context: Context) -> tuple[Self, Sample]:
        design, sample = super().prepared(learners, context)
        if self.shapes:
            return design, sample
        few = tamed(sample).take(np.arange(len(sample)) % math.ceil(len(sample) / SHAPE_ROWS) == 0)
        found = context.pool.map(
            _first_shape, range(len(self.outcomes)), few, self.dose, label="Shapes"
        )
        shapes, units = map(list, zip(*found, strict=True))
        return replace(design, shapes=shapes, bend_units=units), sample

    def of_outcome(self, outcome: int) -> Self:
        own = slice(outcome, outcome + 1)
        design = super().of_outcome(outcome)
        return replace(design, shapes=self.shapes[own], bend_units=self.bend_units[own])

    def shape(self, response: int) -> Array:
        return self.shapes[response]

    def nuisances(self, sample: Sample, learners: Learners) -> list[Nuisance]:
        bends = Nuisance(BEND, Stack((Guide(),)), partial(self._bends, sample))
        return [*super().nuisances(sample, learners), bends]

    def _bends(self, sample: Sample, predicted: Predicted) -> Iterator[Moments]:
        """What is left of each outcome is the bend times b(x) - 1."""
        centred = sample.columns[DOSE] - self.dose.mean(predicted[PROPENSITY][0])
        for j, y in enumerate((sample.outcome - self.mean_responses(predicted)).T):
            bend = self.bend(sample, predicted, j)
            left = y - self.first_slopes(predicted, j) * centred - bend
            w = bend / (2 * bend.std()) if bend.any() else centred  # The latter meets only zeros.
            y_unit = self.bend_units[j] * (2 * bend.std() or 1)
            yield Moments(y=left / y_unit, w=w[:, None], weight=sample.weight)

    # Curves

    def row_curves(self, outcome: int, distribution: Array, slope: Array, bend: Array) -> RowCurves:
        """From the rows' slopes (rows,) and their nuisance of the bend (rows, 1)."""
        multiple = 1 + self.bend_units[outcome] * bend[:, 0]
        beta = self.shape_slope(distribution, outcome)
        return RowCurves.of(self.dose, self.shape(outcome), distribution, slope, multiple, beta)

    def scored_curves(
        self, scores: Scores, outcome: int, absorbed: list[Cells]
    ) -> tuple[SlopeScores, RowCurves, Array]:
        """The scores, their rows' curves, and what those leave of the outcome."""
        assert isinstance(scores, SlopeScores)
        slope = scores.effects[:, outcome, 1]
        curves = self.row_curves(outcome, scores.propensity, slope, scores.further[BEND][outcome])
        return scores, curves, curve_residual(scores, outcome, curves, absorbed)

    def unexplained(self, scores: Scores, response: int) -> Array:
        return self.scored_curves(scores, response, [])[2]

    def finished(self, scores: Scores, absorbed: list[Cells]) -> Self:
        outcomes = range(len(self.outcomes))
        return replace(
            self,
            profiles=[self._profile(scores, j, absorbed) for j in outcomes],
            shares=np.average(scores.propensity, axis=0, weights=scores.sample.weight),
        )

    def _profile(self, scores: Scores, outcome: int, absorbed: list[Cells]) -> Profile:
        """What the rows' curves need at each knot to average to the mean curve."""
        scores, curves, residual = self.scored_curves(scores, outcome, absorbed)
        sample = scores.sample
        knots = self.dose.knots
        curve = mean_curve(scores, outcome, curves, residual, np.arange(len(sample)), knots)
        # Individual slopes come shifted to the average slope already.
        slopes = scores.rows(SLOPE._replace(outcome=outcome))
        shift = slopes.leverage @ slopes.residual / (slopes.denominator.sum() or 1)
        mean_dose = np.average(self.dose.mean(scores.propensity), weights=sample.weight)
        sums = by_cluster(curve.influence.T, sample.cluster)
        return Profile(
            mean=curve.estimate - curve.modelled - shift * (knots - mean_dose),
            covariance=sums @ sums.T + curve.doubt,
        )

    def departures(self, doses: Array, outcome: int, effects: RowEffects) -> Array:
        """(rows, doses): μ(x, d) - m(x)."""
        distribution = needed(effects.propensity)
        slope = effects.estimate(SLOPE._replace(outcome=outcome))
        bend = needed(effects.nuisance(BEND, outcome))
        curves = self.row_curves(outcome, distribution, slope, bend)
        return curves.at(doses) + self.dose.interpolate(self.profiles[outcome].mean, doses)

    def departure_variance(self, loadings: Array, outcome: int, effects: RowEffects) -> Array:
        """(rows,): of a sum of a row's curve at the knots, by loadings that add up to zero.

        The loadings are (knots,), or (rows, knots). A bend is taken to be known as well as a slope
        is, for the information that the doses hold on each.
        """
        distribution = needed(effects.propensity)
        of_slope = effects.variance(SLOPE._replace(outcome=outcome))
        shape = self.shape(outcome)
        beta = self.shape_slope(distribution, outcome)
        along = loadings @ self.dose.knots
        bent = loadings @ shape - beta * along

        of_dose = self.dose.variance(distribution)
        of_shape = expectation(distribution, shape**2) - expectation(distribution, shape) ** 2
        information = (of_shape - beta**2 * of_dose).clip(1e-300) / of_dose.clip(1e-300)
        of_bend = 1 / (information / of_slope.clip(1e-300) + LARGEST_BEND_ERROR**-2)
        of_profile = (loadings @ self.profiles[outcome].covariance * loadings).sum(axis=-1)
        return of_slope * along**2 + of_bend * bent**2 + of_profile.clip(0)

    def option_effects(self, labels: list[Any], outcome: int, effects: RowEffects) -> Array:
        departures = self.departures(self.dose.checked(labels), outcome, effects)
        return departures - departures[:, :1]

    def option_variances(self, labels: list[Any], outcome: int, effects: RowEffects) -> Array:
        at_knots = self.dose.memberships(self.dose.checked(labels))
        each = (self.departure_variance(own - at_knots[0], outcome, effects) for own in at_knots)
        return np.column_stack(list(each))

    def options(
        self, scores: Scores, outcome: int, doses: list[Any] | None, absorbed: list[Cells]
    ) -> Options:
        """Each row's curve at a dose, plus its residual if its own dose is near that one."""
        if doses is None:
            raise ValueError(f"Name the doses of {self.dose.name!r} to pick among in other_doses.")
        values = self.dose.checked(doses)
        scores, curves, residual = self.scored_curves(scores, outcome, absorbed)
        weight = scores.sample.weight
        memberships = self.dose.memberships(scores.sample.columns[DOSE])
        shares = np.average(memberships, axis=0, weights=weight)
        windows = _windows(self.dose, shares, values)
        expected = scores.propensity @ windows
        least = LEAST_WINDOW * (shares @ windows)
        nearness = memberships @ windows / np.maximum(expected, least)

        # A window is wider than a threshold or a sharp bend, so the mean curve sets the level.
        by_row = scores.fitted(outcome)[:, :1] + curves.at(values) + nearness * residual[:, None]
        everyone = np.arange(len(weight))
        level = mean_curve(scores, outcome, curves, residual, everyone, values).estimate
        return Options(
            arms=Arms(name=self.dose.name, labels=doses, shown=list(range(len(doses)))),
            scores=by_row + level - np.average(by_row, axis=0, weights=weight),
            supported=(expected >= least).all(axis=1) | (scores.floors[0] == 0),
            received=None,
        )

    # Words

    def refusal(self, question: Question) -> str:
        reasons = {
            Question.STAGES: NO_INSTRUMENT,
            Question.LEVELS: "has no meaning for a dose, which has no arms. Use dose_response.",
            Question.TREATED: "has no meaning for a dose, which every row has some amount of.",
            Question.SIMULATED_ARMS: "needs a column here: a dose has no controls to deal arms to.",
        }
        return reasons.get(question, "")

    def contrasts(self, treatment: Any, control: Any) -> list[tuple[int, int]]:
        if treatment is not None or control is not None:
            raise ValueError(
                "This works on the slope, so leave out treatment and control. Two doses are "
                "compared by ate, gate and iate."
            )
        return [(1, 0)]

    @property
    def treatment(self) -> Arms:
        return one_more(self.dose.name)

    @property
    def control(self) -> None:
        return None

    def title(self, title: str) -> str:
        return super().title(f"{title}, for each further unit of {self.dose.name}")

    def assigned_sentence(self, sample: Sample, where: str) -> str:
        doses = sample.columns[DOSE]
        lowest = self.dose.knots[0]
        mass = f"; {np.mean(doses == lowest):.0%} of the rows have {lowest:g}"
        return (
            f"The dose {self.arms.name!r} {where} has a mean of {number(doses.mean())} and a "
            f"standard deviation of {number(doses.std())}{mass if self.dose.has_mass else ''}."
        )

    @property
    def remark(self) -> str:
        return (
            "This is the slope of the best line through each row's curve, at the doses that rows "
            "like it get. Where the curve bends, it holds for those doses only."
        )

    @property
    def assumption(self) -> str:
        return f"{UNCONFOUNDED}{self.recording.assumption}"

    def check(self, expected: Expected) -> None:
        super().check(expected)
        by_outcome = self.shapes, self.bend_units, self.profiles
        expect(all(len(each) == len(self.outcomes) for each in by_outcome), "each outcome's curve")
        expect_floats(self.shares, len(self.dose.knots))
        expect(self.shares > 0, "rows at every knot")
        for shape, profile in zip(self.shapes, self.profiles, strict=True):
            expect_floats(shape, len(self.dose.knots))
            profile.check(replace(expected, terms=len(self.dose.knots)))

    def state(self) -> State:
        curves = {"shapes": self.shapes, "bend_units": self.bend_units, "profiles": self.profiles}
        return super().state() | curves | {"shares": self.shares}


def _first_shape(outcome: int, sample: Sample, dose: Dose) -> tuple[Array, float]:
    """The shape at the knots, and the noise over twice the standard deviation of its bend.

    It smooths an additive model's mean prediction at each dose, plus the residuals there.
    """
    doses = sample.columns[DOSE]
    weight = sample.weight
    y = sample.outcome[:, outcome]
    if not np.ptp(y):
        return np.zeros(len(dose.knots)), 1.0
    centre, scale = standardise(y, weight)
    y = (y - centre) / scale
    index = Index.of(doses[:, None])
    with_dose = sample.with_indices(index.append(sample.codes[:0], doses[:, None]))
    model = fit_additive(Problem(with_dose, y))
    residual = y - model.predict(with_dose.codes)[:, 0]
    noise = float(residual.std()) or 1e-9

    bins = Bins.of(doses, weight)
    some = sample.codes[:, :: math.ceil(len(sample) / AVERAGED_ROWS)]
    at_each = index.append(
        np.tile(some, len(bins.doses)), bins.doses.repeat(some.shape[1])[:, None]
    )
    means = model.predict(at_each).reshape(len(bins.doses), -1).mean(axis=1) + bins.means(residual)
    variances = bin_variances(bins, residual, sample.cluster)
    shape = smooth(bins, means, variances, dose.knots, noise).estimate
    parabola = dose.scaled(dose.knots) ** 2
    shape += NUDGE * noise * parabola / (dose.interpolate(parabola, doses).std() or 1)

    at_doses = dose.interpolate(shape, doses)
    bend = at_doses - np.polyval(np.polyfit(dose.scaled(doses), at_doses, 1), dose.scaled(doses))
    return scale * (shape - at_doses.mean()), noise / (2 * float(bend.std()) or 1)


def _windows(dose: Dose, shares: Array, doses: Array) -> Array:
    """(knots, doses): triangles along the ranks, which end where they would pass either end."""
    ranks = shares.cumsum() - shares / 2
    centres = dose.interpolate(ranks, doses)
    widths = np.minimum(WINDOW, 2 * np.minimum(centres, 1 - centres)).clip(WINDOW / 3)
    windows = (1 - np.abs(ranks[:, None] - centres) / widths).clip(0)
    at_knots = dose.memberships(doses).T
    if dose.has_mass:  # Having none of it is not like having a little.
        windows[0] = 0
        windows[:, doses == dose.knots[0]] = 0
    return np.maximum(windows, at_knots)
