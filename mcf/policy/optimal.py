"""The policy learner that users hold."""

import pandas as pd

from mcf.effects import Estimates
from mcf.keywords import Configurable
from mcf.parallel import open_pool
from mcf.policy.evaluation import AnyRule, value_of_learning, value_of_rule
from mcf.policy.qini import qini_curve
from mcf.policy.reading import HasPopulation, read_problem
from mcf.policy.rules import Rule
from mcf.policy.settings import PolicySettings
from mcf.policy.solving import solve


class OptimalPolicy(Configurable):
    """Learns who should get which arm, within costs and limits, and says what that is worth.

    All arguments are keywords; the manual's page "Keywords" explains each. Every method takes
    either the results of a model's training rows, or a frame with a score for each arm.
    """

    _settings_class = PolicySettings

    def solve(self, data: HasPopulation | pd.DataFrame) -> Rule:
        """The best rule on these rows. For its value use `evaluate`: here it looks too good.

        Args:
            data: The results of `model.predict()`, or a frame with a score for each arm.
        """
        problem = read_problem(data, self._settings)
        with open_pool(self._settings) as pool:
            return solve(problem, self._settings, pool)

    def evaluate(
        self, data: HasPopulation | pd.DataFrame, rule: AnyRule | None = None, folds: int = 5
    ) -> Estimates:
        """The change in mean outcome against other allocations, with paired standard errors.

        Args:
            data: As for `solve`.
            rule: Leave it out for the value of learning such a rule, on sequential folds. Or give
                one that these rows' outcomes did not shape: a `Rule`, a Series of arm labels, or
                a function from the frame to one.
            folds: The number of sequential folds.
        """
        problem = read_problem(data, self._settings)
        if rule is not None:
            return value_of_rule(problem, rule)
        with open_pool(self._settings) as pool:
            return value_of_learning(problem, self._settings, folds, pool)

    def qini(self, data: HasPopulation, folds: int = 5) -> Estimates:
        """The gain at each budget per row, spent by predicted effect per unit of cost.

        Costs are not deducted. Without costs, every arm but the control costs 1.

        Args:
            data: The results of `model.predict()`.
            folds: The number of sequential folds.
        """
        return qini_curve(read_problem(data, self._settings), folds)
