"""Boosted trees on what a stack's first member leaves, with its level as one more feature."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from mcf.data import Array, Grid, Index
from mcf.learners.boosting.kernels import grow_tree
from mcf.learners.boosting.tuning import TUNING
from mcf.learners.corrections import Correction, subsample
from mcf.learners.folds import Fold, FoldModel, Trial
from mcf.learners.random_forest.learner import LevelCorrection, level_index
from mcf.learners.random_forest.trees import RandomForest
from mcf.parallel import checkpoint


def splittable(grid: Grid) -> Array:
    """The features that boosting splits on. It cuts through levels in the order of their codes."""
    return np.flatnonzero(grid.ordered | (grid.size <= TUNING.most_levels))


@dataclass(frozen=True)
class BoostedTrees(Correction):
    """Its trial finds how many trees to grow, by stopping early."""

    trees: int = 1
    name = "boosted trees"

    def trial(self, fold: Fold) -> Trial | None:
        few = subsample(fold)
        judges = fold.held_out
        index = level_index(few)
        codes = index.append(judges.sample.codes, judges.own_guess[:, :1])
        weight = judges.moments.weight
        residual = judges.residual
        losses = [weight @ residual**2]
        trees = []
        for tree in islice(_boost(few, index), TUNING.most_trees):
            trees.append(tree)
            residual = residual - tree.predict(codes)
            losses.append(weight @ residual**2)
            if len(trees) - np.argmin(losses) >= TUNING.patience + len(trees) // 4:
                break
        best = int(np.argmin(losses))
        if not best:
            return None
        # More rows bear more trees.
        wanted = math.ceil(best * math.sqrt(fold.trains.sum() / few.trains.sum()))
        learner = replace(self, trees=min(wanted, TUNING.most_trees))
        return Trial(learner=learner, model=_sum_of(trees[:best], index), least_z=TUNING.least_z)

    def fit(self, fold: Fold) -> FoldModel:
        index = level_index(fold)
        return _sum_of(list(islice(_boost(fold, index), self.trees)), index)


def _boost(fold: Fold, index: Index) -> Iterator[RandomForest]:
    """Tree after tree, each on what the earlier ones leave."""
    codes = index.append(fold.sample.codes, fold.own_guess[:, :1])
    grid = fold.sample.grid.with_indices(1)
    features = splittable(grid)
    weight = fold.moments.weight
    residual = fold.residual
    while True:
        checkpoint()
        noise = fold.cluster_effect * np.mean((weight * residual) ** 2) / weight.mean()
        growth = TUNING.fewest_rows, TUNING.depth, TUNING.rate, float(TUNING.sure * noise)
        nodes, values = grow_tree(codes, grid.size, features, residual, weight, *growth)
        tree = RandomForest(nodes=nodes, values=values, roots=np.zeros(1, int))
        residual = residual - tree.predict(codes)
        yield tree


def _sum_of(trees: list[RandomForest], index: Index) -> LevelCorrection:
    nodes = np.concatenate([tree.nodes for tree in trees])
    forest = RandomForest(
        nodes=nodes,
        rows=np.full(len(nodes), TUNING.fewest_rows),
        values=np.concatenate([tree.values for tree in trees]),
        roots=np.cumsum([0] + [len(tree.nodes) for tree in trees[:-1]]),
    )
    return LevelCorrection(forest=forest, index=index, slope=float(len(trees)))
