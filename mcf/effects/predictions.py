"""What a fit predicts for some rows: out of bag for those that trained it, else from its models."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from mcf.data import Array, Rows
from mcf.designs import Target, mixed, potential_outcomes
from mcf.estimator import Effects, Fit, Recipe, require_memory
from mcf.learners import Prognosis
from mcf.parallel import block_size, open_pool


class Predictions:
    """Computes what it is asked for once, in blocks of rows.

    A method gives `None` where the rows lack a column, or the fit a learner, that it needs.
    """

    def __init__(
        self, fit: Fit, recipe: Recipe, score_row: Array, read_rows: Callable[[], Rows]
    ) -> None:
        self._fit = fit
        self._design = recipe.design
        self._config = recipe.config
        self._read_rows = read_rows  # training rows seldom need their codes
        self._scored = score_row >= 0
        self._own = score_row[self._scored]  # the scored rows' positions in the scores
        self._new_effects: dict[int, list[Effects]] = {}  # by equation, then by block
        self._covariances: dict[int, Array] = {}
        self._nuisances: dict[tuple[str, int], Array] = {}

    # Effects in the design's equations

    def effects(self, equation: int) -> Array:
        """(rows, arms), against the control."""
        new = [block.estimate for block in self._predicted(equation, intervals=False)]
        return self._merged(new, lambda: self._fit.out_of_bag(equation, self._own).estimate)

    def covariance(self, equation: int) -> Array:
        """(rows, arms, arms) of those effects."""
        if equation not in self._covariances:
            rows = len(self._scored)
            needed = 16 * rows * len(self._fit.floors) ** 2
            require_memory(needed, f"Predicting {rows:,} rows", "Predict them in parts.")
            new = [block.covariance for block in self._predicted(equation, intervals=True)]
            self._covariances[equation] = self._merged(new, partial(self._own_covariance, equation))
        return self._covariances[equation]

    def _predicted(self, equation: int, intervals: bool) -> list[Effects]:
        """The effects of the rows without scores, by block."""
        blocks = self._new_effects.get(equation)
        if blocks is None or (intervals and blocks and blocks[0].covariance is None):
            predict = self._fit.portable(equation).predict
            predict = partial(predict, equation=equation, intervals=intervals)
            blocks = self._new_effects[equation] = self._in_blocks(predict, ~self._scored)
        return blocks

    def _own_covariance(self, equation: int) -> Array:
        gap = self._fit.training.gap[self._own, equation]
        predict = partial(self._fit.portable(equation).out_of_bag_covariance, equation=equation)
        return np.concatenate(self._in_blocks(predict, self._scored, gap))

    # The same for one target, as a design asks for them

    @property
    def mixing(self) -> Array:
        return self._fit.mixing

    def estimate(self, target: Target) -> Array:
        return target.of(self.effects(target.outcome))

    def variance(self, target: Target) -> Array:
        return target.of(target.of(self.covariance(target.outcome))).clip(0)

    def average(self, target: Target) -> float:
        return float(target.of(self._fit.models[target.outcome].average[None])[0])

    # Responses

    def response_effects(self, response: int) -> Array:
        """(rows, arms): the effects on a response itself, whatever the equations mix."""
        return mixed(np.linalg.inv(self.mixing)[response], self.effects)

    @cached_property
    def propensity(self) -> Array | None:
        """(rows, arms)"""
        new = self._in_blocks(self._fit.centering.propensity, ~self._scored)
        if any(block is None for block in new):
            return None
        return self._merged(new, lambda: self._fit.training.scores.propensity[self._own])

    def nuisance(self, name: str, position: int) -> Array | None:
        """(rows, terms) of one of the design's further nuisances."""
        key = name, position
        if key not in self._nuisances:
            predict = partial(self._fit.centering.predict, name, position=position)
            new = self._in_blocks(predict, ~self._scored)
            if any(block is None for block in new):
                return None
            self._nuisances[key] = self._merged(
                new, lambda: self._fit.training.scores.further[name][position][self._own]
            )
        return self._nuisances[key]

    def mean(self, response: int) -> Array | None:
        """(rows,): m(x)."""
        predict = partial(self._fit.centering.prognosis, response=response)
        blocks = self._in_blocks(predict, ~self._scored)
        if self.propensity is None or any(block is None for block in blocks):
            return None
        new = []
        if blocks:
            prognosis = Prognosis(*map(np.concatenate, zip(*blocks, strict=True)))
            new = [self._design.mean(prognosis, self.propensity[~self._scored], response)]
        return self._merged(new, lambda: self._fit.training.scores.mean[self._own, response])

    def mean_variance(self, response: int) -> Array | None:
        """(rows,): its variance."""
        predict = partial(self._fit.centering.level_variance, response=response)
        blocks = self._in_blocks(predict, np.ones(len(self._scored), bool))
        return None if blocks[0] is None else np.concatenate(blocks)

    def potential_outcomes(self, response: int) -> Array | None:
        """(rows, arms), within the response's limits and still differing by the effects."""
        mean = self.mean(response)
        if mean is None or self.propensity is None:
            return None
        effects = self.response_effects(response)
        low, high = self._fit.limits[response]
        control = potential_outcomes(mean, effects, self.propensity)[:, 0]
        control = control.clip(low - effects.min(axis=1), high - effects.max(axis=1))
        return (control[:, None] + effects).clip(low, high)

    def potential_variance(self, response: int) -> Array | None:
        """(rows, arms): that of m(x) in the centering, plus that of τ_k - Σ_j e_j τ_j."""
        of_mean = self.mean_variance(response)
        if self.propensity is None or of_mean is None:
            return None
        loadings = np.eye(self.propensity.shape[1]) - self.propensity[:, None, :]
        of_effects = (loadings @ self.covariance(response) * loadings).sum(axis=2)
        return of_mean[:, None] + of_effects

    # Blocks

    def _in_blocks(self, predict: Callable, chosen: Array, *by_row: Array) -> list:
        """`predict(rows, *by_row)` for each block of the chosen rows, which `by_row` are for."""
        positions = np.flatnonzero(chosen)
        if not len(positions):
            return []
        count = math.ceil(len(positions) / block_size(len(positions)))
        rows = self._read_rows()
        blocks = [
            (rows.take(positions[part]), *(values[part] for values in by_row))
            for part in np.array_split(np.arange(len(positions)), count)
        ]
        with open_pool(self._config) as pool:
            return pool.map(_apply, blocks, predict, label="Predicting")

    def _merged(self, new: Sequence[Any], own: Callable[[], Array]) -> Array:
        """Blocks of new rows' values and the scored rows' `own`, in the order of the rows."""
        if self._scored.all():
            return own()
        if not self._scored.any():
            return np.concatenate(new)
        values = np.empty((len(self._scored), *new[0].shape[1:]))
        values[~self._scored] = np.concatenate(new)
        values[self._scored] = own()
        return values


def _apply(block: tuple, predict: Callable) -> Any:
    return predict(*block)
