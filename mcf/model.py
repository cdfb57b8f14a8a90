"""The model that users hold."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import pandas as pd

from mcf import storage
from mcf.config import Config
from mcf.data.codebook import labels_in
from mcf.data.foreign import as_pandas
from mcf.designs import CrossedDesign, DoseDesign, NestedDesign, design_for
from mcf.diagnostics.learners import learner_table
from mcf.dose_results import DoseResults
from mcf.effects import Population
from mcf.effects.summary import centering_table
from mcf.estimator import HeldOutStudy, Study, check_size
from mcf.glossary import overlaid
from mcf.keywords import Configurable
from mcf.learners import learners_for
from mcf.pair_results import CrossedResults, NestedResults
from mcf.panel import PanelStudy
from mcf.panel.population import PanelRows
from mcf.panel_results import PanelResults
from mcf.problems import NotApplicable
from mcf.results import Results
from mcf.validation import HeterogeneityValidator

RUN_TIME_KEYWORDS = ("gen_backend", "gen_mp_parallel", "gen_progress", "gen_outcome_path")
RESULTS: dict[type, type[Results]] = {
    DoseDesign: DoseResults,
    NestedDesign: NestedResults,
    CrossedDesign: CrossedResults,
}


def results_of(population: Population) -> Results:
    """The results that have the methods of the rows' design."""
    return RESULTS.get(type(population.study.design), Results)(population)


class ModifiedCausalForest(Configurable):
    """Estimates what each arm of a programme did: on average, by group and for each row.

    `train` takes five steps:

    1. It centres the outcome and the arms, with models that never saw the row that they predict.
       What is left obeys Ỹ = W̃'τ(X) + noise.
    2. It fits the guide, a sparse additive model of τ, and tries further learners of τ.
    3. It matches rows across arms, grows trees by MSE + MCE on one half of the rows, and fills
       them with the other.
    4. It blends those learners and the trees' depths by their loss out of sample.
    5. It forms doubly robust scores.

    `predict` then gives individual effects from the blend, and aggregates as means of the scores.
    `validator` retrains on folds, to test on the scores whether the effects really vary.

    All arguments are keywords; the manual's page "Keywords" explains each. Required are
    `var_y_name` (outcomes) and `var_d_name` (the treatment). Features go in `var_x_name_ord`
    (ordered) or `var_x_name_unord` (unordered). With `var_unit_name` and `var_time_name`, the frame
    is a panel. Frames may come from pandas, polars or Arrow.
    """

    _settings_class = Config
    _design_for = staticmethod(design_for)
    _learners_for = staticmethod(learners_for)
    _study: Study | PanelStudy | None = None

    def train(self, data: Any) -> Self:
        """Train on a frame, which is never changed. If this fails, an earlier fit is kept."""
        config = self._settings
        data = as_pandas(data)
        check_size(data, config)
        labels = overlaid(labels_in(data, config.columns), config.gen_labels)
        config = replace(config, gen_labels=labels)
        learners = self._learners_for(config)
        if config.is_panel:
            self._study = PanelStudy.train(data, config, learners)
        else:
            self._study = Study.train(data, config, self._design_for(config, data), learners)
        return self

    def predict(self, data: Any = None) -> Results:
        """Results for the training rows, out of bag, or for any frame that has the features.

        Training rows are recognised in a frame by what they hold. Pass the training frame itself
        to group by columns that have no role in the model. The outcomes of new rows are not used.
        """
        if isinstance(self.study, PanelStudy):
            return PanelResults(PanelRows.of(self.study, as_pandas(data)))
        return results_of(Population(self.study, data))

    def predict_in_parts(self, frames: Iterable[Any]) -> Iterator[Results]:
        """Results for one frame after another, such as those of `pd.read_csv(chunksize=...)`.

        A frame is read only when its results are asked for, so memory does not grow with their
        number. Individual effects equal those of `predict`; averages are those of each part.
        """
        if hasattr(frames, "columns"):
            raise TypeError("predict_in_parts takes several frames. Pass a single one to predict.")
        return map(self.predict, frames)

    def evaluate(self, data: Any) -> Results:
        """Results for held-out rows, from their own arms and outcomes.

        Individual effects are the model's. All else is estimated on these rows, and so can judge
        the model: group effects by predicted effect, `validator`, `compare`, and a rule's value.
        Rows that trained the model are refused.
        """
        held_out = HeldOutStudy.of(self._without_panel("evaluate"), as_pandas(data))
        return results_of(Population(held_out, None))

    def _without_panel(self, method: str) -> Study:
        if isinstance(self.study, PanelStudy):
            raise NotApplicable(f"{method} is not built for a panel.")
        return self.study

    @property
    def centering(self) -> pd.DataFrame:
        """Each training row's predicted and centred outcomes and propensities; NaN if set aside."""
        return centering_table(self._without_panel("centering"))

    @property
    def learners(self) -> pd.DataFrame:
        """Each `target`'s `learner`s, with their `weight` and their `loss` out of fold."""
        return learner_table(self._without_panel("learners"))

    @property
    def validator(self) -> HeterogeneityValidator:
        """Tests of whether the effects really vary."""
        return HeterogeneityValidator(self)

    def save(self, path: str | os.PathLike[str], include_data: bool = True) -> None:
        """Write one file, without pickle. If this fails, an earlier file stays whole.

        With `include_data=False` the file holds no row, and nothing that rests on fewer than 10.
        It still predicts individual effects, but not aggregates.
        """
        storage.save(self.study if include_data else self.study.without_rows(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved model. Backend and workers are reset, to suit this machine."""
        study = storage.load(path)
        keywords = study.config.changed() | {"gen_backend": "auto", "gen_mp_parallel": None}
        model = cls(**keywords)
        config = model._settings
        model._study = study.with_recipe(config, cls._learners_for(config))
        return model

    def set_params(self, **keywords: Any) -> Self:
        """Change keywords for the next training. Those of running and showing apply at once."""
        super().set_params(**keywords)
        if self._study is not None:
            changes = {name: getattr(self._settings, name) for name in RUN_TIME_KEYWORDS}
            labels = overlaid(self._study.config.gen_labels, self._settings.gen_labels)
            recipe = self._study.recipe.with_keywords(**changes, gen_labels=labels)
            self._study = self._study.with_recipe(recipe.config, recipe.learners)
        return self

    @property
    def study(self) -> Study | PanelStudy:
        """The trained arrays. Their layout is internal, and may change."""
        if self._study is None:
            raise ValueError("The model is not trained yet. Call model.train(df) first.")
        return self._study
