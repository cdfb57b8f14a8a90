"""The keywords, validated and frozen."""

import difflib
import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args

import numpy as np

from mcf.glossary import read_labels
from mcf.pointers import pointer
from mcf.problems import check_amount, check_choice, check_count, check_share

SplitRule = Literal["mse", "mse_mce", "effect_variance", "switching"]
SupportRule = Literal["off", "min_max", "floor"]
Comparison = Literal["not_yet", "never"]
TreatmentType = Literal["discrete", "continuous", "nested", "crossed"]
TimeScale = Literal["restricted_mean", "survival"]
MissingOutcome = Literal["error", "at_random"]
Backend = Literal["auto", "threads", "ray"]
Names = tuple[Hashable, ...]

PLAIN_METHOD = "random_forest"  # As lc_estimator, it centres by a random forest alone.
SINGLE_COLUMNS = (
    "var_iv_name",
    "var_event_name",
    "var_w_name",
    "var_cluster_name",
    "var_unit_name",
    "var_time_name",
)
TYPO_LIKENESS = 0.8  # by difflib's measure, between a mistyped keyword and the right one
FEWEST_FOLDS = 2  # One to fit on, and one to predict.
FEWEST_TREES = 4  # Each half of the sample grows a tree with the guide and one without.
FEWEST_UNITS_ASIDE = 3  # Rows, or clusters, of each arm in a share that is set aside.


@dataclass(frozen=True, kw_only=True)
class Keywords:
    """Settings that every procedure shares, and the checks that its subclasses use."""

    gen_backend: Backend = "auto"
    gen_mp_parallel: int | None = None
    gen_progress: bool = True
    gen_seed: int = 0

    @classmethod
    def parse(cls, keywords: dict[str, Any]) -> Self:
        """Build the settings from a caller's keywords. An unknown one is refused with a hint."""
        known = [field.name for field in fields(cls)]
        for name in keywords:
            if name not in known:
                raise ValueError(f"{name!r} is not a keyword. {_hint(name, known)}")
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

    def all_keywords(self) -> dict[str, Any]:
        """Return every setting by its keyword."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def changed(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults, with names as lists."""
        changed = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if value != field.default:
                changed[field.name] = list(value) if field.type == Names else value
        return changed

    def _set(self, name: str, value: object) -> None:
        """Put a setting into its standard form, although the record is frozen."""
        object.__setattr__(self, name, value)


@dataclass(frozen=True, kw_only=True)
class Config(Keywords):
    """The keywords of `ModifiedCausalForest`, which docs/keywords.md explains."""

    # The columns and their roles
    var_y_name: Names = ()
    var_d_name: Hashable = None
    var_x_name_ord: Names = ()
    var_x_name_unord: Names = ()
    var_x_name_adjust: Names = ()
    var_w_name: Hashable = None
    var_cluster_name: Hashable = None
    var_propensity_name: Names = ()
    var_iv_name: Hashable = None
    var_event_name: Hashable = None
    var_unit_name: Hashable = None
    var_time_name: Hashable = None

    # Local centering
    lc_yes: bool = True
    lc_cs_cv: bool = True
    lc_cs_cv_k: int = 5
    lc_cs_share: float = 0.25
    lc_estimator: Any = None
    lc_propensity_estimator: Any = None

    # Common support
    cs_type: SupportRule = "floor"
    cs_min_p: float | None = None

    # Feature selection
    fs_yes: bool = False
    fs_share: float = 0.25

    # The causal forest
    cf_boot: int = 1000
    cf_mce_vart: SplitRule = "mse_mce"
    cf_p_diff_penalty: float = 1.0
    cf_guide: bool = True

    # General
    gen_d_type: TreatmentType = "discrete"
    gen_y_type: TimeScale = "restricted_mean"
    gen_horizon: float | None = None
    gen_missing_outcome: MissingOutcome = "error"
    gen_control: Hashable = None
    gen_comparison: Comparison = "not_yet"
    gen_keep_outliers: bool = False
    gen_share_outcomes: bool = True

    # Presenting
    gen_labels: Any = None
    gen_outcome_path: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in SINGLE_COLUMNS:
            self._read_single_column(name)
        self._read_treatment()
        self._read_rule("cf_mce_vart", get_args(SplitRule))
        self._read_rule("cs_type", get_args(SupportRule))
        if self.gen_labels is not None:
            self._set("gen_labels", read_labels(self.gen_labels))
        self._check_numbers()
        self._check_learners()
        self._check_roles()
        self._check_recording()
        self._check_panel()

    def _read_single_column(self, name: str) -> None:
        """Accept one column's name, also as a list of one."""
        columns = as_names(getattr(self, name))
        if len(columns) > 1:
            raise ValueError(f"{name} takes one column, not {len(columns)}.")
        self._set(name, columns[0] if columns else None)

    def _read_treatment(self) -> None:
        """One column; or two, if `gen_d_type` says how they go together."""
        check_choice("gen_d_type", self.gen_d_type, get_args(TreatmentType))
        columns = as_names(self.var_d_name)
        if self.gen_d_type not in ("nested", "crossed"):
            if len(columns) == 2:
                raise ValueError(
                    "var_d_name takes one column, not 2. For two, pass gen_d_type='nested' if the "
                    "second holds versions of the first, or else 'crossed'."
                )
            self._read_single_column("var_d_name")
            return
        if len(columns) != 2:
            raise ValueError(f"gen_d_type={self.gen_d_type!r} needs two columns in var_d_name.")
        if self.var_iv_name is not None:
            raise ValueError("An instrument is not built for a treatment in two columns.")
        self._set("var_d_name", columns)
        if isinstance(self.gen_control, list):
            self._set("gen_control", tuple(self.gen_control))

    def _read_rule(self, name: str, rules: tuple[str, ...]) -> None:
        """Accept a rule by its name, or by its position among `rules`."""
        rule = getattr(self, name)
        if isinstance(rule, Integral) and 0 <= int(rule) < len(rules):
            rule = rules[int(rule)]
        check_choice(name, rule, rules)
        self._set(name, rule)

    def _check_numbers(self) -> None:
        check_count("lc_cs_cv_k", self.lc_cs_cv_k, FEWEST_FOLDS)
        check_count("cf_boot", self.cf_boot, FEWEST_TREES)
        check_share("lc_cs_share", self.lc_cs_share)
        check_share("fs_share", self.fs_share)
        check_amount("cf_p_diff_penalty", self.cf_p_diff_penalty)
        if self.cs_min_p is not None:
            check_share("cs_min_p", self.cs_min_p)
            if self.cs_type != "floor":
                raise ValueError("cs_min_p is the floor of cs_type='floor'; drop one of the two.")

    def _check_learners(self) -> None:
        """A caller's learner must be an instance, with the method that we will call."""
        needs = {"lc_estimator": "predict", "lc_propensity_estimator": "predict_proba"}
        for name, method in needs.items():
            learner = getattr(self, name)
            if learner is None:
                continue
            if name == "lc_estimator" and isinstance(learner, str):
                check_choice(name, learner, [PLAIN_METHOD])
                continue
            if isinstance(learner, type) or not hasattr(learner, method):
                wanted = f"an instance of a scikit-learn estimator with a {method} method"
                raise ValueError(f"{name} must be {wanted}, not {learner!r}.")
        if self.var_propensity_name and self.lc_propensity_estimator is not None:
            raise ValueError("Pass var_propensity_name or lc_propensity_estimator, not both.")

    def _check_roles(self) -> None:
        """Each required role needs a column, and no column may have two roles that conflict."""
        if not self.var_y_name or self.var_d_name is None:
            raise ValueError("Name the outcome in var_y_name and the treatment in var_d_name.")
        panel = self.var_unit_name, self.var_time_name
        observed = (*self.var_y_name, *self.treatment_columns)
        roles = (*observed, self.var_event_name, self.var_iv_name, *panel, *self.confounders)
        for column, count in Counter(roles).items():
            if column is not None and count > 1:
                raise ValueError(
                    f"Column {column!r} is named {count} times. It can be an outcome, the "
                    "treatment, the event, the instrument, the unit, the time or one kind of "
                    "feature: keep one."
                )
        if self.var_cluster_name in (*self.var_y_name, self.treatment_columns[0]):
            raise ValueError("var_cluster_name cannot be the outcome or the treatment.")

    def _check_recording(self) -> None:
        check_choice("gen_y_type", self.gen_y_type, get_args(TimeScale))
        check_choice("gen_missing_outcome", self.gen_missing_outcome, get_args(MissingOutcome))
        if self.var_event_name is None:
            if self.gen_horizon is not None or self.gen_y_type != Config.gen_y_type:
                raise ValueError("gen_horizon and gen_y_type need the event in var_event_name.")
            return
        if not isinstance(self.gen_horizon, Real) or not 0 < float(self.gen_horizon) < math.inf:
            raise ValueError(
                "A censored outcome needs gen_horizon, the positive time up to which it counts, "
                f"not {self.gen_horizon!r}."
            )
        if len(self.var_y_name) > 1:
            raise ValueError("var_event_name goes with one outcome, which is the time.")
        if self.gen_missing_outcome != "error":
            raise ValueError(
                "gen_missing_outcome has no meaning for a censored outcome. A row that was never "
                "followed is censored at time 0."
            )

    def _check_panel(self) -> None:
        check_choice("gen_comparison", self.gen_comparison, get_args(Comparison))
        if (self.var_unit_name is None) != (self.var_time_name is None):
            raise ValueError("A panel needs both var_unit_name and var_time_name.")
        if not self.is_panel:
            if self.gen_comparison != Config.gen_comparison:
                raise ValueError(
                    "gen_comparison is for a panel: name var_unit_name and var_time_name."
                )
            return
        unsupported = {
            f"gen_d_type={self.gen_d_type!r}": self.gen_d_type != "discrete",
            "var_event_name": self.var_event_name is not None,
            "gen_missing_outcome": self.gen_missing_outcome != "error",
            "var_iv_name": self.var_iv_name is not None,
            "var_propensity_name": bool(self.var_propensity_name),
            "cs_type='min_max'": self.cs_type == "min_max",
        }
        for keyword, is_given in unsupported.items():
            if is_given:
                raise ValueError(f"{keyword} is not built for a panel. Leave it out.")

    @property
    def treatment_columns(self) -> Names:
        return as_names(self.var_d_name)

    @property
    def is_panel(self) -> bool:
        return self.var_time_name is not None

    @property
    def least_units(self) -> int:
        """The rows, or clusters, that each arm needs for every fold and share to get one."""
        shares_aside = []
        if self.fs_yes:
            shares_aside.append(self.fs_share)
        if not self.lc_cs_cv:
            shares_aside.append(self.lc_cs_share)
        share_left = math.prod(1 - share for share in shares_aside)
        for_folds = self.lc_cs_cv_k / share_left
        for_shares = max((FEWEST_UNITS_ASIDE / share for share in shares_aside), default=0)
        return math.ceil(max(for_folds, for_shares))

    @property
    def features(self) -> Names:
        """The columns that effects may vary with."""
        return self.var_x_name_ord + self.var_x_name_unord

    @property
    def has_learners(self) -> bool:
        """Whether the caller brought a learner for the outcome or the propensities."""
        return bool(self.estimators)

    @property
    def has_default_centering(self) -> bool:
        return self.lc_estimator is None and self.lc_propensity_estimator is None

    @property
    def estimators(self) -> dict[str, Any]:
        """The caller's own learners, by keyword."""
        given = {name: getattr(self, name) for name in ("lc_estimator", "lc_propensity_estimator")}
        return {name: each for name, each in given.items() if not isinstance(each, str | None)}

    @property
    def confounders(self) -> Names:
        """The columns that the centering adjusts for."""
        return self.features + self.var_x_name_adjust

    @property
    def columns(self) -> Names:
        """Every column with a role."""
        single = (getattr(self, name) for name in SINGLE_COLUMNS)
        observed = (*self.var_y_name, *self.treatment_columns)
        named = (*observed, *single, *self.confounders, *self.var_propensity_name)
        return tuple(column for column in dict.fromkeys(named) if column is not None)


def _hint(name: str, known: list[str]) -> str:
    """Say what to use in the place of an unknown keyword."""
    if instead := pointer(name):
        return f"It is one of the PyPI package mcf. {instead}"
    # Keywords share their prefixes, so a name that is merely similar means something else.
    for nearest in difflib.get_close_matches(name.casefold(), known, n=1, cutoff=TYPO_LIKENESS):
        return f"Did you mean {nearest!r}?"
    return 'The manual\'s page "Keywords" lists them all.'


def as_names(value: Any) -> Names:
    """Return one name or many as a tuple. A set is sorted, as its order differs between runs."""
    if value is None:
        return ()
    if isinstance(value, set | frozenset):
        return tuple(sorted(value, key=str))
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (value,)
    return tuple(value)
