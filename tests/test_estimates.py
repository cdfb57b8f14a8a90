import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mcf import Estimates
from mcf.effects.ratios import ratios

COVARIANCE = np.array([[1.0, 0.3, 0], [0.3, 2, 0], [0, 0, 0.5]])


def estimates(values=(1, 4, 2), covariance=COVARIANCE, df=1e9):
    count = len(values)
    labels = pd.DataFrame({"group": list("abcdefghij")[:count]})
    return Estimates(
        "Test",
        labels,
        np.array(values, float),
        covariance,
        np.full(count, df),
        np.full(count, 10),
        np.full(count, ""),
    )


def test_intervals_use_t_quantiles():
    row = estimates(df=5).to_frame(0.9).iloc[0]
    assert row.upper == pytest.approx(1 + stats.t.ppf(0.95, 5))
    assert row.p_value == pytest.approx(2 * stats.t.sf(1, 5))


def test_differences_use_the_covariance():
    found = estimates().differences("b").to_frame()
    assert found[["group", "minus", "estimate"]].to_numpy().tolist() == [
        ["a", "b", -3],
        ["c", "b", -2],
    ]
    np.testing.assert_allclose(found.se**2, [2.4, 2.5])
    with pytest.raises(ValueError, match="'z' is not a value of 'group'"):
        estimates().differences("z")


def test_differences_stay_within_each_contrast(example_model):
    groups = example_model.predict().gate("female")
    np.testing.assert_allclose(
        groups.differences().estimate, groups.estimate[1::2] - groups.estimate[::2]
    )
    between = example_model.predict().ate("subsidy", "course")
    assert example_model.predict().ate().differences().estimate == pytest.approx(between.estimate)


def test_the_joint_test_is_walds():
    values = np.array([1, 4, 2])
    expected = stats.chi2.sf(values @ np.linalg.solve(COVARIANCE, values), 3)
    assert estimates().joint_test().p_value == pytest.approx(expected, rel=1e-4)
    assert estimates().combine([[1, 0, 0], [2, 0, 0]]).joint_test().restrictions == 1


def test_simultaneous_intervals_match_sidak_for_independent_rows():
    upper = estimates(np.zeros(10), np.eye(10)).to_frame(simultaneous=True).upper
    np.testing.assert_allclose(upper, stats.norm.ppf((1 + 0.95**0.1) / 2), rtol=0.01)


def test_ratio_intervals_invert_the_test_and_can_be_unbounded():
    found = ratios(estimates((3, 9, 0.5)), np.array([0, 0]), np.array([1, 2]), "Ratio").to_frame()
    for end in found.loc[0, ["lower", "upper"]]:
        assert estimates((3, 9, 0.5)).combine([1, -end, 0]).to_frame().p_value[0] == pytest.approx(
            0.05
        )
    assert found.loc[1, ["lower", "upper"]].tolist() == [-np.inf, np.inf]
