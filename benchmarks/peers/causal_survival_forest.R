# CPU seconds of grf's causal survival forest, at its defaults with 100 failure times and one thread.
# The file holds covariates, then arm, time and event. The horizon is 1.
trial <- read.csv(commandArgs(TRUE)[1])
covariates <- as.matrix(trial[, seq_len(ncol(trial) - 3)])
times <- seq(min(trial$time), 1, length.out = 100)
seconds <- system.time(suppressWarnings(grf::causal_survival_forest(
  covariates, trial$time, trial$arm, trial$event, horizon = 1, failure.times = times, num.threads = 1
)))
cat(seconds[["user.self"]])
