"""Usage: python run_mcf_fair.py FOLDER

For each NAME.old.csv in the folder, learns the PyPI `mcf`'s fair tree of depth 2 from the scores
`none` and `course` and the features x0, x1 and so on, with `sex` protected. It writes the arms of
those rows and of the rows in NAME.new.csv to NAME.json. Run it with the peer's own interpreter.
"""

import json
import sys
from pathlib import Path

import pandas as pd


def allocations(old: pd.DataFrame, new: pd.DataFrame) -> dict[str, list[int]]:
    from mcf.optpolicy_main import OptimalPolicy

    policy = OptimalPolicy(
        gen_method="policy_tree",
        var_polscore_name=["none", "course"],
        var_x_name_ord=[name for name in old if name.startswith("x")],
        var_protected_name_unord=["sex"],
        pt_depth_tree_1=2,
        pt_depth_tree_2=0,
        gen_mp_parallel=1,
        _int_mp_backend="joblib",
        _int_with_output=False,
    )
    solved = {"old": policy.solvefair(old), "new": policy.allocate(new)}
    return {rows: each["allocation_df"].iloc[:, 0].tolist() for rows, each in solved.items()}


if __name__ == "__main__":
    for path in sorted(Path(sys.argv[1]).glob("*.old.csv")):
        name = path.name.removesuffix(".old.csv")
        arms = allocations(pd.read_csv(path), pd.read_csv(path.with_name(f"{name}.new.csv")))
        path.with_name(f"{name}.json").write_text(json.dumps(arms))
