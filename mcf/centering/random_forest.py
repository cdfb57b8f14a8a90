"""scikit-learn's random forest, kept as plain arrays so that it can be saved without pickle."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import sklearn
from sklearn.ensemble import RandomForestRegressor

from mcf.compiled import kernel
from mcf.data import MISSING, Array
from mcf.parallel import scikit_learn

TREES = 8
MAX_TRIED_FEATURES = 8


@dataclass(frozen=True)
class RandomForest:
    nodes: Array  # (nodes, 5): feature, largest code that goes left, missing goes left, children
    values: Array  # (nodes,)
    roots: Array

    @classmethod
    def fit(cls, codes: Array, target: Array, weight: Array, rng: np.random.Generator) -> Self:
        rows = len(target)
        regressor = RandomForestRegressor(
            TREES,
            max_samples=max(1, min(rows // 2, int(15 * rows**0.5))),
            max_features=min(max(1, len(codes) // 2), MAX_TRIED_FEATURES),
            min_samples_leaf=max(5, int(rows**0.27)),
            random_state=int(rng.integers(2**31)),
        )
        features = np.where(codes == MISSING, np.float32(np.nan), codes).T
        # On a binary grid sums are exact, so a change of units cannot reorder tied splits.
        target, weight = np.rint(target * 256) / 256, np.ceil(weight / weight.max() * 1023.7)
        with scikit_learn(), sklearn.config_context(skip_parameter_validation=True):
            regressor.fit(features, target, weight if np.ptp(weight) else None)
        return cls.of(regressor)

    @classmethod
    def of(cls, regressor: RandomForestRegressor) -> Self:
        trees, nodes = [estimator.tree_ for estimator in regressor.estimators_], []
        for tree in trees:
            split = tree.feature, np.minimum(tree.threshold, 2**16), tree.missing_go_to_left
            nodes.append(np.column_stack([*split, tree.children_left, tree.children_right]))
        values = np.concatenate([tree.value.ravel() for tree in trees])
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        return cls(np.concatenate(nodes).astype(np.int32), values, roots)

    def predict(self, codes: Array) -> Array:
        return _mean_leaf_value(self.nodes, self.values, self.roots, codes)


@kernel
def _mean_leaf_value(nodes: Array, values: Array, roots: Array, codes: Array) -> Array:
    mean = np.zeros(codes.shape[1])
    for root in roots:
        for i in range(len(mean)):
            node = root
            while nodes[node, 0] >= 0:
                code = codes[nodes[node, 0], i]
                left = nodes[node, 2] if code == MISSING else int(code <= nodes[node, 1])
                node = root + nodes[node, 4 - left]
            mean[i] += values[node] / len(roots)
    return mean
