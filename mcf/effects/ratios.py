"""Ratios of estimates, with intervals that stay valid when the denominator is near zero."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mcf.data import Array
from mcf.effects.estimates import CANNOT, Estimates, JointTest, p_values, t_ratio


@dataclass(frozen=True, repr=False, eq=False)
class Ratios(Estimates):
    """Ratios whose `se` is the delta method's, but whose intervals and p-values are Fieller's.

    With an instrument, Fieller's method is that of Anderson and Rubin.
    """

    parts: Array = field(kw_only=True)  # (2, ratios): the numerators, then the denominators
    part_covariance: Array = field(kw_only=True)  # (2, 2, ratios)
    numerators: Estimates = field(kw_only=True)

    def joint_test(self) -> JointTest:
        """Test that all ratios are zero, which they are just when their numerators are."""
        return self.numerators.select(~np.isnan(self.estimate)).joint_test()

    def _interval(self, critical: Array) -> tuple[Array, Array]:
        """Return Fieller's interval: all r at which a t test accepts top − r × bottom = 0.

        The condition (top − r × bottom)² ≤ critical² × Var(top − r × bottom) is the quadratic
        a r² − 2 b r + c ≤ 0. If a ≤ 0, the denominator is not significantly different from zero,
        and no bounded interval holds all solutions.
        """
        top, bottom = self.parts
        spread = critical**2 * self.part_covariance
        a = bottom**2 - spread[1, 1]
        b = top * bottom - spread[0, 1]
        c = top**2 - spread[0, 0]
        with np.errstate(divide="ignore", invalid="ignore"):
            root = np.sqrt((b**2 - a * c).clip(0))
            lower = (b - root) / a
            upper = (b + root) / a
        unbounded = a <= 0
        return np.where(unbounded, -np.inf, lower), np.where(unbounded, np.inf, upper)

    def _p_value(self) -> Array:
        """Return the lowest level at which the interval leaves out zero.

        For that the numerator must be significant, as a ratio is zero just when it is. So must the
        denominator, or the interval is unbounded.
        """
        part_se = np.sqrt(self.part_covariance[[0, 1], [0, 1]])
        p_value = p_values(t_ratio(self.parts, part_se), self.df).max(axis=0)
        return np.where(np.isnan(self.estimate), np.nan, p_value)

    def _take(self, positions: Array) -> Self:
        return replace(
            super()._take(positions),
            parts=self.parts[:, positions],
            part_covariance=self.part_covariance[:, :, positions],
            numerators=self.numerators.select(positions),
        )


def ratios(both: Estimates, top: Array, bottom: Array, title: str) -> Ratios:
    """Divide the estimates at the positions `top` of `both` by those at the positions `bottom`.

    Each ratio takes its labels and its number of rows from its numerator.
    """
    pairs = np.array([top, bottom])
    parts = both.estimate[pairs]
    note = np.where(both.note[top] != "", both.note[top], both.note[bottom])
    divides_by_zero = (note == "") & (parts[1] == 0)
    note = np.where(divides_by_zero, f"{CANNOT}the denominator is 0", note)
    parts[:, note != ""] = np.nan
    numerator, denominator = parts
    estimate = numerator / denominator

    # The delta method: d(ratio) = (d(top) − ratio × d(bottom)) / bottom.
    identity = np.eye(len(both))
    gradient = (identity[top] - estimate[:, None] * identity[bottom]) / denominator[:, None]
    linearised = both.combine(np.nan_to_num(gradient))
    return Ratios(
        title=title,
        labels=both.labels.iloc[top].reset_index(drop=True),
        estimate=estimate,
        covariance=linearised.covariance,
        df=linearised.df,
        n=both.n[top],
        note=note,
        layout=both.layout,
        sources=linearised.sources,
        parts=parts,
        part_covariance=both.covariance[pairs[:, None], pairs],
        numerators=replace(both.select(top), df=linearised.df),
    )
