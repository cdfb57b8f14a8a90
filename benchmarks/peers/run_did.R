# Usage: Rscript run_did.R MPDTA.csv CONTROL_GROUP. Prints each cell's effect and error as JSON.
arguments <- commandArgs(trailingOnly = TRUE)
cells <- suppressWarnings(did::att_gt(
  yname = "lemp", tname = "year", idname = "countyreal", gname = "first.treat",
  data = read.csv(arguments[1]), control_group = arguments[2], base_period = "universal",
  bstrap = FALSE, cband = FALSE
))
table <- data.frame(cohort = cells$group, time = cells$t, att = cells$att, att_se = cells$se)
cat(jsonlite::toJSON(table, digits = 12))
