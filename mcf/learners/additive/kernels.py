"""Compiled score tests of the shapes that one feature could add.

Row i has a score g_i, the gradient of its log-likelihood, with variance v_i. Rao's score test of
adding a shape s to a constant is the squared z-score

    (Σ g s − Σ g Σ v s / Σ v)² / (Σ v s² − (Σ v s)² / Σ v).

A shape is a function of a feature's code, so the rows are first summed by code.
"""

import numpy as np

from mcf.compiled import helper, kernel
from mcf.data import MISSING, Array

# The columns of `scan`'s result. `FeatureTests` says what they mean.
RESULTS = 7
LINE, BEND, LOW, HIGH, SINGLE_LEVEL, LEVEL, ALL_LEVELS = range(RESULTS)

# The columns of the sums by code, which have the first two, and of the running sums over an
# ordered feature's codes, whose values are x: Σ g, Σ v, Σ g x, Σ v x and Σ v x².
RUNNING_SUMS = 5
G, V, GX, VX, VXX = range(RUNNING_SUMS)

# A shape is untestable if the constant and the line leave less than this share of its Σ v s².
FLAT_LINE = 1e-9
FLAT_RAMP = 1e-6
TIE = 1e-6  # tests within this share of each other are tied, so that rounding decides nothing


@kernel
def scan(
    codes: Array,
    ordered: Array,
    size: Array,
    value: Array,
    score: Array,
    variance: Array,
    beyond_line: bool,
    knots: int,
    least_rows: float,
) -> Array:
    """Return (features, RESULTS): the tests of each feature's shapes.

    `codes` is (features, rows), and `ordered`, `size` and `value` are the grid's. If
    `beyond_line`, a ramp is tested for what it adds to the line. Ramps run between `knots`
    quantiles, and a shape must rest on the information of `least_rows` average rows.
    """
    results = np.zeros((len(codes), RESULTS))
    least = least_rows * variance.sum() / len(variance)
    for feature in range(len(codes)):
        by_code = np.zeros((size[feature], 2))
        column = codes[feature]
        for i in range(len(column)):
            # All is read before anything is written, so the two sums make one instruction.
            code = column[i]
            g = by_code[code, G] + score[i]
            v = by_code[code, V] + variance[i]
            by_code[code, G] = g
            by_code[code, V] = v
        # The only level of an ordered feature is being missing.
        levels = MISSING + 1 if ordered[feature] else size[feature]
        _test_levels(by_code, levels, least, results[feature])
        has_two_values = size[feature] > 2
        if ordered[feature] and has_two_values:
            sums = _running_sums(by_code, value[feature])
            _test_ramps(sums, value[feature], beyond_line, knots, least, results[feature])
    return results


@helper
def _test_levels(by_code: Array, levels: int, least: float, results: Array) -> None:
    """Test the indicators of the first `levels` codes, one by one and all at once."""
    total_score = 0.0
    total_variance = 0.0
    for code in range(len(by_code)):
        total_score += by_code[code, G]
        total_variance += by_code[code, V]

    chi_square = 0.0
    freedom = -1  # the constant takes one level's place
    for code in range(levels):
        variance = by_code[code, V]
        if variance > 0 and total_variance - variance > least:
            expected = total_score * variance / total_variance
            contribution = (by_code[code, G] - expected) ** 2 / variance
            chi_square += contribution
            freedom += 1
            test = contribution / (1 - variance / total_variance)
            if variance > least and test > results[SINGLE_LEVEL]:
                results[SINGLE_LEVEL] = test
                results[LEVEL] = code
    if freedom > 0:
        results[ALL_LEVELS] = _as_squared_z(chi_square, freedom)


@helper
def _as_squared_z(chi_square: float, freedom: int) -> float:
    """Return the squared z-score that is as extreme as a χ², or 0 if that is below its median.

    By Wilson and Hilferty (1931), (χ² / df)^⅓ is nearly normal, with variance 2 / (9 df) and a
    mean of one less that variance.
    """
    variance = 2 / (9 * freedom)
    excess = (chi_square / freedom) ** (1 / 3) - 1 + variance
    return max(excess, 0) ** 2 / variance


@helper
def _running_sums(by_code: Array, value: Array) -> Array:
    """Return (codes, RUNNING_SUMS): sums up to each code, which leave out the missing values."""
    sums = np.zeros((len(by_code), RUNNING_SUMS))
    for code in range(1, len(by_code)):
        g = by_code[code, G]
        v = by_code[code, V]
        x = value[code]
        sums[code, G] = sums[code - 1, G] + g
        sums[code, V] = sums[code - 1, V] + v
        sums[code, GX] = sums[code - 1, GX] + g * x
        sums[code, VX] = sums[code - 1, VX] + v * x
        sums[code, VXX] = sums[code - 1, VXX] + v * x * x
    return sums


@helper
def _test_ramps(
    sums: Array, value: Array, beyond_line: bool, knots: int, least: float, results: Array
) -> None:
    """Test the line, the ramps between any two knots, and the step after each code.

    A step is a ramp from one code to the next.
    """
    last = len(sums) - 1
    g = sums[last, G]
    v = sums[last, V]
    vx = sums[last, VX]
    if v <= least:
        return
    line_score = sums[last, GX] - g * vx / v
    line_variance = sums[last, VXX] - vx * vx / v
    if line_variance <= FLAT_LINE * sums[last, VXX]:
        return
    results[LINE] = line_score**2 / line_variance

    is_knot = _find_knots(sums, knots)
    for low in range(1, last):
        highest = last if is_knot[low] else low + 1
        for high in range(low + 1, highest + 1):
            if high > low + 1 and not is_knot[high]:
                continue
            if sums[high - 1, V] < least or v - sums[low, V] < least:
                continue
            gs, vs, vsx, vss = _ramp_sums(sums, value, low, high)
            # The ramp is regressed on the constant and the line, and what is left is tested.
            slope_on_line = (vsx - vs * vx / v) / line_variance if beyond_line else 0.0
            ramp_variance = vss - vs * vs / v - slope_on_line**2 * line_variance
            if ramp_variance > FLAT_RAMP * vss:
                ramp_score = gs - g * vs / v - slope_on_line * line_score
                test = ramp_score**2 / ramp_variance
                if test > results[BEND] * (1 + TIE):
                    results[BEND] = test
                    results[LOW] = low
                    results[HIGH] = high


@helper
def _find_knots(sums: Array, knots: int) -> Array:
    """Mark the first and last code, and those at which Σ v passes a multiple of 1 / `knots`."""
    last = len(sums) - 1
    total = sums[last, V]
    is_knot = np.zeros(len(sums))
    for code in range(1, last + 1):
        passes = int(knots * sums[code, V] / total) > int(knots * sums[code - 1, V] / total)
        is_knot[code] = passes or code == 1 or code == last
    return is_knot


@helper
def _ramp_sums(sums: Array, value: Array, low: int, high: int) -> tuple[float, float, float, float]:
    """Return Σ g s, Σ v s, Σ v s x and Σ v s² of a ramp s, in constant time.

    The ramp is 0 up to code `low`, 1 from code `high` on, and slope × (x − start) between them.
    """
    last = len(sums) - 1
    top = high - 1  # the last code on the slope
    start = value[low]
    slope = 1 / (value[high] - start)

    g_between = sums[top, G] - sums[low, G]
    v_between = sums[top, V] - sums[low, V]
    gx_between = sums[top, GX] - sums[low, GX]
    vx_between = sums[top, VX] - sums[low, VX]
    vxx_between = sums[top, VXX] - sums[low, VXX]
    v_above = sums[last, V] - sums[top, V]

    gs = slope * (gx_between - start * g_between) + sums[last, G] - sums[top, G]
    vs = slope * (vx_between - start * v_between) + v_above
    vsx = slope * (vxx_between - start * vx_between) + sums[last, VX] - sums[top, VX]
    vss = slope**2 * (vxx_between - 2 * start * vx_between + start**2 * v_between) + v_above
    return gs, vs, vsx, vss
