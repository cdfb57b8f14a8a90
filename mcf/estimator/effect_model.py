"""One outcome's individual effects: the guide and the forests, blended."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mcf.config import Config
from mcf.data.grid import Array, Index
from mcf.data.sample import Sample, mean_of
from mcf.estimator.blend import blend
from mcf.estimator.forests import SIGNS, Forests, Targets, draw_sides
from mcf.estimator.guide import Guide
from mcf.estimator.moments import Centred
from mcf.parallel import Pool

MIDDLE = 1  # the part that is the plain trees' middle depth
DISAGREEMENT = 1 / 10  # the share of two estimates' squared gap that is allowed for as bias


class Variation(NamedTuple):
    """Effects (rows, arms - 1) less their average, in the outcome's units."""

    effects: Array
    unpooled: Array  # the plain trees' middle depth: noisy, but never shrunk to a constant
    covariance: Array | None = None  # (rows, arms - 1, arms - 1)


@dataclass(frozen=True)
class EffectModel:
    scale: float
    level_index: Index | None  # makes the outcome's predicted level a feature
    guide: Guide | None
    guide_index: Index | None
    forests: Forests
    weights: Array  # of the parts, as `blend` orders them
    rival: Array  # weights for another estimate; its distance from ours hints at bias
    mean_gap: Array  # (arms - 1, arms - 1) the mean square of that distance

    @classmethod
    def fit(
        cls,
        sample: Sample,
        centred: Centred,
        prognosis: Array,
        fold: Array,
        config: Config,
        pool: Pool,
        *,
        use_level: bool,
        intervals: bool,
    ) -> tuple[Self, Variation]:
        """The model, and its out-of-bag predictions."""
        scale = float(np.sqrt(np.mean(centred.weight * centred.outcome**2)))
        centred = replace(centred, outcome=centred.outcome / (scale or 1))
        codes, grid = sample.codes, sample.grid
        level_index = Index.of(prognosis[:, :1], scale or 1) if use_level else None
        if level_index:
            codes, grid = level_index.append(codes, prognosis[:, :1]), grid.with_indices(1)

        outcomes = [centred.residual()]
        features = [len(grid)]
        guide = None
        guide_index = None
        guided = []
        if config.cf_guide:
            guide, guess = Guide.fit(codes, grid, centred, sample.cluster, fold, pool)
            guide_index, guided = Index.of(guess), [guess[:, None]]
            codes, grid = guide_index.append(codes, guess), grid.with_indices(sample.arms - 1)
            outcomes.append(centred.residual(guess))
            features.append(len(grid))

        arm_means = (prognosis[:, :1] + np.insert(prognosis[:, 1:], 0, 0, axis=1)) / (scale or 1)
        targets = Targets(
            codes, grid, np.column_stack(outcomes), tuple(features), arm_means,
            centred, sample.arm, sample.cluster, draw_sides(sample, config),
        )  # fmt: skip
        forests = Forests.fit(targets, config, pool)
        parts = np.concatenate([forests.out_of_bag(targets, pool), *guided], axis=1)
        weights, alone = blend(parts, centred)
        rival = alone if guide else np.eye(len(weights))[MIDDLE]
        effects, gap = _combine(weights, parts), _combine(weights - rival, parts)
        if intervals:
            forests = forests.with_noise(targets, centred.residual(effects), config.gen_seed, pool)
        model = cls(
            scale, level_index, guide, guide_index, forests, weights, rival, gap.T @ gap / len(gap)
        )
        return model, Variation(scale * effects, scale * parts[:, MIDDLE])

    def predict(self, codes: Array, single_fold: Array | None) -> Variation:
        """For intervals pass `single_fold`: whether each row's estimate will be one out of bag."""
        tree_codes, guided = codes, []
        if self.guide and self.guide_index:
            by_fold = self.guide.by_fold(codes)
            guess = mean_of(by_fold)
            tree_codes, guided = self.guide_index.append(codes, guess), [guess[:, None]]
        parts = np.concatenate([self.forests.predict(tree_codes), *guided], axis=1)
        point = self.scale * _combine(self.weights, parts), self.scale * parts[:, MIDDLE]
        if single_fold is None:
            return Variation(*point)

        noise, gap = self.forests.noise(tree_codes), _combine(self.weights - self.rival, parts)
        covariance = _squares(_combine(self.weights[: noise.shape[1]], noise)) / SIGNS
        covariance += DISAGREEMENT * (_squares(gap[..., None]) + self.mean_gap)
        if self.guide:
            spread = _squares(np.moveaxis(by_fold - guess, 0, -1)) / len(by_fold)
            covariance += self.guide.covariance(codes) + spread * (1 + single_fold[:, None, None])
        else:  # pooling would hide what the forest does not know
            covariance += _squares(noise[:, MIDDLE]) / SIGNS
        return Variation(*point, self.scale**2 * covariance)


def _combine(weights: Array, parts: Array) -> Array:
    return sum((weight * parts[:, j] for j, weight in enumerate(weights)), np.zeros(1))


def _squares(draws: Array) -> Array:
    """(rows, k, k) from (rows, k, draws)"""
    return np.einsum("ikr,ilr->ikl", draws, draws)
