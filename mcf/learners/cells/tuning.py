"""The tuned numbers of the search for cells."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CellTuning:
    """What each number does, and its value."""

    # A grouping wins if its z-score is above this. Derived: with a few hundred idle candidates,
    # about one search in a hundred has a winner.
    least_z: float = 4.0
    most_winners: int = 3  # a limit on cost

    # These groupings are tried. The additive model's products and steps cover smaller ones.
    fewest_cells: int = 9
    fewest_rows_a_cell: float = 1.5  # on average; it leaves pairs of rows to compare
    most_features: int = 4
    extended: int = 3  # the best so many of each size are tried with one more feature
    most_pairs: int = 300  # a limit on cost
    rows_times_pairs: int = 30_000_000  # another, which leaves at least `fewest_pairs`
    fewest_pairs: int = 30
    screened_rows: int = 5000  # a feature without equal values among so many has no cells


TUNING = CellTuning()
