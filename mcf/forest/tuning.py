"""The trees' tuned numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TreeTuning:
    """What each number does, and its value.

    Those not marked as derived or as a convention were set by simulation on the designs in
    benchmarks/designs. Kernels get these as arguments, as numba's cache would freeze a global.
    """

    # A tree grows on at most this many times √n of a sample's n rows.
    rows_per_root: int = 25
    # Where a half has `least_large_factor` times as many, a share of the trees grows on more.
    large_rows_per_root: int = 130
    least_large_factor: float = 3
    large_share: float = 0.08  # a limit on cost

    # Node sizes hold for a tree with two arms that grows on `reference_rows`. Other trees
    # multiply them by √(rows / reference_rows) × √(arms / 2).
    reference_rows: int = 1580  # derived: about 25 √4000, a tree's rows in a sample of 4,000
    min_leaf: int = 10  # the fewest growing rows in a leaf
    middle_node: int = 70  # the middle depth is read at nodes of at most this many rows
    coarse_node: int = 250  # and the coarse depth at nodes of at most this many
    smallest_min_leaf: int = 3  # however small the tree

    # Of p features, a node tries on average base_tries + tries_per_root × √p, and at most half.
    base_tries: int = 2
    tries_per_root: float = 1.3
    extra_tries: int = 4  # more are tried, up to this many, while none has allowed a split

    # Each child keeps this share of its parent's rows. A convention: grf's default.
    min_child_share: float = 0.05

    # An ordered feature is cut between buckets of codes. A node of n rows has about
    # min_buckets + n / rows_per_bucket of them, and at most about max_buckets.
    min_buckets: int = 8
    rows_per_bucket: int = 16
    max_buckets: int = 32

    # An unordered feature is cut through its levels, ranked by their effects.
    level_shrinkage: float = 2.0  # the weight of a zero outcome added to each arm of a level
    few_levels: int = 8  # more levels are ranked on half a node's rows and judged on the rest

    # A node with fewer filling rows is blanked. Derived: a node of one row would reveal its
    # outcome, and a node of two would reveal each row's to the other.
    fewest_filling_rows: int = 3

    # Rows are matched on the leading principal components of their predicted outcomes.
    match_dimensions: int = 3  # a k-d tree slows to brute force in many more
    match_ridge: float = 1e-3  # of the largest variance; whitening must not inflate mere noise
    match_jitter: float = 1e-3  # in standard deviations; it breaks ties
    match_slack: float = 0.5  # for speed, a match may be this much farther than the nearest

    # A half's trees draw their rows from at most this many times √n: enough for them to differ.
    growers_a_root: int = 160
    ridge: float = 0.02  # of all rows' Gram matrix, added to each node's

    # The variance is read from residuals whose signs are flipped at random. Limits on cost.
    sign_flips: int = 30
    trees_a_noise_tree: int = 5  # one tree in so many carries them

    # For new rows, a kind of tree with the weight w keeps this many times w² of all the trees. They
    # then add half the Monte Carlo variance that all would add at a weight of one.
    kept_share: float = 2
    fewest_plain_trees: int = 100  # whatever their weight: they give the rival, and neighbours

    # Of a kind of tree with the weight w, a sketch reads this many times w².
    sketched_trees: int = 2000

    # Normal priors for the weights of the coarse, middle and fine depth in a stack. Beside a guide
    # the plain trees' have these means; all other means are zero.
    weight_beside_guide: tuple[float, ...] = (0.1, 0.1, 0)
    precision: tuple[float, ...] = (10, 20, 40)
    precision_guided: tuple[float, ...] = (4, 8, 16)  # they vary less, as they learn what is left
    precision_alone: tuple[float, ...] = (1, 2, 4)  # without a guide


TUNING = TreeTuning()
