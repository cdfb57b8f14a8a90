"""Plots of estimates with their intervals.

The columns of a table that come before `estimate` are its labels. A label that is the same in all
rows goes into an axis' caption, if anywhere. The others name either the places along an axis, or
the series, which differ in colour.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mcf.plots import Axes, style
from mcf.plots.fonts import with_fallback_fonts

CONTRAST_LABELS = ("treatment", "control")
# Labels that say which effect is meant. Any other label, such as `group`, breaks an effect down.
EFFECT_LABELS = ("outcome", "arm", "subgroup", *CONTRAST_LABELS)
ALWAYS_NAMED = (
    "group",
    "minus",
    "bound",
    "feature",
    "learner",
    "term",
    "quantile",
)  # even if they do not vary
JOINTS = {"control": " vs ", "minus": " minus "}  # what precedes a label, if not a comma

OUTCOME_WIDTH = 24  # characters in a line of an outcome's name along a path
OUTCOME_ANGLE = 45
JOINT_BAND_OPACITY = 0.12
RATIO_TICKS = (1, 1.25, 1.5, 2, 3, 5, 7)  # in each power of ten
INTERVAL_WIDTH = 1.6
SERIES_SPREAD = 0.7  # the share of a row's height over which its series are spread
REMARK_INDENT = 0.01  # as a share of the axes' width


class Layout(NamedTuple):
    """How a table of estimates is best drawn."""

    group: str = ""  # what its `group` column holds
    curve: bool = False  # whether that is a point on a continuous axis
    value: str = "Effect"  # what is estimated
    zero: bool = True  # whether zero is worth marking
    along: str = "group"  # the label that a curve runs along
    is_ratio: bool = False  # then the axis is logarithmic, and 1 is marked
    is_path: bool = False  # whether the outcomes follow each other in time


def describe(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Return each row's labels in these columns as a phrase, such as "pay, course vs none"."""
    phrases = []
    for row in table.to_dict("records"):
        phrase = "".join(JOINTS.get(name, ", ") + str(row[name]) for name in columns)
        phrases.append(phrase.removeprefix(", "))
    return pd.Series(phrases, index=table.index, dtype=object)


@with_fallback_fonts
def plot_estimates(
    table: pd.DataFrame, title: str, layout: Layout, level: float, ax: Axes | None
) -> Axes:
    """Draw a curve or a path of outcomes with bands, and anything else as points with intervals."""
    labels = list(table)[: table.columns.get_loc("estimate")]
    named = _labels_to_name(table, labels)
    breakdown = [name for name in named if name not in EFFECT_LABELS]
    value = _value_caption(table, layout.value, unnamed=_without(labels, named))

    is_path = layout.is_path and "outcome" in named
    if layout.curve or (is_path and not breakdown and not layout.is_ratio):
        along = layout.along if layout.curve else "outcome"
        caption = f"{layout.group}\nBands: {level:.0%} pointwise (dark) and simultaneous (light)"
        ax = style.axes(ax, title, x_label=caption, y_label=value)
        series_names = describe(table, _without(named, [along]))
        _draw_bands(ax, table, table[along], series_names, layout)
        return ax

    # The rows are named by the first of these lists that is not empty.
    row_labels = breakdown or _without(named, ["outcome"]) or named or labels
    caption = f"{value}, with {level:.0%} intervals"
    ax = style.axes(ax, title, x_label=caption, y_label=layout.group, height=style.LEAST_HEIGHT)
    series_names = describe(table, _without(named, row_labels))
    _draw_points(ax, table, describe(table, row_labels), series_names, layout)
    return ax


def _without(labels: list[str], left_out: list[str]) -> list[str]:
    return [name for name in labels if name not in left_out]


def _labels_to_name(table: pd.DataFrame, labels: list[str]) -> list[str]:
    """Return the labels that name places or series, in the table's order."""
    named = {
        name for name in labels if name in ALWAYS_NAMED or table[name].nunique(dropna=False) > 1
    }
    # A contrast is named as a whole: if there are several, or if nothing else could name a row.
    has_other_names = any(name == "outcome" or name not in EFFECT_LABELS for name in named)
    if "treatment" in named or not has_other_names:
        named.update(CONTRAST_LABELS)
    return [name for name in labels if name in named]


def _value_caption(table: pd.DataFrame, value: str, unnamed: list[str]) -> str:
    """Say what is estimated, with the outcome and the contrast if all rows share them."""
    caption = value
    if "outcome" in unnamed:
        joint = " on " if value == "Effect" else ": "
        caption += f"{joint}{table.outcome.iloc[0]}"
    if any(name in unnamed for name in CONTRAST_LABELS):
        contrast = [name for name in CONTRAST_LABELS if name in table]
        caption += f" ({describe(table, contrast).iloc[0]})"
    return caption


def _draw_points(
    ax: Axes, table: pd.DataFrame, row_names: pd.Series, series_names: pd.Series, layout: Layout
) -> None:
    """Draw each estimate as a point with a horizontal interval, in the row of its name."""
    row, distinct_names = pd.factorize(row_names)
    series_count = series_names.nunique()
    middle_series = (series_count - 1) / 2
    handles = {}
    for series, (name, part) in enumerate(table.assign(y=row).groupby(series_names, sort=False)):
        y = part.y + SERIES_SPREAD * (series - middle_series) / series_count
        colour = style.colour(series)
        ax.hlines(y, part.lower, part.upper, color=colour, linewidth=INTERVAL_WIDTH)
        handles[name] = ax.plot(part.estimate, y, **style.marker(series))[0]

        lacks_interval = ~np.isfinite(part.lower)
        for height, estimate in zip(y[lacks_interval], part.estimate[lacks_interval], strict=True):
            ax.text(
                REMARK_INDENT,
                height,
                "cannot be estimated" if np.isnan(estimate) else "interval unbounded",
                transform=ax.get_yaxis_transform(),
                color=colour,
                fontsize=style.TINY_FONT,
                va="center",
            )
    if layout.is_ratio:
        ax.set_xscale("log")
        ax.xaxis.get_major_locator().set_params(subs=RATIO_TICKS)  # type: ignore[call-arg]
        ax.xaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
    if layout.zero:
        ax.axvline(int(layout.is_ratio), **style.THIN_LINE)
    style.label_rows(ax, distinct_names, series_count)
    style.legend(ax, handles)


def _draw_bands(
    ax: Axes, table: pd.DataFrame, along: pd.Series, series_names: pd.Series, layout: Layout
) -> None:
    """Draw each series as a line with two bands, along numbers or evenly spaced names."""
    if layout.curve:
        x = along
        marker = ""
    else:
        x, names = pd.factorize(along)
        marker = "."
        ticks = [style.text(name, OUTCOME_WIDTH) for name in names]
        ax.set_xticks(
            range(len(ticks)), ticks, rotation=OUTCOME_ANGLE, ha="right", rotation_mode="anchor"
        )

    series_count = series_names.nunique()
    handles = {}
    for series, (name, part) in enumerate(table.assign(x=x).groupby(series_names, sort=False)):
        style.band(
            ax, part.x, part.joint_lower, part.joint_upper, series, series_count, JOINT_BAND_OPACITY
        )
        style.band(ax, part.x, part.lower, part.upper, series, series_count)
        handles[name] = ax.plot(part.x, part.estimate, marker=marker, **style.line(series))[0]
    if layout.zero:
        ax.axhline(0, **style.THIN_LINE)
    style.legend(ax, handles)
