"""Learns a function on some of the rows, and predicts all of them out of fold."""

from dataclasses import replace

import numpy as np

from mcf.data import Array
from mcf.learners.learner import Context, Lesson
from mcf.learners.moments import Moments
from mcf.learners.stack import ESTIMATE, Blend, Stack, blend_of


def learn_among(
    stack: Stack, moments: Moments, among: Array, context: Context
) -> tuple[Blend, Array]:
    """The model of an equation with one term where `among` is true, and its values (rows,)."""
    part = replace(
        context, sample=context.sample.take(among), partition=context.partition.take(among)
    )
    (learnt,) = stack.learn([Lesson(moments=moments.take(among))], part)
    blend = blend_of(learnt)
    predicted = np.empty(len(among))
    predicted[among] = learnt.out_of_sample[:, ESTIMATE, 0]
    others = np.flatnonzero(~among)
    if len(others):
        # A fold without any of those rows has no model, and no model has seen its rows.
        fold = context.partition.fold[others].clip(0, part.partition.fold.max())
        predicted[others] = blend.out_of_fold(context.sample.rows.take(others), fold)[:, 0]
    return blend, predicted
