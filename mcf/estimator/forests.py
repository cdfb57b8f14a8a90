"""The Modified Causal Forest: grown on one half of the sample, filled by the other, and swapped."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Self

import numpy as np

from mcf.config import Config
from mcf.data import Array, Grid, Sample, Stream, generator, renumber, starts
from mcf.estimator.moments import Centred, solve
from mcf.forest import DEPTHS, Grove, grow, growth_for, match, split_statistics
from mcf.parallel import Pool, block_size

SIGNS = 30  # sign flips of the residuals, from which the weights' variance is read
NOISE_SHARE = 5  # one tree in so many carries them
MANY_ROWS = 200_000


@dataclass(frozen=True)
class Targets:
    """What the trees are grown on, beside the sample. Each kind of tree has its own outcome."""

    indices: Array  # (indices, rows): codes of the predictions that follow the sample's features
    grid: Grid  # of both
    kinds: list[tuple[Array, int]]  # its outcome, and how many of the features it splits on
    prognosis: Array  # (rows, arms)
    centred: Centred
    sides: Array  # (halvings, rows): the half, 0 or 1, that each row is in

    def fillers(self, half: int, rows: slice = slice(None)) -> Array:
        return np.flatnonzero(self.sides[half // 2, rows] != half % 2)

    def codes(self, sample: Sample, rows: Array) -> Array:
        return np.vstack([sample.codes.take(rows, axis=1), self.indices.take(rows, axis=1)])


@dataclass(frozen=True)
class Filled:
    grove: Grove
    sums: Array
    noise_sums: Array = field(default_factory=lambda: np.zeros(0))


@dataclass(frozen=True)
class Forests:
    halves: list[list[Filled]]  # by half, then by kind
    gram: Array

    @classmethod
    def fit(cls, sample: Sample, targets: Targets, config: Config, pool: Pool) -> Self:
        halves = range(2 * len(targets.sides))
        grown = pool.map(_grow_half, halves, sample, targets, config, label="Trees")
        return cls(grown, targets.centred.gram)

    def predict(self, codes: Array) -> Array:
        """(rows, parts, arms - 1): a part for each depth of each kind of tree."""
        return self._solved(lambda f: f.grove.read(f.sums, codes), 1)[..., 0]

    def leaves(self, codes: Array, trees: int) -> Array:
        groves = [half[0].grove for half in self.halves]
        each = min(trees // len(groves), *map(len, groves))
        return np.array([leaf for grove in groves for leaf in islice(grove.leaves(codes), each)])

    def out_of_bag(self, sample: Sample, targets: Targets, pool: Pool) -> Array:
        """As `predict`, from the trees that each row did not grow, and without its cluster."""
        firsts = starts(sample.cluster)[sample.cluster[:: block_size(len(sample))]]
        cuts = [*np.unique(firsts), len(sample)]
        blocks = map(slice, cuts, cuts[1:])
        found = pool.map(_read_out_of_bag, blocks, self, sample, targets, label="Validation")
        return np.concatenate(found)

    def add_noise(
        self, sample: Sample, targets: Targets, residual: Array, seed: int, pool: Pool
    ) -> None:
        """Refill some trees with residuals whose signs are flipped at random, cluster by cluster.

        An effect is Σ weight × outcome, so the mean square of the effects on these is
        Σ weight² × residual², and no row's weight needs to be formed or kept.
        """
        shape = (sample.clusters, SIGNS)
        signs = 2 * generator(seed, Stream.SIGNS).integers(2, size=shape, dtype=np.int8) - 1
        shared = self, sample, targets, residual, signs
        sums = pool.map(_fill_noise, range(len(self.halves)), *shared, label="Variances")
        for half, noises in zip(self.halves, sums, strict=True):
            half[:] = [replace(f, noise_sums=noise) for f, noise in zip(half, noises, strict=True)]

    def noise(self, codes: Array) -> Array:
        """(rows, parts, arms - 1, SIGNS): draws of the estimates' noise."""
        return self._solved(lambda f: f.grove.share(NOISE_SHARE).read(f.noise_sums, codes), SIGNS)

    def _solved(self, read: Callable[[Filled], Array], columns: int) -> Array:
        means = [sum(map(read, kind)) for kind in zip(*self.halves, strict=True)]
        return solve(np.concatenate(means, axis=1), self.gram, columns)


def draw_sides(sample: Sample, config: Config) -> Array:
    """Halve the sample a few times; more often for large ones, to have tasks for many cores."""
    halvings = min(5 if len(sample) < MANY_ROWS else 16, max(1, config.cf_boot // 40))
    rngs = [generator(config.gen_seed, Stream.HALVES, h) for h in range(halvings)]
    return np.array([sample.folds(2, rng).astype(np.int8) for rng in rngs])


def _grow_half(half: int, sample: Sample, targets: Targets, config: Config) -> list[Filled]:
    rng, centred = generator(config.gen_seed, Stream.TREES, half), targets.centred
    growers, fillers = targets.fillers(half ^ 1), targets.fillers(half)
    most = int(100 * len(sample) ** 0.5)  # enough for the trees of one half to differ
    if len(growers) > most:
        growers = np.sort(rng.choice(growers, most, replace=False))
    arm, arms = sample.arm[growers], sample.arms
    neighbours = match(targets.prognosis[growers], arm, arms, rng)
    grow_codes, fill_codes = targets.codes(sample, growers), targets.codes(sample, fillers)

    halves, filled = 2 * len(targets.sides), []
    for kind, (outcome, features) in enumerate(targets.kinds):
        statistics = split_statistics(outcome[growers], arm, centred.weight[growers], neighbours)
        penalty = config.cf_p_diff_penalty * outcome[growers].var() / 2
        growth = growth_for(len(sample), len(growers), features, arms, config.cf_mce_vart, penalty)
        trees = len(range(kind * halves + half, config.cf_boot, len(targets.kinds) * halves))
        seeds = rng.integers(2**62, size=trees)
        grove = grow(grow_codes[:features], targets.grid, statistics, growth, seeds)
        loads = centred.loads(fillers, outcome[fillers, None])
        filled.append(Filled(grove, grove.fill(fill_codes, loads)))
    return filled


def _read_out_of_bag(block: slice, forests: Forests, sample: Sample, targets: Targets) -> Array:
    codes = targets.codes(sample, np.arange(block.start, block.stop))
    fillers = [targets.fillers(half, block) for half in range(len(forests.halves))]
    cluster, by_kind = sample.cluster[block], []
    for (outcome, _), *halves in zip(targets.kinds, *forests.halves, strict=True):
        loads = targets.centred.loads(block, outcome[block, None])
        means = np.zeros((len(loads), DEPTHS, loads.shape[1]), np.float32)
        for filled, rows in zip(halves, fillers, strict=True):
            own = codes.take(rows, axis=1), loads.take(rows, axis=0), renumber(cluster[rows])
            means[rows] += filled.grove.read(filled.sums, *own)
        by_kind.append(solve(means, forests.gram, 1)[..., 0])
    return np.concatenate(by_kind, axis=1)


def _fill_noise(
    half: int, forests: Forests, sample: Sample, targets: Targets, residual: Array, signs: Array
) -> list[Array]:
    rows = targets.fillers(half)
    flipped = residual[rows, None].astype(np.float32) * signs[sample.cluster[rows]]
    codes, loads = targets.codes(sample, rows), targets.centred.loads(rows, flipped)
    return [f.grove.share(NOISE_SHARE).fill(codes, loads) for f in forests.halves[half]]
