"""How much of the outcomes was seen. What was not is made up for before anything else is learnt.

Each row gets a value that has its full outcome's mean, given its features and its treatment. So
every design then works on those values as on any outcome.
"""

from mcf.config import Config
from mcf.recording.censored import Censored
from mcf.recording.complete import Recording
from mcf.recording.missing import MissingAtRandom


def recording_for(config: Config) -> Recording:
    """The recording that the keywords ask for."""
    if config.gen_horizon is not None:
        return Censored(
            event_name=config.var_event_name,
            horizon=float(config.gen_horizon),
            is_survival=config.gen_y_type == "survival",
        )
    return MissingAtRandom() if config.gen_missing_outcome == "at_random" else Recording()
