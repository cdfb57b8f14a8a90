"""Grows trees on one half of the sample, fills them with the other, and swaps the halves.

The split rule, MSE + MCE, is in `mcf.forest`.
"""

from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import NamedTuple, Self

import numpy as np

from mcf.config import Config
from mcf.data import Array, Index, Partition, Rows, Sample, Stream, generator, renumber, starts
from mcf.forest import DEPTHS, TUNING, grow, growth_for, match, split_statistics
from mcf.forest.growing import has_large_trees, large_rows
from mcf.learners.blocks import by_blocks
from mcf.learners.causal_forest.loads import coarsened, loads, mean_of_columns, solve
from mcf.learners.causal_forest.predictor import MIDDLE, Filled, Forests
from mcf.learners.learner import Context, Learner, Learnt, Lesson, Part, Predictor, Prior, ask
from mcf.learners.moments import Moments
from mcf.parallel import block_size


class Kind(NamedTuple):
    """Plain trees are grown on the centred outcome; guided trees on what the guide leaves of it.

    A large sample also has a few large trees. The stack's weights, one for each depth of each kind,
    thus choose both how many rows a tree sees and how deep it is read.

    A row's noise is in the other folds' guides, and so with the wrong sign in what those leave of
    its neighbours. To predict it, trees are therefore filled with what its own fold's guide leaves.
    """

    outcome: Array  # (rows,) that they are grown on
    by_fold: Array  # (rows, folds or 1) that they are filled with; new rows get the mean
    features: int  # they split on the first so many
    large: bool = False  # whether each sees several times the usual number of rows


@dataclass(frozen=True, kw_only=True)
class Soil:
    """What one lesson's trees are grown on, beside the sample."""

    moments: Moments
    arm_means: Array  # (rows, arms) to match rows on
    indices: Array  # (indices, rows) codes of the predictions that follow the sample's features
    guide_index: Index | None
    kinds: list[Kind]

    @classmethod
    def of(cls, lesson: Lesson, sample: Sample) -> Self:
        assert lesson.arm_means is not None
        indices, guide_index = _indices(lesson, sample)
        moments = lesson.moments
        centred = moments.residual()
        features = len(sample.grid) + len(indices)
        if lesson.first is None:
            kinds = [Kind(centred, centred[:, None], features)]
        else:
            guess = lesson.first.out_of_sample.sum(axis=1)
            by_fold = _left_by_each_guide(lesson.first.predictor, lesson, sample)
            plain = Kind(centred, centred[:, None], features - guess.shape[1])
            kinds = [plain, Kind(moments.residual(guess), by_fold, features)]
        if has_large_trees(len(sample)):
            kinds.append(kinds[-1]._replace(large=True))
        return cls(
            moments=moments,
            arm_means=lesson.arm_means,
            indices=indices,
            guide_index=guide_index,
            kinds=kinds,
        )


def _indices(lesson: Lesson, sample: Sample) -> tuple[Array, Index | None]:
    """The codes (indices, rows) of the lesson's indices and of any guide's; and the latter."""
    indices = sample.codes[:0] if lesson.indices is None else lesson.indices
    if lesson.first is None:
        return indices, None
    guess = lesson.first.out_of_sample.sum(axis=1)
    guide_index = Index.of(guess)
    return guide_index.append(indices, guess), guide_index


def _left_by_each_guide(guide: Predictor, lesson: Lesson, sample: Sample) -> Array:
    """(rows, folds): what each fold's guide leaves of the centred outcome."""

    def guesses(rows: Rows, indices: Array | None) -> Array:
        (query,) = ask([guide], rows if indices is None else rows.with_indices(indices.T))
        return query.prediction.sum(axis=2).swapaxes(0, 1)

    by_row = None if lesson.indices is None else lesson.indices.T
    by_fold = by_blocks(guesses, sample.rows, by_row).swapaxes(0, 1)
    return np.stack(list(map(lesson.moments.residual, by_fold)), axis=1, dtype=np.float32)


def _codes(sample: Sample, indices: Array, rows: Array) -> Array:
    """(features and indices, rows)"""
    return np.vstack([sample.codes.take(rows, axis=1), indices.take(rows, axis=1)])


class CausalForest(Learner):
    """Learns how effects vary, by honest trees. Its stack's first member is its guide."""

    name = "causal forest"

    def learn(self, lessons: list[Lesson], context: Context) -> list[Learnt]:
        sample = context.sample
        partition = context.partition
        soils = [Soil.of(lesson, sample) for lesson in lessons]
        shared = sample, partition, soils

        tasks = product(range(len(soils)), partition.halves)
        grown = iter(
            context.pool.map(
                _grow_half, tasks, *shared, context.config, label="Trees", rows=len(sample)
            )
        )
        forests = [
            Forests(
                halves=[next(grown) for _ in partition.halves],
                gram=soil.moments.gram,
                guide_index=soil.guide_index,
            )
            for soil in soils
        ]

        blocks = _blocks(sample)
        reads = product(range(len(soils)), blocks)
        read = iter(context.pool.map(_read_out_of_bag, reads, *shared, forests, label="Validation"))
        return [
            Learnt(
                predictor=_for_new_rows(each, soil.kinds),
                out_of_sample=np.concatenate([next(read) for _ in blocks]),
                parts=_parts(each.guide_index is not None, kinds=len(soil.kinds)),
            )
            for each, soil in zip(forests, soils, strict=True)
        ]

    def add_variance(
        self, learnt: list[Learnt], lessons: list[Lesson], residuals: list[Array], context: Context
    ) -> list[Predictor]:
        """Refill some trees with the residuals, their signs flipped cluster by cluster."""
        sample = context.sample
        rng = generator(context.config.gen_seed, Stream.SIGNS)
        signs = sample.draw_signs(TUNING.sign_flips, rng)
        forests = [each.predictor for each in learnt if isinstance(each.predictor, Forests)]
        indices = [_indices(lesson, sample)[0] for lesson in lessons]
        pairs = zip(lessons, residuals, strict=True)
        left = [replace(lesson.moments, y=residual) for lesson, residual in pairs]

        tasks = product(range(len(lessons)), context.partition.halves)
        shared = sample, context.partition, indices, forests, left, signs
        noise = iter(
            context.pool.map(_fill_noise, tasks, *shared, label="Variances", rows=len(sample))
        )
        return [
            replace(each, halves=[_with_noise(half, next(noise)) for half in each.halves])
            for each in forests
        ]


def _for_new_rows(forests: Forests, kinds: list[Kind]) -> Forests:
    """The trees as if they were filled with what the mean of the folds' guides leaves."""

    def averaged(filled: Filled, kind: Kind) -> Filled:
        sums = mean_of_columns(filled.sums, len(forests.gram), kind.by_fold.shape[1])
        return replace(filled, sums=sums)

    return replace(
        forests, halves=[list(map(averaged, half, kinds, strict=True)) for half in forests.halves]
    )


def _with_noise(half: list[Filled], noise_sums: list[Array]) -> list[Filled]:
    pairs = zip(half, noise_sums, strict=True)
    return [replace(filled, noise_sums=sums) for filled, sums in pairs]


def _parts(guided: bool, kinds: int) -> tuple[Part, ...]:
    """The rival of a guided stack is the plain trees alone; theirs is their middle depth."""
    parts = []
    for depth in range(DEPTHS):
        alone = Prior(0, TUNING.precision_alone[depth])
        beside_guide = Prior(TUNING.weight_beside_guide[depth], TUNING.precision[depth])
        is_middle = depth == MIDDLE
        if guided:
            parts.append(Part(prior=beside_guide, rival=alone, unpooled=is_middle, rough=depth > 0))
        else:
            parts.append(Part(prior=alone, rival=Prior(float(is_middle)), unpooled=is_middle))
    precisions = TUNING.precision_guided if guided else TUNING.precision_alone
    further = [Part(prior=Prior(0, each), rival=Prior(0), corrects=guided) for each in precisions]
    return tuple(parts + further * (kinds - 1))


def _grow_half(
    task: tuple[int, int], sample: Sample, partition: Partition, soils: list[Soil], config: Config
) -> list[Filled]:
    """Each kind of tree, grown on one half and filled by the other."""
    position, half = task
    soil = soils[position]
    rng = generator(config.gen_seed, Stream.TREES, half)
    growers = np.flatnonzero(partition.in_half(half))
    fillers = np.flatnonzero(~partition.in_half(half))
    most = int(TUNING.growers_a_root * len(sample) ** 0.5)
    if len(growers) > most:
        growers = np.sort(rng.choice(growers, most, replace=False))

    arm = sample.arm[growers]
    weight = soil.moments.weight[growers]
    neighbours = match(soil.arm_means[growers], arm, sample.arms, rng)
    grid = sample.grid.with_indices(len(soil.indices))
    grow_codes = _codes(sample, soil.indices, growers)
    fill_codes = _codes(sample, soil.indices, fillers)
    filling = soil.moments.take(fillers)

    halves = len(partition.halves)
    filled = []
    for k, kind in enumerate(soil.kinds):
        outcome = kind.outcome[growers]
        penalty = config.cf_p_diff_penalty * outcome.var() / 2
        rule = config.cf_mce_vart
        growth = growth_for(len(sample), len(growers), kind.features, sample.arms, rule, penalty)
        if kind.large:
            growth = growth._replace(rows=large_rows(len(sample), len(growers)))
        trees = _tree_counts(soil.kinds, halves, config.cf_boot)[k, half]
        statistics = split_statistics(outcome, arm, weight, neighbours)
        seeds = rng.integers(2**62, size=trees)
        grove = grow(grow_codes[: kind.features], grid, statistics, growth, seeds)
        sums = grove.fill(fill_codes, loads(filling, kind.by_fold[fillers]))
        filled.append(Filled(grove=grove, sums=sums))
    return filled


def _tree_counts(kinds: list[Kind], halves: int, trees: int) -> Array:
    """(kinds, halves). Large trees have a small share; the others are dealt out in turn."""
    counts = np.zeros((len(kinds), halves), int)
    is_large = np.array([kind.large for kind in kinds])
    counts[is_large] = max(1, round(TUNING.large_share * trees / halves))
    places = halves * np.count_nonzero(~is_large)
    rest = max(trees - counts.sum(), places)
    counts[~is_large] = np.bincount(np.arange(rest) % places).reshape(-1, halves)
    return counts


def _blocks(sample: Sample) -> list[slice]:
    """Blocks of rows that cut no cluster."""
    firsts = starts(sample.cluster)[sample.cluster[:: block_size(len(sample))]]
    return [slice(*ends) for ends in pairwise([*np.unique(firsts), len(sample)])]


def _read_out_of_bag(
    task: tuple[int, slice],
    sample: Sample,
    partition: Partition,
    soils: list[Soil],
    forests: list[Forests],
) -> Array:
    """(rows, parts, terms), from the trees that each row did not grow, and without its cluster."""
    position, block = task
    soil = soils[position]
    codes = _codes(sample, soil.indices, np.arange(block.start, block.stop))
    cluster = sample.cluster[block]
    fillers = [np.flatnonzero(~partition.in_half(half, block)) for half in partition.halves]

    by_kind = []
    for k, kind in enumerate(soil.kinds):
        own_loads = loads(soil.moments.take(block), kind.by_fold[block])
        means = np.zeros((len(own_loads), DEPTHS, own_loads.shape[1]), np.float32)
        for half, rows in zip(forests[position].halves, fillers, strict=True):
            left_out = own_loads.take(rows, axis=0), renumber(cluster[rows])
            means[rows] += half[k].grove.read(half[k].sums, codes.take(rows, axis=1), *left_out)
        columns = kind.by_fold.shape[1]
        effects = solve(means, forests[position].gram, columns)
        by_kind.append(effects[np.arange(len(effects)), ..., partition.fold[block] % columns])
    return np.concatenate(by_kind, axis=1)


def _fill_noise(
    task: tuple[int, int],
    sample: Sample,
    partition: Partition,
    indices: list[Array],
    forests: list[Forests],
    left: list[Moments],
    signs: Array,
) -> list[Array]:
    """For each kind of tree in a half, its nodes' sums of the sign-flipped residuals' loads."""
    position, half = task
    rows = np.flatnonzero(~partition.in_half(half))
    residuals = left[position].take(rows)
    flipped = residuals.y[:, None].astype(np.float32) * signs[sample.cluster[rows]]
    codes = _codes(sample, indices[position], rows)
    noise_loads = loads(residuals, flipped)
    kinds = forests[position].halves[half]
    groves = (each.grove.share(TUNING.trees_a_noise_tree) for each in kinds)
    by_kind = (grove.fill(codes, noise_loads) for grove in groves)
    return [coarsened(sums, residuals.w.shape[1], TUNING.sign_flips) for sums in by_kind]
