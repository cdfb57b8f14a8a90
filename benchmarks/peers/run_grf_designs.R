# Usage: Rscript run_grf_designs.R TRAIN.csv TEST.csv OUT.json TREES
# Fits grf with its defaults to a study with an instrument `z`, with an `event` and a `horizon`, or
# else with a dose. Reports seconds (file reading excluded), and individual effects with errors.
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(gsub("~+~", " ", script, fixed = TRUE)), "read_inputs.R"))  # ~+~ is a space

start <- clock()
forest <- if ("z" %in% names(train)) {
  grf::instrumental_forest(x, train$y, train$d, train$z, num.trees = trees, seed = 1)
} else if ("event" %in% names(train)) {
  target <- if (train$is_survival[1] == 1) "survival.probability" else "RMST"
  suppressWarnings(grf::causal_survival_forest(
    x, train$y, train$d, train$event,
    target = target, horizon = train$horizon[1], num.trees = trees, seed = 1
  ))
} else {
  grf::causal_forest(x, train$y, train$d, num.trees = trees, seed = 1)
}
iate <- predict(forest, as.matrix(test[features]), estimate.variance = TRUE)
if (!"z" %in% names(train)) {
  ate <- suppressWarnings(grf::average_treatment_effect(forest))
}

jsonlite::write_json(list(
  seconds = clock() - start,
  iate = iate$predictions,
  iate_se = sqrt(iate$variance.estimates)
), args[3], digits = NA, auto_unbox = TRUE)
