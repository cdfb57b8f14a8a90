"""Two treatments that are crossed. Each pair that occurs is an arm."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from mcf.config import Config
from mcf.data.columns import complete_labels
from mcf.data.pairs import learn_pairs, pair_column, plain_control
from mcf.designs.arms import ArmsDesign
from mcf.designs.design import Assignment, Question

MOST_PAIRS = 64  # Time and memory grow with their square.


@dataclass(frozen=True, kw_only=True)
class CrossedDesign(ArmsDesign, kind="crossed_design"):
    """Main effects and interactions are then sums of the arms' effects."""

    @classmethod
    def assignment_in(cls, frame: pd.DataFrame, config: Config) -> dict[str, Any]:
        names = config.treatment_columns
        for name in names:
            if len(complete_labels(frame[name], "treatment")[1]) < 2:
                raise ValueError(f"The treatment {name!r} is constant, so nothing is crossed.")
        control = config.gen_control or tuple(plain_control(frame[name]) for name in names)
        if not isinstance(control, tuple):
            raise ValueError(f"gen_control is a pair here, with a label of each of {list(names)}.")
        return {"arms": learn_pairs(frame, names, control, MOST_PAIRS)}

    def read_assignment(self, frame: pd.DataFrame) -> Assignment:
        return Assignment(arm=self.arms.read(pair_column(frame, self.arms.name)), columns={})

    @property
    def treatment_columns(self) -> tuple:
        assert isinstance(self.arms.name, tuple)
        return self.arms.name

    def refusal(self, question: Question) -> str:
        if question is Question.SIMULATED_ARMS:
            return "without a column is not built for two treatments."
        return super().refusal(question)
