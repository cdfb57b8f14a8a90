"""Doubly robust scores for a sample that a diagnostic derives from the study's own."""

from dataclasses import replace

import numpy as np

from mcf.centering import centre, support_floors
from mcf.data import Sample, Stream, generator
from mcf.estimator import Scores, Study
from mcf.parallel import open_pool


def centering_scores(study: Study, sample: Sample, folds: int) -> Scores:
    """Return scores from the default centering alone, which is enough for means."""
    # The caller's learners and rule for support were chosen for the study's own arms and features.
    config = replace(
        study.config,
        lc_estimator=None,
        lc_propensity_estimator=None,
        cs_type="floor",
        cs_min_p=None,
    )
    fold = sample.folds(folds, generator(config.gen_seed, Stream.DIAGNOSTICS))
    with open_pool(config) as pool:
        _, nuisances = centre(sample, fold, config, pool)
    floors = support_floors(sample, nuisances.propensity, config)
    is_control = np.arange(sample.arms) == 0
    return Scores(
        sample=sample,
        propensity=nuisances.propensity,
        support=nuisances.propensity >= floors,
        mean=nuisances.mean,
        effects=np.where(is_control, 0, nuisances.prognosis),
    )
