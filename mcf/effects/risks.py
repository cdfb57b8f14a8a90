"""Outcomes that are events: ratios of risks and of odds, and counts of the events by arm."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy.special import logit

from mcf.data import Array
from mcf.designs import Question, Target
from mcf.effects.aggregates import means, warn_of_lost_rows
from mcf.effects.estimates import CANNOT, Estimates, JointTest, p_values, t_ratio
from mcf.effects.groups import Groups
from mcf.effects.labels import target_labels
from mcf.effects.population import Population
from mcf.plots.estimates import Layout
from mcf.problems import NotApplicable, check_choice

RatioKind = Literal["risk", "odds"]
COUNTED = ("events_treatment", "n_treatment", "events_control", "n_control")


@dataclass(frozen=True, repr=False, eq=False)
class LogRatios(Estimates):
    """Ratios whose intervals, tests and combinations are those of their logarithms.

    So `p_value` tests against 1, and `differences()` gives ratios of ratios.
    """

    @classmethod
    def from_logs(cls, logs: Estimates) -> LogRatios:
        ratio = np.exp(logs.estimate)
        slope = np.nan_to_num(ratio)
        covariance = logs.covariance * np.outer(slope, slope)
        return cls.of(replace(logs, estimate=ratio, covariance=covariance))

    @property
    def logs(self) -> Estimates:
        """The logarithms, with their standard errors."""
        slope = np.nan_to_num(1 / self.estimate)
        covariance = self.covariance * np.outer(slope, slope)
        return replace(Estimates.of(self), estimate=np.log(self.estimate), covariance=covariance)

    def combine(self, weights: Any, labels: pd.DataFrame | None = None) -> LogRatios:
        """Return products of the ratios, with the `weights` as powers."""
        return self.from_logs(self.logs.combine(weights, labels))

    def joint_test(self) -> JointTest:
        """Test that all ratios are 1."""
        return self.logs.joint_test()

    def _interval(self, critical: Array) -> tuple[Array, Array]:
        factor = np.exp(critical * self.logs.se)
        return self.estimate / factor, self.estimate * factor

    def _p_value(self) -> Array:
        return p_values(t_ratio(self.logs.estimate, self.logs.se), self.df)


def is_risk(population: Population, outcome: int) -> bool:
    study = population.study
    return study.design.recording.events(study.scores.sample, outcome) is not None


def risk_ratios(
    population: Population, groups: Groups, targets: list[Target], kind: RatioKind
) -> LogRatios:
    """Each arm's risk, or odds, over the control's, on the rows with support in both."""
    check_choice("kind", kind, get_args(RatioKind))
    design = population.study.design
    design.require(Question.LEVELS, "ratio")
    for target in (target for target in targets if not is_risk(population, target.outcome)):
        raise NotApplicable(
            f"ratio has no meaning for {design.outcomes[target.outcome]!r}, which is no event of 0 "
            "or 1. Name one in outcome=, or use lift(). A censored time needs "
            "gen_y_type='survival'."
        )
    sides = [
        Target(outcome=t.outcome, arm=t.arms[side], control=None, also_supported=tuple(t.arms))
        for side in (0, 1)
        for t in targets
    ]
    levels = means(population, groups, sides, f"{kind.capitalize()} ratios")
    warn_of_lost_rows(population, targets)

    counts = event_counts(population, groups, targets)
    risk = design.recording.risk(levels.estimate)
    is_possible = (risk > 0) & (risk < (np.inf if kind == "risk" else 1))
    if counts is not None:
        is_possible &= np.append(counts.events_treatment, counts.events_control) > 0
    risk = np.where(is_possible, risk, 0.5)
    slope = 1 / risk if kind == "risk" else 1 / (risk * (1 - risk))
    logs = replace(
        levels,
        estimate=np.where(is_possible, np.log(risk) if kind == "risk" else logit(risk), np.nan),
        covariance=levels.covariance * np.outer(slope, slope),
    )

    rows = len(levels) // 2
    labels = target_labels(design, targets, groups.labels)
    ratios = logs.combine(np.hstack([np.eye(rows), -np.eye(rows)]), labels)
    first, second = np.split(levels.note, 2)
    too_rare = np.where(np.isnan(ratios.estimate), f"{CANNOT}an arm has too few events", "")
    return LogRatios.from_logs(
        replace(
            ratios,
            title=design.recording.risk_title(levels.title),
            note=np.where(first != "", first, np.where(second != "", second, too_rare)),
            layout=Layout(groups.name, value=f"{kind.capitalize()} ratio", is_ratio=True),
            counts=counts,
        )
    )


def event_counts(
    population: Population, groups: Groups, targets: list[Target]
) -> pd.DataFrame | None:
    """For each target and group, the events and the rows in either arm; None if there are none.

    The rows are those on common support. An outcome that is no event has gaps.
    """
    study = population.study
    if not population.is_training or not study.design.answers(Question.LEVELS):
        return None
    scores = study.scores
    member = population.on_scores(groups.member, -1)
    blocks = []
    for target in targets:
        events = study.design.recording.events(scores.sample, target.outcome)
        block = np.full((len(COUNTED), len(groups)), np.nan)
        for side, arm in enumerate(target.arms if events is not None else []):
            assert events is not None
            rows = (member >= 0) & scores.supported(target) & (scores.sample.arm == arm)
            rows &= study.design.recording.counted(scores.sample, target.outcome)
            block[2 * side] = np.bincount(member[rows & events], minlength=len(groups))
            block[2 * side + 1] = np.bincount(member[rows], minlength=len(groups))
        blocks.append(block.T)
    counts = pd.DataFrame(np.vstack(blocks), columns=list(COUNTED))
    if counts.isna().all(axis=None):
        return None
    return counts if counts.isna().any(axis=None) else counts.astype(int)


def e_value(ratio: Array) -> Array:
    """How strongly, as a risk ratio with both treatment and outcome, a confounder would have to go
    to explain a risk ratio away (VanderWeele and Ding 2017)."""
    away = np.maximum(ratio, 1 / ratio)
    return away + np.sqrt(away * (away - 1))
