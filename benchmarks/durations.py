"""Censored outcomes, beside grf's causal survival forest: python -m benchmarks.durations"""

import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.beside_peers import PEER_TREES, TEST_ROWS, TEST_SEED, individual, main
from benchmarks.designs.durations import DESIGNS
from benchmarks.simulation import Record, covers, train

ROWS = 2000
DRAWS = 20_000  # times for each test row, from which its effect is worked out
POPULATION_ROWS = 2_000_000
SCALES = ("restricted_mean", "survival")


def outcome(time: np.ndarray, scale: str, horizon: float) -> np.ndarray:
    return 1.0 * (time > horizon) if scale == "survival" else np.minimum(time, horizon)


def effect(times: list[np.ndarray], scale: str, horizon: float) -> np.ndarray:
    return outcome(times[1], scale, horizon) - outcome(times[0], scale, horizon)


@functools.cache
def truths(name: str, scale: str) -> tuple[pd.DataFrame, np.ndarray, list[np.ndarray]]:
    """Return test rows with their effect `tau`; the effects in two groups; and both arms' times."""
    design = DESIGNS[name]
    horizon = design.horizons[scale]
    test = design.draw(TEST_ROWS, TEST_SEED)
    x = test.filter(regex="^x").to_numpy()[:, :7]
    times = design.in_both_arms(x.repeat(DRAWS, axis=0), TEST_SEED)
    test["tau"] = effect(times, scale, horizon).reshape(TEST_ROWS, DRAWS).mean(axis=1)

    x = np.random.default_rng(TEST_SEED).random((POPULATION_ROWS, 7))
    times = design.in_both_arms(x, TEST_SEED + 1)
    by_group = np.bincount(x[:, 0] > 0.5, effect(times, scale, horizon)) / np.bincount(
        x[:, 0] > 0.5
    )
    return test, by_group, [np.sort(each) for each in times]


def run(design: str, seed: int, with_peers: bool) -> Iterator[Record]:
    name, scale = design.split(":")
    horizon = DESIGNS[name].horizons[scale]
    frame = DESIGNS[name].draw(ROWS, seed)
    test, by_group, times = truths(name, scale)
    model = train(frame, var_event_name="event", gen_horizon=horizon, gen_y_type=scale)
    results = model.predict(frame)
    yield from covers("ate", results.ate(), by_group.mean())
    yield from covers("gate", results.gate(frame.x0 > 0.5), by_group)

    if scale == "restricted_mean":
        table = results.survival_curves().differences().to_frame(simultaneous=True)
        control, treated = (each.searchsorted(table.time, "right") / len(each) for each in times)
        # Where nobody can have had the event, a band has no width, and rounding must not decide.
        inside = (table.lower - 1e-9 <= control - treated) & (
            control - treated <= table.upper + 1e-9
        )
        yield {"measure": "difference of the curves, by its band", "hit": inside.all()}

    grf = None
    if with_peers:
        told = frame.assign(horizon=horizon, is_survival=int(scale == "survival"))
        grf = peers.run_script("grf", "run_grf_designs.R", told, test, PEER_TREES)["iate"]
    table = model.predict(test.filter(regex="^x")).iate()
    yield individual("individual effects", table, test.tau.to_numpy(), grf)


if __name__ == "__main__":
    main("durations", run, [f"{name}:{scale}" for name in DESIGNS for scale in SCALES])
