"""Designs: what identifies the effects. No other folder knows which design a study has."""

import pandas as pd

from mcf.config import Config
from mcf.data.columns import as_labels
from mcf.designs.arms import ArmsDesign
from mcf.designs.crossed import CrossedDesign
from mcf.designs.design import Design, Equation, Equations, Question, RowEffects, Stage, mixed
from mcf.designs.dose import DoseDesign
from mcf.designs.instrument import InstrumentDesign, RichInstrumentDesign
from mcf.designs.nested import NestedDesign
from mcf.designs.scores import RowScores, Scores, Target, potential_outcomes

BY_TYPE: dict[str, type[Design]] = {
    "discrete": ArmsDesign,
    "continuous": DoseDesign,
    "nested": NestedDesign,
    "crossed": CrossedDesign,
}


def design_for(config: Config, frame: pd.DataFrame) -> type[Design]:
    """The design that the keywords ask for."""
    if config.var_iv_name is None:
        return BY_TYPE[config.gen_d_type]
    _, values = as_labels(frame[config.var_iv_name])
    return RichInstrumentDesign if len(values) > 2 else InstrumentDesign
