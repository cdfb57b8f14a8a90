"""Rules under limits: python -m benchmarks.policy_rules PART [--runs N] [--seed FIRST]

The parts are "exact", "job_corps" (needs MCF_DATA), "fair", "fair_scores", "peer" (needs
PYPI_MCF_PYTHON), "auto" and "speed". Times are those of the processor, on one thread.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.policy_truths import (
    KINDS,
    SHAPES,
    best_blind_gain,
    best_by_brute_force,
    best_fair_gain,
    gain_of,
    proxied_groups,
    random_problem,
    scores_with_effect,
    unequal_groups,
)
from mcf import ModifiedCausalForest, OptimalPolicy, Rule

ONE_THREAD = {"gen_mp_parallel": 1, "gen_progress": False}
FEATURES = [f"x{k}" for k in range(5)]
NEW_ROWS = 50_000
GAP = 0.02
ROUNDING = 1e-8


def solve(frame: pd.DataFrame, **keywords: Any) -> Rule:
    defaults = {"var_polscore_name": ["none", "course"], "var_x_name_ord": FEATURES}
    return OptimalPolicy(**(defaults | ONE_THREAD | keywords)).solve(frame)


def treated_by(rule: Rule, frame: pd.DataFrame) -> pd.Series:
    return rule.allocate(frame).eq("course")


def gap_of(treated: pd.Series, frame: pd.DataFrame) -> float:
    return float(np.ptp(treated.groupby(frame.sex).mean()))


def show(records: list[dict[str, Any]], by: list[str]) -> None:
    """Print the mean of each figure, with its Monte Carlo error."""
    groups = pd.DataFrame(records).groupby(by, sort=False)
    means, errors = (table.map("{:.4f}".format) for table in (groups.mean(), groups.sem()))
    print((means + " ± " + errors).to_string())


def exact(seeds: range) -> None:
    """Compare small random problems with brute force."""
    for depth in (2, 3):
        for kind in KINDS:
            equal = 0
            honest = 0
            for seed in seeds:
                frame, keywords = random_problem(kind, depth, seed)
                rule = OptimalPolicy(**keywords).solve(frame)
                gain = gain_of(rule, frame, keywords)
                best = best_by_brute_force(frame, keywords)
                equal += abs(gain - best) < ROUNDING
                honest += gain >= best * (1 - rule.gap) - ROUNDING
            print(f"Depth {depth}, {kind}: of {len(seeds)}, {equal} equal and {honest} within gap")


def job_corps(seeds: range) -> None:
    """Solve with caps from 0.1 to 0.5: on all features, and on random sets of eight."""
    data = pd.read_csv(Path(os.environ["MCF_DATA"], "jobcorps.csv.gz"))
    features = list(data.loc[:, "female":"alcoholmis"])
    model = ModifiedCausalForest(
        var_y_name="earny4", var_d_name="assignment", var_x_name_ord=features, **ONE_THREAD
    )
    frame = data[features].assign(none=0.0, course=model.train(data).predict().scores())
    records = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        cap = rng.uniform(0.1, 0.5)
        for names in (features, rng.choice(features, 8, replace=False).tolist()):
            start = time.process_time()
            rule = solve(frame, var_x_name_ord=names, pt_depth=3, other_max_shares=[1, cap])
            seconds = time.process_time() - start
            records.append({"features": len(names), "gap": rule.gap, "seconds": seconds})
    table = pd.DataFrame(records).assign(proven=lambda t: t.gap == 0, close=lambda t: t.gap < 0.02)
    print(table.groupby("features").agg(["mean", "max"]).to_string())


def fair(seeds: range) -> None:
    """Learn trees on 10,000 rows with a gap of 0.02, and look at new rows."""
    own_cuts = {"fair_type": "by_group"}
    capped = {"other_max_shares": [1, 0.3]}
    cases = {
        "own cuts, depth 2": (unequal_groups, best_fair_gain(GAP), own_cuts),
        "own cuts, depth 1": (unequal_groups, best_fair_gain(GAP), own_cuts | {"pt_depth": 1}),
        "own cuts, cap 0.3": (unequal_groups, np.nan, own_cuts | capped),
        "blind, depth 2": (proxied_groups, best_blind_gain(GAP), {}),
        "blind, cap 0.3": (proxied_groups, np.nan, capped),
    }
    records = []
    for seed in seeds:
        for name, (draw, best, keywords) in cases.items():
            old = draw(10_000, seed)
            rule = solve(old, var_protected_name="sex", fair_max_gap=GAP, **keywords)
            records.append(
                {"rule": name} | _on_new_rows(rule, old, draw(NEW_ROWS, seed + 10**6), best)
            )
    show(records, ["rule"])


def fair_scores(seeds: range) -> None:
    """Train a model on a trial of 2,000 rows, and allocate new rows by its best score."""
    records = []
    for seed in seeds:
        old = unequal_groups(2000, seed, noise=1)
        treated = np.random.default_rng(seed).random(len(old)) < 0.5
        trial = old.assign(
            d=np.where(treated, "course", "none"), y=old.course - ~treated * old.effect
        )
        model = ModifiedCausalForest(
            var_y_name="y", var_d_name="d", var_x_name_ord=FEATURES, cf_boot=100, **ONE_THREAD
        )
        policy = OptimalPolicy(
            gen_method="best_policy_score", var_protected_name="sex", fair_max_gap=GAP, **ONE_THREAD
        )
        rule = policy.solve(model.train(trial).predict(trial))
        new = unequal_groups(10_000, seed + 10**6)
        records.append({"rule": "best score"} | _on_new_rows(rule, old, new, best_fair_gain(GAP)))
    show(records, ["rule"])


def _on_new_rows(rule: Rule, old: pd.DataFrame, new: pd.DataFrame, best: float) -> dict[str, Any]:
    treated = treated_by(rule, new)
    gap = gap_of(treated, new)
    # Each of two equal groups has half of the rows.
    standard_error = 2 * treated.std() * np.sqrt(1 / len(old) + 1 / len(new))
    return {
        "of best gain": (treated * new.effect).mean() / best,
        "treated": treated.mean(),
        "gap": gap,
        "within 2 se": gap <= GAP + 2 * standard_error,
    }


def peer(seeds: range) -> None:
    """Give our tree the gap that the PyPI mcf's fair tree has on the same training scores."""
    effects = {
        "slope": lambda f: f.x0,
        "corner": lambda f: ((f.x0 > -0.5) & (f.x1 > -0.5)) - 0.5,
        "by sex": lambda f: np.where(f.sex == "m", f.x0, f.x1),
    }

    def draw(design: str, rows: int, seed: int) -> pd.DataFrame:
        frame = unequal_groups(rows, seed)
        effect = effects[design](frame)
        course = frame.course - frame.effect + effect
        return frame.assign(effect=effect, course=course, sex=frame.sex.eq("m").astype(int))

    cases = {
        (design, seed): (draw(design, 4000, seed), draw(design, 20_000, seed + 10**6))
        for design in effects
        for seed in seeds
    }
    with tempfile.TemporaryDirectory() as folder:
        for number, (old, new) in enumerate(cases.values()):
            old.to_csv(Path(folder, f"{number}.old.csv"), index=False)
            new.to_csv(Path(folder, f"{number}.new.csv"), index=False)
        command = [os.environ["PYPI_MCF_PYTHON"], peers.HERE / "run_mcf_fair.py", folder]
        # The peer's package has our name, so it must not find ours.
        subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": ""}, check=True)
        answers = [json.loads(Path(folder, f"{k}.json").read_text()) for k in range(len(cases))]

    records = []
    for ((design, _), (old, new)), arms in zip(cases.items(), answers, strict=True):
        theirs = pd.Series(arms["new"])
        allowed = gap_of(pd.Series(arms["old"]), old)
        rule = solve(old, var_protected_name="sex", fair_max_gap=allowed, fair_type="by_group")
        ours = treated_by(rule, new)
        records.append(
            {
                "design": design,
                "allowed": allowed,
                "their gap": gap_of(theirs, new),
                "our gap": gap_of(ours, new),
                "their gain": (theirs * new.effect).mean(),
                "our gain": (ours * new.effect).mean(),
                "lead": ((ours - theirs) * new.effect).mean(),
            }
        )
    show(records, ["design"])


def auto(seeds: range) -> None:
    """Compare the regret of pt_depth="auto" with that of each fixed depth, on 2,000 rows."""
    records = []
    for shape in SHAPES:
        new = scores_with_effect(shape, NEW_ROWS, seed=10**6)
        for seed in seeds:
            old = scores_with_effect(shape, 2000, seed)
            rules = {depth: solve(old, pt_depth=depth) for depth in ("auto", 0, 1, 2, 3)}
            regrets = {
                depth: (new.effect.clip(lower=0) - treated_by(rule, new) * new.effect).mean()
                for depth, rule in rules.items()
            }
            is_leaf = rules["auto"].shares.max() > 1 - ROUNDING
            records.append({"effect": shape, "single leaf": is_leaf} | regrets)
    show(records, ["effect"])


def speed(seeds: range) -> None:
    """Time training and limited trees of depth 2, on 100,000 rows with 10 features."""
    rng = np.random.default_rng(seeds[0])
    rows = 100_000
    data = pd.DataFrame(rng.normal(size=(rows, 10))).add_prefix("x")
    features = list(data)
    data["sex"] = data.x0 + rng.normal(size=rows) > 0
    data["cost"] = np.exp(data.x3 / 2)
    data["d"] = rng.integers(2, size=rows)
    data["y"] = data.x2 + data.d * (0.3 + data.x0 + data.x1 / 2) + rng.normal(size=rows)

    start = time.process_time()
    model = ModifiedCausalForest(
        var_y_name="y", var_d_name="d", var_x_name_ord=features, **ONE_THREAD
    ).train(data)
    print(f"Training: {time.process_time() - start:.1f} s", flush=True)

    results = model.predict(data)
    gap = {"var_protected_name": "sex", "fair_max_gap": 0.02}
    budget = {"other_costs_of_treat": {1: "cost"}, "other_deduct_costs": False}
    limits = {
        "No limit": {},
        "A share": {"other_max_shares": {1: 0.3}},
        "A budget": budget | {"other_budget": 0.2 * rows},
        "A gap, blind": gap,
        "A gap, own cuts": gap | {"fair_type": "by_group"},
    }
    for name, keywords in limits.items():
        start = time.process_time()
        rule = OptimalPolicy(var_x_name_ord=features, **ONE_THREAD, **keywords).solve(results)
        print(f"{name}: {time.process_time() - start:.1f} s, with gap {rule.gap}", flush=True)


RUNS = {exact: 100, job_corps: 20, fair: 40, fair_scores: 12, peer: 20, auto: 40, speed: 1}


def main() -> None:
    parts = {part.__name__: part for part in RUNS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int)
    parser.add_argument("--seed", type=int, default=5000)
    given = parser.parse_args()
    part = parts[given.part]
    part(range(given.seed, given.seed + (given.runs or RUNS[part])))


if __name__ == "__main__":
    main()
