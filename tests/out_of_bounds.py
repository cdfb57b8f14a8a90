"""Tests that pass only while numba checks bounds. test_bounds.py runs them; pytest alone does not.

Each short array is the start of a longer one, so without the checks no stray memory is read.
"""

import numpy as np
import pytest

from mcf.forest import Grove, pack
from mcf.forest.kernels import FEATURE, FIELDS, HIGH, LEFT, READS

CODES = np.ones((2, 10), np.uint16)


@pytest.fixture
def stump():
    """One tree, which splits on feature 1 and is read at its root."""
    nodes = np.zeros((3, FIELDS), np.int32)
    nodes[0, [FEATURE, HIGH, LEFT, READS]] = 1
    return Grove(nodes=nodes, masks=np.zeros(0, np.uint8), starts=np.array([[0, 0], [3, 0]]))


def test_indexing_is_checked(stump):
    list(stump.leaves(CODES))
    with pytest.raises(IndexError):
        list(stump.leaves(CODES[:1]))


def test_adding_lanes_is_checked(stump):
    """`read` touches the loads only through `_add_lanes`."""
    loads = pack(np.ones((10, 1)))
    sums = stump.fill(CODES, loads)
    cluster = np.arange(10)
    stump.read(sums, CODES, loads, cluster)

    lacking_a_row = loads[:-1]
    lacking_a_lane = loads.ravel()[None, :-1]
    for short in (lacking_a_row, lacking_a_lane):
        with pytest.raises(IndexError):
            stump.read(sums, CODES, short, cluster)
