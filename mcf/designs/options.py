"""What a rule may give a row: an arm, one of some doses, or a version of a programme."""

from dataclasses import dataclass

from mcf.checking import Expected, expect_floats
from mcf.data import Array
from mcf.data.arms import Arms
from mcf.problems import NotApplicable
from mcf.state import Saved, State


@dataclass(frozen=True, kw_only=True)
class Options:
    """The scored rows' evidence on each option. The first option is the one to compare with."""

    arms: Arms
    scores: Array  # (rows, options) whose mean given x is the outcome under each
    supported: Array  # (rows,) whether the row has counterparts in all
    received: Array | None  # (rows,) the option that it got, if each got one of them
    steadied: Array | None = None  # less noisy scores, to choose by but not to judge by


@dataclass(frozen=True, kw_only=True)
class Profile(Saved, kind="profile"):
    """What each knot of a dose, or each version, adds for all rows alike; and how sure that is."""

    mean: Array
    covariance: Array

    def check(self, expected: Expected) -> None:
        expect_floats(self.mean, expected.terms)
        expect_floats(self.covariance, expected.terms, expected.terms)

    def state(self) -> State:
        return {"mean": self.mean, "covariance": self.covariance}


def needed(nuisance: Array | None) -> Array:
    """A nuisance of some rows, or an error if they or the model lack what it takes."""
    if nuisance is None:
        raise NotApplicable(
            "For new rows, this needs all the features, also those that only adjust; and any "
            "learners of your own, which a saved file does not hold."
        )
    return nuisance
