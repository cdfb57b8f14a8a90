"""Simulations with known effects: features x0.., arm `d`, outcome `y`, true effects tau1.."""

import numpy as np
import pandas as pd

from benchmarks.designs import standard, varied

VARIED = {design.__name__: design for design in varied.TUNING + varied.HELD_OUT}


def draw(name: str, n: int, seed: int, p: int = 10) -> pd.DataFrame:
    """A sample from any design. `p` applies to the standard designs; the others fix their own."""
    if name in VARIED:
        return VARIED[name](np.random.default_rng(seed), n)
    return standard.draw(name, n, seed, p)
