# Usage: dtrsurv.R WIDE.csv. Prints the CPU seconds of the paper's three-stage fit, or NA without dtrSurv.
if (!requireNamespace("dtrSurv", quietly = TRUE)) {
  cat("NA\n")
  quit()
}
suppressMessages(library(survival))
wide <- read.csv(commandArgs(trailingOnly = TRUE)[1])
models <- lapply(1:3, function(k) reformulate(
  c(paste0("z", 1:5, "_", k), if (k > 1) paste0("start_", k)), sprintf("Surv(time_%d, seen_%d)", k, k)))
seconds <- system.time(invisible(capture.output(dtrSurv::dtrSurv(
  wide, txName = paste0("arm_", 1:3), models = models, usePrevTime = FALSE, timePoints = "uni", nTimes = 200,
  tau = 10, criticalValue = "mean", ERT = TRUE, uniformSplit = TRUE, replace = FALSE, randomSplit = 0.2,
  minEvent = 2, nodeSize = 5, nTree = 300, pooled = FALSE, stratifiedSplit = 0.1))))
cat(sum(seconds[1:2]), "\n")
