"""The forest's compiled loops against plain references, and what each part of a tree is for."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pytest

from mcf.data.grid import Grid
from mcf.forest import DEPTHS, grow, growth_for, match, pack, split_statistics
from mcf.forest.kernels import COUNT, FEATURE, HIGH, LEFT, LOW, READS, UNORDERED
from mcf.learners import Moments
from mcf.learners.causal_forest import loads as node_loads


class Growers(NamedTuple):
    """The rows that trees are grown on."""

    codes: np.ndarray
    grid: Grid
    outcome: np.ndarray
    arm: np.ndarray
    weight: np.ndarray
    neighbours: np.ndarray

    def grow(self, seeds, rule="mse_mce", penalty=0.5, **changes):
        features, count = self.codes.shape
        arms = self.neighbours.shape[1]
        growth = growth_for(count, count, features, arms, rule, penalty)._replace(**changes)
        statistics = split_statistics(self.outcome, self.arm, self.weight, self.neighbours)
        return grow(self.codes, self.grid, statistics, growth, seeds)

    def root_share(self, feature, **settings):
        """The share of trees that split first on a feature. Most nodes try all features."""
        grove = self.grow(range(100), tries=100.0, **settings)
        roots = grove.nodes[grove.starts[:-1, 0]]
        return np.mean(roots[:, FEATURE] == feature)


def draw_growers(seed, rows=300, arms=3, ordered=(True,), values=7, gaps=False):
    """Effects differ between the values of feature 0, and rows are matched on noise."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(0 if gaps else 1, values + 1, (len(ordered), rows)).astype(np.uint16)
    arm = rng.integers(arms, size=rows)
    return Growers(
        codes=codes,
        grid=Grid(ordered=np.array(ordered), size=np.full(len(ordered), values + 1), value=None),
        arm=arm,
        weight=rng.uniform(0.5, 2, rows),
        outcome=rng.normal(size=rows) + arm * rng.normal(size=values + 1)[codes[0]],
        neighbours=match(rng.normal(size=(rows, arms)), arm, arms, rng),
    )


def goes_left(grove, tree, node, code):
    root, first_mask = grove.starts[tree]
    fields = grove.nodes[root + node]
    if fields[LOW] == UNORDERED:
        bits = np.unpackbits(grove.masks[first_mask + fields[HIGH] :], bitorder="little")
        return bits[code] == 1
    return (fields[LOW] <= code) & (code <= fields[HIGH])


# The split rule


def objective(left, growers, rule, penalty):
    """Lechner's criterion as written: within-child squared errors and matched covariances."""
    _, _, outcome, arm, weight, neighbours = growers
    arms = neighbours.shape[1]
    everyone = np.ones(len(arm), bool)
    matched = outcome[neighbours]

    def mean(values, rows):
        return np.average(values[rows], weights=weight[rows])

    def within(a, b, rows):
        products = np.zeros(len(arm))
        for side in (rows & left, rows & ~left):
            products[side] = (a[side] - mean(a, side)) * (b[side] - mean(b, side))
        return mean(products, rows)

    def effect(a, b, side):
        return mean(outcome, side & (arm == b)) - mean(outcome, side & (arm == a))

    loss = (arms - 1) * penalty * sum(within(arm == k, arm == k, everyone) for k in range(arms))
    for a, b in combinations(range(arms), 2):
        if rule == "effect_variance":
            share = mean(left, everyone)
            loss -= share * (1 - share) * (effect(a, b, left) - effect(a, b, ~left)) ** 2
        else:
            loss += within(outcome, outcome, arm == a) + within(outcome, outcome, arm == b)
        if rule == "mse_mce":
            loss -= 2 * within(matched[:, a], matched[:, b], everyone)
    return loss


def draw_confounded(seed, arms, gaps):
    """The level, the effects and the propensities all vary, so each term can decide the split."""
    growers = draw_growers(seed, rows=500, arms=arms, gaps=gaps)
    rng = np.random.default_rng([seed, 1])
    code = growers.codes[0]
    arm = (rng.normal(size=(8, arms))[code] + 3 * rng.normal(size=(500, arms))).argmax(axis=1)
    prognosis = (rng.normal(size=(8, 1)) + rng.normal(size=(8, arms)) / 2)[code]
    return growers._replace(
        arm=arm,
        outcome=prognosis[np.arange(500), arm] + rng.normal(size=500),
        neighbours=match(prognosis, arm, arms, rng),
    )


@pytest.mark.parametrize("rule", ["mse", "mse_mce", "effect_variance"])
@pytest.mark.parametrize("penalty", [0.5, 5])
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_root_split_minimises_the_criterion(rule, penalty, gaps, seed):
    growers = draw_confounded(seed, arms=2 + seed % 3, gaps=gaps)
    grove = growers.grow([seed], rule, penalty, rows=500)
    code = growers.codes[0]
    splits = [(low <= code) & (code <= high) for low in (0, 1) for high in range(8)]
    allowed = [left for left in splits if 25 <= left.sum() <= 475]
    best = min(objective(left, growers, rule, penalty) for left in allowed)
    chosen = objective(goes_left(grove, 0, 0, code), growers, rule, penalty)
    assert chosen == pytest.approx(best, abs=1e-5)


def test_the_mce_ignores_a_shift_of_all_arms_if_rows_are_matched_on_their_prognosis():
    rng = np.random.default_rng(0)
    growers = draw_growers(0, rows=2000, arms=2, ordered=(True, True), values=20)
    level = 3.0 * (growers.codes[0] > 10)
    effect = 2.0 * (growers.codes[1] > 10)
    outcome = level + growers.arm * effect + rng.normal(size=2000) / 2
    matched_on_noise = growers._replace(outcome=outcome)
    prognosis = np.column_stack([level, level + effect])
    matched = matched_on_noise._replace(neighbours=match(prognosis, growers.arm, 2, rng))

    assert matched.root_share(feature=1, rule="mse_mce") > 0.8
    assert matched.root_share(feature=1, rule="mse") < 0.2
    assert matched_on_noise.root_share(feature=1, rule="mse_mce") < 0.2


@pytest.mark.parametrize(
    ("rule", "penalty", "lowest", "highest"),
    [
        ("mse_mce", 0, 0, 0.1),
        ("mse_mce", 2, 0.9, 1),
        ("switching", 0, 0, 0.1),
        ("switching", 0.01, 0.25, 0.75),
    ],
)
def test_the_penalty_favours_splits_on_a_confounder(rule, penalty, lowest, highest):
    rng = np.random.default_rng(0)
    growers = draw_growers(0, rows=2000, arms=2, ordered=(True, True), values=20)
    propensity = np.where(growers.codes[1] > 10, 0.8, 0.2)
    arm = (rng.random(2000) < propensity).astype(int)
    confounded = growers._replace(
        arm=arm,
        outcome=arm * (growers.codes[0] > 10) + rng.normal(size=2000) / 2,
        neighbours=match(np.zeros((2000, 2)), arm, 2, rng),
    )
    assert lowest <= confounded.root_share(feature=1, rule=rule, penalty=penalty) <= highest


def test_matches_are_near_and_in_the_right_arm():
    rng = np.random.default_rng(0)
    arm = rng.integers(3, size=900)
    level = rng.normal(size=900)
    neighbours = match(level[:, None] + np.arange(3), arm, 3, rng)
    assert (arm[neighbours] == np.arange(3)).all()
    assert (neighbours[np.arange(900), arm] == np.arange(900)).all()
    assert np.abs(level[neighbours] - level[:, None]).mean() < 0.02


# Unordered features


@pytest.mark.parametrize("levels", [6, 40])
def test_unordered_levels_are_grouped_by_their_effect(levels):
    growers = draw_growers(0, rows=3000, arms=2, ordered=(False,), values=levels)
    effect = np.where(growers.codes[0] % 2 == 0, 1.0, -1.0)
    grove = growers._replace(outcome=growers.arm * effect).grow([0], rows=3000)
    left = goes_left(grove, 0, 0, growers.codes[0])
    assert len(set(effect[left])) == len(set(effect[~left])) == 1


def test_halved_judging_keeps_many_idle_levels_from_beating_a_real_threshold():
    rng = np.random.default_rng(0)
    growers = draw_growers(0, rows=2000, arms=2, ordered=(True, False), values=200)
    effect = 0.6 * (growers.codes[0] > 100)
    growers = growers._replace(outcome=growers.arm * effect + rng.normal(size=2000))
    assert growers.root_share(feature=0) > 0.8


# Filling and reading


def test_the_three_depths_trade_noise_for_detail():
    growers = draw_growers(0, rows=4000, arms=2, ordered=(True,), values=250)
    wave = np.sin(growers.codes[0] / 2)
    grove = growers.grow(range(20))
    noise = np.random.default_rng(0).normal(size=4000)
    loads = pack(np.column_stack([wave, noise]))
    sums = grove.read(grove.fill(growers.codes, loads), growers.codes)
    means = sums / sums[:, :, [COUNT]]

    # Each holds the coarse depth, the middle one and the leaves.
    bias = np.std(means[:, :, 1] - wave[:, None], axis=0)
    spread = np.std(means[:, :, 2], axis=0)
    assert (bias[1:] < 0.8 * bias[:-1]).all()
    assert (spread[:-1] < 0.8 * spread[1:]).all()


@pytest.fixture(scope="module")
def grove():
    growers = draw_growers(0, ordered=(True, False, True), values=30, gaps=True)
    grown = growers.grow(range(6), rows=250, min_leaf=8, coarse=120, middle=50)
    assert set(grown.nodes[:, LOW]) == {UNORDERED, 0, 1}
    return grown


def draw_fillers(rows):
    return draw_growers(1, rows, ordered=(True, True, True), values=30, gaps=True).codes


def plain_weights(grove, fillers, asked, cluster=None):
    """(asked, depths, fillers): each filling row's weight, by walking each tree."""
    weights = np.zeros((asked.shape[1], DEPTHS, fillers.shape[1]))
    for tree in range(len(grove)):
        for i, row in enumerate(asked.T):
            node = 0
            in_node = np.ones(fillers.shape[1], bool)
            while True:
                fields = grove.nodes[grove.starts[tree, 0] + node]
                others = in_node if cluster is None else in_node & (cluster != cluster[i])
                for depth in range(DEPTHS):
                    if fields[READS] >> depth & 1 and others.any():
                        weights[i, depth] += others / others.sum()
                if not fields[LEFT]:
                    break
                is_left = goes_left(grove, tree, node, row[fields[FEATURE]])
                same_side = goes_left(grove, tree, node, fillers[fields[FEATURE]]) == is_left
                smaller_child = min((in_node & same_side).sum(), (in_node & ~same_side).sum())
                if smaller_child in (1, 2):
                    break  # both children are blank
                in_node &= same_side
                node = fields[LEFT] if is_left else fields[LEFT] + 1
    return weights


def test_weights_of_new_rows_equal_a_plain_reference(grove):
    fillers = draw_fillers(90)
    asked = fillers[:, ::-2]
    weights = grove.read(grove.fill(fillers, pack(np.eye(90))), asked)[:, :, 1:91]
    np.testing.assert_allclose(weights, plain_weights(grove, fillers, asked), atol=1e-5)


@pytest.mark.parametrize("cluster_size", [1, 7])
def test_weights_of_filling_rows_leave_out_their_cluster(grove, cluster_size):
    fillers = draw_fillers(90)
    cluster = np.arange(90) // cluster_size
    loads = pack(np.eye(90))
    weights = grove.read(grove.fill(fillers, loads), fillers, loads, cluster)[:, :, 1:91]
    np.testing.assert_allclose(weights, plain_weights(grove, fillers, fillers, cluster), atol=1e-5)


def test_blanking_lets_no_node_nor_any_difference_of_two_reveal_a_row(grove):
    sums = grove.fill(draw_fillers(90), pack(np.eye(90)))
    for root, end in zip(grove.starts[:-1, 0], grove.starts[1:, 0], strict=True):
        members = sums[root:end, 1:] > 0  # (nodes, rows)
        sizes = members.sum(axis=1)
        shared = members.astype(int) @ members.T
        is_inside = shared == sizes  # whether the second node's rows are all in the first
        remainders = (sizes[:, None] - sizes)[is_inside]
        assert sizes.any()
        assert not np.isin(sizes, (1, 2)).any()
        assert not np.isin(remainders, (1, 2)).any()


def test_leaves_equal_a_plain_walk(grove):
    codes = draw_fillers(30)
    for tree, leaves in enumerate(grove.leaves(codes)):
        nodes = grove.nodes[grove.starts[tree, 0] :]
        for row, leaf in zip(codes.T, leaves, strict=True):
            node = 0
            while nodes[node, LEFT]:
                is_left = goes_left(grove, tree, node, row[nodes[node, FEATURE]])
                node = nodes[node, LEFT] if is_left else nodes[node, LEFT] + 1
            assert leaf == node


def test_effects_are_weighted_sums_and_sign_flips_give_their_variance(grove):
    rng = np.random.default_rng(0)
    fillers = draw_fillers(200)
    outcome = rng.normal(size=200)
    moments = Moments(y=outcome, w=rng.normal(size=(200, 2)), weight=np.ones(200))

    def effects(outcomes):
        sums = grove.fill(fillers, node_loads.loads(moments, outcomes))
        return node_loads.solve(grove.read(sums, fillers[:, :5]), moments.gram, outcomes.shape[1])

    weights = effects(np.eye(200))
    np.testing.assert_allclose(effects(outcome[:, None])[..., 0], weights @ outcome, atol=1e-5)
    flipped = effects(outcome[:, None] * rng.choice([-1, 1], (200, 4000)))
    np.testing.assert_allclose((flipped**2).mean(axis=-1), weights**2 @ outcome**2, rtol=0.1)
