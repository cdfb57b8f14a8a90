"""The whole centering: nuisances out of fold, groups absorbed, and the bias that is left."""

from dataclasses import replace

import numpy as np

from mcf.centering import OUTCOME, PROPENSITY, Centering, Predicted, cross_fit
from mcf.centering.groups import absorb
from mcf.centering.remainder import estimate_remainders
from mcf.data import Sample
from mcf.data.grouping import Grouping
from mcf.data.partition import NO_FOLD
from mcf.designs import Design, Scores
from mcf.learners import Context, Learners
from mcf.parallel import Pool


def centre(design: Design, learners: Learners, context: Context) -> tuple[Centering, Predicted]:
    """The nuisances' models, and their predictions for the rows that are in a fold."""
    centering, predicted = cross_fit(design.nuisances(context.sample, learners), context)
    return absorb_groups(centering, predicted, design, learners, context)


def absorb_groups(
    centering: Centering, predicted: Predicted, design: Design, learners: Learners, context: Context
) -> tuple[Centering, Predicted]:
    """The same, with the predictions conditioned on any groups that confound.

    Those that the `centering` has absorbed already are known to.
    """
    in_a_fold = context.partition.fold != NO_FOLD
    sample = context.sample.take(in_a_fold)
    known = centering.absorbed
    candidates = list(dict.fromkeys([*known, *_candidate_groupings(centering, sample, learners)]))
    if not candidates:
        return centering, predicted

    fold = context.partition.fold[in_a_fold]
    bare = centering.without_groups()
    (propensity,) = bare.out_of_fold(PROPENSITY, sample, fold)
    prognoses = bare.out_of_fold(OUTCOME, sample, fold)
    targets = design.prognosis_targets(sample, predicted)
    absorbed, propensity, prognoses = absorb(
        design.exposure(sample), candidates, known, targets, propensity, prognoses
    )
    if not absorbed:
        return centering, predicted
    given_groups = predicted | {PROPENSITY: [propensity], OUTCOME: prognoses}
    return replace(centering, absorbed=absorbed), given_groups


def _candidate_groupings(
    centering: Centering, sample: Sample, learners: Learners
) -> list[Grouping]:
    """Each unordered feature's levels, and the cells that the learners have found."""
    if sample.known_propensity is not None:  # then nothing can confound
        return []
    levels = [Grouping((feature,)) for feature in np.flatnonzero(~sample.grid.ordered).tolist()]
    if not learners.absorbs_groups:  # but no learner can see a level that is another fold's cluster
        return [grouping for grouping in levels if grouping.cells(sample).nested]
    return [*levels, *centering.groupings()]


def with_remainder(
    design: Design, scores: Scores, centering: Centering, sample: Sample, pool: Pool
) -> Scores:
    """The scores, corrected for the error that is left in each response's predicted mean.

    The `sample` has the scores' rows, in the bins that the centering knows.
    """
    if sample.known_propensity is not None:  # then that error cannot bias them
        return scores
    models = centering.models[OUTCOME]
    residuals = np.column_stack([design.unexplained(scores, j) for j in range(len(models))])
    remainder = estimate_remainders(models, sample, residuals, scores.centred_terms, pool)
    return replace(scores, remainder=remainder)
