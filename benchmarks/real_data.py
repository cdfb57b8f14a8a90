"""Estimates on public data beside published figures: python -m benchmarks.real_data FOLDER

The data sets belong to their authors; docs/benchmarks.md says where each comes from.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mcf import ModifiedCausalForest


def pension(folder: Path, **keywords: Any) -> ModifiedCausalForest:
    """Train on 401(k) eligibility and net financial assets. The `keywords` override the roles."""
    frame = pd.read_csv(folder / "sipp1991_401k.csv")
    roles = {
        "var_y_name": "net_tfa",
        "var_d_name": "e401",
        "var_x_name_ord": ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"],
    }
    return ModifiedCausalForest(**(roles | keywords)).train(frame)


def bonus(folder: Path, arms: Sequence[int] = range(7)) -> ModifiedCausalForest:
    """Train on the Pennsylvania re-employment bonus and the log duration of unemployment."""
    frame = pd.read_csv(folder / "penn_bonus.csv")
    frame["log_weeks"] = np.log(frame.inuidur1)
    features = list(frame.loc[:, "female":"muld"])
    model = ModifiedCausalForest(var_y_name="log_weeks", var_d_name="tg", var_x_name_ord=features)
    return model.train(frame[frame.tg.isin(arms)])


def emails(folder: Path) -> ModifiedCausalForest:
    """Train on Hillstrom's e-mail experiment and visits to the shop."""
    frame = pd.read_csv(folder / "hillstrom.csv.gz")
    model = ModifiedCausalForest(
        var_y_name="visit",
        var_d_name="segment",
        var_x_name_ord=["recency", "history", "mens", "womens", "newbie"],
        var_x_name_unord=["history_segment", "zip_code", "channel"],
        gen_control="No E-Mail",
    )
    return model.train(frame)


def schools(folder: Path) -> ModifiedCausalForest:
    """Train on financial education, assigned by school, and test scores."""
    frame = pd.read_csv(folder / "schoolrct.csv")
    roles = {
        "var_y_name": "outcome.test.score",
        "var_d_name": "treatment",
        "var_cluster_name": "school",
    }
    features = [name for name in frame if name not in roles.values()]
    return ModifiedCausalForest(**roles, var_x_name_ord=features).train(frame)


def show(heading: str, result: object) -> None:
    print(f"== {heading}\n{result}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder

    show("401(k): published 8,133 (1,483)", pension(folder).predict().ate())
    participation = pension(folder, var_d_name="p401", var_iv_name="e401")
    show("401(k) LATE: published 11,764 (1,788)", participation.predict().ate())

    show("Bonus, arm 4: published -0.074 (0.036)", bonus(folder, arms=[0, 4]).predict().ate())
    show("Bonus, all arms", bonus(folder).predict())

    mailing = emails(folder)
    show("E-mails: differences in means 0.0766 (0.0034), 0.0452 (0.0032)", mailing.predict().ate())
    show("E-mails, heterogeneity", mailing.validator.sequential().to_frame())

    show("Schools: grf's guide has 4.35 (0.52)", schools(folder).predict().ate())


if __name__ == "__main__":
    main()
