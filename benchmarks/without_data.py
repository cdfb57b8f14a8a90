"""How far pooling moves the predictions of a model that is saved without data.

    python -m benchmarks.without_data

Each study predicts a fifth of its rows that did not train it. Public data need MCF_DATA.
"""

import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mcf import McfWarning, ModifiedCausalForest, example_data

Study = tuple[str, pd.DataFrame, dict[str, Any]]


def roles(outcome: str, arm: str, ordered: Any, unordered: Any = ()) -> dict[str, Any]:
    return {
        "var_y_name": outcome,
        "var_d_name": arm,
        "var_x_name_ord": list(ordered),
        "var_x_name_unord": list(unordered),
    }


def firms(rows: int) -> pd.DataFrame:
    """Return rows in firms of very unequal size, each with its own level and effect."""
    rng = np.random.default_rng(0)
    firm = rng.zipf(1.3, rows) % 400
    level, effect = rng.normal(size=(2, 400))[:, firm]
    x = rng.normal(size=rows)
    d = rng.integers(2, size=rows)
    y = x + level + d * (1 + x / 2 + effect / 2) + rng.normal(size=rows)
    return pd.DataFrame({"x": x, "firm": firm, "d": d, "y": y})


def studies() -> Iterator[Study]:
    features = ["age", "past_earnings", "months_unemployed", "education", "female"]
    for rows in (500, 5000, 50_000):
        example = roles("earnings", "programme", features, ["region"])
        yield "Example data", example_data(rows), example
    yield "Firms, many of them rare", firms(5000), roles("y", "d", ["x"], ["firm"])
    if "MCF_DATA" not in os.environ:
        return
    folder = Path(os.environ["MCF_DATA"])
    features = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]
    yield "401(k)", pd.read_csv(folder / "sipp1991_401k.csv"), roles("net_tfa", "e401", features)
    mindsets = roles("Y", "Z", ["S3", "C2", "C3", "X1", "X2", "X3", "X4", "X5"], ["C1", "XC"])
    mindsets["var_cluster_name"] = "schoolid"
    yield "Mindsets, with clusters", pd.read_csv(folder / "nslm.csv.gz"), mindsets


def movement(frame: pd.DataFrame, keywords: dict[str, Any]) -> dict[str, float]:
    """Compare the full model's predictions with the file's, in the full model's standard errors."""
    is_new = np.random.default_rng(0).random(len(frame)) < 0.2
    full = ModifiedCausalForest(**keywords, gen_mp_parallel=1, gen_progress=False)
    full.train(frame[~is_new])
    with tempfile.TemporaryDirectory() as folder:
        full.save(Path(folder, "model"), include_data=False)
        pooled = ModifiedCausalForest.load(Path(folder, "model"))

    treatment = full.study.arms.labels[1]
    before, after = (
        each.predict(frame[is_new]).iate(treatment=treatment) for each in (full, pooled)
    )
    moved = (after.estimate - before.estimate).abs() / before.se
    return {
        "rows": np.count_nonzero(~is_new),
        "median move": moved.median(),
        "99th percentile": moved.quantile(0.99),
        "correlation": before.estimate.corr(after.estimate),
        "ratio of errors": (after.se / before.se).median(),
        "same support": (after.on_support == before.on_support).mean(),
    }


def main() -> None:
    warnings.simplefilter("ignore", McfWarning)
    rows = [{"study": name, **movement(frame, keywords)} for name, frame, keywords in studies()]
    print(pd.DataFrame(rows).round(4).to_string(index=False))


if __name__ == "__main__":
    main()
