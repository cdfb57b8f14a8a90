"""Feature selection: which features the guide and the trees may use. Centering keeps them all."""

import numpy as np

from mcf.centering import centre
from mcf.config import Config
from mcf.data import Array, Sample, Stream, generator
from mcf.parallel import Pool
from mcf.smoothing import Problem, promising_features


def select_features(sample: Sample, config: Config, pool: Pool) -> Array:
    """Those with any sign of changing an effect, in rows that serve nothing else."""
    fold = sample.folds(2, generator(config.gen_seed, Stream.FOLDS))
    _, nuisances = centre(sample, fold, config, pool)
    treated = sample.centred_arms(nuisances.propensity)
    narrow = sample.with_features(np.arange(sample.modifiers))
    keep = np.zeros(sample.modifiers, bool)
    for outcome in (sample.outcome - nuisances.mean).T:
        standard = outcome / (outcome.std() or 1)
        keep |= promising_features(Problem.of_effects(narrow, standard, treated))
    return np.flatnonzero(keep)
