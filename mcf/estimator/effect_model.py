"""One outcome's individual effects: the guide and the forests, blended."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mcf.config import Config
from mcf.data import Array, Index, Sample, mean_of
from mcf.estimator.blend import blend
from mcf.estimator.forests import SIGNS, Forests, Targets, draw_sides
from mcf.estimator.guide import Guide
from mcf.estimator.moments import Centred, with_control
from mcf.parallel import Pool

MIDDLE = 1  # the part that is the plain trees' middle depth
DISAGREEMENT = 1 / 10  # the share of two estimates' squared gap that is allowed for as bias


class Outcome(NamedTuple):
    """What the centering hands on for one outcome."""

    centred: Centred
    prognosis: Array  # (rows, arms): the outcome's level, then first guesses of effects
    fold: Array
    use_level: bool  # as a feature


class Variation(NamedTuple):
    """Effects (rows, arms - 1) less their average, in the outcome's units."""

    effects: Array
    unpooled: Array  # the plain trees' middle depth: noisy, but never shrunk to a constant
    gap: Array  # the effects less a rival estimate; it hints at bias


@dataclass(frozen=True)
class EffectModel:
    scale: float
    level_index: Index | None  # makes the outcome's predicted level a feature
    guide: Guide | None
    guide_index: Index | None
    forests: Forests
    weights: Array  # of the parts, as `blend` orders them
    rival: Array  # those of the rival estimate
    mean_gap: Array  # (arms - 1, arms - 1) the mean square of the training rows' gaps

    @classmethod
    def fit(
        cls, sample: Sample, outcome: Outcome, config: Config, pool: Pool, intervals: bool
    ) -> tuple[Self, Variation]:
        """The model, and its out-of-bag predictions."""
        centred, prognosis, fold, use_level = outcome
        scale = float(np.sqrt(np.mean(centred.weight * centred.outcome**2)))
        centred = replace(centred, outcome=centred.outcome / (scale or 1))
        level, indices = prognosis[:, :1], sample.codes[:0]
        level_index = Index.of(level, scale or 1) if use_level else None
        if level_index:
            indices = level_index.append(indices, level)

        kinds = [(centred.residual(), len(sample.grid) + len(indices))]
        guide, guide_index, guided = None, None, []
        if config.cf_guide:
            guide, guess = Guide.fit(sample, indices, centred, fold, pool)
            guide_index, guided = Index.of(guess), [guess[:, None]]
            indices = guide_index.append(indices, guess)
            kinds.append((centred.residual(guess), len(sample.grid) + len(indices)))

        grid = sample.grid.with_indices(len(indices))
        arm_means = (level + with_control(prognosis[:, 1:])) / (scale or 1)
        targets = Targets(indices, grid, kinds, arm_means, centred, draw_sides(sample, config))
        forests = Forests.fit(sample, targets, config, pool)
        parts = np.concatenate([forests.out_of_bag(sample, targets, pool), *guided], axis=1)
        weights, alone = blend(parts, centred)
        rival = alone if guide else np.eye(len(weights))[MIDDLE]
        effects, gap = _combine(weights, parts), scale * _combine(weights - rival, parts)
        if intervals:
            forests.add_noise(sample, targets, centred.residual(effects), config.gen_seed, pool)
        mean_gap = gap.T @ gap / len(gap)
        model = cls(scale, level_index, guide, guide_index, forests, weights, rival, mean_gap)
        return model, Variation(scale * effects, scale * parts[:, MIDDLE], gap)

    def predict(self, codes: Array) -> Variation:
        codes, by_fold = self._guided(codes)
        guided = [mean_of(by_fold)[:, None]] if self.guide else []
        parts = np.concatenate([self.forests.predict(codes), *guided], axis=1)
        effects, gap = _combine(self.weights, parts), _combine(self.weights - self.rival, parts)
        return Variation(self.scale * effects, self.scale * parts[:, MIDDLE], self.scale * gap)

    def covariance(self, codes: Array, gap: Array, out_of_bag: Array | bool) -> Array:
        """(rows, arms - 1, arms - 1). An estimate out of bag rests on one fold's guide alone."""
        guided_codes, by_fold = self._guided(codes)
        noise = self.forests.noise(guided_codes)
        found = _squares(_combine(self.weights[: noise.shape[1]], noise)) / SIGNS
        if self.guide:
            spread = _squares(np.moveaxis(by_fold - mean_of(by_fold), 0, -1)) / len(by_fold)
            found += self.guide.covariance(codes) + (spread.T * (1 + out_of_bag)).T
        else:  # pooling would hide what the forest does not know
            found += _squares(noise[:, MIDDLE]) / SIGNS
        return self.scale**2 * found + DISAGREEMENT * (_squares(gap[..., None]) + self.mean_gap)

    def _guided(self, codes: Array) -> tuple[Array, Array]:
        """The codes with the guide's prediction appended, and that prediction by fold."""
        if self.guide is None or self.guide_index is None:
            return codes, np.zeros(0)
        by_fold = self.guide.by_fold(codes)
        return self.guide_index.append(codes, mean_of(by_fold)), by_fold


def _combine(weights: Array, parts: Array) -> Array:
    return sum((weight * parts[:, j] for j, weight in enumerate(weights)), np.zeros(1))


def _squares(draws: Array) -> Array:
    """(rows, k, k) from (rows, k, draws)"""
    return np.einsum("ikr,ilr->ikl", draws, draws)
