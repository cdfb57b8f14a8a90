"""Scores that hardly depend on the seed: their nuisances are averaged over several deals of folds.

Every prediction in the average is out of fold, so the scores are as valid as a single deal's.
"""

from dataclasses import replace

import numpy as np

from mcf.data import Partition, Sample, Stream, generator
from mcf.designs import Scores
from mcf.estimator import Recipe, Study, fit_scores
from mcf.parallel import Pool, open_pool

FURTHER_DEALS = 4  # a limit on cost
AMPLE_ROWS = 30_000  # with more, the models of different deals hardly differ
REMAINDER_SHARE = 0.5  # the remainder is most of the seed's noise; set by simulation


def steady_scores(study: Study, outcome: int) -> Scores:
    """The scores with this outcome alone. The study remembers them."""
    key = "steady scores", outcome
    if key not in study.memo:
        own = study.scores
        sample = replace(own.sample, outcome=own.sample.outcome[:, [outcome]])
        further = range(len(study.design.outcomes), len(study.design.responses))
        deals = [replace(own.of_responses([outcome, *further]), sample=sample)]
        if len(sample) <= AMPLE_ROWS and not study.is_held_out and not study.lacks_learners:
            with open_pool(study.config) as pool:
                recipe = study.recipe.of_outcome(outcome)
                deals += pool.map(_redealt, range(FURTHER_DEALS), sample, recipe, label="Centering")
        study.memo[key] = replace(
            deals[0],
            mean=np.mean([each.mean for each in deals], axis=0),
            propensity=np.mean([each.propensity for each in deals], axis=0),
            remainder=REMAINDER_SHARE * np.mean([each.remainder for each in deals], axis=0),
        )
    return study.memo[key]


def _redealt(deal: int, sample: Sample, recipe: Recipe) -> Scores:
    config = recipe.config
    fold = sample.folds(config.lc_cs_cv_k, generator(config.gen_seed, Stream.FOLDS, 1 + deal))
    return fit_scores(sample, Partition.of_folds(fold), recipe, Pool(), corrected=True)
