"""Damaged and edited rules: python -m benchmarks.damaged_rules [--texts 5000]

Each text is loaded, printed, written again and applied, under a cap on memory and on time. It must
work, or raise a ValueError: on loading, or where it asks for a column or model that is not there.
The caps need a POSIX system.
"""

import argparse
import json
import signal
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from mcf import McfWarning, ModifiedCausalForest, OptimalPolicy, Rule

RELEASED = Path(__file__).parents[1] / "tests" / "data" / "release_0_1_0"
EXTRA_BYTES = 2**30  # of address space, beyond what the process holds before the first text
SECONDS_A_TEXT = 5
DEEP = 100_000  # levels of nesting

ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 7, 10**6, 2**64, 10**400),
    *(0.5, -0.5, 1e-320, 1e99, 1e308, float("inf"), float("-inf"), float("nan")),
    *("", "age", "date", "duration", "TreeRule", "ScoreRule", "\ud800", "$^$", "x" * 10_000),
    *([], [0], [-1], [99], [[0]], [None], ["a", "a"], [0] * 10_000, {}, {"arm": 0, "share": 1}),
]


def originals() -> tuple[list[str], pd.DataFrame, ModifiedCausalForest]:
    """Return rules of both kinds and formats, with rows and a model that all can be applied to."""
    model = ModifiedCausalForest.load(RELEASED / "plain.mcf")
    rows = pd.read_csv(RELEASED / "new_rows.csv", index_col=0)
    texts = [
        (RELEASED / f"{kind}.json").read_text() for kind in ("policy_tree", "best_policy_score")
    ]

    rng = np.random.default_rng(0)
    count = 600
    further = {
        "s0": 0.0,
        "s1": rng.normal(size=count),
        "start": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.random(count) * 900, "D"),
        "wait": pd.to_timedelta(rng.integers(90, size=count), "D"),
        "grade": pd.Categorical.from_codes(rng.integers(3, size=count), list("abc"), ordered=True),
        "trade": rng.choice(["clerk", "cook", "nurse", "pilot"], count, p=[0.4, 0.3, 0.29, 0.01]),
        "cost": rng.random(count),
    }
    scores = pd.DataFrame(further)
    on_scores = OptimalPolicy(
        var_polscore_name=["s0", "s1"],
        var_x_name_ord=["start", "wait", "grade"],
        var_x_name_unord="trade",
        pt_depth=4,
        pt_no_of_evalupoints=4,
        other_costs_of_treat={"s1": "cost"},
        other_deduct_costs=False,
        gen_mp_parallel=1,
    )
    texts.append(on_scores.solve(scores).to_json())
    on_scores.set_params(gen_method="best_policy_score", other_budget=50)
    texts.append(on_scores.solve(scores).to_json())
    fair = {"var_protected_name": "is_dear", "fair_max_gap": 0.02, "fair_type": "by_group"}
    scores["is_dear"] = scores.cost > 0.5
    texts.append(on_scores.set_params(**fair).solve(scores).to_json())
    on_scores.set_params(gen_method="policy_tree", pt_depth=2, pt_lottery=True)
    texts.append(on_scores.solve(scores).to_json())
    texts.append(Rule.from_json(texts[1], model).to_json())
    return texts, rows.join(scores.head(len(rows)).set_axis(rows.index)), model


def damaged(text: str, rng: np.random.Generator) -> str:
    """Return the text with a few characters damaged, or with up to three entries edited."""
    start = rng.integers(len(text))
    match rng.integers(20):
        case 0:
            return text[:start]
        case 1:
            return text[:start] + text[start + rng.integers(1, 40) :]
        case 2 | 3:
            return text[:start] + chr(rng.integers(32, 127)) + text[start + 1 :]
        case 4:
            levels = rng.choice([9, 500, DEEP])
            fork = '{"feature": 0, "goes_left": 1, "missing_left": true, "right": LEAF, "left": '
            tree = (fork * levels + "LEAF" + "}" * levels).replace("LEAF", '{"arm": 0, "share": 0}')
            return f'{text.rstrip()[:-1]}, "tree": {tree}}}'
    state = json.loads(text)
    for _ in range(rng.integers(1, 4)):
        _edit(state, rng)
    return json.dumps(state)


def _edit(state: dict[str, Any], rng: np.random.Generator) -> None:
    """Delete an entry, or put an odd value or a copy of another entry in its place."""
    places = list(_places(state))
    holder, key = places[rng.integers(len(places))]
    other_holder, other_key = places[rng.integers(len(places))]
    match rng.integers(6):
        case 0:
            del holder[key]
        case 1:
            holder[key] = json.loads(json.dumps(other_holder[other_key]))
        case _:
            holder[key] = json.loads(json.dumps(ODD_VALUES[rng.integers(len(ODD_VALUES))]))


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each object or list with each of its keys; of a list, only the first few."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 4)):
            yield value, key
            yield from _places(value[key])


def fate(text: str, rows: pd.DataFrame, model: ModifiedCausalForest) -> str:
    """Say how a text ends. Any error but a ValueError of ours is raised, and so is any warning."""
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", McfWarning)
        try:
            rule = Rule.from_json(text, model)
        except ValueError as error:
            assert "not the JSON" in str(error) or "Upgrade" in str(error), error
            return "refused on loading"
        str(rule).encode()
        assert str(Rule.from_json(rule.to_json(), model)) == str(rule)
        try:
            allocation = rule.allocate(rows)
        except ValueError as error:
            clear = (
                "no column",
                "in training",
                "must hold",
                "needs its model",
                "not an outcome",
                "not an arm",
            )
            assert any(words in str(error) for words in clear), error
            return "does not fit the rows"
    assert len(allocation) == len(rows) and all(arm in rule.arms for arm in allocation)
    return "works"


def main() -> None:
    import resource

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    texts, rows, model = originals()
    assert {fate(text, rows, model) for text in texts} == {"works"}
    most_bytes = psutil.Process().memory_info().vms + EXTRA_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (most_bytes, most_bytes))

    fates: Counter[str] = Counter()
    slowest = 0.0
    for number in range(arguments.texts):
        rng = np.random.default_rng([arguments.seed, number])
        text = damaged(texts[number % len(texts)], rng)
        start = time.process_time()
        signal.alarm(SECONDS_A_TEXT)  # It ends the process.
        try:
            fates[fate(text, rows, model)] += 1
        except Exception as error:
            fates["CRASHED"] += 1
            print(f"Text {number}: {error!r:.300}")
        signal.alarm(0)
        slowest = max(slowest, time.process_time() - start)
    print(dict(fates), f"The slowest took {slowest:.2f} s.")
    raise SystemExit(fates["CRASHED"] > 0)


if __name__ == "__main__":
    main()
