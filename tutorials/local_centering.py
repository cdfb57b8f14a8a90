"""Local centering: take out what the features predict, so that the trees look for effects only."""

from mcf import ModifiedCausalForest, example_data

df, new = example_data(), example_data(2000, seed=1)
roles = {
    "var_y_name": "earnings",
    "var_d_name": "programme",
    "var_x_name_ord": ["age", "past_earnings", "months_unemployed", "education", "female"],
    "var_x_name_unord": ["region"],
}

# No row's prediction has seen that row.
model = ModifiedCausalForest(**roles).train(df)
print(model.centering.head().round(2))

# Several learners are tried, and those that add nothing get no weight.
print(model.learners.round(2))

# Cross-fitting uses every row twice. The alternatives give up rows, or leave the noise in.
for name, keywords in {
    "cross-fitted (the default)": {},
    "by a random forest alone": {"lc_estimator": "random_forest"},
    "on a quarter of the rows": {"lc_cs_cv": False, "lc_cs_share": 0.25},
    "not centred": {"lc_yes": False},
}.items():
    effects = ModifiedCausalForest(**roles, **keywords).train(df).predict(new).iate("course")
    error = ((effects.estimate - new.true_effect_course) ** 2).mean() ** 0.5
    print(f"{name}: individual effects are off by {error:.0f}")
