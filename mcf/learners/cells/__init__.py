"""Cell effects: a shrunken mean for each combination of a few coarse features."""

from mcf.learners.cells.learner import CellEffects
