"""What each learner achieved, and how much the average effect depends on it."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from mcf.centering import OUTCOME, PROPENSITY
from mcf.designs import Scores, Target
from mcf.effects import Estimates, Population, gather, score_means, target_labels
from mcf.effects.aggregates import as_effects
from mcf.estimator import Study, fit_scores
from mcf.learners.choice import each_alone
from mcf.learners.learner import Record
from mcf.learners.stack import STACK
from mcf.parallel import open_pool
from mcf.plots.estimates import Layout


def learner_table(study: Study) -> pd.DataFrame:
    """A row for each learner of each target: its weight, and its loss out of sample."""
    rows = [(target, *record) for target, records in _records(study) for record in records]
    return pd.DataFrame(rows, columns=["target", "learner", "weight", "loss"])


def _records(study: Study) -> Iterator[tuple[str, list[Record]]]:
    design = study.design
    for name, models in study.centering.models.items():
        stacks = [records for model in models for records in model.records()]
        if name == OUTCOME:
            targets = [str(response) for response in design.responses]
        elif name == PROPENSITY and len(stacks) == len(design.arms.labels):
            targets = [f"{design.arms.name} = {label}" for label in design.arms.labels]
        elif name == PROPENSITY:
            targets = [str(design.arms.name)]
        else:
            targets = [name for _ in stacks]
        yield from zip(targets, stacks, strict=True)
    for response, records in zip(design.responses, study.effect_records(), strict=True):
        yield f"effect on {response}", records


def by_learner(population: Population, targets: list[Target]) -> Estimates:
    """The average effects when each learner alone centres the rows, and with the model's own."""
    population.require_training("by_learner")
    study = population.study
    own = study.scores
    scores_of: dict[str, Scores] = {}
    with open_pool(study.config) as pool:
        for name, learners in each_alone(len(own.sample)).items():
            recipe = replace(study.recipe, learners=learners)
            scores_of[name] = fit_scores(own.sample, study.partition, recipe, pool)
    scores_of[STACK if study.config.has_default_centering else "this model"] = own
    member = population.in_scores - 1  # one group, and -1 for the other rows

    def estimator(targets: list[Target]) -> Estimates:
        parts = [score_means(each, t, member, 1) for t in targets for each in scores_of.values()]
        labels = target_labels(study.design, targets, {"learner": list(scores_of)})
        return gather(parts, "Average effects by learner", labels, Layout("Centred by"))

    return as_effects(study.design, targets, estimator)
