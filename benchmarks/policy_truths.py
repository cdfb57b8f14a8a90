"""Allocation problems whose best rule is known: by brute force, or by construction."""

from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from mcf import Rule

KINDS = ("share", "budget", "gap", "several")
Keywords = dict[str, Any]


# The effect of the course, from the standard normal features x0, x1 and x2.
SHAPES = {
    "none": lambda f: 0 * f.x0,
    "constant": lambda f: 0 * f.x0 + 0.1,
    "step": lambda f: np.sign(f.x0) / 2,
    "weak_step": lambda f: np.sign(f.x0) / 8,
    "corner": lambda f: ((f.x0 > -0.5) & (f.x1 > -0.5)) - 0.5,
    "crossed": lambda f: np.sign(f.x0 * f.x1) / 2,
    "slope": lambda f: (f.x0 + f.x1 + f.x2) / 3,
}


def scores_with_effect(shape: str, rows: int, seed: int, noise: float = 2) -> pd.DataFrame:
    """Return five features, the true `effect`, and scores that show it with noise.

    A noise of 2 is that of an even trial whose outcome has a standard deviation of 1.
    """
    rng = np.random.default_rng([20, seed])
    frame = pd.DataFrame(rng.normal(size=(rows, 5))).add_prefix("x")
    effect = SHAPES[shape](frame)
    return frame.assign(effect=effect, none=0.0, course=effect + rng.normal(0, noise, rows))


def unequal_groups(rows: int, seed: int, noise: float = 2) -> pd.DataFrame:
    """Return scores for the effect x0, whose mean is -0.5 among women and 0.5 among men."""
    frame = scores_with_effect("none", rows, seed, noise)
    is_male = np.random.default_rng([21, seed]).random(rows) < 0.5
    x0 = frame.x0 + np.where(is_male, 0.5, -0.5)
    return frame.assign(sex=np.where(is_male, "m", "f"), x0=x0, effect=x0, course=frame.course + x0)


def best_fair_gain(gap: float) -> float:
    """Return the gain of the best of all rules that keep to a gap in `unequal_groups`.

    By symmetry it treats the best (1 + gap) / 2 of the men, and (1 - gap) / 2 of the women.
    """
    z = min(norm.ppf((1 + gap) / 2), 0.5)
    return norm.pdf(z) + (norm.cdf(z) - 0.5) / 2


def proxied_groups(rows: int, seed: int) -> pd.DataFrame:
    """Return scores for an effect of ±1.5 by x0 and ±1 by x1. Four in five with x0 > 0 are men."""
    frame = scores_with_effect("none", rows, seed)
    is_male = np.random.default_rng([22, seed]).random(rows) < np.where(frame.x0 > 0, 0.8, 0.2)
    effect = 1.5 * np.sign(frame.x0) + np.sign(frame.x1)
    return frame.assign(
        sex=np.where(is_male, "m", "f"), effect=effect, course=frame.course + effect
    )


def best_blind_gain(gap: float) -> float:
    """Return the gain of the best blind rule that keeps to a gap of up to 0.6 in `proxied_groups`.

    Treating x1 > 0 gains 0.5 without a gap. Each further row with x0 > 0 gains 0.5 and opens the
    gap by 1.2, as does leaving out a row with x0 < 0.
    """
    return 0.5 + 0.5 * gap / 1.2


def random_problem(kind: str, depth: int, seed: int) -> tuple[pd.DataFrame, Keywords]:
    """Return a small frame of scores, and keywords with one kind of limit or with all three."""
    rng = np.random.default_rng([KINDS.index(kind), depth, seed])
    rows = int(rng.integers(40, 60))
    is_deep = depth > 2  # Brute force can then afford fewer splits and arms.
    arms = 2 if kind == "gap" or is_deep else int(rng.integers(2, 4))
    names = [f"s{arm}" for arm in range(arms)]
    scores = rng.normal(size=(rows, arms)) + 0.3 * (np.arange(arms) > 0)
    frame = pd.DataFrame(scores.round(rng.choice([0, 6])), columns=names).assign(
        x=rng.integers(4 if is_deep else 6, size=rows),
        z=rng.integers(2 if is_deep else 4, size=rows),
        u=rng.choice(list("ab" if is_deep else "abc"), rows),
        cost=rng.uniform(0.2, 1, rows),
        w=rng.uniform(0.5, 2, rows) if rng.random() < 0.5 else 1.0,
    )
    frame["group"] = (frame.x + rng.normal(0, 2, rows)).rank() > rng.integers(12, rows - 12)

    limits: dict[str, Keywords] = {
        "share": {"other_max_shares": {"s1": rng.uniform(0.1, 0.5)}},
        "budget": {
            "other_costs_of_treat": dict.fromkeys(names[1:], "cost"),
            "other_deduct_costs": False,
            "other_budget": rows * rng.uniform(0.05, 0.3),
        },
        "gap": {"var_protected_name": "group", "fair_max_gap": rng.uniform(0, 0.1)},
    }
    limits["several"] = limits["share"] | limits["budget"] | limits["gap"]
    return frame, limits[kind] | {
        "var_polscore_name": names,
        "var_x_name_ord": ["x", "z"],
        "var_x_name_unord": "u",
        "var_w_name": "w",
        "pt_depth": depth,
        "pt_min_leaf_size": int(rng.integers(1, 5)),
        "gen_mp_parallel": 1,
    }


def gain_of(rule: Rule, frame: pd.DataFrame, keywords: Keywords) -> float:
    """Return what a rule gains in a random problem; -inf if it breaks a limit."""
    arm = rule.allocate(frame).map(keywords["var_polscore_name"].index).to_numpy()
    return _best_allowed(arm[None], frame, keywords)


def best_by_brute_force(frame: pd.DataFrame, keywords: Keywords) -> float:
    """Return the best gain in a random problem, by listing every tree's allocation."""
    # Rows with the same features go together, so allocations are listed for those.
    features = frame[["x", "z", "u"]]
    kinds = features.drop_duplicates().reset_index(drop=True)
    kind = features.merge(kinds.reset_index(), how="left")["index"].to_numpy()
    count = np.bincount(kind)
    splits = [kinds[name] <= cut for name in "xz" for cut in kinds[name].unique()]
    splits += [kinds.u.isin(levels) for levels in combinations(kinds.u.unique(), 1)]
    arms = len(keywords["var_polscore_name"])

    @cache
    def allocations(members: tuple[bool, ...], depth: int) -> np.ndarray:
        inside = np.array(members)
        found = [np.outer(np.arange(arms), inside).astype(np.int8)]
        for goes_left in splits if depth > 0 else []:
            sides = [inside & goes_left.to_numpy(), inside & ~goes_left.to_numpy()]
            if min(count[side].sum() for side in sides) >= keywords["pt_min_leaf_size"]:
                left, right = (allocations(tuple(side), depth - 1) for side in sides)
                found.append((left[:, None] + right[None]).reshape(-1, len(kinds)))
        every = np.vstack(found)
        _, distinct = np.unique(every.view(f"V{len(kinds)}"), return_index=True)
        return every[distinct]

    every = allocations((True,) * len(kinds), keywords["pt_depth"])
    return _best_allowed(every[:, kind], frame, keywords)


def _best_allowed(arm: np.ndarray, frame: pd.DataFrame, keywords: Keywords) -> float:
    """Return the highest gain among the allocations (allocations, rows) that keep to the limits."""
    names = keywords["var_polscore_name"]
    weight = (frame.w / frame.w.mean()).to_numpy()
    gains = frame[names].sub(frame.s0, axis=0).to_numpy()
    gain = gains[np.arange(len(frame)), arm] @ weight

    excesses = []
    if "other_max_shares" in keywords:
        excesses.append((arm == 1) @ weight / len(frame) - keywords["other_max_shares"]["s1"])
    if "other_budget" in keywords:
        excesses.append((arm > 0) @ (weight * frame.cost.to_numpy()) - keywords["other_budget"])
    if "fair_max_gap" in keywords:
        one, other = weight * frame.group.to_numpy(), weight * ~frame.group.to_numpy()
        contrast = one / one.sum() - other / other.sum()
        excesses += [np.abs((arm == k) @ contrast) - keywords["fair_max_gap"] for k in range(3)]
    return float(np.where(np.max(excesses, axis=0) <= 1e-9, gain, -np.inf).max())
