"""A new learner and a new design get all that the package offers, without a change to it."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

from mcf import ModifiedCausalForest, NotApplicable, OptimalPolicy
from mcf.learners import Learners, Stack
from mcf.learners.causal_forest import CausalForest
from tests.helpers import QUICK, ROLES, assert_near, simple, trained
from tests.seams.attrition_design import AttritionDesign
from tests.seams.linear_learner import LinearLearner, Lines

LINEAR = Stack((LinearLearner(),))


class WithAttrition(ModifiedCausalForest):
    _design_for = staticmethod(lambda config, frame: AttritionDesign)


class WithLines(ModifiedCausalForest):
    _learners_for = staticmethod(lambda config: Learners(outcomes=LINEAR, effects=LINEAR))


class WithBoth(WithAttrition):
    guided_by_lines = Stack((LinearLearner(), CausalForest()))
    _learners_for = classmethod(lambda cls, config: Learners(effects=cls.guided_by_lines))


def with_attrition(frame):
    """Those of the treated who gain most are lost most often."""
    seen = np.random.default_rng(1).random(len(frame)) < expit(1.5 - frame.d * frame.x2)
    return frame.assign(y=frame.y.where(seen))


@pytest.mark.parametrize("kind", [WithLines, WithAttrition, WithBoth])
def test_they_give_aggregates_tests_policies_and_files(kind, tmp_path):
    complete = simple(5000)
    frame = with_attrition(complete) if issubclass(kind, WithAttrition) else complete
    model = kind(**ROLES, **QUICK).train(frame)
    results = model.predict()
    new = simple(500, seed=1).query("x2 > 0")

    assert_near(results.ate(), frame.tau.mean(), largest_se=0.1)
    assert_near(results.gate(frame.x2 > 0), frame.groupby(frame.x2 > 0).tau.mean(), 0.2)
    assert_near(model.predict(new).ate(), new.tau.mean(), largest_se=0.2)
    assert np.corrcoef(model.predict(new).iate().estimate, new.tau)[0, 1] > 0.8
    assert model.validator.sequential(3).p_value < 0.001

    policy = OptimalPolicy(var_x_name_ord="x2", pt_depth=1, other_costs_of_treat={1: 1})
    assert (policy.solve(results).allocate(frame) == (frame.tau > 1)).mean() > 0.85
    assert policy.evaluate(results).to_frame().lower.iloc[-1] > 0

    model.save(tmp_path / "model")
    loaded = kind.load(tmp_path / "model")
    assert loaded.predict(new).iate().equals(model.predict(new).iate())
    assert loaded.validator.sequential(3).p_value == model.validator.sequential(3).p_value


def test_the_new_design_is_what_gets_the_answer_right():
    frame = with_attrition(simple(5000))
    of_those_seen = trained(frame.dropna()).predict().ate()
    assert frame.tau.mean() - of_those_seen.estimate[0] > 2 * of_those_seen.se[0]


def test_the_new_learner_is_what_predicts():
    frame = simple(2000)
    frame["y"] += 2 * frame.d * (frame.x2**2 - 1)
    curvature = {}
    for kind in (ModifiedCausalForest, WithLines):
        effects = kind(**ROLES, **QUICK).train(frame).predict().iate().estimate
        curvature[kind] = np.polyfit(frame.x2, effects, 2)[0]
    assert curvature[ModifiedCausalForest] > 1
    assert abs(curvature[WithLines]) < 0.2


def test_a_stack_is_a_learner_too(frame):
    class Nested(ModifiedCausalForest):
        _learners_for = staticmethod(lambda config: Learners(effects=Stack((Learners().effects,))))

    new = simple(50, seed=1)
    nested = Nested(**ROLES, **QUICK).train(frame).predict(new).iate()
    plain = trained(frame).predict(new).iate()
    np.testing.assert_allclose(nested.estimate, plain.estimate)
    np.testing.assert_allclose(nested.se, plain.se, rtol=0.15)  # it cannot tell noise from the rest


def test_a_part_without_a_kind_cannot_be_saved(frame, tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Nameless(Lines):
        pass

    fit = LinearLearner.fit
    monkeypatch.setattr(LinearLearner, "fit", lambda *given: Nameless(**fit(*given).state()))
    with pytest.raises(ValueError, match="Nameless names no kind"):
        WithLines(**ROLES, **QUICK).train(frame).save(tmp_path / "model")


class CountingRegression(LinearRegression):
    fits = 0

    def fit(self, X, y, sample_weight=None):
        CountingRegression.fits += 1
        return super().fit(X, y, sample_weight)


REFITS = {
    "validator": lambda model: model.validator.sequential(2),
    "bgate": lambda model: model.predict().bgate("g", ["x1"]),
    "sensitivity": lambda model: model.predict().sensitivity(benchmark=["x1"]),
    "importance": lambda model: model.predict().importance(),
    "placebo": lambda model: model.predict().placebo(),
}


@pytest.mark.parametrize("method", REFITS)
def test_every_refit_uses_the_callers_learners(frame, method, tmp_path):
    by_name = make_column_transformer(("passthrough", ["x1", "x2"]))
    model = trained(
        frame,
        var_x_name_unord="g",
        lc_estimator=make_pipeline(by_name, CountingRegression()),
        lc_propensity_estimator=make_pipeline(by_name, LogisticRegression()),
    )
    before = CountingRegression.fits
    REFITS[method](model)
    assert CountingRegression.fits > before

    model.save(tmp_path / "model")
    with pytest.raises(NotApplicable, match="does not hold"):
        REFITS[method](ModifiedCausalForest.load(tmp_path / "model"))


def test_a_feature_that_is_left_out_is_hidden_from_the_callers_learners():
    model = trained(simple(2000), lc_estimator=LinearRegression())
    shares = model.predict().importance().to_frame().set_index("feature").estimate
    assert shares["x2"] > 0.9
    assert abs(shares["x1"]) < 0.1
    benchmarks = model.predict().sensitivity(benchmark=["x1"]).benchmarks
    assert benchmarks.outcome_share[0] > 0.5


def test_balancing_works_where_the_callers_learners_cannot(frame):
    model = trained(frame.assign(y=frame.y > 0), lc_estimator=LogisticRegression())
    other = frame.assign(y=frame.y > 0, other=frame.x1**3)
    for column in ("x1", "other"):
        assert np.isfinite(model.predict(other).bgate("g", [column]).se).all()


def test_the_saved_partition_counts_and_not_the_seed(frame):
    model = trained(frame)
    reseeded = replace(model.study, recipe=model.study.recipe.with_keywords(gen_seed=5))
    other = trained(frame)
    other._study = reseeded
    new = simple(100, seed=1)
    assert other.predict(new).ate().estimate == model.predict(new).ate().estimate
    assert other.validator.oob().p_value == model.validator.oob().p_value
