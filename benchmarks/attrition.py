"""Missing outcomes, beside DoubleML: python -m benchmarks.attrition

In "at_random", a third of the outcomes are lost, by the features and the arm. In "by_outcome", the
treatment also brings in rows with low outcomes, so the effect is at Lee's upper bound.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, ndtr

from benchmarks import peers
from benchmarks.beside_peers import main
from benchmarks.designs.parts import feature_frame
from benchmarks.simulation import Record, covers, train

ROWS = 3000
EFFECT = 1.0


def run(design: str, seed: int, with_peers: bool) -> Iterator[Record]:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS, 10))
    d = 1 * (rng.random(ROWS) < expit(x[:, 0] / 2))
    noise = rng.normal(size=ROWS)
    y = x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] ** 2 / 2 + noise + EFFECT * d
    if design == "at_random":
        y += d * x[:, 1] / 2
        seen = rng.random(ROWS) < expit(0.8 + 0.8 * d * x[:, 1] - 0.6 * np.abs(x[:, 2]) + d)
    else:
        seen = ndtr(noise) > 0.35 - 0.15 * d - 0.1 * np.tanh(x[:, 0])
    frame = feature_frame(x).assign(d=d, y=np.where(seen, y, np.nan))
    results = train(frame, gen_missing_outcome="at_random").predict()

    if design == "by_outcome":
        bounds = results.attrition_bounds().to_frame()
        yield {"measure": "Lee's bounds", "hit": bounds.lower[0] <= EFFECT <= bounds.upper[1]}
        return
    average = results.ate()
    for record in covers("ate", average, EFFECT):
        record["square"] = (average.estimate[0] - EFFECT) ** 2
        if with_peers:
            theirs = peers.run_script("doubleml", "run_double_ml_missing.py", frame, frame.head(1))
            record["peer"] = (theirs["ate"] - EFFECT) ** 2
        yield record


if __name__ == "__main__":
    main("attrition", run, ["at_random", "by_outcome"])
