# Reads the arguments TRAIN.csv TEST.csv OUT.json TREES for the scripts that run grf.
args <- commandArgs(trailingOnly = TRUE)
train <- as.data.frame(data.table::fread(args[1]))
test <- as.data.frame(data.table::fread(args[2]))
features <- grep("^x", names(train), value = TRUE)
x <- as.matrix(train[features])
trees <- as.integer(args[4])
clock <- function() proc.time()[["elapsed"]]
