"""The tuned numbers for learning outcomes together."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SharingTuning:
    """Those that are not limits on cost were set by simulation on benchmarks/outcomes.py."""

    fewest_outcomes: int = 6  # fewer would save little
    outcomes_a_leader: int = 3  # with more leaders than one for so many, each is learnt alone

    # The columns against which sums of outcomes are tested. Limits on cost.
    most_inputs: int = 40
    most_dummies: int = 40
    paired_inputs: int = 8  # the products of so many are among them
    rows_a_column: int = 10

    # A sum leads if it is explained so many times as well as any is once the signs are flipped.
    flips: int = 4
    margin: float = 1.2

    # It holds the loadings of a leader that predicts next to nothing. A round number, not tuned.
    loading_precision: float = 25

    tree_share: float = 0.1  # of `cf_boot`, for each outcome's own trees

    # The normal prior for the leaders' share in an outcome's effects.
    share_mean: float = 0.6
    share_precision: float = 10


TUNING = SharingTuning()
