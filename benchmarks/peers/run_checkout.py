"""Usage: PYTHONPATH=CHECKOUT python run_checkout.py CHECKOUT JOBS.pickle

Runs one checkout of this library for benchmarks/against_release.py. It uses only names that every
release has. A job is a dict of the frames `train` and `test`, the model's `keywords`, and the
`out_file` that gets the results as JSON.
"""

import json
import pickle
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

import mcf

GROUPS = 3
WARM_UP_ROWS = 500
WARM_UP_TREES = 40


def estimate(train: pd.DataFrame, test: pd.DataFrame, keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the estimates and standard errors of each quantity, in SDs of their outcome."""
    model = mcf.ModifiedCausalForest(**keywords).train(train)
    training_results = model.predict()
    new_results = model.predict(test)
    # The groups are formed here, so that they do not depend on how a release cuts a feature.
    group = pd.qcut(train.x0.rank(method="first"), GROUPS, labels=False).rename("third")
    # A single contrast goes unnamed, as an instrument requires.
    arms = train.d.nunique()
    treatments = [None] if arms == 2 else range(1, arms)

    tables: dict[str, list[pd.DataFrame]] = {}
    for outcome in keywords["var_y_name"]:
        for treatment in treatments:
            contrast = {"treatment": treatment, "outcome": outcome}
            quantities = {
                "ATE": training_results.ate(**contrast).to_frame(),
                "GATE": training_results.gate(group, **contrast).to_frame(),
                "IATE": training_results.iate(**contrast),
                "new IATE": new_results.iate(**contrast),
            }
            for quantity, table in quantities.items():
                scaled = table[["estimate", "se"]] / train[outcome].std()
                tables.setdefault(quantity, []).append(scaled)
    return {quantity: pd.concat(parts).to_dict("list") for quantity, parts in tables.items()}


def run(train: pd.DataFrame, test: pd.DataFrame, keywords: dict[str, Any]) -> dict[str, Any]:
    """Return a job's quantities and times. A small run first loads the compiled code it needs."""
    estimate(train[:WARM_UP_ROWS], test, keywords | {"cf_boot": WARM_UP_TREES})

    start = time.perf_counter()
    cpu_start = time.process_time()
    quantities = estimate(train, test, keywords)
    return {
        "quantities": quantities,
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu_start,
    }


def main() -> None:
    checkout, jobs_file = sys.argv[1:]
    if not Path(mcf.__file__).parent.samefile(Path(checkout, "mcf")):
        raise RuntimeError(f"Python imported {mcf.__file__}, not the package in {checkout}.")

    warnings.simplefilter("ignore", mcf.McfWarning)
    for job in pickle.loads(Path(jobs_file).read_bytes()):
        results = run(job["train"], job["test"], job["keywords"])
        job["out_file"].write_text(json.dumps(results))


if __name__ == "__main__":
    main()
