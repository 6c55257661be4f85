# grf's rank-weighted average effect.
#   Rscript grf_ranking.R fit FILE                  the estimates for a file of gain, priority and weight
#   Rscript grf_ranking.R test FILE HORIZON TREES   for each run in a file, two z statistics
suppressMessages(library(grf))
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[2])

if (arguments[1] == "fit") {
  for (target in c("AUTOC", "QINI")) {
    fit <- rank_average_treatment_effect.fit(table$gain, table$priority, target, R = 2, sample.weights = table$weight)
    cat(sprintf("%.12f", c(fit$estimate, fit$TOC$estimate)), "\n")
  }
  quit()
}

set.seed(1)
horizon <- as.numeric(arguments[3])
for (run in split(table, table$run)) {
  x <- as.matrix(run[grep("^x", names(run))])
  grow <- function(rows) {
    suppressWarnings(causal_survival_forest(
      x[rows, ], run$time[rows], run$arm[rows], run$event[rows], horizon = horizon,
      failure.times = seq(0, horizon, length.out = 61),
      num.trees = as.integer(arguments[4]), num.threads = 1
    ))
  }
  everybody <- grow(seq_len(nrow(run)))
  z <- function(training, held_out) {
    priorities <- predict(grow(training), x[held_out, ], num.threads = 1)$predictions
    effect <- rank_average_treatment_effect(everybody, priorities, subset = held_out, R = 100)
    if (effect$std.err > 0) effect$estimate / effect$std.err else 0
  }
  # The rows are in random order. Each fifth is ranked by the fifths before it.
  place <- seq_len(nrow(run)) / nrow(run)
  fifth <- ceiling(5 * place)
  in_turn <- sapply(2:5, function(k) z(which(fifth < k), which(fifth == k)))
  cat(z(which(place <= 0.5), which(place > 0.5)), sum(in_turn) / 2, "\n")
}
