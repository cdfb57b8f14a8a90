"""Simulations with known effects, for comparing estimators on the same data.

Each design draws a frame with the features `x0`, `x1`, ..., the arm `d`, the outcome `y`, and the
true effects of each arm against arm 0 in `tau1`, `tau2`, ...

The peers' stored scores were measured on these very frames. Changing a design, or just the order
of its random draws, makes those scores stale.
"""

import numpy as np
import pandas as pd

from benchmarks.designs import confounded, rich, rough, standard, varied

OWN_WIDTH = (
    *varied.TUNING,
    *varied.HELD_OUT,
    *rough.CONFOUNDED,
    *rough.VARIED,
    *confounded.TUNING,
    *confounded.HELD_OUT,
    *rich.TUNING,
    *rich.HELD_OUT,
)
VARIED = {design.__name__: design for design in OWN_WIDTH}


def draw(name: str, n: int, seed: int, p: int = 10) -> pd.DataFrame:
    """Draw `n` rows from any design. A standard one gets `p` features; the others fix their own."""
    if name in VARIED:
        return VARIED[name](np.random.default_rng(seed), n)
    return standard.draw(name, n, seed, p)
