"""The rank-weighted average treatment effect (RATE) of any ranking, with its standard error."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, get_args

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mcf.data import Array
from mcf.data.columns import aligned, cluster_codes, number_columns
from mcf.data.foreign import as_pandas
from mcf.data.schema import read_weights
from mcf.effects import p_values, t_ratio
from mcf.plots import Axes
from mcf.plots.curves import plot_toc
from mcf.problems import check_choice, check_share
from mcf.tables import Table
from mcf.validation.ranking import Linearised, Ranking, Weighting

# With up to this many clusters, the jackknife replaces its linear approximation.
FEW_CLUSTERS = 30
# A TOC curve is drawn at the top 5%, 10%, ..., 100% of the rows.
TOC_SHARES = np.arange(1, 21) / 20
# A share that the caller has added up may exceed 1 by this much.
SHARE_ROUNDING = 1e-12

Statistic = Callable[[Ranking], Linearised]


class Measurement(NamedTuple):
    """An estimate and its standard error."""

    estimate: float
    se: float


@dataclass(frozen=True, repr=False, eq=False)
class Rate(Table):
    """How much more the top ranks gain than the average row. Subtract two to compare rankings."""

    scores: Array  # (rows,)
    priorities: tuple[Array, ...]  # a ranking (rows,), and perhaps another to subtract
    target: Weighting
    weight: Array  # (rows,)
    cluster: Array  # (rows,) counts up from 0

    @property
    def title(self) -> str:  # type: ignore[override]
        if len(self.priorities) == 1:
            return f"RATE ({self.target})"
        return f"Difference in RATE ({self.target})"

    @property
    def estimate(self) -> float:
        """The area under the TOC curve, weighted as `target` says."""
        return self._area.estimate

    @property
    def se(self) -> float:
        """The standard error of the estimate."""
        return self._area.se

    @property
    def df(self) -> int:
        """The degrees of freedom: one less than the number of rows or clusters."""
        return self._clusters - 1

    @property
    def p_value(self) -> float:
        """The two-sided p-value against a RATE of zero."""
        return float(p_values(t_ratio(self.estimate, self.se), self.df))

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return one row: `estimate`, `se`, `lower`, `upper`, `p_value` and `n`."""
        table = self._with_intervals([self._area], level)
        return table.assign(p_value=self.p_value, n=len(self.scores))

    def toc(self, q: Any = TOC_SHARES, level: float = 0.95) -> pd.DataFrame:
        """Return the mean score of each top share `q`, less that of all rows, with intervals."""
        shares = np.atleast_1d(np.asarray(q, float))
        if not ((shares > 0) & (shares <= 1 + SHARE_ROUNDING)).all():
            raise ValueError(f"Shares q must be above 0 and at most 1, not {q!r}.")
        points = [self._measure(partial(Ranking.toc, q=share)) for share in shares]
        table = self._with_intervals(points, level)
        table.insert(0, "q", shares)
        return table

    def plot(self, ax: Axes | None = None, level: float = 0.95) -> Axes:
        """Draw the TOC curve and its pointwise band."""
        return plot_toc({"": self.toc(level=level)}, self.title, "Score", ax)

    def __sub__(self, other: Self) -> Self:
        """Return the difference between two rankings of the same rows, with a paired error."""
        priorities = self.priorities + other.priorities
        comparable = (
            len(priorities) == 2
            and self.target == other.target
            and np.array_equal(self.scores, other.scores)
            and np.array_equal(self.weight, other.weight)
            and np.array_equal(self.cluster, other.cluster)
        )
        if not comparable:
            raise ValueError("Rankings compare on the same scores, weights, clusters and target.")
        return replace(self, priorities=priorities)

    @property
    def _clusters(self) -> int:
        return int(self.cluster.max()) + 1

    @cached_property
    def _area(self) -> Measurement:
        return self._measure(partial(Ranking.area, weighting=self.target))

    @cached_property
    def _rankings(self) -> list[Ranking]:
        return self._rank(slice(None))

    @cached_property
    def _rankings_without_each_cluster(self) -> list[list[Ranking]]:
        return [self._rank(self.cluster != left_out) for left_out in range(self._clusters)]

    def _rank(self, rows: Array | slice) -> list[Ranking]:
        """Rank some of the rows by each set of priorities."""
        return [
            Ranking(self.scores[rows], priority[rows], self.weight[rows])
            for priority in self.priorities
        ]

    def _measure(self, statistic: Statistic) -> Measurement:
        """Compute a statistic, with a standard error that allows for the G clusters."""
        whole = _evaluate(statistic, self._rankings)
        if self._clusters <= FEW_CLUSTERS:
            # The jackknife: (G - 1) / G × Σ_g (estimate without g - the mean of those)².
            replicates = [
                _evaluate(statistic, rankings).estimate
                for rankings in self._rankings_without_each_cluster
            ]
            variance = float(np.var(replicates)) * self.df
        else:
            # The sandwich: G / (G - 1) × Σ_g (influence of g)².
            by_cluster = np.bincount(self.cluster, whole.influence)
            variance = float(by_cluster @ by_cluster) * self._clusters / self.df
        return Measurement(estimate=whole.estimate, se=float(np.sqrt(variance)))

    def _with_intervals(self, measurements: list[Measurement], level: float) -> pd.DataFrame:
        """Tabulate measurements with their t intervals."""
        check_share("level", level)
        table = pd.DataFrame(measurements, columns=["estimate", "se"])
        half_width = stdtrit(self.df, (1 + level) / 2) * table.se
        return table.assign(lower=table.estimate - half_width, upper=table.estimate + half_width)


def _evaluate(statistic: Statistic, rankings: list[Ranking]) -> Linearised:
    """Return the statistic of the first ranking, less that of the second if there is one."""
    first = statistic(rankings[0])
    if len(rankings) == 1:
        return first
    second = statistic(rankings[1])
    return Linearised(
        estimate=first.estimate - second.estimate,
        influence=first.influence - second.influence,
    )


def rate(
    scores: Any,
    priorities: Any,
    target: Weighting = "autoc",
    weights: Any = None,
    clusters: Any = None,
) -> Rate:
    """Estimate the rank-weighted average treatment effect of a ranking.

    Series are aligned by index; anything else by position.

    Args:
        scores: Each row's doubly robust score of the effect.
        priorities: Higher comes first; ties are averaged. For a valid test they must not have
            been learnt from these rows' outcomes.
        target: `"autoc"` stresses the very top ranks; `"qini"` weights all ranks more evenly.
        weights: Sampling weights.
        clusters: Labels of rows that are not independent.
    """
    check_choice("target", target, get_args(Weighting))
    frame = _as_frame(scores=scores, priorities=priorities, weights=weights, clusters=clusters)
    weight = read_weights(frame, None if weights is None else "weights")
    counted = weight > 0
    frame = frame[counted]

    cluster = np.arange(len(frame)) if clusters is None else cluster_codes(frame.clusters)
    if cluster.max(initial=0) < 1:
        raise ValueError("A RATE needs at least two rows, or two clusters.")

    # The copy keeps the result apart from later changes to the caller's arrays.
    score, priority = number_columns(frame, ["scores", "priorities"], "input").T.copy()
    return Rate(
        scores=score,
        priorities=(priority,),
        target=target,
        weight=weight[counted],
        cluster=cluster,
    )


def _by_position(values: Any) -> Any:
    """Turn another library's column into an array, as it has no index to be aligned by."""
    converted = as_pandas(values)
    return values if converted is values else converted.to_numpy()


def _as_frame(**inputs: Any) -> pd.DataFrame:
    """Make a column of each input that was given, on the index of the first Series among them."""
    columns = {name: _by_position(values) for name, values in inputs.items() if values is not None}
    series = {name: values for name, values in columns.items() if isinstance(values, pd.Series)}
    shapes = {name: np.shape(values) for name, values in columns.items()}
    # Series may have further rows, such as those whose scores were dropped for lack of support.
    all_labelled = len(series) == len(columns)
    if (len(set(shapes.values())) > 1 and not all_labelled) or len(shapes["scores"]) != 1:
        raise ValueError(f"Pass one value a row in each input; their shapes are {shapes}.")

    if not series:
        return pd.DataFrame(columns)
    index = next(iter(series.values())).index
    for name, values in series.items():
        if not (index.is_unique or values.index.equals(index)):
            raise ValueError("The Series have different index labels. Align them, or pass arrays.")
        columns[name] = aligned(values, index)
    return pd.DataFrame(columns, index=index)
