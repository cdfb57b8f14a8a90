"""Coverage of the diagnostics, instruments and policy values: python -m benchmarks.toolbox

The effect is 1 + x0 + z / 2, and z is more often 1 where x0 is high. So z's groups differ by more
than z causes, and every truth below follows from that formula or from a very large sample.
"""

import functools

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.designs import draw
from benchmarks.simulation import covers, main, train
from mcf import OptimalPolicy

RUNS = dict.fromkeys(["toolbox", "instrument", "no effects"], 500) | {"weak instrument": 200}
ROWS = 2000
QUANTILES = [0.1, 0.5, 0.9]


def observational(rng, rows):
    x = rng.normal(size=(rows, 4))
    z, d = (1 * (rng.random(rows) < expit(index)) for index in (x[:, 0], 0.6 * x[:, 1]))
    untreated, effect = 5 + x[:, 1] + np.abs(x[:, 2]), 1 + x[:, 0] + z / 2
    frame = (
        pd.DataFrame(x)
        .add_prefix("x")
        .assign(z=z, d=d, untreated=untreated, effect=effect, side=x[:, 3] > 0)
    )
    return frame.assign(
        y=untreated + d * effect + rng.normal(size=rows), before=untreated + rng.normal(size=rows)
    )


@functools.cache
def everyone():
    return observational(np.random.default_rng(10**6), 2_000_000)


@functools.cache
def truths():
    frame = everyone()
    by_z, mean, base = frame.groupby("z").effect.mean(), frame.effect.mean(), frame.untreated.mean()
    z_given_x0 = expit(frame.x0)
    lost = {
        "x0": frame.groupby("z").x0.var().mean(),
        "z": (z_given_x0 * (1 - z_given_x0)).mean() / 4,
    }
    return {
        "two columns": frame.groupby(["z", "side"]).effect.mean().to_numpy(),
        "minus ATE": (by_z - mean).to_numpy(),
        "means": [base, base + mean],
        "lift": 100 * mean / base,
        "quantiles": frame.effect.quantile(QUANTILES).to_numpy(),
        "importance": {name: variance / frame.effect.var() for name, variance in lost.items()},
        "ate": mean,
    }


def toolbox(rng):
    frame, truth = observational(rng, ROWS), truths()
    results = train(frame, var_x_name_unord="z").predict(frame)
    curve = results.gate("x0", smooth=True)
    along = 1 + curve.labels.group + expit(curve.labels.group) / 2
    yield from covers("smooth gate, pointwise", curve, along)
    inside = all(record["hit"] for record in covers("", curve, along, simultaneous=True))
    yield {"measure": "smooth gate, simultaneous", "hit": inside}
    yield from covers("gate by two columns", results.gate(["z", "side"]), truth["two columns"])
    yield from covers("gate minus ATE", results.gate("z", minus_ate=True), truth["minus ATE"])
    yield from covers("bgate", results.bgate("z", ["x0"]), [1, 1.5])
    yield from covers("cbgate", results.cbgate("z"), [1, 1.5])
    yield from covers("projection", results.projection(["x0", "z", "x1"]), [1, 1, 0.5, 0])
    yield from covers("average outcomes", results.average_outcomes(), truth["means"])
    yield from covers("lift", results.lift(), truth["lift"])
    yield from covers("qiate", results.qiate(QUANTILES), truth["quantiles"])
    shares = results.importance(["x0", "z"])
    for record, name in zip(
        covers("", shares, shares.labels.feature.map(truth["importance"])),
        shares.labels.feature,
        strict=True,
    ):
        yield record | {"measure": f"importance of {name}"}
    profile = results.analyse()
    yield from covers(
        "analyse",
        profile.effects,
        (1 + profile.means.loc["x0"] + profile.means.loc["z: 1"] / 2).to_numpy(),
    )
    yield from covers("placebo outcome", results.placebo("before"), 0)
    yield from covers("placebo treatment", results.placebo(), 0)

    # Leave out the one confounder, and state its true strength.
    short = train(frame, var_x_name_ord=["x0", "x2"], var_x_name_unord="z").predict()
    bounds = short.sensitivity(*strength_of_x1()).to_frame().iloc[0]
    yield {"measure": "sensitivity limits", "hit": bounds.lower <= truth["ate"] <= bounds.upper}


@functools.cache
def strength_of_x1():
    frame = everyone()
    left = frame.groupby("d").x1.var().mean()
    propensity = expit(0.6 * frame.x1)
    return left / (left + 1), 1 - 4 / (1 / (propensity * (1 - propensity))).mean()


def instrumented(rng, compliance):
    """Compliers gain 1 + group. Those who always take part gain 3, and do better anyway."""
    x, group, kind = rng.normal(size=(ROWS, 3)), rng.integers(2, size=ROWS), rng.random(ROWS)
    offer = rng.random(ROWS) < expit(0.5 * x[:, 0])
    always, complies = kind > 0.8, kind < compliance * (0.7 + 0.6 * (x[:, 1] > 0))
    d = always | (complies & offer)
    y = x[:, 0] + 1.5 * always + d * np.where(always, 3, 1 + group) + rng.normal(size=ROWS)
    frame = pd.DataFrame(x).add_prefix("x").assign(group=group, offer=offer, d=d, y=y)
    results = train(frame, var_iv_name="offer", var_x_name_unord="group").predict()
    yield from covers("LATE", results.ate(), 1.5)
    yield from covers("group LATE", results.gate("group"), [1, 2])
    yield from covers("first stage", results.first_stage(), compliance)
    yield from covers("reduced form", results.reduced_form(), 1.5 * compliance)
    individual = results.iate()
    yield {
        "measure": "individual LATE",
        "hit": np.mean((individual.lower <= 1 + group) & (1 + group <= individual.upper)),
    }


def no_effects(seed):
    frame = draw("no_effect", 1500, seed, p=5)
    results = train(frame).predict()
    policy = OptimalPolicy(var_x_name_ord=list(frame.filter(regex="^x")), gen_mp_parallel=1)
    gains = policy.evaluate(results)
    for record, against in zip(covers("", gains, 0), gains.labels.against, strict=True):
        yield record | {"measure": f"policy against {against}"}


def run(design, seed):
    rng = np.random.default_rng(seed)
    if design == "no effects":
        return no_effects(seed)
    return (
        toolbox(rng)
        if design == "toolbox"
        else instrumented(rng, 0.04 if "weak" in design else 0.55)
    )


if __name__ == "__main__":
    main("toolbox", run, RUNS)
