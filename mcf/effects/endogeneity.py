"""Groups and subsets must be fixed before treatment, and without a look at the rows' outcomes.

A column's name gives away only the plainest cases. Groups that were cut from some variable also
betray themselves by their values: the variable's ranges in the groups do not overlap.
"""

from collections.abc import Hashable, Iterator
from itertools import combinations

from mcf.data import Array
from mcf.effects.cuts import follows_exactly, follows_roughly, is_cut_from
from mcf.effects.population import OUTCOME, TREATMENT, Population
from mcf.problems import NotApplicable

FEW_CODES = 21  # a feature with up to 20 values, and a code for gaps


def refuse_endogenous(population: Population, name: Hashable, member: Array) -> None:
    """Raise an error if the effects of these groups would mislead.

    `member` is each row's group, and `name` is the column that they were cut from, or None.
    """
    design = population.study.design
    if name in (*population.study.config.var_y_name, *design.outcomes):
        source: str | None = OUTCOME
    elif name is not None and name in (design.arms.name, *design.treatment_columns):
        source = TREATMENT
    else:
        source = population.source_of(member)

    if source == TREATMENT:
        raise ValueError(
            "These groups follow from the treatment. For effects among the treated use atet(), "
            "or gate(z, treated=True)."
        )
    if source is not None:
        raise ValueError(
            f"These groups follow from the {source} of the same rows, which biases their effects. "
            "To group by predicted effect, use validator.quantile_groups(), or "
            "model.evaluate(test)."
        )

    if population.is_unsure and not _features_determine(population, member):
        population.require_sure("Grouping by a column that is not a feature")
    if population.is_test_set and _would_echo(population, member):
        raise NotApplicable(
            "Most of these rows are new, and predict() does not use their outcomes, so the effects "
            "of these groups would only echo the model. Use model.evaluate(df), which does. For a "
            "mere prediction, drop the outcomes from the frame."
        )


def _features_determine(population: Population, member: Array) -> bool:
    features, ordered = population.feature_values(population.counted)
    member = member[population.counted]
    return follows_exactly(features, ordered, member) or follows_roughly(features, ordered, member)


def _would_echo(population: Population, member: Array) -> bool:
    """Say whether the groups are cut from the predicted effects, or unknown to the features."""
    new = population.counted & ~population.keeps_score
    if not any(is_cut_from(effect[new], member[new]) for effect in _contrasts(population)):
        return not _features_determine(population, member)
    # A continuous feature may well determine the predictions, and so any groups cut from them.
    features, ordered = population.feature_values(new)
    sizes = population.study.schema.features.grid.size[: len(features)]
    discrete = ~ordered | (sizes <= FEW_CODES)
    return not follows_exactly(features[discrete], ordered[discrete], member[new])


def _contrasts(population: Population) -> Iterator[Array]:
    """Yield the rows' predicted effects, for each outcome and each pair of arms."""
    study = population.study
    for target in study.targets():
        yield study.design.individual_estimate(target, population.predictions)
    for outcome in study.outcomes():
        for one, other in combinations(population.predictions.effects(outcome).T[1:], 2):
            yield one - other
