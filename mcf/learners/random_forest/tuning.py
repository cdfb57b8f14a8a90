"""The random forests' tuned numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RandomForestTuning:
    """Those of the stack's member were set by simulation, to add little to the time of a fit."""

    trees: int = 24
    trial_trees: int = 4
    least_z: float = 2.5  # in a trial; it is high because the forest is slow
    rows_a_root: int = 25  # a tree sees this many times √rows, and half of them at most
    most_tried_features: int = 8  # at a node; else half of them
    least_leaf: int = 10  # so that no leaf shows a person's outcome
    leaf_exponent: float = 0.27  # a leaf holds at least rows to this power

    # The plain method has scikit-learn's usual number of trees, each on a bootstrap sample of all
    # rows. Leaves for probabilities are larger, because scores divide by them.
    plain_trees: int = 100
    plain_tried_share: float = 0.5
    plain_probability_leaf: int = 20


TUNING = RandomForestTuning()
