"""Each arm's chance of lasting beyond each time, had all rows been in that arm."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mcf.data import Array, Partition
from mcf.designs import Question, Scores, Target
from mcf.effects.estimates import Estimates
from mcf.effects.groups import Groups
from mcf.effects.inference import gather
from mcf.effects.means import score_means
from mcf.effects.population import Population
from mcf.estimator import Study
from mcf.learners import Context
from mcf.parallel import open_pool
from mcf.plots.estimates import Layout
from mcf.problems import NotApplicable
from mcf.recording.censored import TIME, Censored

TIMES = 20  # evenly spaced up to the horizon, unless the caller names them


@dataclass(frozen=True, repr=False, eq=False)
class SurvivalCurves(Estimates):
    """A curve for each arm, whose intervals stay between 0 and 1."""

    control: Any = None

    def differences(self, reference: Any = None, by: str | None = None) -> Estimates:
        """Return each arm's curve less the control's, or less that of the arm `reference`."""
        if by not in (None, "arm"):
            return super().differences(reference, by)
        differences = super().differences(self.control if reference is None else reference, "arm")
        layout = self.layout._replace(value="Difference in survival", zero=True)
        return replace(differences, layout=layout)

    def _interval(self, critical: Array) -> tuple[Array, Array]:
        lower, upper = super()._interval(critical)
        return lower.clip(0, 1), upper.clip(0, 1)


def survival_curves(population: Population, groups: Groups, times: Any) -> SurvivalCurves:
    """On the rows with support in every arm."""
    study = population.study
    recording = study.design.recording
    if not isinstance(recording, Censored):
        raise NotApplicable(
            "survival_curves has no meaning here: it needs var_event_name and gen_horizon."
        )
    if not study.design.answers(Question.LEVELS):
        raise NotApplicable("survival_curves is not built for a dose or an instrument.")
    population.require_training("survival_curves")
    times = _usual_times(study, recording) if times is None else np.atleast_1d(times).astype(float)
    if not ((times >= 0) & (times <= recording.horizon)).all():
        raise ValueError(f"Times must lie between 0 and gen_horizon={recording.horizon:g}.")
    key = "survival scores", times.tobytes()
    if key not in study.memo:
        study.memo[key] = _survival_scores(study, recording, times)

    scores, followed = study.memo[key]
    arms = study.arms
    member = population.on_scores(groups.member, -1)
    targets = [
        Target(outcome=time, arm=arm, control=None, also_supported=tuple(arms.shown))
        for arm in arms.shown
        for time in range(len(times))
    ]
    parts = [score_means(scores, target, member, len(groups)) for target in targets]
    labels = pd.DataFrame({"outcome": study.design.outcomes[0], "arm": arms.shown_labels})
    labels = labels.merge(pd.DataFrame({"time": times}), how="cross")
    title = "Adjusted survival curves"
    if groups.name:
        labels = labels.merge(groups.labels, how="cross")
        title += f" by {groups.name}"
    layout = Layout(str(labels.outcome[0]), curve=True, value="Survival", zero=False, along="time")
    curves = SurvivalCurves.of(gather(parts, title, labels, layout))
    # Where no event is seen, the scores do not vary. So one more event is allowed for.
    rows = [
        np.bincount(member + 1, each * (scores.sample.arm == arm), len(groups) + 1)[1:]
        for arm in arms.shown
        for each in followed.T
    ]
    unseen = np.diag(np.concatenate(rows).clip(1) ** -2 * (curves.note == ""))
    return replace(
        curves,
        estimate=curves.estimate.clip(0, 1),
        covariance=curves.covariance + unseen,
        control=arms.labels[0],
    )


def _usual_times(study: Study, recording: Censored) -> Array:
    time = study.scores.sample.columns[TIME]
    even = recording.horizon * np.arange(1, TIMES + 1) / TIMES
    return np.unique(np.floor(even)) if (time == np.floor(time)).all() else even


def _survival_scores(study: Study, recording: Censored, times: Array) -> tuple[Scores, Array]:
    """The study's scores, with a response for each time; and G (rows, times).

    The hazards are learnt anew.
    """
    scores = study.scores
    sample = scores.sample
    with open_pool(study.config) as pool:
        fold = study.partition.fold
        context = Context(
            sample=sample, partition=Partition.of_folds(fold), config=study.config, pool=pool
        )
        received = study.design.received(sample)
        follow_up = recording.follow_up(received, study.recipe.learners, context)
        in_each_arm = (study.design.all_in(sample, k) for k in range(sample.arms))
        by_arm = [follow_up.modelled_at(times, study.design.received(each)) for each in in_each_arm]
        alive, followed = follow_up.at(times)
    modelled = np.stack(by_arm, axis=2)
    by_time = replace(
        scores,
        response=alive,
        mean=np.einsum("itk,ik->it", modelled, scores.propensity),
        effects=modelled - modelled[:, :, :1],
        remainder=np.zeros(alive.shape),
        of_events=list(range(len(times))),
    )
    return by_time, followed
