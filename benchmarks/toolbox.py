"""Coverage of the diagnostics, instruments and policy values: python -m benchmarks.toolbox

The effect is 1 + x0 + z / 2, and z is more often 1 where x0 is high. So z's groups differ by more
than z causes, and every truth below follows from that formula or from a very large sample.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from benchmarks.designs import draw
from benchmarks.designs.parts import feature_frame, feature_names
from benchmarks.simulation import Record, covers, main, train
from mcf import OptimalPolicy, Results

RUNS = {"toolbox": 500, "instrument": 500, "no effects": 500, "weak instrument": 200}
COMPLIANCE = {"instrument": 0.55, "weak instrument": 0.04}  # These shares of rows are compliers.
ROWS = 2000
QUANTILES = [0.1, 0.5, 0.9]

POPULATION_ROWS = 2_000_000
POPULATION_SEED = 10**6  # No run has a seed this high.


def observational(rng: Generator, rows: int) -> pd.DataFrame:
    """Draw a study whose one confounder is x1. `before` is an outcome that precedes treatment."""
    x = rng.normal(size=(rows, 4))
    z = (rng.random(rows) < expit(x[:, 0])).astype(int)
    treated = (rng.random(rows) < _propensity(x[:, 1])).astype(int)
    untreated = 5 + x[:, 1] + np.abs(x[:, 2])
    effect = 1 + x[:, 0] + z / 2
    return feature_frame(x).assign(
        z=z,
        d=treated,
        untreated=untreated,
        effect=effect,
        side=x[:, 3] > 0,
        y=untreated + treated * effect + rng.normal(size=rows),
        before=untreated + rng.normal(size=rows),
    )


def _propensity(x1: np.ndarray) -> np.ndarray:
    return expit(0.6 * x1)


@functools.cache
def everyone() -> pd.DataFrame:
    """Return a sample so large that it stands for the population."""
    return observational(np.random.default_rng(POPULATION_SEED), POPULATION_ROWS)


@functools.cache
def truths() -> dict[str, Any]:
    """Return the population's values of the estimands that no simple formula gives."""
    frame = everyone()
    ate = frame.effect.mean()
    untreated_mean = frame.untreated.mean()

    # Without a feature, the effect loses the variance that the other cannot predict:
    # E Var(x0 | z) for x0, and E Var(z / 2 | x0) for z.
    chance_of_z = expit(frame.x0)
    lost_without_x0 = frame.groupby("z").x0.var().mean()
    lost_without_z = (chance_of_z * (1 - chance_of_z)).mean() / 4
    variance = frame.effect.var()

    return {
        "two columns": frame.groupby(["z", "side"]).effect.mean().to_numpy(),
        "minus ATE": frame.groupby("z").effect.mean().to_numpy() - ate,
        "means": [untreated_mean, untreated_mean + ate],
        "lift": 100 * ate / untreated_mean,
        "quantiles": frame.effect.quantile(QUANTILES).to_numpy(),
        "importance": {"x0": lost_without_x0 / variance, "z": lost_without_z / variance},
        "ate": ate,
    }


@functools.cache
def strength_of_x1() -> tuple[float, float]:
    """Return how strongly x1 confounds, on the two scales of `Results.sensitivity`.

    The first is the share of the outcome's residual variance that x1 explains. The second is the
    share of the Riesz representer's second moment, E[1 / (e (1 - e))], that is lost without x1.
    """
    frame = everyone()
    explained = frame.groupby("d").x1.var().mean()
    noise = 1
    propensity = _propensity(frame.x1)
    moment_with_x1 = (1 / (propensity * (1 - propensity))).mean()
    moment_without_x1 = 4  # The propensity is then 1/2.
    return explained / (explained + noise), 1 - moment_without_x1 / moment_with_x1


def toolbox(rng: Generator) -> Iterator[Record]:
    """Check the intervals of each estimand and diagnostic on one observational study."""
    frame = observational(rng, ROWS)
    results = train(frame, var_x_name_unord="z").predict(frame)
    yield from _smooth_curve(results)
    yield from _aggregates(results)
    yield from _drivers(results)
    yield from covers("placebo outcome", results.placebo("before"), 0)
    yield from covers("placebo treatment", results.placebo(), 0)
    yield _sensitivity(frame)


def _smooth_curve(results: Results) -> Iterator[Record]:
    curve = results.gate("x0", smooth=True)
    x0 = curve.labels.group
    true_curve = 1 + x0 + expit(x0) / 2
    yield from covers("smooth gate, pointwise", curve, true_curve)

    band = curve.to_frame(simultaneous=True)
    is_inside = true_curve.between(band.lower, band.upper)
    yield {"measure": "smooth gate, simultaneous", "hit": is_inside.all()}


def _aggregates(results: Results) -> Iterator[Record]:
    truth = truths()
    balanced_gates = [1, 1.5]  # With x0 alike in both groups, only z's own effect is left.
    coefficients = [1, 1, 0.5, 0]  # The intercept comes first.
    yield from covers("gate by two columns", results.gate(["z", "side"]), truth["two columns"])
    yield from covers("gate minus ATE", results.gate("z", minus_ate=True), truth["minus ATE"])
    yield from covers("bgate", results.bgate("z", ["x0"]), balanced_gates)
    yield from covers("cbgate", results.cbgate("z"), balanced_gates)
    yield from covers("projection", results.projection(["x0", "z", "x1"]), coefficients)
    yield from covers("average outcomes", results.average_outcomes(), truth["means"])
    yield from covers("lift", results.lift(), truth["lift"])
    yield from covers("qiate", results.qiate(QUANTILES), truth["quantiles"])


def _drivers(results: Results) -> Iterator[Record]:
    importance = results.importance(["x0", "z"])
    features = importance.labels.feature
    measures = [f"importance of {feature}" for feature in features]
    yield from covers(measures, importance, features.map(truths()["importance"]))

    # The effect is linear, so a group's true effect follows from its mean features.
    profile = results.analyse()
    true_effects = 1 + profile.means.loc["x0"] + profile.means.loc["z: 1"] / 2
    yield from covers("analyse", profile.effects, true_effects.to_numpy())


def _sensitivity(frame: pd.DataFrame) -> Record:
    """Leave out the one confounder, state its true strength, and check the limits."""
    results = train(frame, var_x_name_ord=["x0", "x2"], var_x_name_unord="z").predict()
    limits = results.sensitivity(*strength_of_x1()).to_frame().iloc[0]
    return {"measure": "sensitivity limits", "hit": limits.lower <= truths()["ate"] <= limits.upper}


def offers(rng: Generator, compliance: float) -> pd.DataFrame:
    """Draw a study with the instrument `offer`, in which a share `compliance` follow the offer.

    Compliers gain 1 + group. Those who always take part gain 3, and do better anyway.
    """
    x = rng.normal(size=(ROWS, 3))
    group = rng.integers(2, size=ROWS)
    kind = rng.random(ROWS)
    offer = rng.random(ROWS) < expit(0.5 * x[:, 0])

    always_takes_part = kind > 0.8
    complies = kind < compliance * (0.7 + 0.6 * (x[:, 1] > 0))
    takes_part = always_takes_part | (complies & offer)
    effect = np.where(always_takes_part, 3, 1 + group)
    outcome = x[:, 0] + 1.5 * always_takes_part + takes_part * effect + rng.normal(size=ROWS)
    return feature_frame(x).assign(group=group, offer=offer, d=takes_part, y=outcome)


def instrumented(rng: Generator, compliance: float) -> Iterator[Record]:
    """Check the intervals of the effects among compliers, and of their two stages."""
    frame = offers(rng, compliance)
    results = train(frame, var_iv_name="offer", var_x_name_unord="group").predict()
    true_late = 1.5
    yield from covers("LATE", results.ate(), true_late)
    yield from covers("group LATE", results.gate("group"), [1, 2])
    yield from covers("first stage", results.first_stage(), compliance)
    yield from covers("reduced form", results.reduced_form(), true_late * compliance)

    individual = results.iate()
    is_covered = (1 + frame.group).between(individual.lower, individual.upper)
    yield {"measure": "individual LATE", "hit": is_covered.mean()}


def no_effects(seed: int) -> Iterator[Record]:
    """Check that a policy shows no gain where the treatment does nothing."""
    frame = draw("no_effect", 1500, seed, p=5)
    policy = OptimalPolicy(var_x_name_ord=feature_names(frame), gen_mp_parallel=1)
    gains = policy.evaluate(train(frame).predict())
    measures = [f"policy against {against}" for against in gains.labels.against]
    yield from covers(measures, gains, 0)


def run(design: str, seed: int) -> Iterator[Record]:
    """Return the records of one run of any of the four designs."""
    if design == "no effects":
        return no_effects(seed)
    rng = np.random.default_rng(seed)
    if design == "toolbox":
        return toolbox(rng)
    return instrumented(rng, COMPLIANCE[design])


if __name__ == "__main__":
    main("toolbox", run, RUNS)
