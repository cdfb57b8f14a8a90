"""Estimates on public data beside published figures: python -m benchmarks.real_data FOLDER

The data sets belong to their authors; docs/benchmarks.md says where each comes from.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from mcf import ModifiedCausalForest

SAVERS = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]


def pension(folder, **keywords):
    """401(k) eligibility and net financial assets."""
    roles = {"var_y_name": "net_tfa", "var_d_name": "e401", "var_x_name_ord": SAVERS}
    return ModifiedCausalForest(**(roles | keywords)).train(
        pd.read_csv(folder / "sipp1991_401k.csv")
    )


def bonus(folder, arms=range(7)):
    """The Pennsylvania re-employment bonus and the log duration of unemployment."""
    frame = pd.read_csv(folder / "penn_bonus.csv").assign(log_weeks=lambda f: np.log(f.inuidur1))
    features = list(frame.loc[:, "female":"muld"])
    model = ModifiedCausalForest(var_y_name="log_weeks", var_d_name="tg", var_x_name_ord=features)
    return model.train(frame[frame.tg.isin(arms)])


def emails(folder):
    """Hillstrom's e-mail experiment and visits to the shop."""
    return ModifiedCausalForest(
        var_y_name="visit",
        var_d_name="segment",
        var_x_name_ord=["recency", "history", "mens", "womens", "newbie"],
        var_x_name_unord=["history_segment", "zip_code", "channel"],
        gen_control="No E-Mail",
    ).train(pd.read_csv(folder / "hillstrom.csv.gz"))


def schools(folder):
    """Financial education, assigned by school, and test scores."""
    frame = pd.read_csv(folder / "schoolrct.csv")
    return ModifiedCausalForest(
        var_y_name="outcome.test.score",
        var_d_name="treatment",
        var_cluster_name="school",
        var_x_name_ord=list(frame)[3:],
    ).train(frame)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    mail = emails(folder)
    for heading, result in {
        "401(k): published 8,133 (1,483)": pension(folder).predict().ate(),
        "401(k) LATE: published 11,764 (1,788)": pension(
            folder, var_d_name="p401", var_iv_name="e401"
        )
        .predict()
        .ate(),
        "Bonus, arm 4: published -0.074 (0.036)": bonus(folder, [0, 4]).predict().ate(),
        "Bonus, all arms": bonus(folder).predict(),
        "E-mails: differences in means 0.0766 (0.0034), 0.0452 (0.0032)": mail.predict().ate(),
        "E-mails, heterogeneity": mail.validator.sequential().to_frame(),
        "Schools: grf's guide has 4.35 (0.52)": schools(folder).predict().ate(),
    }.items():
        print(f"== {heading}\n{result}\n")
