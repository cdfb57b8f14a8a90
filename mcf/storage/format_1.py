"""Opens the files of release 0.1.0. Nothing else knows their layout.

Their JSON mirrors that release's classes, field by field. Here each becomes a plain namespace, from
which the parts of the present format are built.
"""

from types import SimpleNamespace as Old
from typing import Any

import numpy as np

from mcf.checking import ANY, Expected, expect, expect_floats
from mcf.config import Config
from mcf.data import Array, Role
from mcf.data.arms import MAX_ARMS
from mcf.data.features import scaling_of
from mcf.data.partition import deal_partition
from mcf.estimator import Study
from mcf.forest import DEPTHS
from mcf.learners.additive import effect_loadings
from mcf.learners.additive.learners import prognosis_function
from mcf.storage.archive import Archive
from mcf.storage.encoding import build

# Classes whose fields are still the entries of a kind
UNCHANGED = {
    "AdditiveModel": "additive_model",
    "Arms": "arms",
    "Basis": "basis",
    "Grid": "grid",
    "Grove": "grove",
    "Index": "index",
    "RandomForest": "random_forest",
    "Reader": "reader",
    "StoredColumn": "column",
    "StoredFrame": "frame",
}
SIGN_FLIPS = 30
MIDDLE_DEPTH = 1  # among the blend's weights, which run over the trees' depths and then the guide


def migrate(content: Any, arrays: Archive) -> Study:
    """The study in a file of format 1."""
    study = _decode(content, arrays)
    keywords = vars(study.config)
    schema = study.schema
    design = {"arms": schema.arms, "outcomes": study.config.var_y_name}
    if schema.treatment is None:
        design = _part("arms_design", **design)
    else:
        design = _part("instrument_design", **design, taken=schema.treatment)
    return _part(
        "study",
        keywords=keywords,
        design=design,
        schema=_part("schema", features=_features(schema.features), modifiers=schema.modifiers),
        fit=_fit(study.fit, schema.arms.labels, Config.parse(keywords)),
        frame=study.frame,
        position=study.position,
    )


def _decode(value: Any, arrays: Archive) -> Any:
    match value:
        case list():
            return [_decode(item, arrays) for item in value]
        case {"array": name}:
            return arrays[name]
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"learner": description}:
            return _part("unsaved_estimator", description=description)
        case {"class": name, "fields": encoded}:
            fields = {field: _decode(entry, arrays) for field, entry in encoded.items()}
            return build(UNCHANGED[name], fields) if name in UNCHANGED else Old(**fields)
        case dict():
            raise KeyError(value)
    return value


def _part(kind: str, /, **state: Any) -> Any:
    return build(kind, state)


def _features(features: Old) -> Any:
    scaling = scaling_of(features.readers, features.edges, features.grid)
    return _part("features", **vars(features), scaling=scaling)


def _fit(fit: Old, labels: list[Any], config: Config) -> Any:
    _check_sizes(fit, len(labels), len(config.var_y_name))
    # With an instrument, the effects of Y - pass_through × D were learnt; D is the last outcome.
    mixing = np.eye(len(fit.models))
    mixing[:, -1] -= fit.pass_through
    has_rows = fit.kept_training is not None
    return _part(
        "fit",
        centering=_centering(fit.centering),
        floors=fit.floors,
        limits=fit.limits,
        mixing=mixing,
        features=fit.features,
        models=[_effect_model(fit, j) for j in range(len(fit.models))],
        leaders=[],
        training=_training(fit, labels, config) if has_rows else None,
    )


def _check_sizes(fit: Old, arms: int, outcomes: int) -> None:
    """Check the lengths by which the conversion makes room. All else is checked once it is done."""
    expect(arms <= MAX_ARMS, "a few arms")
    expect(len(fit.models) <= outcomes + 1, "a model for each response")
    expect_floats(fit.centering.shares, arms)
    for model in fit.models:
        expect(len(model.weights) <= 2 * DEPTHS + 1, "a weight for each depth and the guide")
        if model.guide is not None:
            expect_floats(model.guide.means, ANY, arms - 1)
    for folds in fit.centering.outcome_models:
        for model in filter(None, folds):
            expect_floats(model.lift, arms - 1)
            expect(model.additive.roles <= arms + 1, "a function for the level and each arm")


def _centering(centering: Old) -> Any:
    shares = centering.shares
    if not centering.propensity_models:
        propensities = [_part("given_propensities", shares=shares)]
    else:
        propensities = [_propensity_model(model, shares) for model in centering.propensity_models]
    models = {
        "propensity": [_sum_of([propensities], terms=len(shares))],
        "outcome": [_outcome_stack(folds, len(shares)) for folds in centering.outcome_models],
    }
    return _part("centering", models=models, absorbed=[], leaders=[])


def _propensity_model(model: Old | None, shares: Array) -> Any:
    if model is None:
        return _part("left_out")
    return _part("additive_probabilities", against_rest=model.against_rest, shares=shares)


def _outcome_stack(folds: list[Old], arms: int) -> Any:
    terms = 2 * arms - 1
    if None in folds:
        return _sum_of([[_part("left_out") for _ in folds]], terms)
    additive = [prognosis_function(old.additive, old.centre, old.scale, old.lift) for old in folds]
    return _sum_of([additive, [_level_correction(old) for old in folds]], terms)


def _level_correction(old: Old) -> Any:
    """The forest's index and slope were in units of the standardised outcome."""
    centre = old.centre + old.scale * old.index.centre
    index = _part("index", centre=centre, scale=old.scale * old.index.scale)
    return _part("level_correction", forest=old.forest, index=index, slope=old.scale * old.slope)


def _sum_of(members: list[list[Any]], terms: int) -> Any:
    """A stack in which each member, given as its folds' models, counts in full."""
    return _part(
        "blend",
        members=[_part("cross_fitted", models=models) for models in members],
        weights=[np.array([[1.0], [1.0], [0.0]]) for _ in members],
        constant=np.zeros(terms),
        error_left=_error_left(np.zeros((terms, terms))),
        record=[],
    )


def _error_left(mean_gap: Any) -> Any:
    """Format 1 allowed a tenth of the squared gap to the rival, at the row and on average."""
    return _part(
        "error_left",
        noise_line=np.ones((2, 2)),
        everywhere=mean_gap / 10,
        per_gap=1 / 10,
        disagreement_factor=1.0,
        features=np.zeros(0, int),
        importance=np.zeros(0),
    )


def _filled(old: Old, terms: int) -> Any:
    """Format 1 padded its sums with zeros."""
    start = 1 + terms * (terms + 1) // 2
    return _part(
        "filled_trees",
        grove=old.grove,
        sums=old.sums[:, : start + terms].copy(),
        noise_sums=old.noise_sums[:, : start + terms * SIGN_FLIPS].copy(),
    )


def _effect_model(fit: Old, j: int) -> Any:
    old = fit.models[j]
    gram = old.forests.gram
    halves = [[_filled(each, len(gram)) for each in half] for half in old.forests.halves]
    members = [_part("causal_forest", halves=halves, gram=gram, guide_index=old.guide_index)]
    weights = [np.array([old.weights, old.rival, np.eye(len(old.weights))[MIDDLE_DEPTH]])]
    if old.guide is not None:
        members.insert(0, _guide(old.guide))
        weights = [weights[0][:, -1:], weights[0][:, :-1]]

    unit = old.scale or 1
    stack = _part(
        "blend",
        members=members,
        weights=weights,
        constant=fit.constant[j, 1:] / unit,
        error_left=_error_left(old.mean_gap / unit**2),
        record=[],
    )
    level = None
    if old.level_index is not None:
        level = _part("level_feature", weights=np.eye(len(fit.models))[j], index=old.level_index)
    return _part(
        "effect_model",
        stack=stack,
        scale=old.scale,
        level=level,
        anchor=_part("anchor", shift=fit.shift[j], covariance=fit.average_covariance[j]),
        widest=np.inf if fit.pass_through[j] else float(np.ptp(fit.limits[j])),
    )


def _guide(guide: Old) -> Any:
    loadings = effect_loadings(guide.means.shape[1] + 1)
    models = [
        _part("additive_function", model=model, offset=-mean, loadings=loadings)
        for model, mean in zip(guide.models, guide.means, strict=True)
    ]
    return _part("cross_fitted", models=models)


def _training(fit: Old, labels: list[Any], config: Config) -> Any:
    training = fit.kept_training
    old = training.scores.sample
    outcomes = len(config.var_y_name)
    sample = _part(
        "sample",
        codes=old.codes,
        values=old.grid.values_of(old.codes),
        grid=old.grid,
        modifiers=old.modifiers,
        arms=old.arms,
        arm=old.arm,
        outcome=old.outcome[:, :outcomes],
        weight=old.weight,
        cluster=old.cluster,
        columns={} if config.var_iv_name is None else {"taken": old.outcome[:, outcomes]},
        known_propensity=old.known_propensity,
    )
    scores = _part(
        "scores",
        sample=sample,
        labels=labels,
        response=old.outcome,
        mean=training.scores.mean,
        effects=training.scores.effects,
        propensity=training.scores.propensity,
        floors=fit.floors,
        remainder=np.zeros_like(old.outcome),
    )
    sample.check(Expected(sizes=sample.grid.size, arms=len(labels)))
    expect(config.lc_cs_cv_k <= len(sample), "no more folds than rows")
    # Format 1 holds only the rows that estimate, and leaves their folds and halves to the seed.
    partition = deal_partition(sample, np.full(len(sample), Role.ESTIMATES, np.int8), config)
    return _part(
        "training", partition=partition, scores=scores, unpooled=training.unpooled, gap=training.gap
    )
