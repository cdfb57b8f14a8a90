"""Doubly robust scores for a sample that a diagnostic derives from the study's own."""

from mcf.data import Partition, Sample, Stream, generator
from mcf.designs import Scores
from mcf.estimator import Recipe, fit_scores
from mcf.parallel import open_pool


def rescore(sample: Sample, recipe: Recipe, folds: int) -> Scores:
    """Cross-fit the recipe's nuisances on this sample, and return its scores."""
    # The caller's rule for support was chosen for the study's own arms and features.
    recipe = recipe.with_keywords(cs_type="floor", cs_min_p=None)
    fold = sample.folds(folds, generator(recipe.config.gen_seed, Stream.DIAGNOSTICS))
    with open_pool(recipe.config) as pool:
        return fit_scores(sample, Partition.of_folds(fold), recipe, pool)
