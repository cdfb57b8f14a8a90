"""A matrix product that, unlike BLAS, rounds a row alike among any other rows."""

import numpy as np

from mcf.compiled import kernel
from mcf.data import Array


def project(inputs: Array, matrix: Array) -> Array:
    """(rows, dimensions): inputs @ matrix. It is quickest if each input's rows are contiguous."""
    return _project(inputs.T.astype(float, copy=False), matrix.astype(float)).T


@kernel
def _project(inputs: Array, matrix: Array) -> Array:
    """(dimensions, rows), from (inputs, rows)."""
    points = np.zeros((matrix.shape[1], inputs.shape[1]))
    for dimension in range(len(points)):
        point = points[dimension]
        for j in range(len(inputs)):
            entry = matrix[j, dimension]
            values = inputs[j]
            if entry:
                for row in range(len(point)):
                    point[row] += values[row] * entry
    return points
