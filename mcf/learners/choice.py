"""Which learners a study uses."""

from dataclasses import dataclass

from sklearn.base import is_classifier

from mcf.config import Config
from mcf.learners.additive.learners import (
    AdditiveClassifier,
    AdditiveOutcome,
    AdditiveScores,
    Guide,
)
from mcf.learners.causal_forest import CausalForest
from mcf.learners.folds import FoldLearner
from mcf.learners.own import OwnClassifier, OwnRegressor, UnsavedEstimator
from mcf.learners.random_forest import ResidualForest
from mcf.learners.stack import Stack


@dataclass(frozen=True, kw_only=True)
class Learners:
    """A learner for each kind of lesson. The defaults are the package's own."""

    probabilities: Stack = Stack((AdditiveClassifier(),))
    outcomes: Stack = Stack((AdditiveOutcome(), ResidualForest()))
    effects: Stack = Stack((Guide(), CausalForest()))
    scores: FoldLearner = AdditiveScores()  # for regressions that are repeated many times


def learners_for(config: Config) -> Learners:
    """Those that the keywords ask for."""
    chosen: dict = {}
    if config.lc_propensity_estimator is not None:
        chosen["probabilities"] = Stack((OwnClassifier(config.lc_propensity_estimator),))
    if config.lc_estimator is not None:
        chosen["outcomes"] = Stack((OwnRegressor(config.lc_estimator),))
    if regresses(config.lc_estimator):
        chosen["scores"] = OwnRegressor(config.lc_estimator)
    if not config.cf_guide:
        chosen["effects"] = Stack((CausalForest(),))
    return Learners(**chosen)


def regresses(estimator: object) -> bool:
    """Whether a caller's estimator can take any number as its target, as a classifier cannot."""
    if isinstance(estimator, UnsavedEstimator):
        return True  # using it says that it is missing
    return estimator is not None and not is_classifier(estimator)
