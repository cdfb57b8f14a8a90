"""Reaches into a caller's estimator, to seed all its parts and to hand them sampling weights."""

import inspect
from collections.abc import Iterator
from typing import Any

from sklearn import config_context, get_config
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from mcf.data import Array

WEIGHT = "sample_weight"
ONLY_ROUTING = (OneVsOneClassifier, OneVsRestClassifier)  # They pass on nothing without it.


def seed(estimator: Any, random_state: int) -> None:
    """Seed each estimator and splitter in a clone that the caller left unseeded."""
    for part in _parts(estimator):
        if hasattr(part, "get_params"):
            if part.get_params(deep=False).get("random_state", 0) is None:
                part.set_params(random_state=random_state)
        elif getattr(part, "random_state", 0) is None and getattr(part, "shuffle", True):
            part.random_state = random_state


def _parts(value: Any) -> Iterator[Any]:
    """Yield the estimators and splitters in a value at any depth, also in a search's grid."""
    if isinstance(value, type | FrozenEstimator):  # A clone shares these with the original.
        return
    if isinstance(value, dict):
        yield from _parts(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)
    elif hasattr(value, "get_params"):
        yield value
        yield from _parts(value.get_params(deep=False))
    elif hasattr(value, "get_n_splits"):
        yield value


def takes_weights(estimator: Any) -> bool:
    """Return whether every model that the estimator predicts with can be given weights."""
    if not has_fit_parameter(estimator, WEIGHT):
        parameters = inspect.signature(estimator.fit).parameters.values()
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            return False
    return all(takes_weights(member) for member in _members(estimator))


def _members(estimator: Any) -> list[Any]:
    """Return the models that an estimator wraps, or that its search may put in their place."""
    if isinstance(estimator, Pipeline):
        return [estimator.steps[-1][1]]
    settings = estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}
    members = [settings.get(name) for name in ("estimator", "regressor", "final_estimator")]
    members += [each[-1] for each in settings.get("estimators") or [] if isinstance(each, tuple)]
    candidates = _parts([settings.get("param_grid"), settings.get("param_distributions")])
    members += [candidate for candidate in candidates if hasattr(candidate, "predict")]
    return [member for member in members if hasattr(member, "fit")]


def fit_with_weights(estimator: Any, inputs: Any, target: Array, weight: Array) -> None:
    """Fit a clone that `takes_weights`, by metadata routing if that is on or is the only way."""
    keyword = _weight_keyword(estimator)
    prefers_routing = get_config()["enable_metadata_routing"] and _can_route(estimator)
    if keyword is None or prefers_routing:
        with config_context(enable_metadata_routing=True):
            _request_weights(estimator)
            estimator.fit(inputs, target, sample_weight=weight)
    else:
        with config_context(enable_metadata_routing=False):
            estimator.fit(inputs, target, **{keyword: weight})


def _weight_keyword(estimator: Any) -> str | None:
    """Return the argument of `fit` that brings weights to every member without routing, if any."""
    if isinstance(estimator, ONLY_ROUTING):
        return None
    keywords = {_weight_keyword(member) for member in _members(estimator)}
    if isinstance(estimator, Pipeline):
        (keyword,) = keywords
        return None if keyword is None else f"{estimator.steps[-1][0]}__{keyword}"
    is_search = hasattr(estimator, "refit")
    if keywords and (is_search or isinstance(estimator, TransformedTargetRegressor)):
        return _weight_keyword(_members(estimator)[0])  # These pass on any argument.
    return WEIGHT if keywords <= {WEIGHT} else None


def _can_route(estimator: Any) -> bool:
    """Return whether routing is built for every part. For AdaBoost, say, it is not."""
    try:
        for part in _parts(estimator):
            if hasattr(part, "get_params"):
                part.get_metadata_routing()
    except NotImplementedError, AttributeError:
        return False
    return True


def _request_weights(estimator: Any) -> None:
    """Make every part that can use weights, in fitting or in scoring, ask for them."""
    for part in _parts(estimator):
        for method in ("fit", "score"):
            request = getattr(part, f"set_{method}_request", None)
            if request is not None and WEIGHT in inspect.signature(request).parameters:
                request(sample_weight=True)
        if getattr(part, "scoring", None) is not None and hasattr(part, "cv"):
            part.scoring = _weighted_scoring(part.scoring)


def _weighted_scoring(scoring: Any) -> Any:
    """Return a search's scorer, or its several, asking for weights."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {name: _weighted_scoring(each) for name, each in scoring.items()}
    scorer = get_scorer(scoring)
    if hasattr(scorer, "set_score_request"):
        scorer.set_score_request(sample_weight=True)
    return scorer
