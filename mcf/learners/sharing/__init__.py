"""Many related outcomes, learnt through a few weighted sums of them."""

from mcf.learners.sharing.follower import Follower
from mcf.learners.sharing.learner import EffectsTogether, LevelsTogether
