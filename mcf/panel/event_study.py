"""Effects by the time since the start, and what the periods before it say of parallel trends."""

from dataclasses import dataclass

import numpy as np

from mcf.data import Array
from mcf.designs import Target
from mcf.effects import Estimates
from mcf.effects.estimates import JointTest
from mcf.panel.averages import Counts, cell_means
from mcf.panel.study import PanelStudy
from mcf.plots import Axes
from mcf.plots.panels import plot_event_study
from mcf.problems import NotApplicable
from mcf.tables import p_text

TITLE = "Effects on the treated, by the time since their start"
NO_PERIOD_BEFORE = (
    "needs a period before the last untreated one, in which no effect can be. This panel has none, "
    "so it cannot show whether the trends were parallel."
)
LEVEL = 0.05  # at which a conclusion is worded


@dataclass(frozen=True, repr=False, eq=False)
class EventStudy(Estimates):
    """`Estimates` by `period`, which is 0 when a unit is first treated.

    Each is a change since the last untreated period, which itself has no row.
    """

    def pre_trends(self) -> JointTest:
        """Test that all effects before the start are zero, as they are under parallel trends."""
        if not self._before.any():
            raise NotApplicable(f"pre_trends {NO_PERIOD_BEFORE}")
        return self.select(self._before).joint_test()

    @property
    def _before(self) -> Array:
        return (self.labels.period.to_numpy() < 0) & ~np.isnan(self.estimate)

    @property
    def is_in_doubt(self) -> bool:
        """Whether the trends are shown to have differed before the start."""
        return bool(self._before.any()) and self.pre_trends().p_value < LEVEL

    @property
    def conclusion(self) -> str:
        """What the periods before the start say, in plain words."""
        if not self._before.any():
            return "There is no earlier period in which to check that the trends were parallel."
        p_value = self.pre_trends().p_value
        test = f"joint test of the periods before the start: p {p_text(p_value)}"
        if self.is_in_doubt:
            return f"The trends differed before the start, so the effects are in doubt ({test})."
        return f"The trends are not shown to differ ({test}). That does not prove them parallel."

    def _draw(self, ax: Axes | None, level: float) -> Axes:
        """Draw each period's effect with its interval, and a band that covers all at once."""
        return plot_event_study(self.in_units(self._with_band(level)), self._title, level, ax)


def periods_of(study: PanelStudy) -> tuple[Array, Counts]:
    """The periods that some cell is in, and which cells those are."""
    ticks = study.panel.times.ticks
    cohort, time = study.filled_cells.T
    periods = np.unique(ticks[time] - ticks[cohort])
    return periods, lambda start: study.panel.periods(start)[:, None] == periods


def event_study(study: PanelStudy, targets: list[Target]) -> EventStudy:
    """Each period's mean over the cohorts that are seen in it, by their shares of the treated."""
    periods, counts = periods_of(study)
    means = cell_means(study, targets, counts, {"period": periods}, TITLE)
    return EventStudy.of(means)
