"""No kernel reads or writes outside its arrays. numba checks that only on request."""

from pathlib import Path

import pytest

TESTS = Path(__file__).parent
KERNEL_TESTS = [
    "out_of_bounds.py",  # shows that the checks are on
    "test_forest.py",
    "test_additive.py",
    "test_effect_learners.py::test_the_slopes_are_the_derivatives_of_the_shapes",
    "test_policy.py::test_the_tree_is_as_good_as_brute_force",
]


@pytest.fixture
def checked_python(request, monkeypatch, tmp_path):
    """The `python` fixture with bounds checks, and its own cache: cached code has no checks."""
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "numba"))
    return request.getfixturevalue("python")


def test_the_kernels_tests_pass_with_bounds_checks(checked_python):
    paths = [TESTS / name for name in KERNEL_TESTS]
    output = checked_python("-m", "pytest", "-v", "-p", "no:cacheprovider", *paths)
    assert "test_indexing_is_checked PASSED" in output
    assert "test_adding_lanes_is_checked PASSED" in output
