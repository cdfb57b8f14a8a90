"""Versions that borrow strength, beside each as an arm of its own: python -m benchmarks.versions

Four programmes have ten versions each, of 20 to 400 rows, beside 1,000 controls. True effects within
a programme spread by half a 20-row version's standard error, or in "wide" by four times that. The
rival is each version's own doubly robust mean, which is given the true nuisances.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from benchmarks.beside_peers import main
from benchmarks.designs.parts import draw_arms, feature_frame
from benchmarks.simulation import Record, train

SIZES = np.append(1000, np.tile([20, 20, 20, 20, 40, 40, 80, 80, 200, 400], 4))
PROGRAMME = np.append(0, np.repeat([1, 2, 3, 4], 10))
SPREADS = {"narrow": 0.5 / np.sqrt(20), "wide": 2 / np.sqrt(20)}


def run(design: str, seed: int, with_peers: bool) -> Iterator[Record]:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(SIZES.sum(), 5))
    pull = 0.15 * (PROGRAMME - 2) + 0.2 * rng.normal(size=len(SIZES))
    propensity = softmax(np.log(SIZES) + np.outer(x[:, 0], pull), axis=1)
    arm = draw_arms(rng, propensity)
    effects = (PROGRAMME > 0) * (PROGRAMME / 4 + SPREADS[design] * rng.normal(size=len(SIZES)))
    noise = rng.normal(size=len(x))
    y = x[:, 0] + np.sin(x[:, 1]) + effects[arm] + noise
    frame = feature_frame(x).assign(programme=PROGRAMME[arm], version=arm, y=y)

    model = train(frame, var_d_name=["programme", "version"], gen_d_type="nested")
    table = model.predict().ate().to_frame()
    versions = [version for _, version in table.treatment]
    truth = effects[versions]
    inverse = 1 / propensity[np.arange(len(x)), arm]
    errors = np.bincount(arm, inverse * noise) / np.bincount(arm, inverse).clip(1e-9)
    yield {
        "measure": "versions' effects",
        "hit": np.mean((table.lower <= truth) & (truth <= table.upper)),
        "square": np.mean((table.estimate - truth) ** 2),
        "peer": np.mean((errors[versions] - errors[0]) ** 2),
    }


if __name__ == "__main__":
    main("versions", run, list(SPREADS))
