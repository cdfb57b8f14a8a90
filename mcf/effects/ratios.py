"""Ratios of estimates, with intervals that stay valid when the denominator is near zero."""

from dataclasses import dataclass, field

import numpy as np

from mcf.data import Array
from mcf.effects.estimates import CANNOT, Estimates, p_values, t_ratio


@dataclass(frozen=True, repr=False, eq=False)
class Ratios(Estimates):
    """`se` is the delta method's, but intervals invert the test of top - ratio × bottom = 0.

    That is Fieller's method; with an instrument it is Anderson and Rubin's.
    """

    parts: Array = field(kw_only=True)  # (2, rows) numerators and denominators
    part_covariance: Array = field(kw_only=True)  # (2, 2, rows)

    def _interval(self, critical: Array) -> tuple[Array, Array]:
        (top, bottom), spread = self.parts, critical**2 * self.part_covariance
        a, b, c = bottom**2 - spread[1, 1], top * bottom - spread[0, 1], top**2 - spread[0, 0]
        with np.errstate(divide="ignore", invalid="ignore"):
            half = np.sqrt((b**2 - a * c).clip(0))
            lower, upper = (b - half) / a, (b + half) / a
        return np.where(a <= 0, -np.inf, lower), np.where(a <= 0, np.inf, upper)

    def _p_value(self) -> Array:
        p_value = p_values(t_ratio(self.parts[0], np.sqrt(self.part_covariance[0, 0])), self.df)
        return np.where(np.isnan(self.estimate), np.nan, p_value)


def ratios(both: Estimates, top: Array, bottom: Array, title: str) -> Ratios:
    """The rows `top` of `both` over its rows `bottom`."""
    pairs = np.array([top, bottom])
    parts, note = both.estimate[pairs], np.where(both.note[top] != "", *both.note[pairs])
    note = np.where((parts[1] == 0) & (note == ""), f"{CANNOT}the denominator is 0", note)
    parts[:, note != ""] = np.nan
    estimate, identity = parts[0] / parts[1], np.eye(len(both))
    slope = np.nan_to_num((identity[top] - estimate[:, None] * identity[bottom]) / parts[1:].T)
    covariance, df = slope @ both.covariance @ slope.T, both.df[pairs].min(axis=0)
    labels = both.labels.iloc[top].reset_index(drop=True)
    fields = title, labels, estimate, covariance, df, both.n[top], note, both.layout
    return Ratios(*fields, parts=parts, part_covariance=both.covariance[pairs[:, None], pairs])
