"""The Modified Causal Forest: what a programme did, for whom, and who should get it."""

from mcf.data.example import example_data, example_panel
from mcf.effects import Estimates
from mcf.model import ModifiedCausalForest
from mcf.policy import OptimalPolicy, Rule
from mcf.problems import (
    McfWarning,
    NotApplicable,
    SearchWarning,
    SupportWarning,
    UnseenLevelWarning,
)
from mcf.results import Results
from mcf.validation import HeterogeneityValidator, Rate, rate
from mcf.version import __version__

__all__ = [
    "Estimates",
    "HeterogeneityValidator",
    "McfWarning",
    "ModifiedCausalForest",
    "NotApplicable",
    "OptimalPolicy",
    "Rate",
    "Results",
    "Rule",
    "SearchWarning",
    "SupportWarning",
    "UnseenLevelWarning",
    "__version__",
    "example_data",
    "example_panel",
    "rate",
]
