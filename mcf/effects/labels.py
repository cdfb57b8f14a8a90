"""What targets are called, in the caller's terms."""

from typing import Any

import pandas as pd

from mcf.designs import Design, Target


def target_labels(design: Design, targets: list[Target], rows: Any = None) -> pd.DataFrame:
    """A row for each target, or for each target and each of `rows`: a frame, or its columns."""
    arms = design.treatment.labels
    labels = pd.DataFrame({"outcome": [design.responses[target.outcome] for target in targets]})
    if targets[0].control is None:
        labels["arm"] = [arms[target.arm] for target in targets]
    else:
        labels["treatment"] = [arms[target.arm] for target in targets]
        labels["control"] = [arms[target.control or 0] for target in targets]
    rows = pd.DataFrame(rows)
    return labels.merge(rows, how="cross") if len(rows.columns) else labels


def as_assigned(design: Design, labels: pd.DataFrame) -> pd.DataFrame:
    """Labels of the treatments, renamed to what was assigned, as the design's stages need them."""
    renamed = dict(zip(design.treatment.labels, design.assigned_labels, strict=True))
    return labels.assign(
        treatment=[renamed[label] for label in labels.treatment],
        control=[renamed[label] for label in labels.control],
    )
