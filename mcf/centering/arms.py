"""How effects of several arms enter the additive model."""

import numpy as np

from mcf.data.grid import Array


def effect_loadings(arms: int) -> Array:
    """(arms - 1, roles): each arm's effect against control, as a sum of the model's functions.

    With several arms one more function is common to all. It is the control's own, sign reversed,
    so the prior treats all arms alike.
    """
    own = np.eye(arms - 1)
    return own if arms == 2 else np.column_stack([own, np.ones(arms - 1)])


def centred_arms(indicators: Array, propensity: Array) -> Array:
    """W̃ (rows, arms - 1), for which Y - m(X) = W̃'τ(X) + noise."""
    return (indicators - propensity)[:, 1:]
