"""What targets are called, in the caller's terms."""

from typing import Any

import pandas as pd

from mcf.estimator import Study, Target


def target_labels(study: Study, targets: list[Target], rows: Any = None) -> pd.DataFrame:
    """A row for each target, or for each target and each of `rows`: a frame, or its columns."""
    arms, outcomes = study.schema.arms.labels, [*study.config.var_y_name, study.config.var_d_name]
    labels = pd.DataFrame({"outcome": [outcomes[target.outcome] for target in targets]})
    if targets[0].control is None:
        labels["arm"] = [arms[target.arm] for target in targets]
    else:
        labels["treatment"] = [arms[target.arm] for target in targets]
        labels["control"] = [arms[target.control or 0] for target in targets]
    rows = pd.DataFrame(rows)
    return labels.merge(rows, how="cross") if len(rows.columns) else labels


def as_taken(study: Study, labels: pd.DataFrame) -> pd.DataFrame:
    """With an instrument, the labels in terms of the treatment that it moves."""
    if study.schema.treatment is None:
        return labels
    untreated, treated = study.schema.treatment.labels
    return labels.assign(treatment=treated, control=untreated)
