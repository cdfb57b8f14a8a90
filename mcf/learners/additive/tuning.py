"""The additive model's tuned numbers.

Thresholds are squared z-scores, so 4 means two standard errors. Numbers that are not marked as
derived, as a convention or as a limit on cost were set by simulation on the designs in
benchmarks/designs.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Standard:
    """The evidence that a function's terms need, to be proposed and to stay. p counts features."""

    caution: float  # a lone column stays while its squared z-score is above this
    searched_caution: float  # the same, for one that won a search over thresholds or partners
    line: float  # to propose a line, or a feature's levels
    bend: float  # to propose a curve, a step or a single level
    product: float  # to propose a product
    per_log_feature: float  # times log p, this is added to `line` and `bend`


@dataclass(frozen=True)
class AdditiveTuning:
    """What each number does, and its value.

    Kernels get these as arguments, as numba's cache would freeze a global.
    """

    # A confounder left out biases every estimate, whereas an idle term in an effect only adds
    # noise. So levels are held to the lenient standard by default, and effects to the strict one.
    lenient: Standard = Standard(
        caution=1.5, searched_caution=4, line=0, bend=6, product=9, per_log_feature=1
    )
    strict: Standard = Standard(
        caution=2, searched_caution=7, line=-2, bend=6, product=10, per_log_feature=2
    )
    fewest_features: int = 5  # log p is that of at least so many features

    # The size of the model.
    max_columns: int = 400  # a limit on cost
    rows_per_column: int = 4  # the model has at most one column for so many rows
    dense_codes: int = 24  # features with more codes get random effects, not a column a level

    # The rounds of the search. A step's movement is the χ² of its change in the fit.
    rounds: int = 7  # a limit on cost
    progress: float = 5.0  # a round that moves the fit less ends the search
    rows_per_reopening: int = 20  # a movement above rows / this has barren parents tried again

    # Newton steps.
    first_pass_steps: int = 3  # a limit on cost
    final_steps: int = 8  # a limit on cost
    settled: float = 2.0  # a step that moves the fit less is the last
    loss_per_term: float = 2  # a step may raise the loss this much for each term, as it drops some
    shortest_step: float = 0.01  # a convention: a step is halved until it is at most this long
    largest_level_step: float = 1.5  # of a random effect, on the scale of a logit or a logarithm
    constant_precision: float = 1e-3  # a convention: a prior on the constants that is all but flat
    least_residual_share: float = 0.1  # a convention: of the rows, as residual degrees of freedom

    # MacKay's updates of the priors.
    prior_updates: int = 8  # in one Newton step; a limit on cost
    prior_tolerance: float = 0.1  # they stop once no precision changes by this share
    first_prior_weakness: float = 30  # a new term's data outweigh its prior so many times
    idle_freedom: float = 0.03  # a term with fewer effective parameters is dropped

    # Score tests of one feature's shapes.
    scan_knots: int = 12  # ramps are tried between so many quantiles; steps are tried everywhere
    least_rows: float = 3.0  # a shape must rest on the information of about this many rows

    # A curve whose test is t gets ramp_scale × t^ramp_power ramps, within the limits.
    ramp_scale: float = 4
    ramp_power: float = 0.2
    fewest_ramps: int = 6
    most_ramps: int = 20

    # The best single ramp or step is proposed if its test beyond the line is above `step_bend`,
    # and passes the standard with the help of up to `step_line_credit` from the line's test.
    step_bend: float = 5
    step_line_credit: float = 3

    # Faint lines enter as one term if the mean of their capped tests is too high for chance.
    fewest_faint_lines: int = 6
    most_faint_lines: int = 300  # a limit on cost
    faint_cap: float = 4  # so that a few strong lines do not speak for the rest
    faint_null_mean: float = 0.92  # derived: the mean of min(χ²₁, 4)
    faint_null_variance: float = 1.27  # derived: its variance
    faint_z: float = 2.5  # in standard errors of that mean
    faint_caution: float = 1.2

    # A product is a parent, which is in the model, times a child, which is a shape of another
    # feature. Its margin is its test less the threshold that it needs.
    parents: int = 20  # shared among the model's functions, none of which gets more than half
    fewest_parents: int = 3  # for each function
    parent_strength: float = 1  # weaker parents are not tried
    children: int = 3  # at most so many features are proposed for a parent
    new_partner_per_log_feature: float = 2  # times log p, for a feature that is not in the model
    ramp_child_cost: float = 7  # taken from the test of a ramp, whose ends were searched for
    level_child_cost: float = 2  # taken from the test of the best level
    third_factor_cost: float = 2  # taken from the margin if the parent is a product itself
    child_bend: float = 6  # above this, a child is proposed as a ramp as well as a line
    barren_margin: float = -2  # a parent with no margin above this is not tried again
    tensor_margins: tuple[float, ...] = (15, 150)  # from each margin on, a tensor is finer
    tensor_ramps: tuple[int, ...] = (3, 4, 6)  # for each of its two features

    # Products of features that have no effect alone.
    screen_cells: int = 2_000_000  # rows × features; a limit on cost
    hidden_parents: int = 3
    hidden_per_log_feature: float = 3  # times log p, the threshold of the screen

    # Searching again for the thresholds of products and ramps.
    retuned_sets: int = 6  # at most so many sets of features in a round
    retuned_strength: float = 12  # each at least so strong
    retuned_bend: float = 3  # a ramp replaces a factor if its test beats the line's by this

    # Predictions are kept within the range of the training rows' predictions.
    range_rows: int = 20_000  # at most so many rows set it; a limit on cost

    # `fit_trend`: the prior standard deviation of the whole trend, beside a noise of one.
    trend_spread: float = 0.15

    # `promising_features`: about a third of idle features pass one of these.
    hint_line: float = 1.5
    hint_bend: float = 8
    hint_single_level: float = 6
    hint_all_levels: float = 0.5

    # The normal prior for the guide's weight in a stack. It starts high because new rows get the
    # mean of the folds' models, which is better than the single fold by which it is judged.
    guide_weight: float = 0.9
    guide_precision: float = 40

    basis_scale: float = 0.3  # of a column, where the error that is left is sought in their span


TUNING = AdditiveTuning()
LENIENT = TUNING.lenient
STRICT = TUNING.strict
