"""A programme that firms join in different years: what did it do, when, and for whom?"""

from mcf import ModifiedCausalForest, example_panel

firms = example_panel()
roles = {
    "var_y_name": "log_sales",
    "var_d_name": "in_programme",
    "var_unit_name": "firm",
    "var_time_name": "year",
}
print(f"True average effect: {firms.true_effect[firms.in_programme == 1].mean():.3f}\n")

# Young firms join more often, and grow faster anyway. The years before their start show it.
plain = ModifiedCausalForest(**roles).train(firms).predict()
print(f"Without features: {plain.atet().estimate[0]:.3f}. {plain.event_study().conclusion}\n")

# With features, each firm is compared with firms like it.
features = {"var_x_name_ord": ["age", "employees"], "var_x_name_unord": "sector"}
model = ModifiedCausalForest(**roles, **features).train(firms)
results = model.predict()
print(results, end="\n\n")

# Parallel trends cannot be proved. How far would they have to fail?
print(results.trend_sensitivity(), end="\n\n")

# Small firms gain most.
print(model.validator.pooled().conclusion)
print(results.gate("employees", bins=3))
