"""Two public studies, from the PyPI package causaldata (pip install causaldata)."""

from causaldata import nhefs_complete, thornton_hiv

from mcf import ModifiedCausalForest

# NHEFS, as used by Hernán and Robins: quitting smoking adds about 3.4 kg (standard error 0.5).
smokers = nhefs_complete.load_pandas().data
model = ModifiedCausalForest(
    var_y_name="wt82_71",
    var_d_name="qsmk",
    var_x_name_ord=["age", "smokeintensity", "smokeyrs", "wt71"],
    var_x_name_unord=["sex", "race", "education", "exercise", "active"],
).train(smokers)
results = model.predict()
print(results)

# People chose to quit. Were they comparable, and how strong would a missed confounder have to be?
print(results.balance().conclusion)
print(results.sensitivity(benchmark=["age"]))

# Thornton's trial: a cash incentive raises the share who collect an HIV result by about 0.45.
villagers = thornton_hiv.load_pandas().data.dropna(subset=["got", "any", "villnum"])
trial = ModifiedCausalForest(
    var_y_name="got",
    var_d_name="any",
    var_x_name_ord=["age", "distvct", "hiv2004"],
    var_cluster_name="villnum",
).train(villagers)
print(trial.predict())
