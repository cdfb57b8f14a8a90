"""`RandomForestRegressor`, kept as plain arrays so that it can be saved without pickle."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import sklearn
from sklearn.ensemble import RandomForestRegressor

from mcf.compiled import kernel
from mcf.data import MISSING, Array
from mcf.learners.random_forest.tuning import TUNING
from mcf.parallel import scikit_learn
from mcf.state import Saved, State

# A node's fields. Children are counted from the root; a leaf has a negative feature.
FEATURE, LAST_CODE_LEFT, MISSING_LEFT, LEFT, RIGHT = range(5)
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

    @classmethod
    def fit(cls, codes: Array, target: Array, weight: Array, rng: np.random.Generator) -> Self:
        """From codes (features, rows) and a target of order one."""
        rows = len(target)
        regressor = RandomForestRegressor(
            n_estimators=TUNING.trees,
            max_samples=max(1, min(rows // 2, int(TUNING.rows_a_root * rows**0.5))),
            max_features=min(max(1, len(codes) // 2), TUNING.most_tried_features),
            min_samples_leaf=max(TUNING.least_leaf, int(rows**TUNING.leaf_exponent)),
            random_state=int(rng.integers(2**31)),
        )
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
        )

    def predict(self, codes: Array) -> Array:
        """(rows,): the mean of the trees."""
        return _mean_leaf_value(self.nodes, self.values, self.roots, codes)

    def state(self) -> State:
        return {"nodes": self.nodes, "values": self.values, "roots": self.roots}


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
