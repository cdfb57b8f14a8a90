"""Groups must be fixed before treatment, and without a look at the same rows' outcomes."""

from collections.abc import Hashable, Iterator
from itertools import combinations

import numpy as np

from mcf.data import Array, starts
from mcf.effects.population import Population
from mcf.estimator import Study

SMALL_GROUP = 10
CUT_BINS = 0.03  # the share of rows that may lie in a feature's bin that a boundary cuts


def refuse_endogenous(population: Population, name: Hashable, member: Array) -> None:
    config, kind = population.study.config, None
    if name in config.var_y_name:
        kind = "outcome"
    elif name is not None and name in (config.var_d_name, config.var_iv_name):
        kind = "treatment"
    elif population.is_training:
        kind = _source(population.study, population.on_scores(member, -1))
    if kind == "treatment":
        remedy = "For effects among the treated use atet(), or gate(z, treated=True)."
        raise ValueError(f"These groups follow from the treatment. {remedy}")
    if kind:
        bias = f"These groups follow from the {kind} of the same rows, which biases their effects"
        raise ValueError(f"{bias}. To group by predicted effect, use validator.quantile_groups().")


def _source(study: Study, member: Array) -> str | None:
    """What the groups are cut from, if it is something that they must not be."""
    sample, rows = study.scores.sample, np.argsort(member, kind="stable")[(member < 0).sum() :]
    firsts = starts(member[rows])
    if (np.diff(firsts, append=len(rows)) >= SMALL_GROUP).sum() < 2:
        return None

    def boundaries(values: Array) -> tuple[Array, Array]:
        """Between groups in rising order: the lowest value above, and the highest below."""
        low, high = (f.reduceat(values[rows], firsts) for f in (np.minimum, np.maximum))
        order = np.lexsort([high, low])
        return low[order[1:]], high[order[:-1]]

    def cuts_feature(codes: Array) -> bool:
        above, below = boundaries(codes)
        shared = np.isin(codes[rows], above[above == below]).mean()
        return bool((above >= below).all() and shared <= CUT_BINS * len(above))

    def suspects() -> Iterator[tuple[str, Array]]:
        yield from (("treatment", arm) for arm in (sample.arm, *sample.indicators.T))
        for j, outcome in enumerate(sample.outcome.T):
            yield "outcome", outcome
            for a, b in combinations(study.fit.out_of_bag(j).estimate.T, 2):
                yield "individual effects", a - b

    kind = next((kind for kind, of in suspects() if np.greater(*boundaries(of)).all()), None)
    # A cut of one feature is legitimate, however well it separates something else.
    return None if kind is None or any(map(cuts_feature, sample.codes)) else kind
