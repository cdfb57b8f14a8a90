"""Groups must be fixed before treatment, and without a look at the same rows' outcomes.

A column's name gives away only the plainest cases. Groups that were cut from some variable also
betray themselves by their values: the variable's ranges in the groups do not overlap.
"""

from collections.abc import Hashable, Iterable, Iterator
from itertools import combinations

import numpy as np

from mcf.data import Array, starts
from mcf.designs import Scores
from mcf.effects.population import Population

SMALL_GROUP = 10  # groups with fewer rows may well have separate ranges by chance
CUT_BINS = 0.03  # the share of rows that may lie in a feature's bin that a boundary cuts


def refuse_endogenous(population: Population, name: Hashable, member: Array) -> None:
    """Raise an error if the groups follow from the treatment, an outcome or the predicted effects.

    `member` is each row's group, and `name` is the column that they were cut from, or None.
    """
    study = population.study
    design = study.design
    source: str | None = None
    if name in design.outcomes:
        source = "outcome"
    elif name is not None and name in (design.arms.name, design.treatment.name):
        source = "treatment"
    elif population.is_training:
        effects = (study.out_of_bag(j).estimate for j in range(len(design.responses)))
        source = _endogenous_source(study.scores, effects, population.on_scores(member, -1))

    if source == "treatment":
        raise ValueError(
            "These groups follow from the treatment. For effects among the treated use atet(), "
            "or gate(z, treated=True)."
        )
    if source is not None:
        raise ValueError(
            f"These groups follow from the {source} of the same rows, which biases their effects. "
            "To group by predicted effect, use validator.quantile_groups()."
        )


def _endogenous_source(scores: Scores, effects: Iterable[Array], member: Array) -> str | None:
    """Name what the groups are cut from, if it is something that they must not be cut from.

    `effects` gives the (rows, arms) individual effects on each outcome. `member` is each row's
    group, or −1 for a row in none.
    """
    grouped = np.flatnonzero(member >= 0)
    rows = grouped[np.argsort(member[grouped], kind="stable")]
    firsts = starts(member[rows])
    sizes = np.diff(firsts, append=len(rows))
    if np.count_nonzero(sizes >= SMALL_GROUP) < 2:
        return None

    for source, values in _suspects(scores, effects):
        below, above = _boundaries(values[rows], firsts)
        if (below < above).all():
            # A cut of one feature is legitimate, however well it separates something else.
            legitimate = any(_cuts_feature(codes[rows], firsts) for codes in scores.sample.codes)
            return None if legitimate else source
    return None


def _suspects(scores: Scores, effects: Iterable[Array]) -> Iterator[tuple[str, Array]]:
    """Yield each variable that groups must not be cut from, after the name of its kind."""
    yield "treatment", scores.sample.arm
    for in_arm in scores.sample.indicators.T:
        yield "treatment", in_arm
    for outcome, by_arm in zip(scores.response.T, effects, strict=True):
        yield "outcome", outcome
        for one, other in combinations(by_arm.T, 2):
            yield "individual effects", one - other


def _boundaries(values: Array, firsts: Array) -> tuple[Array, Array]:
    """Return the highest value below and the lowest value above each boundary between groups.

    `values` is sorted by group, and `firsts` says where each group starts. Groups are put in
    rising order, so the ranges 5–9, 0–2 and 3–6 give (2, 6) below and (3, 5) above.
    """
    lowest = np.minimum.reduceat(values, firsts)
    highest = np.maximum.reduceat(values, firsts)
    rising = np.lexsort([highest, lowest])
    return highest[rising[:-1]], lowest[rising[1:]]


def _cuts_feature(codes: Array, firsts: Array) -> bool:
    """Say whether the groups are ranges of a feature, whose codes are sorted by group.

    A code stands for a bin of values. So two neighbouring groups may share one, if it is small.
    """
    below, above = _boundaries(codes, firsts)
    shared_codes = above[above == below]
    share_of_rows = np.isin(codes, shared_codes).mean()
    return bool((below <= above).all() and share_of_rows <= CUT_BINS * len(above))
