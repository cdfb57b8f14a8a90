"""The tuned numbers of projection pursuit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PursuitTuning:
    """Those that are not limits on cost were set by simulation on the designs for tuning."""

    # A curve is a line plus rounded kinks √((u - knot)² + rounding²), where u has a variance of 1.
    knots: tuple[float, ...] = (-2.6, -1.7, -1.0, -0.35, 0.35, 1.0, 1.7, 2.6)
    rounding: float = 0.7

    # The search
    most_inputs: int = 30  # a limit on cost, as are the next six
    most_dummies: int = 30
    most_directions: int = 12
    trial_directions: int = 3
    most_parameters: int = 400
    search_rows: int = 40_000
    most_rows: int = 300_000  # for the last steps
    rows_a_parameter: int = 4
    random_proposals: int = 12
    proposal_caution: float = 3.5  # a squared z-score, below which an entry of a proposal fades
    steps: int = 6  # after a direction was added
    last_steps: int = 3
    settled: float = 1.0  # a step that lowers the penalised χ² by less is the last
    longest_turn: float = 0.6  # of a direction in one step, in standard deviations of its index
    least_evidence: float = 2.0  # that a further direction must add
    patience: float = 4  # it gives up if so many more such directions would not reach its rival

    # MacKay's update sets a prior variance to Σ coefficient² / Σ effective parameters. Adding
    # parameters below makes idle ones fade. An entry of a direction also borrows from the same
    # feature's entries in all directions.
    first_curve_variance: float = 0.3  # of the noise's
    curve_caution: float = 0.6
    entry_caution: float = 0.8
    feature_caution: float = 1.0
    borrowing: float = 1.5
    least_curve_variance: float = 0.5  # of a mean's; from zero, a variance could not recover
    least_entry_variance: float = 1e-4

    named_size: float = 0.25  # features with larger entries in a direction name what it found
    basis_scale: float = 0.3  # of a column, where the error that is left is sought in their span


TUNING = PursuitTuning()
