# Prints the seconds that one warm-started coxph.fit takes, averaged over the snapshots in a CSV file.
# Arguments: the file (snapshot, time, event, arm) and the least seconds to spend on each timing.
library(survival)
arguments <- commandArgs(trailingOnly = TRUE)
least_seconds <- as.numeric(arguments[2])
control <- coxph.control()

seconds_per_fit <- function(people) {
  x <- matrix(as.numeric(people$arm))
  y <- Surv(people$time, people$event)
  fit <- function(x, y, start) {
    coxph.fit(x, y, NULL, NULL, start, control, NULL, "breslow", NULL, resid = FALSE)$coefficients
  }
  # Start from the fit that leaves out the latest event, as the arrival before would have it.
  latest <- max(which(people$event == 1))
  start <- fit(x[-latest, , drop = FALSE], y[-latest], 0)
  timed <- function(repeats) system.time(for (i in seq_len(repeats)) fit(x, y, start))[["elapsed"]]
  repeats <- 10
  while (timed(repeats) < least_seconds) repeats <- 2 * repeats
  min(replicate(3, timed(repeats))) / repeats
}

snapshots <- read.csv(arguments[1])
cat(mean(sapply(split(snapshots, snapshots$snapshot), seconds_per_fit)))
