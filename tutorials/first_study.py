"""A first study: what did a course and a wage subsidy do to earnings, and for whom?"""

from mcf import ModifiedCausalForest, example_data

df = example_data()

# Caseworkers chose who got what, so raw means mislead: the subsidy seems to do harm.
print(df.groupby("programme", observed=True).earnings.mean().round())

# Name everything that shaped both that choice and later earnings.
model = ModifiedCausalForest(
    var_y_name="earnings",
    var_d_name="programme",
    var_x_name_ord=["age", "past_earnings", "months_unemployed", "education", "female"],
    var_x_name_unord=["region"],
).train(df)
results = model.predict()
print(results)

# The data are simulated, so we can check.
print(df.filter(like="true_effect").mean().round())

# The subsidy does more in the east. Are the regions' differences beyond chance?
by_region = results.gate("region", treatment="subsidy")
print(by_region)
print(f"All regions alike: p = {by_region.differences().joint_test().p_value:.3f}")
by_region.plot().figure.savefig("regions.png")

# New applicants need only the features.
applicants = example_data(5, seed=1)
print(model.predict(applicants).iate("course").join(applicants.true_effect_course).round())
