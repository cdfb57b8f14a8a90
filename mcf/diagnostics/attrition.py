"""Lee's (2009) bounds on an effect whose outcome has gaps that need not be random.

Suppose that the arm with fewer gaps keeps every row that the other arm would keep. Its further rows
may have its highest outcomes, or its lowest. For any cut q(x), the rows that both arms keep then
have a mean effect of at least

    ( E[S min(Y - q, 0) | fuller arm] - E[S (Y - q) | other arm] ) / E[S | other arm],

and at most the same with max. The bound is sharp where q(x) trims just the further rows, so a cut
that follows the features tightens it (Semenova 2025), and a poor cut only loosens it. Which arm
is the fuller one may follow the features too.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mcf.data import Array, Partition
from mcf.designs import ArmsDesign, Question, Scores, Target
from mcf.effects import Estimates, Population, gather, score_means, target_labels
from mcf.effects.inference import Influence
from mcf.effects.ratios import ratios
from mcf.estimator import Recipe, Study, fit_scores
from mcf.learners import Context, Moments, Stack
from mcf.learners.additive.learners import AdditiveScores
from mcf.learners.subsets import learn_among
from mcf.parallel import Pool, open_pool
from mcf.plots.estimates import Layout
from mcf.problems import NotApplicable
from mcf.recording import MissingAtRandom
from mcf.recording.complete import built_in

TITLE = "Lee's bounds on the effect, among rows whose outcome is seen in either arm"
# A row's share to trim stays within this factor of the overall one. A cut at the very end of the
# outcomes would only add noise.
TRIM_FACTOR = 4
LEAST_SPREAD = 0.25  # of the mean spread
TURNED_Z = 2  # by which some kind of row must show that the other arm keeps more of it


@dataclass(frozen=True, repr=False, eq=False)
class AttritionBounds(Estimates):
    """A `lower` and an `upper` bound on each effect, each with its own interval."""

    @property
    def conclusion(self) -> str:
        return (
            "The effect lies between the lower end of the first interval and the upper end of the "
            "second. This assumes that among like rows, the arm with fewer gaps keeps every row of "
            "the other."
        )


def attrition_bounds(population: Population, targets: list[Target]) -> AttritionBounds:
    """Bound each target whose outcome has gaps."""
    study = population.study
    recording = study.design.recording
    if not isinstance(recording, MissingAtRandom):
        raise NotApplicable(
            "attrition_bounds has no meaning here: it needs gen_missing_outcome='at_random'."
        )
    if not study.design.answers(Question.LEVELS):
        raise NotApplicable("attrition_bounds is not built for a dose or an instrument.")
    population.require_training("attrition_bounds")
    study.require_learners("attrition_bounds")
    targets = [t for t in targets if not recording.seen(study.scores.sample, t.outcome).all()]
    if not targets:
        raise NotApplicable("attrition_bounds has no meaning for an outcome without gaps.")

    with open_pool(study.config) as pool:
        parts = [part for t in targets for part in _parts(population, t, pool)]
    labels = target_labels(study.design, targets, {"bound": ["lower", "upper", None]})
    all_three = gather(parts, TITLE, labels, Layout(group="Bound"))
    rows = np.arange(len(parts)).reshape(-1, 3)
    return AttritionBounds.of(ratios(all_three, rows[:, :2].ravel(), rows[:, 2].repeat(2), TITLE))


def _parts(population: Population, target: Target, pool: Pool) -> list[Influence]:
    """The numerators of the lower and the upper bound, and their denominator."""
    study = population.study
    sample = study.scores.sample
    recording = study.design.recording
    seen = recording.seen(sample, target.outcome)
    y = recording.observed(sample, target.outcome)
    member = np.where(population.in_scores, 0, -1)

    of_seen = _scores(study, seen[:, None].astype(float), pool)
    chances = of_seen.fitted(0).clip(0.01, 1)
    # The effects on these three outcomes are the sums that are asked for.
    outcomes = np.zeros((len(y), 3))
    for rows, fuller, other in _regions(of_seen, target, member):
        kept = [_mean(of_seen, target, arm, np.where(rows, member, -1)) for arm in (other, fuller)]
        overall = max(1 - kept[0] / kept[1], 0)
        # Without features, the predictions differ only by the luck of the folds.
        trim = 1 - chances[:, other] / chances[:, fuller] if len(sample.grid) else overall
        trim = np.clip(trim, overall / TRIM_FACTOR, 1 - (1 - overall) / TRIM_FACTOR)

        in_fuller = sample.arm == fuller
        high, low = _cuts(study, y, seen & in_fuller & rows, [1 - trim, trim], pool)
        without_highest = np.where(in_fuller, np.minimum(y - high, 0), y - high)
        without_lowest = np.where(in_fuller, np.maximum(y - low, 0), y - low)
        if fuller == target.arm:
            columns = without_highest, without_lowest, -1 * ~in_fuller
        else:
            columns = without_lowest, without_highest, ~in_fuller
        outcomes[rows & seen] = np.column_stack(columns)[rows & seen]
    scores = _scores(study, outcomes, pool)
    return [score_means(scores, target._replace(outcome=j), member, 1) for j in range(3)]


def _mean(of_seen: Scores, target: Target, arm: int, member: Array) -> float:
    """The share of these rows that would be seen in an arm."""
    level = Target(0, arm, None, also_supported=tuple(target.arms))
    return float(score_means(of_seen, level, member, 1).estimate[0])


def _regions(of_seen: Scores, target: Target, member: Array) -> list[tuple[Array, int, int]]:
    """Masks of rows, each with the arm that keeps more of them, and the other arm."""
    other, fuller = sorted(target.arms, key=lambda arm: _mean(of_seen, target, arm, member))
    chances = of_seen.fitted(0)
    turned = chances[:, other] > chances[:, fuller]
    gap = score_means(of_seen, Target(0, other, fuller), np.where(turned, member, -1), 1)
    shown = gather([gap], "", pd.DataFrame(index=[0]), Layout())
    if turned.all() or not shown.estimate[0] > TURNED_Z * shown.se[0]:
        return [(np.ones(len(turned), bool), fuller, other)]
    return [(~turned, fuller, other), (turned, other, fuller)]


def _context(study: Study, pool: Pool) -> Context:
    partition = Partition.of_folds(study.partition.fold)
    return Context(sample=study.scores.sample, partition=partition, config=study.config, pool=pool)


def _scores(study: Study, outcomes: Array, pool: Pool) -> Scores:
    """Those of other outcomes (rows, any), on the study's own rows and common support."""
    context = _context(study, pool)
    own = study.recipe.learners
    learners = replace(own, outcomes=built_in(own, context).outcomes)
    design = ArmsDesign(arms=study.arms, outcomes=tuple(range(outcomes.shape[1])))
    recipe = Recipe(design=design, learners=learners, config=study.config)
    return fit_scores(replace(context.sample, outcome=outcomes), context.partition, recipe, pool)


def _cuts(study: Study, y: Array, among: Array, levels: list[Array], pool: Pool) -> list[Array]:
    """Each (rows,): quantiles of y given x, as its mean plus its spread times the residuals'."""
    context = _context(study, pool)
    weight = context.sample.weight
    mean = np.zeros(len(y))
    spread = np.ones(len(y))
    if len(context.sample.grid):
        means = built_in(study.recipe.learners, context).means
        _, mean = learn_among(means, Moments.of_mean(y, weight), among, context)
        size = np.abs(y - mean) / (np.abs(y - mean)[among].mean() or 1)
        by_size = Moments.of_mean(size - 1, weight)
        _, excess = learn_among(Stack((AdditiveScores(),)), by_size, among, context)
        spread = np.maximum(1 + excess, LEAST_SPREAD)
    residuals = ((y - mean) / spread)[among]
    order = residuals.argsort()
    shares = weight[among][order].cumsum() / weight[among].sum()
    cuts = [mean + spread * np.interp(level, shares, residuals[order]) for level in levels]
    # No cut needs to lie beyond the outcomes, which matters where those are events.
    return [cut.clip(y[among].min(), y[among].max()) for cut in cuts]
