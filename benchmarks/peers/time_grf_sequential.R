# Usage: Rscript time_grf_sequential.R TRAIN.csv TEST.csv OUT.json TREES (TEST.csv is not used)
# Times training and the five-fold sequential RATE test, with scores from the trained forest.
args <- commandArgs(trailingOnly = TRUE)
data <- as.data.frame(data.table::fread(args[1]))
x <- as.matrix(data[grep("^x", names(data))])
grow <- function(rows) {
  grf::causal_forest(x[rows, ], data$y[rows], data$d[rows], num.trees = as.integer(args[4]))
}

seconds <- system.time({
  scores <- grf::get_scores(grow(TRUE))
  fold <- sample(rep_len(1:5, nrow(x)))
  for (k in 2:5) {
    ranking <- predict(grow(fold < k), x[fold == k, ])$predictions
    grf::rank_average_treatment_effect.fit(scores[fold == k], ranking)
  }
})[["elapsed"]]
jsonlite::write_json(list(seconds = seconds), args[3], auto_unbox = TRUE)
