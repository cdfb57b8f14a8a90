"""The kernel's tuned numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KernelTuning:
    """Those that are not limits on cost were set by simulation on the rough designs."""

    # Inputs. A feature that is more skewed or heavy-tailed than this is read by its normal scores.
    most_inputs: int = 100  # a limit on cost
    most_dummies: int = 100  # likewise
    most_skewness: float = 0.5
    most_kurtosis: float = 4.5
    knots: int = 33  # of the map to normal scores
    fewest_rows: int = 10  # that a centre or a dummy rests on, so that it shows no one's values

    # The search for a metric
    search_rows_share: float = 0.75  # of a trial's rows; a limit on cost
    steps_a_unit: int = 128  # to which its standardised target and weights are rounded
    search_centres: int = 100  # a limit on cost
    rows_a_search_centre: int = 6
    whitening_ridge: float = 0.1  # the first metric is (the correlation matrix + this)⁻¹
    spread: float = 1.5  # the inputs' standard deviation under a first metric
    gradient_rounds: int = 4  # of setting the metric from the fit's own gradients
    most_features: int = 12  # that the metric keeps after those rounds; a limit on cost
    least_importance: float = 1e-3  # of the most important feature's
    least_evidence: float = 2.5  # of anything beyond the lines, for the search to go on
    diagonal_spread: float = 2.5
    full_spread: float = 2.0
    full_power: float = 0.35  # below a half, weak directions keep a chance
    steps: int = 8  # evaluations of the evidence, for each kind of metric; a limit on cost

    # The prior on a metric, as a penalty on the log evidence. A feature whose row has the length
    # l costs feature_cost × log(1 + l / feature_length), which drives idle ones to zero.
    feature_cost: float = 2.0
    feature_length: float = 0.05
    rotation_scale: float = (
        0.005  # of the mean squared row: entries off the diagonal cost beyond it
    )
    rotation_cost: float = 0.5  # for each pair of features in a metric that is not diagonal
    least_length: float = 0.04  # of the longest; shorter rows and directions are dropped
    named_length: float = 0.3  # of the longest; features with longer rows name what it found

    # The final fit has this many centres for each degree of freedom that it is expected to need.
    centres_a_freedom: float = 3.5
    freedom_growth: float = 0.4  # the power of the rows by which that need grows
    fewest_centres: int = 48
    most_centres: int = 800  # a limit on cost
    most_rows: int = 400_000  # likewise; with 500 rows a centre, little noise is left

    jitter: float = 1e-4  # added to the diagonal of the centres' own kernel matrix
    basis_scale: float = 2.0  # the search for the error that is left is less smooth than the fit


TUNING = KernelTuning()
