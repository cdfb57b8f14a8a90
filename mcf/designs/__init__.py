"""Designs: what identifies the effects. No other folder knows which design a study has."""

from mcf.config import Config
from mcf.designs.arms import ArmsDesign
from mcf.designs.design import Design, Equation, Equations, Question, RowEffects, Stage, mixed
from mcf.designs.instrument import InstrumentDesign
from mcf.designs.scores import RowScores, Scores, Target, potential_outcomes


def design_for(config: Config) -> type[Design]:
    """The design that the keywords ask for."""
    return ArmsDesign if config.var_iv_name is None else InstrumentDesign
