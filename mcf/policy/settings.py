"""The keywords of `OptimalPolicy`, validated and frozen."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from mcf.config import Keywords, Names
from mcf.problems import check_amount, check_choice, check_count, check_share, listing

Method = Literal["policy_tree", "best_policy_score"]
FairType = Literal["blind", "by_group"]
MAX_DEPTH = 8  # a convention: such a tree has up to 256 leaves, and nobody reads more
BY_ARM_KEYWORDS = ("other_costs_of_treat", "other_max_shares")


@dataclass(frozen=True, kw_only=True)
class PolicySettings(Keywords):
    """The manual's page "Keywords" explains each field."""

    gen_method: Method = "policy_tree"
    maximize: bool = True

    var_x_name_ord: Names = ()
    var_x_name_unord: Names = ()
    var_y_name: Hashable = None
    var_polscore_name: Names = ()
    var_polscore_se_name: Names = ()
    var_d_name: Hashable = None
    var_w_name: Hashable = None
    var_cluster_name: Hashable = None
    var_protected_name: Names = ()
    var_material_name: Names = ()

    pt_depth: int | Literal["auto"] = 2
    pt_no_of_evalupoints: int | None = None
    pt_min_leaf_size: int | None = None
    pt_lottery: bool = False
    bps_alpha: float | None = None
    estrisk_value: float = 0

    fair_max_gap: float | None = None
    fair_type: FairType = "blind"

    other_doses: Any = None
    other_cost_per_dose: float | None = None
    other_costs_of_treat: Any = None
    other_deduct_costs: bool | None = None
    other_max_shares: Any = None
    other_budget: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for keyword in BY_ARM_KEYWORDS:
            self._set(keyword, _plain(keyword, getattr(self, keyword)))
        check_choice("gen_method", self.gen_method, get_args(Method))
        self._check_tree()
        self._check_scores()
        self._check_fairness()
        self._check_doses()
        self._check_budget()

    @property
    def is_ordered(self) -> dict[Hashable, bool]:
        """Whether each feature of a tree is ordered, by the feature's name."""
        names = self.var_x_name_ord + self.var_x_name_unord
        if self.fair_type == "by_group":
            names += self.var_protected_name
        return {name: name in self.var_x_name_ord for name in names}

    def _check_tree(self) -> None:
        if isinstance(self.pt_depth, str):
            check_choice("pt_depth", self.pt_depth, ["auto"])
        else:
            check_count("pt_depth", self.pt_depth, 0)
            if self.pt_depth > MAX_DEPTH:
                raise ValueError(f"pt_depth can be at most {MAX_DEPTH}, not {self.pt_depth}.")
        if self.pt_lottery and self.gen_method != "policy_tree":
            raise ValueError("pt_lottery applies to trees only. Best scores use up a limit anyway.")
        if self.pt_no_of_evalupoints is not None:
            check_count("pt_no_of_evalupoints", self.pt_no_of_evalupoints, 1)
        if self.pt_min_leaf_size is not None:
            check_count("pt_min_leaf_size", self.pt_min_leaf_size, 1)

        features = self.var_x_name_ord + self.var_x_name_unord
        if len(set(features)) < len(features):
            raise ValueError("A feature is named twice in var_x_name_ord and var_x_name_unord.")
        if self.gen_method == "policy_tree" and self.pt_depth != 0 and not features:
            raise ValueError("Name the rule's features in var_x_name_ord or var_x_name_unord.")

    def _check_scores(self) -> None:
        if self.bps_alpha is not None:
            check_share("bps_alpha", self.bps_alpha)
            if self.gen_method != "best_policy_score":
                raise ValueError("bps_alpha applies to gen_method='best_policy_score' only.")
        if len(self.var_polscore_name) == 1:
            raise ValueError("var_polscore_name needs a column for each arm, so at least two.")
        check_amount("estrisk_value", self.estrisk_value)
        if len(self.var_polscore_se_name) not in (0, len(self.var_polscore_name)):
            raise ValueError("var_polscore_se_name needs a column for each in var_polscore_name.")

    def _check_fairness(self) -> None:
        check_choice("fair_type", self.fair_type, get_args(FairType))
        if self.fair_max_gap is not None:
            check_amount("fair_max_gap", self.fair_max_gap)
            if self.fair_max_gap > 1:
                raise ValueError("fair_max_gap is a share, so 2 percentage points are 0.02.")
        is_asked = self.fair_max_gap is not None or self.fair_type == "by_group"
        if (is_asked or self.var_material_name) and not self.var_protected_name:
            raise ValueError("Name the groups to be treated alike in var_protected_name.")

        names = self.var_protected_name + self.var_material_name
        if len(set(names)) < len(names):
            raise ValueError("A column is named twice in var_protected_name and var_material_name.")
        read = [name for name in self.var_protected_name if name in self.is_ordered]
        if read and self.gen_method == "policy_tree" and self.fair_type == "blind":
            raise ValueError(
                f"A blind tree may not ask about {listing(read)}. Leave it out of the tree's "
                "features, or pass fair_type='by_group'."
            )

    def _check_doses(self) -> None:
        doses = _plain("other_doses", self.other_doses)
        if isinstance(doses, tuple | range):
            doses = list(doses)
        self._set("other_doses", doses)
        if doses is not None and not (
            isinstance(doses, list) and len(set(doses)) == len(doses) > 1
        ):
            raise ValueError(f"other_doses takes two or more different numbers, not {doses!r}.")
        if self.other_cost_per_dose is not None:
            check_amount("other_cost_per_dose", self.other_cost_per_dose)
            if doses is None or self.other_costs_of_treat is not None:
                raise ValueError("other_cost_per_dose needs other_doses, and no other costs.")

    @property
    def costs(self) -> Any:
        """What each arm costs, as the caller gave it or by its dose; None if nothing does."""
        if self.other_cost_per_dose is None:
            return self.other_costs_of_treat
        return [self.other_cost_per_dose * dose for dose in self.other_doses]

    def _check_budget(self) -> None:
        if not isinstance(self.other_deduct_costs, bool | np.bool_ | None):
            given = self.other_deduct_costs
            raise ValueError(f"other_deduct_costs must be True, False or None, not {given!r}.")
        if self.other_budget is not None:
            check_amount("other_budget", self.other_budget)
            if self.costs is None:
                raise ValueError("A budget needs the arms' costs in other_costs_of_treat.")


def _plain(keyword: str, by_arm: Any) -> Any:
    """Return values by arm as a dict or a list, which can be compared, printed and copied.

    What is plain already stays the same object, as scikit-learn's `clone` demands.
    """
    if isinstance(by_arm, pd.Series):
        if not by_arm.index.is_unique:
            raise ValueError(f"{keyword} names an arm twice. Give each arm one value.")
        return by_arm.to_dict()
    if isinstance(by_arm, Mapping):
        return by_arm if type(by_arm) is dict else dict(by_arm)
    if isinstance(by_arm, pd.DataFrame):
        raise ValueError(f"{keyword} takes a dict by arm, not a frame.")
    if hasattr(by_arm, "__array__"):
        return np.asarray(by_arm).tolist()
    return by_arm
