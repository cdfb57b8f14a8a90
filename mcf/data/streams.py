"""Random numbers. Each use has a stream of its own, so that no use shifts another."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """What random numbers are used for. Changing a value changes every seeded result."""

    SET_ASIDE = 1
    FOLDS = 2
    LEARNERS = 3
    HALVES = 4
    TREES = 5
    SIGNS = 6
    VALIDATION = 7
    DIAGNOSTICS = 8
    PANEL = 9
    DESIGN = 10
    LEADERS = 11


def generator(seed: int, stream: Stream, *keys: int) -> np.random.Generator:
    """The numbers of one stream; `keys`, such as a fold's number, part it further."""
    return np.random.default_rng([seed, stream, *keys])
