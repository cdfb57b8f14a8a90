"""Predicted effects always vary. Do the true ones?"""

from mcf import ModifiedCausalForest, example_data

df = example_data().query("programme != 'subsidy'")

# A second outcome, on which the course does the same for everyone.
df["flat"] = df.earnings + (df.programme == "course") * (1000 - df.true_effect_course)

model = ModifiedCausalForest(
    var_y_name=["earnings", "flat"],
    var_d_name="programme",
    var_x_name_ord=["age", "past_earnings", "months_unemployed", "education", "female"],
    var_x_name_unord=["region"],
).train(df)

for outcome in ("earnings", "flat"):
    print(model.validator.summary(outcome=outcome), end="\n\n")

# Where effects do vary: by how much, and do the predictions have the right size?
print(model.validator.quantile_groups(4, outcome="earnings"))
print(model.validator.calibration(outcome="earnings"))
model.validator.sequential(outcome="earnings").plot().figure.savefig("toc.png")
