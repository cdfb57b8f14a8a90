"""Which learners a study uses."""

from dataclasses import dataclass, replace

from sklearn.base import is_classifier

from mcf.config import PLAIN_METHOD, Config
from mcf.learners.additive.learners import (
    AdditiveLogit,
    AdditiveMean,
    AdditiveOutcome,
    AdditiveScores,
    Guide,
)
from mcf.learners.arm_outcomes import ArmPursuit, OwnScale, SeparateArms
from mcf.learners.boosting import BoostedRules, BoostedTrees
from mcf.learners.boosting.tuning import TUNING as BOOSTING
from mcf.learners.causal_forest import CausalForest
from mcf.learners.cells import CellEffects
from mcf.learners.classes import OneAgainstRest
from mcf.learners.corrections import Constant, Unjudged, change
from mcf.learners.folds import FoldLearner
from mcf.learners.kernel import Kernel
from mcf.learners.learner import Learner
from mcf.learners.own import OwnClassifier, OwnRegressor, UnsavedEstimator
from mcf.learners.pursuit import OutcomePursuit, Pursuit
from mcf.learners.random_forest import ResidualForest
from mcf.learners.random_forest.plain import PlainForest
from mcf.learners.sharing import EffectsTogether, LevelsTogether
from mcf.learners.stack import Stack
from mcf.learners.terms import ByTerm
from mcf.learners.trials import FEWEST_TO_CORRECT


def rules_of_effects(least_z: float) -> ByTerm:
    rules = BoostedRules(BOOSTING.most_rows_of_effects, least_z)
    return ByTerm(rules, change(mean=0, precision=12))


CORRECTIONS = (CellEffects(), Kernel(), BoostedRules(), BoostedTrees(), ResidualForest())
OF_OUTCOMES = (AdditiveOutcome(), *CORRECTIONS, OutcomePursuit())
OF_RESTS = tuple(each for each in OF_OUTCOMES if not isinstance(each, ResidualForest))
# Rules that a trial's rows cannot show often stand out in all rows. With `ByTerm`'s lenience, they
# drop out only where their trial points the wrong way.
RULES_OF_EFFECTS = rules_of_effects(least_z=0.5)
# Effects are noisier than levels, so their weights have tighter priors. Set by simulation.
OF_EFFECTS = (
    Guide(),
    CausalForest(),
    Pursuit(),
    ByTerm(Kernel(), change(mean=0, precision=4)),
    RULES_OF_EFFECTS,
    ByTerm(BoostedTrees(), change(mean=0, precision=25)),
    ArmPursuit(),
    OwnScale(),
    SeparateArms(),
)
# Beside shared models, an outcome needs rules of its own only where they clearly gain.
OF_OWN_EFFECTS = (Guide(), CausalForest(), rules_of_effects(least_z=3), OwnScale(), SeparateArms())


def of_classes(*members: Learner) -> Stack:
    """A learner of class probabilities, from the members of a stack of logits."""
    return Stack((OneAgainstRest(Stack(members)),))


@dataclass(frozen=True, kw_only=True)
class Learners:
    """A learner for each kind of lesson. The defaults are the package's own."""

    probabilities: Stack = of_classes(AdditiveLogit(), *CORRECTIONS)
    outcomes: Stack = Stack(OF_OUTCOMES)
    means: Stack = Stack((AdditiveMean(), *CORRECTIONS))  # such as that of a dose
    effects: Stack = Stack(OF_EFFECTS)
    scores: FoldLearner = AdditiveScores()  # for regressions that are repeated many times
    absorbs_groups: bool = True  # it needs predictions from which their effects can be taken out


TOGETHER = Learners(
    # A confounder of one outcome alone may be too rough for the leaders to show. So each rest is
    # put to the flexible learners too. Where it is only noise, they cost no more than a trial.
    outcomes=LevelsTogether(OF_OUTCOMES, quick=Stack(OF_RESTS)),
    effects=EffectsTogether(OF_EFFECTS, quick=Stack(OF_OWN_EFFECTS)),
)


FOREST_ALONE = Stack((PlainForest(),))
PLAIN = Learners(
    probabilities=FOREST_ALONE, outcomes=FOREST_ALONE, means=FOREST_ALONE, absorbs_groups=False
)


def learners_for(config: Config) -> Learners:
    """Those that the keywords ask for."""
    # Without features, a centering is a mean, and scikit-learn would refuse to fit it.
    is_plain = config.lc_estimator == PLAIN_METHOD and config.confounders
    # An instrument's intervals take the errors of its equations to be unrelated.
    may_share = config.gen_share_outcomes and config.var_iv_name is None
    learners = PLAIN if is_plain else TOGETHER if may_share else Learners()
    estimators = config.estimators if config.confounders else {}
    if "lc_propensity_estimator" in estimators:
        probabilities = Stack((OwnClassifier(config.lc_propensity_estimator),))
        learners = replace(learners, probabilities=probabilities, absorbs_groups=False)
    if "lc_estimator" in estimators:
        own = OwnRegressor(config.lc_estimator)
        learners = replace(learners, outcomes=Stack((own,)))
        if regresses(config.lc_estimator):
            learners = replace(learners, scores=own)
    if not config.cf_guide:
        learners = replace(learners, effects=Stack((CausalForest(),)))
    return learners


def each_alone(rows: int) -> dict[str, Learners]:
    """By name, each default learner that suits so many rows, as the only one of the nuisances.

    Cell effects make sense only beside the additive model, so they keep it. Projection pursuit
    learns no probabilities, and leaves them to the additive model.
    """

    def pair(of_logits: Learner, of_outcomes: Learner, *others: Learner) -> Learners:
        of_means = of_outcomes if isinstance(of_outcomes, Constant) else AdditiveMean()
        return Learners(
            probabilities=of_classes(of_logits, *others),
            outcomes=Stack((of_outcomes, *others)),
            means=Stack((of_means, *others)),
            absorbs_groups=CellEffects() in others,
        )

    additive = AdditiveLogit(), AdditiveOutcome()
    if rows < FEWEST_TO_CORRECT:
        return {AdditiveOutcome.name: pair(*additive)}
    anew = Kernel(insists=True), BoostedRules(), BoostedTrees(), ResidualForest()
    return {
        AdditiveOutcome.name: pair(*additive),
        CellEffects.name: pair(*additive, CellEffects()),
        **{each.name: pair(Constant(), Constant(), Unjudged(each)) for each in anew},
        OutcomePursuit.name: replace(
            pair(*additive), outcomes=Stack((Constant(), Unjudged(OutcomePursuit())))
        ),
    }


def regresses(estimator: object) -> bool:
    """Whether a caller's estimator can take any number as its target, as a classifier cannot."""
    if isinstance(estimator, UnsavedEstimator):
        return True  # using it says that it is missing
    return not is_classifier(estimator)
