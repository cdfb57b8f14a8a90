"""The policy learner that users hold."""

from typing import Any

from mcf.effects import Estimates
from mcf.effects.groups import Columns
from mcf.keywords import Configurable
from mcf.parallel import open_pool
from mcf.policy.evaluation import value_of_learning, value_of_rule
from mcf.policy.frontier import Varied, frontier
from mcf.policy.honesty import AnyRule
from mcf.policy.problem import AllocationProblem
from mcf.policy.qini import qini_curve
from mcf.policy.reading import read_groups, read_problem
from mcf.policy.rules import Rule, TreeRule
from mcf.policy.settings import BY_ARM_KEYWORDS, PolicySettings
from mcf.policy.solving import solve
from mcf.policy.units import refuse_costs_in_other_units
from mcf.policy.values import Frontier, RuleValue

KEPT_TREES = 8  # a convention


class OptimalPolicy(Configurable):
    """Learns who should get which arm, within costs and limits, and says what that is worth.

    All arguments are keywords; the manual's page "Keywords" explains each. Every method takes the
    results of a model's training rows or of held-out rows, or a frame with a score for each arm.
    """

    _settings_class = PolicySettings
    # The last trees that it solved, so that `evaluate` knows a copy of their allocations.
    _solved: tuple[TreeRule, ...] = ()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return every keyword with its value; costs and shares as a plain dict or list."""
        by_arm = {keyword: getattr(self._settings, keyword) for keyword in BY_ARM_KEYWORDS}
        return super().get_params(deep) | by_arm

    def solve(self, data: Any) -> Rule:
        """The best rule on these rows. For its value use `evaluate`: here it looks too good.

        Args:
            data: The results of `model.predict()` or `model.evaluate(test)`; or a frame from
                pandas, polars or Arrow with a score for each arm.
        """
        problem = self._read(data)
        with open_pool(self._settings) as pool:
            rule = solve(problem, self._settings, pool)
        if isinstance(rule, TreeRule):
            self._solved = (*self._solved, rule)[-KEPT_TREES:]
        return rule

    def evaluate(
        self, data: Any, rule: AnyRule | None = None, folds: int = 5, by: Columns | None = None
    ) -> RuleValue:
        """The change in mean outcome against other allocations, with paired standard errors.

        Args:
            data: As for `solve`.
            rule: Leave it out for the value of learning such a rule, on sequential folds. Or give
                one that these rows' outcomes did not shape: a `Rule`, a Series of arm labels, or
                a function from the frame to one.
            folds: The number of sequential folds.
            by: One column or two, for the change and the arms' shares in each of their groups.
        """
        problem = self._read(data)
        groups = read_groups(by, problem)
        if rule is not None:
            return value_of_rule(problem, groups, rule, self._solved)
        with open_pool(self._settings) as pool:
            return value_of_learning(problem, groups, self._settings, folds, pool)

    def frontier(
        self, data: Any, over: Varied | None = None, at: Any = None, folds: int = 5
    ) -> Frontier:
        """The value of learning the rule as one limit varies, while the others stay as they are.

        Args:
            data: As for `solve`.
            over: "gap" varies `fair_max_gap`, and is the default if there are protected groups.
                "budget" varies `other_budget`; or, without costs, the share of rows treated.
            at: The limits to try. By default they run from a tight one to none.
            folds: The number of sequential folds.
        """
        problem = self._read(data)
        with open_pool(self._settings) as pool:
            return frontier(problem, self._settings, over, at, folds, pool)

    def qini(self, data: Any, folds: int = 5) -> Estimates:
        """The gain at each budget per row, spent by predicted effect per unit of cost.

        Costs are not deducted. Without costs, every arm but the control costs 1.

        Args:
            data: The results of `model.predict()`; or of `model.evaluate(test)`, whose rows the
                trained model ranks.
            folds: The number of sequential folds of training rows.
        """
        return qini_curve(read_problem(data, self._settings), folds)

    def _read(self, data: Any) -> AllocationProblem:
        """Read a problem in which costs may be deducted."""
        problem = read_problem(data, self._settings)
        if self._settings.other_deduct_costs is None:
            refuse_costs_in_other_units(problem)
        return problem
