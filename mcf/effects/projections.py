"""The best linear projection of the effects on some columns."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from mcf.config import Names
from mcf.data import Array
from mcf.data.expansion import expand
from mcf.designs import Design, Target
from mcf.effects.estimates import Estimates
from mcf.effects.groups import Column, exogenous, is_named, listed
from mcf.effects.inference import Influence, gather
from mcf.effects.labels import target_labels
from mcf.effects.population import Population
from mcf.effects.regression import regress_ratio, regress_scores
from mcf.plots.estimates import Layout

MAX_TERMS = 500  # that one column may expand into


def projection(population: Population, columns: Any, targets: list[Target]) -> Estimates:
    """Regress each target's scores on an intercept and the columns, given as names or Series."""
    population.require_training("projection")
    study = population.study
    rows = population.in_scores
    column_of = partial(exogenous, population)
    terms = expand_terms(columns, column_of, study.config.var_x_name_unord, len(population.frame))
    values = population.on_scores(np.column_stack(list(terms.values())), 0)

    def regress(target: Target, regressors: Array) -> Influence:
        divisor = study.design.divisor(target)
        if divisor is not None:
            return regress_ratio(study.scores, target, divisor, rows, regressors)
        return regress_scores(study.scores, target, rows, regressors)

    return project_terms(study.design, targets, list(terms), values, rows, regress)


def project_terms(
    design: Design,
    targets: list[Target],
    names: list[str],
    values: Array,
    rows: Array | slice,
    regress: Callable[[Target, Array], Influence],
) -> Estimates:
    """Return each target's coefficients on the terms' `values`, of which these `rows` count."""
    # Centring keeps large numbers, such as dates, apart from the intercept. A missing value has a
    # term of its own, and is put at the centre, where it adds nothing to the line.
    centre = np.append(0, np.nanmean(values[rows, 1:], axis=0))
    regressors = np.nan_to_num(values - centre)
    parts = [regress(target, regressors) for target in targets]
    centred = gather(
        parts,
        title=design.title("Best linear projection of the effects"),
        labels=target_labels(design, targets, {"term": names}),
        layout=Layout(value="Coefficient"),
    )

    blocks = [_uncentring(centre, estimable=part.note == "") for part in parts]
    uncentred = centred.combine(block_diag(*blocks))
    return replace(
        centred,
        estimate=uncentred.estimate,
        covariance=uncentred.covariance,
        df=uncentred.df,
        sources=uncentred.sources,
    )


def expand_terms(
    columns: Any, column_of: Callable[[Column], pd.Series], unordered_names: Names, rows: int
) -> dict[str, Array]:
    """Return each term's values by its name, with the intercept first and dummies for levels."""
    terms = {"intercept": np.ones(rows)}
    for by in listed(columns):
        column = column_of(by)
        added = expand(column, is_named(by, unordered_names), reference=True, most=MAX_TERMS)
        if added.keys() & terms.keys():
            raise ValueError(f"Two terms are named {column.name!r}. Use series.rename(...).")
        terms |= added
    return terms


def _uncentring(centre: Array, estimable: Array) -> Array:
    """Return the matrix that turns coefficients of centred terms into those of the terms as given.

    As a + b'(x − centre) = (a − b'centre) + b'x, only the intercept changes. A term that cannot
    be estimated stays centred, or it would take the intercept with it.
    """
    matrix = np.eye(len(centre))
    matrix[0] -= np.where(estimable, centre, 0)
    return matrix
