"""The rank-weighted average treatment effect (RATE) of any ranking, with its standard error."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import methodcaller
from typing import Any, Self, get_args

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mcf.data import Array
from mcf.data.columns import aligned, cluster_codes, number_columns
from mcf.data.schema import read_weights
from mcf.effects import p_values, t_ratio
from mcf.plots import Axes
from mcf.plots.curves import plot_toc
from mcf.problems import check_choice, check_share
from mcf.tables import Table
from mcf.validation.ranking import Ranking, Weighting

FEW_CLUSTERS = 30  # up to here the jackknife replaces its linear approximation
SHARES = np.arange(1, 21) / 20
Statistic = Callable[[Ranking], tuple[float, Array]]


@dataclass(frozen=True, repr=False, eq=False)
class Rate(Table):
    """How much more the top ranks gain than the average row. Subtract two to compare rankings."""

    scores: Array
    priorities: tuple[Array, ...]  # a ranking, and perhaps another to subtract
    target: Weighting
    weight: Array
    cluster: Array  # counts up from 0

    @property
    def title(self) -> str:  # type: ignore[override]
        return "Difference in " * (len(self.priorities) - 1) + f"RATE ({self.target})"

    @cached_property
    def _rankings(self) -> list[list[Ranking]]:
        """Those of all rows; then, for the jackknife, those without each cluster."""
        left_out = range(self.df + 1 if self.df < FEW_CLUSTERS else 0)
        kept = (self.cluster != c for c in [-1, *left_out])
        scores, weight = self.scores, self.weight
        return [[Ranking(scores[k], p[k], weight[k]) for p in self.priorities] for k in kept]

    def _measure(self, statistic: Statistic) -> tuple[float, float]:
        """An estimate and its standard error."""
        (estimate, influence), *without = (_difference(statistic, r) for r in self._rankings)
        if without:
            return estimate, float(np.sqrt(np.var([value for value, _ in without]) * self.df))
        sums = np.bincount(self.cluster, influence)
        return estimate, float(np.sqrt(sums @ sums * (self.df + 1) / self.df))

    @cached_property
    def _area(self) -> tuple[float, float]:
        return self._measure(lambda ranking: ranking.area(self.target))

    @property
    def estimate(self) -> float:
        """The area under the TOC curve, weighted as `target` says."""
        return self._area[0]

    @property
    def se(self) -> float:
        """Its standard error."""
        return self._area[1]

    @property
    def df(self) -> int:
        """One less than the number of rows or clusters."""
        return int(self.cluster.max())

    @property
    def p_value(self) -> float:
        """Two-sided, against a RATE of zero."""
        return float(p_values(t_ratio(self.estimate, self.se), self.df))

    def __sub__(self, other: Self) -> Self:
        shared = ("scores", "weight", "cluster", "target")
        alike = all(np.array_equal(getattr(self, name), getattr(other, name)) for name in shared)
        if not alike or len(self.priorities + other.priorities) != 2:
            raise ValueError("Rankings compare on the same scores, weights, clusters and target.")
        return replace(self, priorities=self.priorities + other.priorities)

    def _table(self, measured: Iterable[tuple[float, float]], level: float) -> pd.DataFrame:
        check_share("level", level)
        table = pd.DataFrame(measured, columns=["estimate", "se"])
        half_width = stdtrit(self.df, (1 + level) / 2) * table.se
        return table.assign(lower=table.estimate - half_width, upper=table.estimate + half_width)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """One row: `estimate`, `se`, `lower`, `upper`, `p_value` and `n`."""
        return self._table([self._area], level).assign(p_value=self.p_value, n=len(self.scores))

    def toc(self, q: Any = SHARES, level: float = 0.95) -> pd.DataFrame:
        """The mean score of each top share `q`, less that of all rows, with a pointwise band."""
        shares = np.atleast_1d(np.asarray(q, float))
        if not ((shares > 0) & (shares <= 1 + 1e-12)).all():
            raise ValueError(f"Shares q must be above 0 and at most 1, not {q!r}.")
        table = self._table((self._measure(methodcaller("toc", share)) for share in shares), level)
        table.insert(0, "q", shares)
        return table

    def plot(self, ax: Axes | None = None, level: float = 0.95) -> Axes:
        """The TOC curve and its band."""
        return plot_toc({"": self.toc(level=level)}, self.title, "Score", ax)


def _difference(statistic: Statistic, rankings: list[Ranking]) -> tuple[float, Array]:
    (estimate, influence), *others = map(statistic, rankings)
    return (estimate - others[0][0], influence - others[0][1]) if others else (estimate, influence)


def rate(
    scores: Any,
    priorities: Any,
    target: Weighting = "autoc",
    weights: Any = None,
    clusters: Any = None,
) -> Rate:
    """The rank-weighted average treatment effect of a ranking.

    Args:
        scores: Each row's doubly robust score of the effect.
        priorities: Higher comes first; ties are averaged. For a valid test they must not have
            been learnt from these rows' outcomes.
        target: `"autoc"` stresses the very top ranks; `"qini"` weights all ranks more evenly.
        weights: Sampling weights.
        clusters: Labels of rows that are not independent.

    Series are aligned by index; anything else by position.
    """
    check_choice("target", target, get_args(Weighting))
    frame = _aligned(scores=scores, priorities=priorities, weights=weights, clusters=clusters)
    weight = read_weights(frame, None if weights is None else "weights")
    frame, weight = frame[weight > 0], weight[weight > 0]
    cluster = np.arange(len(frame)) if clusters is None else cluster_codes(frame.clusters)
    if cluster.max(initial=0) < 1:
        raise ValueError("A RATE needs at least two rows, or two clusters.")
    scores, priorities = number_columns(frame, ["scores", "priorities"], "input").T.copy()
    return Rate(scores, (priorities,), target, weight, cluster)


def _aligned(**inputs: Any) -> pd.DataFrame:
    given = {name: values for name, values in inputs.items() if values is not None}
    shapes = {name: np.shape(values) for name, values in given.items()}
    if len(set(shapes.values())) > 1 or len(shapes["scores"]) != 1:
        raise ValueError(f"Pass one value a row in each input; their shapes are {shapes}.")
    series = {name: values for name, values in given.items() if isinstance(values, pd.Series)}
    index: Any = next((values.index for values in series.values()), None)
    if any(not (values.index.equals(index) or index.is_unique) for values in series.values()):
        raise ValueError("The Series have different index labels. Align them, or pass arrays.")
    return pd.DataFrame(given | {k: aligned(values, index) for k, values in series.items()}, index)
