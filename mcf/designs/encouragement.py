"""Turns an instrument with many values into one number: how far each encourages the treatment.

Numbers along which the treatment rises evenly serve as they are. For labels, such as judges, a
value is replaced by the mean treatment of other rows that have it. A row must not vouch for itself,
or a weak instrument would be as biased as no instrument. Nor may two rows vouch for each other,
which the standard errors would miss. So the rows are dealt into a ring of folds, and each fold
reads only those that follow it.
"""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from mcf.data import Array, Sample
from mcf.data.clusters import deal
from mcf.data.grouping import Cells
from mcf.problems import McfWarning, warn

FOLDS = 9
ROWS_A_VALUE = 20  # numbers with fewer rows for each value are cut into ...
BINS = 20  # ... so many groups
CURVED_Z = 4  # by which the values must explain the treatment beyond a line, to count as labels
LEAST_TREND = 0.3  # the correlation with their mean treatment, below which numbers may be codes
FARTHEST = 4.0  # in standard deviations


def encouragement(
    sample: Sample,
    instrument: Array,
    name: Hashable,
    is_ordered: bool,
    taken: Array,
    rng: np.random.Generator,
) -> Array:
    """(rows,): in standard deviations, from the instrument's numbers or its labels' codes."""
    weight = sample.weight / sample.weight.mean()
    keys = instrument
    if is_ordered and len(np.unique(instrument)) * ROWS_A_VALUE > len(instrument):
        keys = pd.qcut(instrument, BINS, labels=False, duplicates="drop")
    cells = Cells.of(np.asarray(keys), sample)
    if is_ordered:
        line = standardised(instrument)
        fit = np.polyfit(line, taken, 1, w=np.sqrt(weight))
        if cells.spread(weight * (taken - np.polyval(fit, line))) < CURVED_Z:
            _warn_of_codes(instrument, taken, name)
            return line if fit[0] >= 0 else -line

    # Rows of one cluster may vouch for each other only if no other cluster can.
    is_in_one_cluster = cells.nested or np.mean(cells.of_others(np.ones(len(sample))) == 0) > 0.5
    units = np.arange(len(sample)) if is_in_one_cluster else sample.cluster
    fold = deal(np.zeros(len(sample), int), units, FOLDS, rng)
    pull = np.zeros(len(sample))
    for k in range(FOLDS):
        reads = weight * np.isin((fold - k) % FOLDS, range(1, 1 + FOLDS // 2))
        total = cells.total(reads * (taken - np.average(taken, weights=reads)))
        # A value with few rows is drawn to the mean, as if it had so many more that are average.
        pull[fold == k] = (total / (cells.total(reads) + ROWS_A_VALUE))[cells.cell[fold == k]]
    return standardised(pull)


def _warn_of_codes(instrument: Array, taken: Array, name: Hashable) -> None:
    """The data cannot tell judges' numbers from a weak amount that whole villages share."""
    cells = Cells(cell=pd.factorize(instrument)[0], unit=None, nested=False)
    if (instrument % 1).any() or cells.spread(taken - taken.mean()) < CURVED_Z:
        return
    by_value = [cells.total(each) / cells.sizes for each in (instrument, taken)]
    if abs(np.corrcoef(by_value)[0, 1]) < LEAST_TREND:
        warn(
            f"The instrument {name!r} is read as an amount, and the treatment hardly rises with "
            "it. If its numbers are codes, such as those of judges, pass them as text.",
            McfWarning,
        )


def standardised(values: Array) -> Array:
    return ((values - values.mean()) / (values.std() or 1)).clip(-FARTHEST, FARTHEST)
