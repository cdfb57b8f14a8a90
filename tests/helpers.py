from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from mcf import ModifiedCausalForest
from mcf.learners import Stack, learners_for
from mcf.learners.additive.learners import AdditiveLogit, AdditiveOutcome, Guide
from mcf.learners.causal_forest import CausalForest
from mcf.learners.choice import of_classes

QUICK = {"cf_boot": 40, "lc_cs_cv_k": 3, "gen_mp_parallel": 1, "gen_progress": False}
ROLES = {"var_y_name": "y", "var_d_name": "d", "var_x_name_ord": ["x1", "x2"]}
EXAMPLE_ROLES = {
    "var_y_name": "earnings",
    "var_d_name": "programme",
    "var_x_name_ord": ["age", "past_earnings", "months_unemployed", "education", "female"],
    "var_x_name_unord": ["region"],
}


def simple(rows=400, seed=0):
    """x1 confounds; the effect `tau` is 1 + x2."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x1", "x2"])
    frame = frame.assign(g=rng.choice(list("abc"), rows), tau=1 + frame.x2)
    frame["d"] = 1 * (rng.random(rows) < expit(0.7 * frame.x1))
    return frame.assign(y=2 * frame.x1 + frame.d * frame.tau + rng.normal(size=rows))


DESIGNS = {
    "dose": {"var_d_name": "amount", "gen_d_type": "continuous"},
    "versions": {"var_d_name": ["d", "g"], "gen_d_type": "nested"},
    "crossed": {"var_d_name": ["d", "coin"], "gen_d_type": "crossed"},
    "instrument": {"var_d_name": "taken", "var_iv_name": "amount"},
    "censored": {"var_y_name": "time", "var_event_name": "coin", "gen_horizon": 1},
    "gaps": {"var_y_name": "gappy", "gen_missing_outcome": "at_random"},
}


def every_design(rows=400):
    """A frame with the columns of all `DESIGNS`."""
    rng = np.random.default_rng(1)
    frame = simple(rows).assign(
        amount=rng.normal(size=rows).clip(-1), coin=rng.integers(2, size=rows)
    )
    return frame.assign(
        taken=(frame.amount > 0) & (frame.x1 > -0.5),
        time=np.exp(frame.y / 3),
        gappy=frame.y.where(frame.coin == 1),
    )


def quick(**keywords):
    return ModifiedCausalForest(**(ROLES | QUICK | keywords))


def trained(frame, **keywords):
    return quick(**keywords).train(frame)


class LightForest(ModifiedCausalForest):
    """With the additive model and the trees alone, for tests of what follows the training."""

    @staticmethod
    def _learners_for(config):
        learners = learners_for(config)
        if config.lc_estimator is not None or config.estimators or not config.cf_guide:
            return learners
        return replace(
            learners,
            probabilities=of_classes(AdditiveLogit()),
            outcomes=Stack((AdditiveOutcome(),)),
            effects=Stack((Guide(), CausalForest())),
        )


def trained_lightly(frame, **keywords):
    return LightForest(**(ROLES | QUICK | keywords)).train(frame)


def text_in(file):
    """All that a saved model holds, unpacked."""
    return b"".join(array.tobytes() for array in np.load(file).values()).decode("latin-1")


def effects(frame, **keywords):
    return trained(frame, **keywords).predict().iate()[["estimate", "se"]].to_numpy()


def assert_near(estimates, truth, largest_se=np.inf):
    """Within 3.5 standard errors, which must be small enough for that to mean something."""
    assert (np.abs(estimates.estimate - truth) <= 3.5 * estimates.se).all(), (estimates, truth)
    assert (estimates.se < largest_se).all(), estimates
