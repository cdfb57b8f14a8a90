"""Each row's doubly robust score, on the caller's index."""

import numpy as np
import pandas as pd

from mcf.designs import Target
from mcf.effects.population import Population


def score_series(population: Population, target: Target) -> pd.Series:
    """Return scores whose weighted mean is the average effect; NaN for the rows that it leaves out.

    A ratio θ = mean(A) / mean(B) has the linearised score θ + (A - θB) / mean(B).
    """
    population.require_training("scores")
    population.require_sure("scores")
    study = population.study
    scores = study.scores
    counted = population.in_scores & scores.supported(target)
    values = scores.of(target)
    divisor = study.design.divisor(target)
    if divisor is not None and counted.any():
        weight = scores.sample.weight * counted
        below = scores.of(divisor)
        ratio = (weight @ values) / (weight @ below)
        values = ratio + (values - ratio * below) / np.average(below, weights=weight)

    row = population.score_row.clip(0)
    by_row = np.where(population.scored & counted[row], values[row], np.nan)
    return pd.Series(by_row, index=population.frame.index, name="score")
