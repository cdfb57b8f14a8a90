"""The tuned numbers of boosted trees and rules. Thresholds are squared z-scores."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BoostingTuning:
    """Those that are not limits on cost were set by simulation on the rough designs."""

    fewest_rows: int = 10  # in a leaf or a rule, so that none shows a person's outcome
    most_levels: int = 24  # unordered features with more are left to the cell effects

    # Trees. A split with the squared z-score t moves its sides by the share
    # rate + (1 - rate) × (1 - sure / t) of their gap, so a clear split is taken almost whole.
    rate: float = 0.1
    sure: float = 25
    depth: int = 7
    least_z: float = 2.5  # in a trial; the judging rows have also chosen the number of trees
    most_trees: int = 200  # a limit on cost
    patience: int = 4  # a trial stops after so many trees without a gain on the held-out rows

    # Rules
    rules_least_z: float = 2.5  # in a trial, and not squared; weaker ones hardly get any weight
    to_enter: float = 10  # for a split of a parent to be proposed
    to_stay: float = 11  # for a rule, plus `per_condition` for each of its conditions
    per_condition: float = 3
    line_to_stay: float = 5
    proposals: int = 30  # splits in a round
    few_rules: int = 6  # with fewer, splits are also sought within halves of the rows
    progress: float = 12  # a round that gains less is the last
    rounds: int = 10  # a limit on cost, as are the following
    trial_rounds: int = 6
    most_conditions: int = 8
    most_halved: int = 30
    most_parents: int = 300
    most_rules: int = 150
    most_lines: int = 30
    most_rows: int = 50_000
    most_rows_of_effects: int = 250_000
    basis_scale: float = 0.3  # of a rule, where the error that is left is sought in their span


TUNING = BoostingTuning()
