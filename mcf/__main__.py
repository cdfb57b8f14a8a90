"""A whole example study on simulated data: python -m mcf"""

from mcf.data.example import example_data
from mcf.model import ModifiedCausalForest
from mcf.policy import OptimalPolicy


def main() -> None:
    """Print what two programmes did, for whom, and who should get which."""
    data = example_data()
    model = ModifiedCausalForest(
        var_y_name="earnings",
        var_d_name="programme",
        var_x_name_ord=["age", "past_earnings", "months_unemployed", "education", "female"],
        var_x_name_unord=["region"],
    )
    results = model.train(data).predict()

    true_course = data["true_effect_course"].mean()
    true_subsidy = data["true_effect_subsidy"].mean()
    average_effects = [
        results,
        f"The true averages are {true_course:,.0f} and {true_subsidy:,.0f}.",
    ]

    heterogeneity = [
        results.gate("age", bins=4, treatment="course"),
        f"Individual effects of the course\n{results.iate('course').head().round()}",
        model.validator.summary(),
    ]

    policy = OptimalPolicy(
        var_x_name_ord=["age", "months_unemployed"],
        pt_depth="auto",
        other_costs_of_treat={"course": 800, "subsidy": 1000},
    )
    allocation = [f"Who should get what?\n{policy.solve(results)}", policy.evaluate(results)]

    print(*average_effects, *heterogeneity, *allocation, sep="\n\n")


if __name__ == "__main__":
    main()
