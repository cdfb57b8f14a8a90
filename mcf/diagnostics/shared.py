"""Steps that several diagnostics take."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcf.centering import centre, support_floors
from mcf.config import Names, as_names
from mcf.data import Array, Sample, Stream, generator
from mcf.data.expansion import expand
from mcf.estimator import Scores, Study
from mcf.parallel import open_pool
from mcf.problems import require_among

LEVELS_SHOWN = 12
FeatureSets = Sequence[Hashable] | Mapping[Any, Sequence[Hashable]]


def feature_sets(study: Study, wanted: FeatureSets, allowed: Names) -> dict[Hashable, Array]:
    """Each feature, or named group of features, as positions in the sample; constants have none."""
    sets = wanted if isinstance(wanted, Mapping) else {name: [name] for name in as_names(wanted)}
    known, found = study.schema.features.names, {}
    for label, names in sets.items():
        for name in as_names(names):
            require_among(name, allowed, "among the features that apply here")
        found[label] = np.flatnonzero([name in as_names(names) for name in known])
    return found


def feature_terms(study: Study) -> dict[str, Array]:
    """The scored rows' features as numbers and dummies."""
    frame = study.frame.iloc[study.position]
    terms: dict[str, Array] = {}
    for reader in study.schema.features.readers:
        terms |= expand(frame[reader.name], not reader.ordered, most=LEVELS_SHOWN)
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
    config = replace(study.config, lc_estimator=None, lc_propensity_estimator=None)
    config = replace(config, cs_type="floor", cs_min_p=None)
    fold = sample.folds(folds, generator(config.gen_seed, Stream.DIAGNOSTICS))
    with open_pool(config) as pool:
        _, found = centre(sample, fold, config, pool)
    support = found.propensity >= support_floors(sample, found.propensity, config)
    effects = found.prognosis * (np.arange(sample.arms) > 0)
    return Scores(sample, found.propensity, support, found.mean, effects)
