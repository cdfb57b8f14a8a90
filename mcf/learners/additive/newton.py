"""The additive model while it is fitted: its terms, and the Newton steps that move them."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mcf.data import Array
from mcf.learners.additive.basis import Basis
from mcf.learners.additive.evidence import TINY_SQUARE, Posterior, maximise_evidence
from mcf.learners.additive.levels import LevelEffects
from mcf.learners.additive.model import AdditiveModel
from mcf.learners.additive.problem import GAUSSIAN, Problem
from mcf.learners.additive.search import RoleScores, TermSearch
from mcf.learners.additive.shapes import CONSTANT, Column, Term
from mcf.learners.additive.tuning import STRICT, TUNING
from mcf.learners.ranges import informed_range
from mcf.parallel import sum_over_rows

LARGEST_STEP = 30  # on the scale of the link, whose exponential must not overflow
LEAST_DISPERSION = 1e-8  # keeps the scores of a perfect fit finite
NO_GRAM = np.zeros((0, 0))


class NewtonFit:
    """A penalised regression whose terms come and go. It starts with a constant for each role.

    `link` (rows,) is the present prediction on the scale of the link. `score` and `information`
    (rows,) are the gradient and the curvature of the log-likelihood there. `movement` is the χ² of
    the last step's change in the fit, and is infinite while some terms have had no step.
    """

    def __init__(self, problem: Problem) -> None:
        sample = problem.sample
        rows = len(problem.target)
        self.target = problem.target
        self.family = problem.family
        # The weights sum to Kish's effective sample size, so that the evidence is not overstated.
        self.weight = sample.weight * sample.weight.sum() / (sample.weight @ sample.weight)
        self.search = TermSearch(sample.codes, sample.grid, sample.cluster)

        self.standards = [STRICT] * problem.multipliers.shape[1]
        self.multipliers = np.ascontiguousarray(problem.multipliers.T)  # (roles, rows)
        start = 0.0
        if problem.level is not None:
            self.standards.insert(0, problem.level)
            self.multipliers = np.vstack([np.ones(rows), problem.multipliers.T])
            start = self.family.start(np.average(self.target, weights=self.weight))
        self.roles = len(self.standards)

        self.terms = [_constant_term(role) for role in range(self.roles)]
        self.terms[0].coefficients[0] = start
        self.covariance = np.zeros((self.roles, self.roles))  # of the terms' coefficients
        self.freedom = 0.0  # their effective number
        self.known_gram = NO_GRAM  # of the columns that earlier steps kept, at a dispersion of one
        self.tried: set[tuple[int, tuple[Column, ...]]] = set()

        many_levels = ~sample.grid.ordered & (sample.grid.size > TUNING.dense_codes)
        self.level_effects = [
            LevelEffects(role, feature, self.search.tables.width)
            for feature in np.flatnonzero(many_levels).tolist()
            for role in range(self.roles)
        ]
        self.offset = np.zeros(rows)  # their part of the link

        self.movement = np.inf
        self._move_to(np.full(rows, start))
        if problem.treated is not None:
            self.step()  # fits the constant effects, which would otherwise pass for variation

    def role_scores(self) -> list[RoleScores]:
        """Return what the present residuals say about each role."""
        # Half from the residuals and half from the model: safe with outliers and empty cells.
        variance = (self.score**2 + self.information * self.weight) / 2
        return [
            RoleScores(
                role=role,
                standard=self.standards[role],
                score=self.score * multiplier,
                variance=variance * multiplier**2,
                information=self.information * multiplier**2,
            )
            for role, multiplier in enumerate(self.multipliers)
        ]

    def add(self, proposals: Iterable[Term]) -> bool:
        """Add the proposals that are new and for which there is room, and say if there were any."""
        most_columns = min(TUNING.max_columns, len(self.link) // TUNING.rows_per_column)
        room = most_columns - sum(len(term.columns) for term in self.terms)
        added = []
        for term in proposals:
            identity = (term.role, term.columns)
            if identity not in self.tried and 0 < len(term.columns) <= room:
                self.tried.add(identity)
                room -= len(term.columns)
                added.append(replace(term, coefficients=np.zeros(len(term.columns))))
        if added:
            self.terms += added
            self.movement = np.inf
        return bool(added)

    def settle(self, most_steps: int) -> None:
        """Take Newton steps until they stop moving the fit."""
        one_step_is_exact = self.family is GAUSSIAN and not self.level_effects
        tolerance = np.inf if one_step_is_exact else TUNING.settled
        for _ in range(most_steps):
            if self.movement < tolerance:
                break
            self.step()

    def step(self) -> None:
        """Update the random effects, and then take one Newton step in all terms and priors."""
        link_before = self.link
        self._update_level_effects()

        basis = self.search.tables.basis(self.terms)
        gram, gradient = self._normal_equations(basis)
        coefficients = self._coefficients()
        sizes = [len(term.columns) for term in self.terms]
        term_of_column = np.repeat(np.arange(len(sizes)), sizes)
        posterior = maximise_evidence(
            gram=gram,
            moment=gradient + gram @ coefficients,  # X'Wz, with z the working response
            group=term_of_column,
            precision=np.array([term.precision for term in self.terms], float),
            caution=np.array([term.caution for term in self.terms], float),
        )

        functions = basis.combine(self.search.codes, posterior.coefficients)
        change = np.einsum("ir,ri->i", functions, self.multipliers) + self.offset - self.link
        length = self._step_length(change)
        coefficients = coefficients + length * (posterior.coefficients - coefficients)
        self._update_terms(coefficients, posterior, term_of_column, is_full_step=length == 1)
        if self.family is GAUSSIAN:  # Only then do the rows' weights stay, and all steps are full.
            kept = np.isfinite(posterior.precision)[term_of_column]
            self.known_gram = self.dispersion * gram[kept][:, kept]
        self._move_to(self.link + length * change)
        self.movement = self.information @ (self.link - link_before) ** 2

    def model(self) -> AdditiveModel:
        """Return the model as it stands."""
        unbounded = np.repeat([[-np.inf], [np.inf]], self.roles, axis=1)
        model = AdditiveModel(
            roles=self.roles,
            basis=self.search.tables.basis(self.terms),
            coefficients=self._coefficients(),
            covariance=self.covariance,
            bounds=unbounded,
        )
        for effects in self.level_effects:
            model = effects.added_to(model)

        stride = 1 + len(self.link) // TUNING.range_rows
        functions = model.predict(self.search.codes[:, ::stride])
        information = self.multipliers[:, ::stride] ** 2 * self.weight[::stride]
        ranges = [informed_range(functions[:, r], information[r]) for r in range(self.roles)]
        return replace(model, bounds=np.transpose(ranges))

    def _coefficients(self) -> Array:
        return np.concatenate([term.coefficients for term in self.terms])

    def _move_to(self, link: Array) -> None:
        """Set the prediction, and the scores and the information that go with it."""
        gradient, curvature = self.family.derivatives(self.target, link)
        self.dispersion = self._dispersion(gradient, curvature)
        self.link = link
        self.score = self.weight * gradient / self.dispersion
        self.information = self.weight * curvature / self.dispersion

    def _dispersion(self, gradient: Array, curvature: Array) -> float:
        """Return Pearson's estimate: the mean squared residual, allowing for the parameters."""
        if self.family.known_dispersion:
            return 1.0
        mean_square = self.weight @ gradient**2 / (self.weight @ curvature)
        residual_share = max(1 - self.freedom / len(gradient), TUNING.least_residual_share)
        return mean_square / residual_share + LEAST_DISPERSION

    def _update_level_effects(self) -> None:
        """Move each set of random effects in turn, with all else held fixed."""
        largest_step = np.inf if self.family is GAUSSIAN else TUNING.largest_level_step
        for effects in self.level_effects:
            multiplier = self.multipliers[effects.role]
            score = self.score * multiplier
            information = self.information * multiplier**2
            design_effect = self.search.moulton.of(score)[effects.feature]
            step = effects.update(
                self.search.codes, score / design_effect, information / design_effect, largest_step
            )
            change = multiplier * step
            self.offset = self.offset + change
            self._move_to(self.link + change)

    def _normal_equations(self, basis: Basis) -> tuple[Array, Array]:
        """Return X'WX and the gradient X'score, where W holds the rows' information.

        New columns come last, and the products among the earlier ones may be known.
        """
        codes = np.ascontiguousarray(self.search.codes)
        known = len(self.known_gram)

        def of_block(rows: slice) -> Array:
            root = np.sqrt(self.information[rows])
            residual = (self.score[rows] / root).astype(np.float32)
            design = basis.design(codes, rows, self.multipliers[:, rows] * root)
            old, new = np.vsplit(design, [known])
            return np.block([[new @ old.T, new @ new.T], [design @ residual]])

        count = len(self.link)
        sums = sum_over_rows(of_block, count, basis.block_rows(count))
        of_new = sums[:-1]
        of_old = np.hstack([self.known_gram / self.dispersion, of_new[:, :known].T])
        return np.vstack([of_old, of_new]), sums[-1]

    def _step_length(self, change: Array) -> float:
        """Return the share of a change in the link to take: one that overshoots is halved."""
        if self.family is GAUSSIAN:
            return 1.0

        def loss(length: float) -> float:
            return self.weight @ self.family.loss(self.target, self.link + length * change)

        # Dropping idle terms may cost a little fit.
        allowed_loss = loss(0) + TUNING.loss_per_term * len(self.terms)
        largest_change = np.abs(change).max()
        length = 1.0
        while length > TUNING.shortest_step:
            if largest_change * length < LARGEST_STEP and loss(length) <= allowed_loss:
                break
            length /= 2
        return length

    def _update_terms(
        self, coefficients: Array, posterior: Posterior, term_of_column: Array, is_full_step: bool
    ) -> None:
        """Give the terms their new coefficients and priors, and drop the idle ones."""
        squared_z = coefficients**2 / (posterior.covariance.diagonal() + TINY_SQUARE)
        strength = np.bincount(term_of_column, squared_z)
        is_idle = np.isinf(posterior.precision)
        start = 0
        for position, term in enumerate(self.terms):
            end = start + len(term.columns)
            term.coefficients = coefficients[start:end]
            term.precision = np.nan if is_idle[position] else posterior.precision[position]
            term.strength = 0 if is_idle[position] else strength[position]
            start = end

        self.covariance = posterior.covariance
        self.freedom = posterior.freedom
        # After a shortened step an idle term's coefficients are not yet zero, so it has to stay.
        if is_full_step:
            self.terms = [term for term, idle in zip(self.terms, is_idle, strict=True) if not idle]
            kept = ~is_idle[term_of_column]
            self.covariance = self.covariance[kept][:, kept]


def _constant_term(role: int) -> Term:
    return Term(
        role=role,
        columns=(CONSTANT,),
        caution=0,
        precision=TUNING.constant_precision,
        coefficients=np.zeros(1),
    )
