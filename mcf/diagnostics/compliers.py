"""Who the compliers are: each feature's mean among them, beside that among all rows."""

import numpy as np
import pandas as pd

from mcf.designs import Question
from mcf.diagnostics.features import feature_terms
from mcf.effects import Estimates, Population, column_means, gather
from mcf.effects.ratios import ratios
from mcf.plots.estimates import Layout
from mcf.problems import NotApplicable


def complier_means(population: Population) -> Estimates:
    """A feature's mean among compliers is Σ x Γ / Σ Γ, where Γ scores the first stage."""
    population.require_training("compliers", Question.STAGES)
    study = population.study
    scores = study.scores
    terms = feature_terms(study)
    if not terms:
        raise NotApplicable("compliers has no meaning here: the model has no features.")
    (first_stage,) = study.design.stages["first_stage"].targets
    weight = scores.sample.weight * population.in_scores * scores.supported(first_stage)
    values = np.column_stack(list(terms.values()))
    counts = np.column_stack([np.ones(len(weight)), scores.of(first_stage)])

    # By feature, and within that for all rows and for compliers. A gap counts in neither sum.
    tops = np.nan_to_num(values)[:, :, None] * counts[:, None]
    bottoms = ~np.isnan(values)[:, :, None] * counts[:, None]
    columns = np.hstack([tops.reshape(len(weight), -1), bottoms.reshape(len(weight), -1)])
    labels = pd.DataFrame({"feature": list(terms)})
    labels = labels.merge(pd.DataFrame({"among": ["all rows", "compliers"]}), how="cross")
    sums = column_means(columns, weight, scores.sample.cluster)
    both = gather([sums], "", pd.concat([labels, labels]), Layout(value="Mean", zero=False))
    top, bottom = np.arange(len(both)).reshape(2, -1)
    return ratios(both, top, bottom, "Mean features of all rows, and of the compliers")
