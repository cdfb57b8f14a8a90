"""Ratios of estimates, with intervals that stay valid when the denominator is near zero."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mcf.data.grid import Array
from mcf.effects.estimates import Estimates, p_values, t_ratio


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
            return np.where(a <= 0, -np.inf, (b - half) / a), np.where(
                a <= 0, np.inf, (b + half) / a
            )

    def _p_value(self) -> Array:
        p_value = p_values(t_ratio(self.parts[0], np.sqrt(self.part_covariance[0, 0])), self.df)
        return np.where(np.isnan(self.estimate), np.nan, p_value)


def ratios(
    both: Estimates, top: Array, bottom: Array, title: str, labels: pd.DataFrame | None = None
) -> Ratios:
    """The rows `top` of `both` over its rows `bottom`."""
    parts = both.estimate[[top, bottom]]
    note = np.where(both.note[top] != "", both.note[top], both.note[bottom])
    note = np.where(
        (parts[1] == 0) & (note == ""), "cannot be estimated: the denominator is 0", note
    )
    parts[:, note != ""] = np.nan
    estimate, identity = parts[0] / parts[1], np.eye(len(both))
    gradient = np.nan_to_num(
        (identity[top] - estimate[:, None] * identity[bottom]) / parts[1, :, None]
    )
    return Ratios(
        title,
        both.labels.iloc[top].reset_index(drop=True) if labels is None else labels,
        estimate,
        gradient @ both.covariance @ gradient.T,
        np.minimum(both.df[top], both.df[bottom]),
        both.n[top],
        note,
        both.layout,
        parts=parts,
        part_covariance=np.array(
            [[both.covariance[a, b] for b in (top, bottom)] for a in (top, bottom)]
        ),
    )
