"""The equation behind every effect: locally, mean(W̃ W̃') τ = mean(W̃ Ỹ)."""

from dataclasses import dataclass

import numpy as np

from mcf.data import Array
from mcf.forest import pack

RIDGE = 0.02  # of the average Gram matrix; it steadies nodes in which an arm is all but absent


@dataclass(frozen=True)
class Centred:
    """One outcome's data once centred: outcome = treated'τ(x) + noise."""

    outcome: Array  # (rows,) Ỹ
    treated: Array  # (rows, arms - 1) W̃
    weight: Array  # (rows,) with a mean of one

    @property
    def gram(self) -> Array:
        return (self.treated.T * self.weight) @ self.treated / len(self.weight)

    def constant_effect(self, outcome: Array) -> Array:
        moment = self.treated.T @ (self.weight * outcome.T).T / len(self.weight)
        return np.linalg.lstsq(self.gram, moment, rcond=None)[0]

    def constant_beside(self, effects: Array) -> Array:
        return self.constant_effect(self.outcome - (self.treated * effects).sum(axis=1))

    def residual(self, effects: Array | float = 0) -> Array:
        """What effects (rows, arms - 1) leave of the outcome, their best constant aside."""
        left = self.outcome - (self.treated * effects).sum(axis=1)
        return left - self.treated @ self.constant_effect(left)

    def loads(self, rows: Array | slice, outcomes: Array) -> Array:
        """What the rows put in a node: W̃ W̃' (its upper half) and W̃ × `outcomes` (rows, columns)."""
        treated = self.treated[rows].astype(np.float32)
        weighted = treated * self.weight[rows, None].astype(np.float32)
        a, b = np.triu_indices(treated.shape[1])
        moments = (arm[:, None] * outcomes.astype(np.float32) for arm in weighted.T)
        return pack(weighted[:, a] * treated[:, b], *moments)


def solve(means: Array, gram: Array, columns: int) -> Array:
    """Effects (..., arms - 1, columns) from a forest's mean loads (..., lanes)."""
    size = len(gram)
    a, b = np.triu_indices(size)
    position = np.zeros((size, size), int)
    position[a, b] = position[b, a] = 1 + np.arange(len(a))
    local = means[..., position] + RIDGE * np.maximum(means[..., :1, None], 1) * gram
    moments = means[..., 1 + len(a) : 1 + len(a) + size * columns].reshape(*local.shape[:-1], -1)
    return moments / local if size == 1 else np.linalg.solve(local, moments)


def with_control(effects: Array, axis: int = -1) -> Array:
    """Puts the control's own effect, zero, first."""
    return np.insert(effects, 0, 0, axis=axis)
