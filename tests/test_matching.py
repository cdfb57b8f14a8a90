"""The whole estimator matches rows on their prognosis, and gains by it."""

import numpy as np
import pandas as pd

from tests.helpers import trained


def test_the_mce_makes_an_uncentred_forest_more_accurate():
    """Without centering, only the MCE keeps trees from spending their splits on the level."""
    errors = {"mse_mce": 0.0, "mse": 0.0}
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = pd.DataFrame(rng.normal(size=(2000, 6))).add_prefix("x")
        arm = rng.integers(2, size=2000)
        effect = 2.0 * (x.x1 > 0)
        frame = x.assign(d=arm, y=2 * x.x0 + (arm - 0.5) * effect + rng.normal(size=2000) / 2)
        for rule in errors:
            model = trained(
                frame, var_x_name_ord=list(x), lc_yes=False, cf_guide=False, cf_mce_vart=rule
            )
            errors[rule] += np.std(model.predict().iate().estimate.to_numpy() - effect)
    assert errors["mse_mce"] < 0.87 * errors["mse"]
