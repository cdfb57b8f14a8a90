"""Steps that several diagnostics take."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mcf.centering import centre, support_floors
from mcf.config import Names, as_names
from mcf.data.expansion import expand
from mcf.data.grid import Array
from mcf.data.sample import Sample, Stream, generator
from mcf.estimator import Scores, Study
from mcf.parallel import open_pool
from mcf.problems import suggestion

LEVELS_SHOWN = 12


def feature_sets(study: Study, wanted: Any, allowed: Names) -> dict[Hashable, Array]:
    """Each feature, or named group of features, as positions in the sample; constants have none."""
    sets = wanted if isinstance(wanted, Mapping) else {name: [name] for name in as_names(wanted)}
    for name in (name for names in sets.values() for name in as_names(names)):
        if name not in allowed:
            raise ValueError(
                f"{name!r} is not among the features that apply here. {suggestion(name, allowed)}"
            )
    known = study.schema.features.names
    return {
        label: np.flatnonzero([name in as_names(names) for name in known])
        for label, names in sets.items()
    }


def feature_terms(study: Study) -> dict[str, Array]:
    """The scored rows' features as numbers and dummies."""
    terms: dict[str, Array] = {}
    for reader in study.schema.features.readers:
        terms |= expand(
            study.frame[reader.name].iloc[study.position], not reader.ordered, most=LEVELS_SHOWN
        )
    return terms


def moments(values: Array, weight: Array) -> tuple[float, float]:
    """The weighted mean and variance of the values that are present."""
    present = ~np.isnan(values) & (weight > 0)
    if not present.any():
        return np.nan, np.nan
    mean = np.average(values[present], weights=weight[present])
    return mean, np.average((values[present] - mean) ** 2, weights=weight[present])


def centering_scores(study: Study, sample: Sample, folds: int) -> Scores:
    """Scores for another sample from the default centering alone, which is enough for means."""
    config = replace(
        study.config,
        lc_estimator=None,
        lc_propensity_estimator=None,
        cs_type="floor",
        cs_min_p=None,
    )
    with open_pool(config) as pool:
        _, found = centre(
            sample,
            sample.folds(folds, generator(config.gen_seed, Stream.DIAGNOSTICS)),
            config,
            pool,
        )
    support = found.propensity >= support_floors(sample, found.propensity, config)
    effects = found.prognosis * (np.arange(sample.arms) > 0)
    return Scores(sample, found.propensity, support, found.mean, effects)
