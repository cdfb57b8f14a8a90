"""What the designs share: assigning arms, and the layout of the frame."""

import numpy as np
import pandas as pd

Array = np.ndarray


def two_arms(propensity: Array) -> Array:
    """Return both arms' probabilities (rows, 2), given that of the treated arm."""
    return np.column_stack([1 - propensity, propensity])


def draw_arms(rng: np.random.Generator, propensities: Array) -> Array:
    """Draw each row's arm from its probabilities (rows, arms)."""
    # The arm is the number of cumulative probabilities that a uniform draw exceeds.
    thresholds = propensities.cumsum(axis=1)[:, :-1]
    return (rng.random((len(propensities), 1)) > thresholds).sum(axis=1)


def effect_received(effects: Array, arm: Array) -> Array:
    """Return the effect of each row's own arm, given the effects (rows, arms - 1) against arm 0."""
    return np.choose(arm, [0, *effects.T])


def feature_frame(x: Array) -> pd.DataFrame:
    """Return the features (rows, features) as the columns x0, x1, ..."""
    return pd.DataFrame(x).add_prefix("x")


def feature_names(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if name.startswith("x")]


def design_frame(x: Array, arm: Array, outcome: Array, effects: Array) -> pd.DataFrame:
    """Return a sample in the layout that every design has."""
    frame = feature_frame(x).assign(d=arm, y=outcome)
    for treatment, effect in enumerate(effects.T, start=1):
        frame[f"tau{treatment}"] = effect
    return frame
