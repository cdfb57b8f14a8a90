"""What drives the effects, and whether they can be trusted."""

from mcf.diagnostics.balanced import balanced_effects
from mcf.diagnostics.comparability import Balance, balance
from mcf.diagnostics.confounding import Sensitivity, Strength, sensitivity
from mcf.diagnostics.drivers import importance
from mcf.diagnostics.placebos import placebo
from mcf.diagnostics.profiles import Profile, profile

__all__ = [
    "Balance",
    "Profile",
    "Sensitivity",
    "Strength",
    "balance",
    "balanced_effects",
    "importance",
    "placebo",
    "profile",
    "sensitivity",
]
