"""The compiled loops against plain references."""

from itertools import combinations

import numpy as np
import pytest

from mcf.data.grid import Grid
from mcf.forest import grow, match, pack, split_statistics
from mcf.forest.kernels import (
    EFFECT_VARIANCE,
    FEATURE,
    HIGH,
    LEFT,
    LOW,
    MSE,
    MSE_MCE,
    READS,
    Growth,
)
from mcf.learners import Moments
from mcf.learners.causal_forest.loads import solve


def problem(seed, rows=300, arms=3, ordered=(True,), values=7, gaps=False):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0 if gaps else 1, values + 1, (len(ordered), rows)).astype(np.uint16)
    grid = Grid(np.array(ordered), np.full(len(ordered), values + 1), None)
    arm, weight = rng.integers(arms, size=rows), rng.uniform(0.5, 2, rows)
    outcome = rng.normal(size=rows) + arm * rng.normal(size=values + 1)[codes[0]]
    neighbours = match(rng.normal(size=(rows, arms)), arm, arms, rng)
    return codes, grid, outcome, arm, weight, neighbours


def growth(rows, arms=3, rule=MSE_MCE, penalty=0.5, min_leaf=20):
    return Growth(arms, rule, penalty, rows, 1.0, min_leaf, 120, 50)


def goes_left(grove, tree, node, code):
    _, low, high, *_ = grove.nodes[grove.starts[tree, 0] + node]
    if low >= 0:
        return (low <= code) & (code <= high)
    return np.unpackbits(grove.masks[grove.starts[tree, 1] + high :], bitorder="little")[code] == 1


def objective(left, outcome, arm, weight, neighbours, rule, penalty):
    """Lechner's criterion as written: within-child squared errors and matched covariances."""
    arms, matched = neighbours.shape[1], outcome[neighbours]

    def within(a, b, rows):
        total = 0
        for side in (rows & left, rows & ~left):
            w = weight[side]
            total += w @ ((a[side] - w @ a[side] / w.sum()) * (b[side] - w @ b[side] / w.sum()))
        return total / weight[rows].sum()

    everyone = np.ones(len(arm), bool)
    loss = (
        (arms - 1)
        * penalty
        * sum(within(1.0 * (arm == k), 1.0 * (arm == k), everyone) for k in range(arms))
    )
    for a, b in combinations(range(arms), 2):
        if rule == EFFECT_VARIANCE:
            means = [
                [
                    np.average(outcome[s & (arm == k)], weights=weight[s & (arm == k)])
                    for k in (a, b)
                ]
                for s in (left, ~left)
            ]
            share = weight[left].sum() / weight.sum()
            loss -= share * (1 - share) * np.diff(np.diff(means).ravel())[0] ** 2
        else:
            loss += within(outcome, outcome, arm == a) + within(outcome, outcome, arm == b)
            loss -= 2 * (rule == MSE_MCE) * within(matched[:, a], matched[:, b], everyone)
    return loss


@pytest.mark.parametrize("rule", [MSE, MSE_MCE, EFFECT_VARIANCE])
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_root_split_minimises_the_criterion(rule, gaps, seed):
    arms = 2 + seed % 3
    codes, grid, *data = problem(seed, 500, arms, gaps=gaps)
    grove = grow(codes, grid, split_statistics(*data), growth(500, arms, rule), [seed])
    code = codes[0]
    candidates = [(low <= code) & (code <= high) for low in (0, 1) for high in range(8)]
    best = min(objective(left, *data, rule, 0.5) for left in candidates if 25 <= left.sum() <= 475)
    assert objective(goes_left(grove, 0, 0, code), *data, rule, 0.5) == pytest.approx(
        best, abs=1e-5
    )


@pytest.mark.parametrize("levels", [6, 40])
def test_unordered_levels_are_grouped_by_their_effect(levels):
    codes, grid, _, arm, weight, neighbours = problem(0, 3000, 2, (False,), levels)
    gains = np.arange(levels + 1) % 2 == 0
    statistics = split_statistics(arm * (2.0 * gains[codes[0]] - 1), arm, weight, neighbours)
    left = goes_left(
        grow(codes, grid, statistics, growth(3000, 2), [0]), 0, 0, np.arange(1, levels + 1)
    )
    assert (left == gains[1:]).all() or (left != gains[1:]).all()


def plain_weights(grove, fillers, asked, cluster=None):
    """(asked, depths, fillers), by walking each tree."""
    weights = np.zeros((asked.shape[1], 3, fillers.shape[1]))
    for tree in range(len(grove)):
        for i, row in enumerate(asked.T):
            node, shares, blank = 0, np.ones(fillers.shape[1], bool), False
            while True:
                fields = grove.nodes[grove.starts[tree, 0] + node]
                others = shares if cluster is None else shares & (cluster != cluster[i])
                for depth in range(3):
                    if fields[READS] >> depth & 1 and not blank and others.any():
                        weights[i, depth] += others / others.sum()
                if not fields[LEFT]:
                    break
                side = goes_left(grove, tree, node, row[fields[FEATURE]])
                same = goes_left(grove, tree, node, fillers[fields[FEATURE]]) == side
                blank |= 0 < min((shares & same).sum(), (shares & ~same).sum()) < 3
                shares &= same
                node = fields[LEFT] + (not side)
    return weights


@pytest.fixture(scope="module")
def grove():
    codes, grid, *data = problem(0, ordered=(True, False, True), values=30, gaps=True)
    grown = grow(codes, grid, split_statistics(*data), growth(250, min_leaf=8), range(6))
    assert (grown.nodes[:, LOW] < 0).any() and grown.nodes[:, HIGH].any()
    return grown


@pytest.mark.parametrize("cluster", [None, np.arange(90), np.arange(90) // 7])
def test_weights_equal_a_plain_reference(grove, cluster):
    fillers = problem(1, 90, ordered=(True,) * 3, values=30, gaps=True)[0]
    loads = pack(np.eye(90))
    asked, own = (fillers[:, ::-2], ()) if cluster is None else (fillers, (loads, cluster))
    found = grove.read(grove.fill(fillers, loads), asked, *own)[:, :, 1:91]
    np.testing.assert_allclose(found, plain_weights(grove, fillers, asked, cluster), atol=1e-5)


def test_effects_are_weighted_sums_and_sign_flips_give_their_variance(grove):
    rng = np.random.default_rng(0)
    fillers = problem(1, 200, ordered=(True,) * 3, values=30)[0]
    moments = Moments(y=rng.normal(size=200), w=rng.normal(size=(200, 2)), weight=np.ones(200))

    def effects(outcomes):
        sums = grove.fill(fillers, loads(moments, outcomes))
        return solve(grove.read(sums, fillers[:, :5]), moments.gram, outcomes.shape[1])

    weights = effects(np.eye(200))
    np.testing.assert_allclose(effects(moments.y[:, None])[..., 0], weights @ moments.y, atol=1e-5)
    flipped = effects(moments.y[:, None] * rng.choice([-1, 1], (200, 4000)))
    np.testing.assert_allclose((flipped**2).mean(axis=-1), weights**2 @ moments.y**2, rtol=0.1)


def test_matches_are_near_and_in_the_right_arm():
    rng = np.random.default_rng(0)
    arm, level = rng.integers(3, size=900), rng.normal(size=900)
    neighbours = match(level[:, None] + np.arange(3), arm, 3, rng)
    assert (arm[neighbours] == np.arange(3)).all()
    assert (neighbours[np.arange(900), arm] == np.arange(900)).all()
    assert np.abs(level[neighbours] - level[:, None]).mean() < 0.02
