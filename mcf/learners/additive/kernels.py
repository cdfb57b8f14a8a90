"""Compiled score tests of the shapes that one feature could add."""

import numpy as np

from mcf.compiled import helper, kernel
from mcf.data import Array

# The columns of `scan`'s result. Statistics are squared z-scores.
LINEAR, BEND, LOW, HIGH, SINGLE, LEVEL, SPREAD = range(7)
KNOTS = 12
LEAST_INFORMATION = 3.0  # a shape must rest on about this many rows


@kernel
def scan(
    codes: Array, ordered: Array, size: Array, value: Array, g: Array, v: Array, beyond_line: bool
) -> Array:
    """Score tests of what each feature's shapes would add, from rows' scores g with variances v.

    LINEAR: the line. BEND: the best ramp (beyond the line, or alone), from code LOW to code HIGH.
    SINGLE: the best indicator of one code, LEVEL. SPREAD: all levels at once, as one z-score.
    """
    found = np.zeros((len(codes), 7))
    least = LEAST_INFORMATION * v.sum() / len(v)
    for f in range(len(codes)):
        cells = np.zeros((size[f], 2))
        column = codes[f]
        for i in range(len(column)):
            cells[column[i], 0] += g[i]
            cells[column[i], 1] += v[i]
        _test_levels(cells, 1 if ordered[f] else size[f], least, found[f])
        if ordered[f] and size[f] > 2:
            _test_ramps(cells, value[f], np.zeros((size[f], 6)), least, beyond_line, found[f])
    return found


@helper
def _test_levels(cells: Array, levels: int, least: float, found: Array) -> None:
    total, information = 0.0, 0.0
    for code in range(len(cells)):
        total += cells[code, 0]
        information += cells[code, 1]
    chi_square, freedom = 0.0, -1
    for code in range(levels):
        own = cells[code, 1]
        if own > 0 and information - own > least:
            excess = (cells[code, 0] - total * own / information) ** 2 / own
            chi_square += excess
            freedom += 1
            single = excess / (1 - own / information)
            if own > least and single > found[SINGLE]:
                found[SINGLE], found[LEVEL] = single, code
    if freedom > 0:  # Wilson and Hilferty's normal approximation
        spread = 2 / (9 * freedom)
        found[SPREAD] = max((chi_square / freedom) ** (1 / 3) - 1 + spread, 0) ** 2 / spread


@helper
def _test_ramps(
    cells: Array, value: Array, sums: Array, least: float, beyond_line: bool, found: Array
) -> None:
    last = len(cells) - 1
    # Running sums of g, g x, v, v x and v x², from which any ramp's test takes constant time.
    for code in range(1, last + 1):
        g, v, x = cells[code, 0], cells[code, 1], value[code]
        for j, term in enumerate((g, g * x, v, v * x, v * x * x)):
            sums[code, j] = sums[code - 1, j] + term
    g, gx, v, vx, vxx = sums[last, 0], sums[last, 1], sums[last, 2], sums[last, 3], sums[last, 4]
    if v <= least or vxx - vx * vx / v <= 1e-9 * vxx:
        return
    line_score, line_variance = gx - g * vx / v, vxx - vx * vx / v
    found[LINEAR] = line_score**2 / line_variance

    is_knot = sums[:, 5]
    for code in range(1, last + 1):
        crosses = int(KNOTS * sums[code, 2] / v) > int(KNOTS * sums[code - 1, 2] / v)
        is_knot[code] = crosses or code == 1 or code == last
    for low in range(1, last):
        if min(sums[low, 2], v - sums[low, 2]) < least and not is_knot[low]:
            continue
        for high in range(low + 1, last + 1 if is_knot[low] else low + 2):
            if high > low + 1 and not is_knot[high]:
                continue
            if sums[high - 1, 2] < least or v - sums[low, 2] < least:
                continue
            start, slope = value[low], 1 / (value[high] - value[low])
            top = high - 1
            in_g, in_gx = sums[top, 0] - sums[low, 0], sums[top, 1] - sums[low, 1]
            in_v, in_vx = sums[top, 2] - sums[low, 2], sums[top, 3] - sums[low, 3]
            in_vxx, above = sums[top, 4] - sums[low, 4], v - sums[top, 2]
            gs = slope * (in_gx - start * in_g) + g - sums[top, 0]
            vs = slope * (in_vx - start * in_v) + above
            vsx = slope * (in_vxx - start * in_vx) + vx - sums[top, 3]
            vss = slope**2 * (in_vxx - 2 * start * in_vx + start**2 * in_v) + above
            overlap = beyond_line * (vsx - vs * vx / v) / line_variance
            left = vss - vs * vs / v - overlap**2 * line_variance
            if left > 1e-6 * vss:
                bend = (gs - g * vs / v - overlap * line_score) ** 2 / left
                if bend > found[BEND] * (1 + 1e-6):  # rounding must not decide ties
                    found[BEND], found[LOW], found[HIGH] = bend, low, high
