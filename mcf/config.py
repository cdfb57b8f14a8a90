"""The keywords, validated and frozen."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, Literal, Self, get_args

import numpy as np

from mcf.problems import check_amount, check_choice, check_count, check_share, require_among

SplitRule = Literal["mse", "mse_mce", "effect_variance", "switching"]
SupportRule = Literal["off", "min_max", "floor"]
Backend = Literal["auto", "threads", "ray"]
Names = tuple[Hashable, ...]


@dataclass(frozen=True, kw_only=True)
class Keywords:
    """Settings that every procedure shares, and the checks that its subclasses use."""

    gen_backend: Backend = "auto"
    gen_mp_parallel: int | None = None
    gen_progress: bool = True
    gen_seed: int = 0

    @classmethod
    def parse(cls, keywords: dict[str, Any]) -> Self:
        for name in keywords:
            require_among(name, [field.name for field in fields(cls)], "a keyword")
        return cls(**keywords)

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type == Names:
                self._set(field.name, as_names(value))
            elif field.type is bool and not isinstance(value, bool | np.bool_):
                raise ValueError(f"{field.name} must be True or False, not {value!r}.")
        check_choice("gen_backend", self.gen_backend, get_args(Backend))
        check_count("gen_seed", self.gen_seed, 0)
        if self.gen_mp_parallel is not None:
            check_count("gen_mp_parallel", self.gen_mp_parallel, 1)

    def changed(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        values = {f: vars(self)[f.name] for f in fields(self) if vars(self)[f.name] != f.default}
        return {f.name: list(value) if f.type == Names else value for f, value in values.items()}

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


@dataclass(frozen=True, kw_only=True)
class Config(Keywords):
    """The keywords of `ModifiedCausalForest`, which docs/keywords.md explains."""

    var_y_name: Names = ()
    var_d_name: Hashable = None
    var_x_name_ord: Names = ()
    var_x_name_unord: Names = ()
    var_x_name_adjust: Names = ()
    var_w_name: Hashable = None
    var_cluster_name: Hashable = None
    var_propensity_name: Names = ()
    var_iv_name: Hashable = None

    lc_yes: bool = True
    lc_cs_cv: bool = True
    lc_cs_cv_k: int = 5
    lc_cs_share: float = 0.25
    lc_estimator: Any = None
    lc_propensity_estimator: Any = None

    cs_type: SupportRule = "floor"
    cs_min_p: float | None = None

    fs_yes: bool = False
    fs_share: float = 0.25

    cf_boot: int = 1000
    cf_mce_vart: SplitRule = "mse_mce"
    cf_p_diff_penalty: float = 1.0
    cf_guide: bool = True

    gen_control: Hashable = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("var_d_name", "var_w_name", "var_cluster_name", "var_iv_name"):
            columns = as_names(getattr(self, name))
            if len(columns) > 1:
                raise ValueError(f"{name} takes one column, not {len(columns)}.")
            self._set(name, columns[0] if columns else None)
        for name, rules in (("cf_mce_vart", SplitRule), ("cs_type", SupportRule)):
            value, choices = getattr(self, name), get_args(rules)
            if isinstance(value, Integral) and 0 <= int(value) < len(choices):
                self._set(name, choices[int(value)])
            check_choice(name, getattr(self, name), choices)
        self._check_numbers()
        self._check_learners()
        self._check_roles()

    def _check_numbers(self) -> None:
        check_count("lc_cs_cv_k", self.lc_cs_cv_k, 2)
        check_count("cf_boot", self.cf_boot, 4)
        check_share("lc_cs_share", self.lc_cs_share)
        check_share("fs_share", self.fs_share)
        check_amount("cf_p_diff_penalty", self.cf_p_diff_penalty)
        if self.cs_min_p is not None:
            check_share("cs_min_p", self.cs_min_p)
            if self.cs_type != "floor":
                raise ValueError("cs_min_p is the floor of cs_type='floor'; drop one of the two.")

    def _check_learners(self) -> None:
        needs = {"lc_estimator": "predict", "lc_propensity_estimator": "predict_proba"}
        for name, method in needs.items():
            learner = getattr(self, name)
            if learner is not None and (isinstance(learner, type) or not hasattr(learner, method)):
                wanted = f"an instance of a scikit-learn estimator with a {method} method"
                raise ValueError(f"{name} must be {wanted}, not {learner!r}.")
        if self.var_propensity_name and self.lc_propensity_estimator is not None:
            raise ValueError("Pass var_propensity_name or lc_propensity_estimator, not both.")

    def _check_roles(self) -> None:
        if not self.var_y_name or self.var_d_name is None:
            raise ValueError("Name the outcome in var_y_name and the treatment in var_d_name.")
        if not self.features:
            raise ValueError(
                "Name at least one feature: numbers and dates in var_x_name_ord=[...], "
                "categories in var_x_name_unord=[...]."
            )
        roles = (*self.var_y_name, self.var_d_name, self.var_iv_name, *self.confounders)
        for column, count in Counter(roles).items():
            if column is not None and count > 1:
                raise ValueError(
                    f"Column {column!r} is named {count} times. It can be an outcome, the "
                    "treatment, the instrument or one kind of feature: keep one."
                )
        if self.var_cluster_name in (*self.var_y_name, self.var_d_name):
            raise ValueError("var_cluster_name cannot be the outcome or the treatment.")

    @property
    def least_units(self) -> int:
        """The rows, or clusters, that each arm needs for every fold and share to get one."""
        shares = [self.fs_share] * self.fs_yes + [self.lc_cs_share] * (not self.lc_cs_cv)
        left = math.prod(1 - share for share in shares)
        return math.ceil(max([self.lc_cs_cv_k / left, *(3 / share for share in shares)]))

    @property
    def features(self) -> Names:
        """The columns that effects may vary with."""
        return self.var_x_name_ord + self.var_x_name_unord

    @property
    def has_learners(self) -> bool:
        return self.lc_estimator is not None or self.lc_propensity_estimator is not None

    @property
    def confounders(self) -> Names:
        return self.features + self.var_x_name_adjust

    @property
    def columns(self) -> Names:
        """Every column with a role."""
        single = (self.var_d_name, self.var_iv_name, self.var_w_name, self.var_cluster_name)
        named = (*self.var_y_name, *single, *self.confounders, *self.var_propensity_name)
        return tuple(column for column in dict.fromkeys(named) if column is not None)


def as_names(value: Any) -> Names:
    """One name or many, as a tuple."""
    if value is None:
        return ()
    if isinstance(value, set | frozenset):
        return tuple(sorted(value, key=str))
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (value,)
    return tuple(value)
