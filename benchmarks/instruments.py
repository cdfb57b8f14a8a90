"""Instruments with many values, and for doses, beside grf: python -m benchmarks.instruments

An unseen trait raises both the treatment and the outcome. It does not change the effect, so the
effect among compliers with the features x is that of all rows with them. The instrument's pull does
not vary with the features that the effect varies with. grf is given each judge's true leniency.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.beside_peers import PEER_TREES, TEST_ROWS, TEST_SEED, individual, main
from benchmarks.designs.parts import feature_frame
from benchmarks.simulation import Record, covers, rejects, train

ROWS = 4000
JUDGES = 60
# Each design's instrument, how strongly it pulls, and whether the treatment is a dose.
DESIGNS = {
    "distance": ("number", 0.8, False),
    "judges": ("judge", 0.8, False),
    "price": ("offer", 0.6, True),
    "weak_distance": ("number", 0.04, True),
    "weak_judges": ("judge", 0.1, False),
}


def draw(design: str, rows: int, seed: int) -> pd.DataFrame:
    kind, strength, is_dose = DESIGNS[design]
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 10))
    trait = rng.normal(size=rows)
    judge = rng.integers(JUDGES, size=rows)
    z = {
        "number": x[:, 0] / 2 + rng.normal(size=rows),
        "judge": rng.normal(size=JUDGES)[judge],
        "offer": 2.0 * (rng.random(rows) < 0.5 + 0.2 * np.tanh(x[:, 0])) - 1,
    }[kind]
    urge = strength * z + x[:, 0] / 2 + 0.8 * trait + 0.6 * rng.normal(size=rows)
    d = urge if is_dose else 1 * (urge > 0)
    tau = 1 + 0 * trait if "weak" in design else 1 + np.tanh(2 * x[:, 1]) + (x[:, 2] > 0) - 0.5
    y = x[:, 0] + np.abs(x[:, 3]) + tau * d + 0.8 * trait + 0.6 * rng.normal(size=rows)
    return feature_frame(x).assign(z=z, judge=judge.astype(str), d=d, y=y, tau=tau)


def run(design: str, seed: int, with_peers: bool) -> Iterator[Record]:
    kind, _, is_dose = DESIGNS[design]
    frame = draw(design, ROWS, seed)
    model = train(
        frame,
        var_iv_name="judge" if kind == "judge" else "z",
        gen_d_type="continuous" if is_dose else "discrete",
    )
    results = model.predict(frame)
    yield from covers("ate", results.ate(), 1)
    if "weak" in design:
        yield from covers("gate", results.gate(frame.x2 > 0), 1)
        return
    yield from covers("gate", results.gate(frame.x2 > 0), [0.5, 1.5])
    yield from covers("projection", results.projection(["x4"]), [1, 0])
    yield rejects("out-of-bag test rejects", model.validator.oob())
    test = draw(design, TEST_ROWS, TEST_SEED)
    grf = None
    if with_peers:
        grf = peers.run_script("grf", "run_grf_designs.R", frame, test, PEER_TREES)["iate"]
    table = model.predict(test.filter(regex="^x")).iate()
    yield individual("individual effects", table, test.tau.to_numpy(), grf)


if __name__ == "__main__":
    main("instruments", run, list(DESIGNS))
