"""Feature selection: which features the guide and the trees may use. Centering keeps them all."""

from dataclasses import replace

import numpy as np

from mcf.centering import centre
from mcf.centering.arms import centred_arms, effect_loadings
from mcf.config import Config
from mcf.data.grid import Array
from mcf.data.sample import Sample, Stream, generator
from mcf.parallel import Pool
from mcf.smoothing import Problem, promising_features


def select_features(sample: Sample, config: Config, pool: Pool) -> Array:
    """Those with any sign of changing an effect, in rows that serve nothing else."""
    fold = sample.folds(2, generator(config.gen_seed, Stream.FOLDS))
    _, nuisances = centre(sample, fold, config, pool)
    treated = centred_arms(sample.indicators, nuisances.propensity)
    few = sample.with_features(np.arange(sample.modifiers))
    problem = Problem(
        few.codes, few.grid, np.zeros(0), sample.weight, sample.cluster,
        level=False, multipliers=treated @ effect_loadings(sample.arms),
    )  # fmt: skip
    keep = np.zeros(sample.modifiers, bool)
    for centred in (sample.outcome - nuisances.mean).T:
        keep |= promising_features(replace(problem, target=centred / (centred.std() or 1)))
    return np.flatnonzero(keep)
