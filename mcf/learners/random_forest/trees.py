"""`RandomForestRegressor`, kept as plain arrays so that it can be saved without pickle."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import sklearn
from sklearn.ensemble import RandomForestRegressor

from mcf.checking import ANY, Expected, expect, expect_array, expect_floats, expect_indices
from mcf.compiled import kernel
from mcf.data import MISSING, Array
from mcf.disclosure import FEWEST_ROWS, Pooling
from mcf.parallel import scikit_learn
from mcf.state import Saved, State

# A node's fields. Children are counted from the root; a leaf has a negative feature.
FIELDS = 5
FEATURE, LAST_CODE_LEFT, MISSING_LEFT, LEFT, RIGHT = range(FIELDS)
LEAF = -1
FORMAT_1_LEAF = 5  # the fewest rows in a leaf, in files that do not count them
BEYOND_CODES = 2**16  # stands for an infinite threshold, which parts present from missing
# On a binary grid sums are exact, so a change of units cannot reorder tied splits.
TARGET_STEPS = 256  # to a unit of the standardised target
WEIGHT_STEPS = 1023.7  # no whole number, so that simple ratios of weights lie between steps


@dataclass(frozen=True, kw_only=True)
class RandomForest(Saved, kind="random_forest"):
    """Regression trees on the features' codes."""

    nodes: Array  # (nodes, 5)
    values: Array  # (nodes,)
    roots: Array  # (trees,)
    rows: Array | None = None  # (nodes,) at least so many grew each, where that is known

    @classmethod
    def fit(
        cls, codes: Array, target: Array, weight: Array, rng: np.random.Generator, **settings: Any
    ) -> Self:
        """From codes (features, rows), a target of order one, and the regressor's settings."""
        regressor = RandomForestRegressor(random_state=int(rng.integers(2**31)), **settings)
        features = np.where(codes == MISSING, np.float32(np.nan), codes).T
        target = np.rint(target * TARGET_STEPS) / TARGET_STEPS
        weight = np.ceil(weight / weight.max() * WEIGHT_STEPS)
        with scikit_learn(), sklearn.config_context(skip_parameter_validation=True):
            regressor.fit(features, target, weight if np.ptp(weight) else None)
        return cls.of(regressor)

    @classmethod
    def of(cls, regressor: RandomForestRegressor) -> Self:
        """A fitted regressor's trees."""
        trees = [estimator.tree_ for estimator in regressor.estimators_]
        nodes = []
        for tree in trees:
            fields = [
                tree.feature,
                np.minimum(tree.threshold, BEYOND_CODES),
                tree.missing_go_to_left,
                tree.children_left,
                tree.children_right,
            ]
            nodes.append(np.column_stack(fields))
        return cls(
            nodes=np.concatenate(nodes).astype(np.int32),
            values=np.concatenate([tree.value.ravel() for tree in trees]),
            roots=np.cumsum([0] + [tree.node_count for tree in trees[:-1]]),
            rows=np.concatenate([tree.n_node_samples for tree in trees]).astype(np.int32),
        )

    def predict(self, codes: Array) -> Array:
        """(rows,): the mean of the trees."""
        return _mean_leaf_value(self.nodes, self.values, self.roots, codes)

    def check(self, expected: Expected) -> None:
        expect_array(self.nodes, [np.int32], (ANY, FIELDS))
        count = len(self.nodes)
        expect_floats(self.values, count)
        expect_indices(self.roots, ANY, below=count)
        lengths = np.diff(self.roots, append=count)
        expect(len(self.roots) > 0 and self.roots[0] == 0 and lengths.min() > 0, "whole trees")
        if self.rows is not None:
            expect_indices(self.rows, count, below=np.inf)

        splits = np.flatnonzero(self.nodes[:, FEATURE] >= 0)
        expect_indices(self.nodes[splits, FEATURE], ANY, below=len(expected.sizes))
        root = np.repeat(self.roots, lengths)[splits]
        end = np.repeat(self.roots + lengths, lengths)[splits]
        children = root + self.nodes[splits].T[[LEFT, RIGHT]].astype(np.int64)
        expect((splits < children) & (children < end), "children after their parents")

    def pooled(self, pooling: Pooling) -> Self:
        """Only leaves of enough rows keep their values, so none can be had by subtraction."""
        is_leaf = self.nodes[:, FEATURE] < 0
        rows = self.rows
        if rows is None:  # the fewest that they can be
            rows = np.where(is_leaf, FORMAT_1_LEAF, 2 * FORMAT_1_LEAF)
        by_tree = (np.split(each, self.roots[1:]) for each in (self.nodes, self.values, rows))
        trees = [_pruned(*tree) for tree in zip(*by_tree, strict=True)]

        nodes = np.concatenate([tree_nodes for tree_nodes, _ in trees])
        for feature, recoding in enumerate(pooling.recodings):
            splits = nodes[:, FEATURE] == feature
            nodes[splits, LAST_CODE_LEFT] = recoding.threshold(nodes[splits, LAST_CODE_LEFT])
        return type(self)(
            nodes=nodes,
            values=np.concatenate([values for _, values in trees]),
            roots=np.cumsum([0] + [len(values) for _, values in trees[:-1]]),
        )

    def state(self) -> State:
        return {"nodes": self.nodes, "values": self.values, "roots": self.roots, "rows": self.rows}


def _pruned(nodes: Array, values: Array, rows: Array) -> tuple[Array, Array]:
    """One tree's nodes and values, without the splits that set a few rows apart.

    Such a split gives way to its larger child, or becomes a leaf if both children are small.
    """
    sources = [0]  # for each new node, the node that it starts from; this grows as it is read
    new_nodes = []
    new_values = []
    for node in sources:
        large = [node]
        while len(large) == 1:
            (node,) = large
            is_split = nodes[node, FEATURE] >= 0
            children = nodes[node, [LEFT, RIGHT]]
            large = [child for child in children if is_split and rows[child] >= FEWEST_ROWS]
        if large:
            new_nodes.append([*nodes[node, :LEFT], len(sources), len(sources) + 1])
            new_values.append(0.0)
            sources += large
        else:
            new_nodes.append([LEAF] * FIELDS)
            new_values.append(values[node] if rows[node] >= FEWEST_ROWS else 0.0)
    return np.array(new_nodes, np.int32), np.array(new_values)


@kernel
def _mean_leaf_value(nodes: Array, values: Array, roots: Array, codes: Array) -> Array:
    mean = np.zeros(codes.shape[1])
    for root in roots:
        for row in range(len(mean)):
            node = root
            while nodes[node, FEATURE] >= 0:
                code = codes[nodes[node, FEATURE], row]
                if code == MISSING:
                    goes_left = nodes[node, MISSING_LEFT] == 1
                else:
                    goes_left = code <= nodes[node, LAST_CODE_LEFT]
                node = root + nodes[node, LEFT if goes_left else RIGHT]
            mean[row] += values[node] / len(roots)
    return mean
