"""Curves and slopes of doses, beside npDoseResponse and grf: python -m benchmarks.doses

A design is named as in "threshold", or "colangelo_lee@1000" for another size. Curves are judged at
19 quantiles of the dose; individual effects are of its upper quartile against its lower one.
"""

import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.beside_peers import PEER_TREES, TEST_ROWS, TEST_SEED, individual, main
from benchmarks.designs.doses import DESIGNS, HELD_OUT, TUNING
from benchmarks.simulation import Record, covers, train

ROWS = 4000
POPULATION_ROWS = 400_000
QUANTILES = np.arange(1, 20) / 20


def _features(frame: pd.DataFrame) -> np.ndarray:
    return frame.filter(regex="^x").to_numpy()


@functools.cache
def truths(name: str) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """Return some doses, the curve there, and test rows with their true `slope`."""
    design = DESIGNS[name]
    everyone = design.draw(POPULATION_ROWS, TEST_SEED)
    doses = np.unique(np.quantile(everyone.d, QUANTILES, method="lower"))
    x = _features(everyone)
    curve = np.array([design.mean(x, dose).mean() for dose in doses])
    return doses, curve, everyone.head(TEST_ROWS).assign(slope=design.slopes(x[:TEST_ROWS]))


def run(design: str, seed: int, with_peers: bool) -> Iterator[Record]:
    name, _, rows = design.partition("@")
    frame = DESIGNS[name].draw(int(rows or ROWS), seed)
    model = train(frame, gen_d_type="continuous")
    results = model.predict()
    if name == "colangelo_lee":
        at_zero = results.dose_response([0])
        for record in covers("curve at 0", at_zero, 0):
            yield record | {"square": at_zero.estimate[0] ** 2}
        return

    doses, curve, test = truths(name)
    table = results.dose_response(doses).to_frame(simultaneous=True)
    is_given = table.estimate.notna()
    record = {
        "measure": "curve, by its band",
        "hit": ((table.lower <= curve) & (curve <= table.upper))[is_given].all(),
        "square": np.mean((table.estimate - curve) ** 2),
    }
    grf = None
    if with_peers:
        theirs = peers.run_script(
            "npdoseresponse", "run_np_dose.py", frame, pd.DataFrame({"d": doses})
        )
        record["peer"] = np.mean((theirs["curve"] - curve)[is_given] ** 2)
        grf = peers.run_script("grf", "run_grf_designs.R", frame, test, PEER_TREES)["iate"]
    yield record
    yield {"measure": "doses with an estimate", "hit": is_given.mean()}

    new = model.predict(test.filter(regex="^x"))
    yield individual("individual slopes", new.iate(), test.slope.to_numpy(), grf)
    low, high = np.quantile(doses, [0.25, 0.75], method="lower")
    mean = functools.partial(DESIGNS[name].mean, _features(test))
    yield individual("individual effects", new.iate(high, low), mean(high) - mean(low), None)


if __name__ == "__main__":
    main("doses", run, [*TUNING, *HELD_OUT, "colangelo_lee@1000", "colangelo_lee@10000"])
