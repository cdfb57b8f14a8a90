"""The random forest's tuned numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RandomForestTuning:
    """All were set by simulation on the standard designs, to add little to the time of a fit."""

    trees: int = 8
    rows_a_root: int = 15  # a tree sees this many times √rows, and half of them at most
    most_tried_features: int = 8  # at a node; else half of them
    least_leaf: int = 5
    leaf_exponent: float = 0.27  # a leaf holds rows to this power
    held_out_folds: int = 4  # one of so many folds judges the forest that the others grow
    caution: float = 0.5  # standard errors that are taken off its slope there


TUNING = RandomForestTuning()
