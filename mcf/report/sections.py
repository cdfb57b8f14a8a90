"""What the report says, section by section."""

from __future__ import annotations

import io
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from platform import python_version
from typing import TYPE_CHECKING, Any

import pandas as pd

from mcf.effects import Estimates, aggregates, summary
from mcf.effects.groups import Column
from mcf.plots.style import fresh_figures
from mcf.report import findings
from mcf.tables import as_html
from mcf.validation import HeterogeneityValidator
from mcf.version import __version__

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from mcf.policy import OptimalPolicy
    from mcf.results import Results

DETAILED_OUTCOMES = 3  # further ones appear among the average effects only
GROUPINGS = 3
SMALLEST_GROUP = 10  # a smaller one would come close to showing individuals
MOST_GROUPS = 20
LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "numba")


@dataclass
class Section:
    heading: str
    blocks: list[tuple[str, str, str]] = field(default_factory=list)  # kind, content, caption

    def say(self, *sentences: str) -> None:
        self.blocks.append(("text", " ".join(sentences), ""))

    def table(self, frame: pd.DataFrame, caption: str) -> None:
        self.blocks.append(("table", as_html(frame), caption))

    def figure(self, plot: Callable[[], Axes]) -> None:
        with fresh_figures():
            ax = plot()
        image = io.BytesIO()
        ax.figure.savefig(image, format="png", dpi=130)  # type: ignore[union-attr]
        self.blocks.append(
            (
                "figure",
                b64encode(image.getvalue()).decode(),
                ax.get_title("left").replace(r"\$", "$"),
            )
        )

    def show(self, result: Any) -> None:
        self.figure(result.plot)
        self.table(result.to_frame(), result.title)

    def attempt(self, compute: Callable[[], Any]) -> Any:
        """A method that does not apply says why, and the rest of the report stands."""
        try:
            return compute()
        except ValueError as refusal:
            self.say(f"Not available: {refusal}")
            return None


class Contents:
    def __init__(
        self, results: Results, groups: Sequence[Column] | None, policy: OptimalPolicy | None
    ) -> None:
        self.results = results
        self.population = results.population
        self.study = results.population.study
        self.outcomes = self.study.config.var_y_name[:DETAILED_OUTCOMES]
        self.instrumented = self.study.schema.treatment is not None
        self.findings: list[str] = []
        self.drivers: list[Any] = []
        sample, balance, averages = self._sample(), self._balance(), self._averages()
        tests, drivers = self._tests(), self._drivers()
        by_group = self._groups(groups)
        self.sections = [
            sample,
            balance,
            averages,
            by_group,
            self._individual(),
            tests,
            drivers,
            self._sensitivity(),
        ]
        self.sections += [*([self._policy(policy)] if policy else []), self._settings(policy)]

    def _sample(self) -> Section:
        section = Section("Sample and common support")
        section.say(*summary.sample_sentences(self.population))
        section.say(*summary.support_sentences(self.population))
        section.figure(self.results.plot_overlap)
        return section

    def _balance(self) -> Section:
        section = Section("Were the arms comparable?")
        if balance := section.attempt(self.results.balance):
            section.say(balance.conclusion)
            section.figure(balance.plot)
            section.table(balance.sizes, "Effective sample sizes")
        return section

    def _averages(self) -> Section:
        section, (averages, *stages) = (
            Section("Average effects"),
            aggregates.headline(self.population),
        )
        self.findings += findings.average_effects(averages, self.instrumented)
        if (averages.n < self.population.counted.sum()).any():
            self.findings += summary.support_sentences(self.population)
        outcomes = averages.labels.outcome
        if outcomes.nunique() > DETAILED_OUTCOMES:
            section.figure(averages.plot)
        else:  # a few outcomes seldom share a scale
            for outcome in self.outcomes:
                section.figure(averages.select(outcomes == outcome).plot)
        section.table(averages.to_frame(), averages.title)
        if self.instrumented:
            section.say(
                "Compliers are those who take the treatment because of the instrument. The "
                "intervals are Anderson and Rubin's, which hold even if it is weak."
            )
        for table in (
            stages if self.instrumented else filter(None, [section.attempt(self.results.atet)])
        ):
            section.table(table.to_frame(), table.title)
        return section

    def _groups(self, groups: Sequence[Column] | None) -> Section:
        section = Section("Effects by group")
        if groups is None:
            varying = self.study.schema.features.names[: self.study.schema.modifiers]
            coarse = [
                name
                for name in varying
                if name not in self.study.config.var_x_name_unord
                or self.population.frame[name].nunique() <= MOST_GROUPS
            ]
            groups = [name for name in self.drivers or varying if name in coarse][:GROUPINGS]
            if self.drivers:
                section.say(
                    "These features were picked because effects seem to vary with them, so the "
                    "gaps may be somewhat overstated."
                )
        for column in [groups] if isinstance(groups, str | pd.Series) else groups:
            for outcome in self.outcomes:
                gate = self.results.gate(column, outcome=outcome)
                large = gate.n >= SMALLEST_GROUP
                if large.any():
                    section.show(gate.select(large))
                if not large.all():
                    section.say(
                        f"{gate.title}: groups of fewer than {SMALLEST_GROUP} rows are not shown."
                    )
        return section

    def _individual(self) -> Section:
        section = Section("Individual effects")
        section.say(
            "These are predictions. They spread less than true effects do, and they differ "
            "between rows even if true effects do not; the next section tests that."
        )
        for outcome in self.outcomes:
            section.figure(partial(self.results.plot_iate, outcome=outcome))
        return section

    def _tests(self) -> Section:
        section = Section("Do the effects really vary?")
        validator = section.attempt(partial(HeterogeneityValidator, self.population))
        for outcome in self.outcomes if validator else ():
            if tests := section.attempt(partial(validator.summary, outcome=outcome)):
                self.findings.append(tests.conclusion)
                section.say(tests.conclusion)
                section.show(tests)
        return section

    def _drivers(self) -> Section:
        section, shares = Section("What do the effects vary with?"), []
        for outcome in self.outcomes:
            importance: Estimates | None = section.attempt(
                partial(self.results.importance, outcome=outcome)
            )
            if importance is None:
                break
            table = importance.to_frame()
            leading = (table.estimate > 0) & (table.groupby("treatment").cumcount() < 8)
            if leading.any():
                section.show(importance.select(leading.to_numpy()))
                shares.append(table[table.lower > 0])
            else:
                section.say(
                    f"No variation in the effects on {outcome} could be traced to single features "
                    "out of sample."
                )
        if shares:
            self.drivers = (
                pd.concat(shares).sort_values("estimate", ascending=False).feature.unique().tolist()
            )
        if self.drivers:
            self.findings.append(
                f"Effects vary most with {', '.join(map(str, self.drivers[:GROUPINGS]))}."
            )
        return section

    def _sensitivity(self) -> Section:
        section = Section("What if a confounder is missing?")
        for outcome in self.outcomes:
            bounds = section.attempt(partial(self.results.sensitivity, outcome=outcome))
            if bounds is None:
                return section
            section.show(bounds)
        section.say(
            bounds.conclusion.replace("`", ""), "In a randomised trial there is no such confounder."
        )
        return section

    def _policy(self, policy: OptimalPolicy) -> Section:
        section = Section("Who should get which programme?")
        rule = policy.solve(self.results)
        gains = policy.evaluate(self.results)
        self.findings.append(findings.policy_value(gains))
        section.figure(rule.plot)
        section.blocks.append(("code", str(rule), ""))
        section.show(gains)
        return section

    def _settings(self, policy: OptimalPolicy | None) -> Section:
        section, config = Section("To reproduce this study"), self.study.config
        calls = {"ModifiedCausalForest": config.changed() | {"gen_seed": config.gen_seed}}
        calls |= {"OptimalPolicy": policy.changed_keywords()} if policy else {}
        for name, keywords in calls.items():
            section.blocks.append(
                (
                    "code",
                    "\n".join(
                        [
                            f"{name}(",
                            *(f"    {key}={value!r}," for key, value in keywords.items()),
                            ")",
                        ]
                    ),
                    "",
                )
            )
        versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
        section.say(
            f"Other keywords have their defaults. Versions: modified-causal-forest {__version__}, "
            f"Python {python_version()}, {versions}."
        )
        return section
