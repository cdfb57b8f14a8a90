"""The same study on Ray. See docs/running.md for clusters, and for what Ray does at start-up."""

import ray

from mcf import ModifiedCausalForest, example_data

df = example_data()
model = ModifiedCausalForest(
    var_y_name="earnings",
    var_d_name="programme",
    var_x_name_ord=["age", "past_earnings", "months_unemployed", "education", "female"],
    var_x_name_unord=["region"],
    gen_backend="threads",
)
on_threads = model.train(df).predict().iate("course")

# With no session open and no RAY_ADDRESS, this starts a Ray that listens on this machine only.
on_ray = model.set_params(gen_backend="ray").train(df).predict().iate("course")
print(f"Ray has {ray.cluster_resources()['CPU']:.0f} cores.")
assert on_ray.equals(on_threads)
print("The numbers are identical.")
