"""Refuses to deduct costs that cannot be in the outcome's units.

Deducting 800 dollars from a probability of employment would make "treat nobody" look optimal. The
numbers do not carry their units, but such costs are far beyond anything that an arm could gain.
"""

import numpy as np

from mcf.data import Array
from mcf.policy.predictions import own_effects
from mcf.policy.problem import AllocationProblem
from mcf.tables import number

# These are conventions. Costs dwarf the effects if they are so many times the largest effect.
DWARFING_FACTOR = 5
LARGE_EFFECT_QUANTILE = 0.99  # of the rows' absolute effects
STANDARD_ERRORS = 2  # by which the data leave room for a larger effect than they show


def refuse_costs_in_other_units(problem: AllocationProblem) -> None:
    """Raise an error if the costs dwarf the arms' effects.

    An arm that merely does not pay is no mistake. So where the outcome is known, one arm's cost
    must span its whole range, or else all costs must exceed its standard deviation too.
    """
    costs = _typical_extra_costs(problem.costs)
    if len(costs) == 0:
        return
    rows = problem.has_evidence
    gains = problem.scores[rows] - problem.scores[rows, :1]

    if problem.population is None or problem.observed_outcome is None:
        largest_effect = _largest(gains)
        dwarfs = costs.min() > DWARFING_FACTOR * largest_effect
    else:
        outcome = problem.observed_outcome[rows]
        predicted = own_effects(
            problem.population, problem.offer.arms.labels, problem.outcome_name, with_se=False
        )
        largest_effect = _largest(predicted.estimate[problem.position[rows]])
        standard_error = gains.std(axis=0).max() / np.sqrt(len(gains))
        possible_effect = largest_effect + STANDARD_ERRORS * standard_error
        bar = max(DWARFING_FACTOR * possible_effect, outcome.std())
        dwarfs = costs.min() > bar or costs.max() >= np.ptp(outcome)

    if dwarfs:
        raise ValueError(
            f"A cost of {costs.max():,g} would be deducted from {problem.outcome_name!r}, on which "
            f"the arms have effects of up to about {number(largest_effect)}. If costs are in other "
            "units, such as money against a probability, pass other_deduct_costs=False: they then "
            "count only against other_budget. If the units do agree, pass other_deduct_costs=True."
        )


def _largest(effects: Array) -> float:
    return float(np.quantile(np.abs(effects), LARGE_EFFECT_QUANTILE, axis=0).max())


def _typical_extra_costs(costs: Array) -> Array:
    """Return the median difference from the control's cost, for each arm that has any."""
    differences = np.abs(costs - costs[:, :1])
    return np.array([np.median(extra[extra > 0]) for extra in differences.T if extra.any()])
