"""A whole example study on simulated data: python -m mcf"""

from mcf.data.example import example_data
from mcf.model import ModifiedCausalForest
from mcf.policy import OptimalPolicy

if __name__ == "__main__":
    data = example_data()
    model = ModifiedCausalForest(
        var_y_name="earnings",
        var_d_name="programme",
        var_x_name_ord=["age", "past_earnings", "months_unemployed", "education", "female"],
        var_x_name_unord=["region"],
    ).train(data)
    results = model.predict()
    costs = {"course": 800, "subsidy": 1000}
    policy = OptimalPolicy(var_x_name_ord=["age", "months_unemployed"], other_costs_of_treat=costs)
    truth = data.filter(like="true_effect").mean().round()
    print(
        results,
        f"The true averages are {truth.iloc[0]:,.0f} and {truth.iloc[1]:,.0f}.",
        results.gate("age", bins=4, treatment="course"),
        f"Individual effects of the course\n{results.iate('course').head().round()}",
        model.validator.summary(),
        f"Who should get what?\n{policy.solve(results)}",
        policy.evaluate(results),
        sep="\n\n",
    )
