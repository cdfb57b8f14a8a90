"""Coverage, size and accuracy in panels: python -m benchmarks.panels

A staggered design has two outcomes: `y`, and `flat`, whose effect changes over time but not with
the features. Its truths are means over the treated rows of 300 further samples. Sant'Anna and
Zhao's designs are named "sz1" to "sz4".
"""

import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.designs import panels
from benchmarks.simulation import TEST_LEVEL, Record, covers, main, model_for, rejects
from mcf import ModifiedCausalForest

RUNS = {"staggered": 80, "shocks": 80, "states": 80} | {f"sz{k}": 100 for k in range(1, 5)}
UNITS = 1000
POPULATION_DRAWS = 300
FIRST_POPULATION_SEED = 10**6  # No run has a seed this high.
TREES = 80


def panel_model(frame: pd.DataFrame, **keywords: object) -> ModifiedCausalForest:
    roles = {"var_unit_name": "unit", "var_time_name": "time"}
    optional = {"var_cluster_name": "cluster", "var_w_name": "w"}
    roles |= {keyword: name for keyword, name in optional.items() if name in frame}
    return model_for(frame, **roles, **keywords)


def draw(design: str, seed: int, units: int = UNITS) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    if design.startswith("sz"):
        return panels.santanna_zhao(rng, units, int(design[2]))
    frame = panels.STAGGERED[design](rng, units)
    flat = panels.STAGGERED[design](np.random.default_rng(seed), units, varies=False)
    return frame.assign(flat=flat.y, side=frame.x2 > 0, period=frame.time - frame.start)


@functools.cache
def treated_population(design: str) -> pd.DataFrame:
    seeds = range(FIRST_POPULATION_SEED, FIRST_POPULATION_SEED + POPULATION_DRAWS)
    rows = pd.concat(draw(design, seed).query("d == 1") for seed in seeds)
    if design == "shocks":  # A unit counts only if it is seen at its start, which weighs that row.
        rows["w"] = np.where(rows.period == 0, 1 / 0.9, 1)
    return rows if "w" in rows else rows.assign(w=1)


@functools.cache
def truths(design: str, by: str) -> pd.Series:
    rows = treated_population(design).assign(all=0)
    return (rows.w * rows.tau).groupby(rows[by]).sum() / rows.w.groupby(rows[by]).sum()


def run(design: str, seed: int) -> Iterator[Record]:
    frame = draw(design, seed)
    if design.startswith("sz"):
        atet = panel_model(frame, cf_boot=TREES, gen_mp_parallel=1).train(frame).predict().atet()
        yield from (each | {"error": atet.estimate[0]} for each in covers("ATET", atet, 0))
        return

    model = panel_model(frame, var_y_name=["y", "flat"], cf_boot=TREES, gen_mp_parallel=1)
    results = model.train(frame).predict(frame)
    yield from covers("ATET", results.atet(outcome="y"), truths(design, "all")[0])
    yield from covers("GATE", results.gate("side", outcome="y"), truths(design, "side").to_numpy())

    periods = results.event_study("y")
    periods = periods.select(~np.isnan(periods.estimate))
    truth = truths(design, "period").reindex(periods.labels.period, fill_value=0).to_numpy()
    yield from covers("period", periods, truth)
    band = covers("band", periods, truth, simultaneous=True)
    yield {"measure": "band", "hit": all(record["hit"] for record in band)}
    yield {"measure": "pre-trends rejected", "hit": periods.pre_trends().p_value < TEST_LEVEL}
    yield rejects("pooled rejects", model.validator.pooled(outcome="flat"))
    yield rejects("sequential rejects", model.validator.sequential(3, outcome="flat"))

    effects = results.iate(outcome="y")
    is_covered = frame.tau[effects.index].between(effects.lower, effects.upper)
    yield {"measure": "IATE", "hit": is_covered.mean()}


if __name__ == "__main__":
    records = main("panels", run, RUNS)
    if "error" in records:
        squares = (records.error.dropna() ** 2).groupby(records.design)
        rmse = squares.mean() ** 0.5
        print(pd.DataFrame({"RMSE": rmse, "error": squares.sem() / (2 * rmse)}).round(3))
