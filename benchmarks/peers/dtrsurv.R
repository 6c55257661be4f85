# dtrSurv on three stages of the tumour model. Each task prints its CPU seconds first.
#   fit WIDE.csv FIT.rds                then prints the megabytes that the fit takes in memory
#   recommend PATIENTS.csv FIT.rds K    then prints each patient's arm at stage K
suppressMessages(library(dtrSurv))
arguments <- commandArgs(trailingOnly = TRUE)
patients <- read.csv(arguments[2])
cpu <- function(work) sum(system.time(capture.output(suppressMessages(work)))[1:2])
set.seed(1)

# A stage sees its own covariates and the time elapsed.
stage_model <- function(k) reformulate(
  c(paste0("z", 1:5, "_", k), if (k > 1) paste0("start_", k)), sprintf("Surv(time_%d, seen_%d)", k, k))

if (arguments[1] == "fit") {
  seconds <- cpu({
    fit <- dtrSurv(
      patients, txName = paste0("arm_", 1:3), models = lapply(1:3, stage_model),
      criticalValue = "mean", tau = 10, timePoints = "uni", nTimes = 200,
      nTree = 300, sampleSize = 1, replace = FALSE, pooled = FALSE, nodeSize = 5, minEvent = 2,
      splitRule = "mean", ERT = TRUE, uniformSplit = TRUE, randomSplit = 0.2, stratifiedSplit = 0.1)
    NULL
  })
  saveRDS(fit, arguments[3], compress = FALSE)
  cat(seconds, object.size(fit) / 1e6, "\n")
} else {
  fit <- readRDS(arguments[3])
  seconds <- cpu({
    predicted <- predict(fit, newdata = patients, stage = as.integer(arguments[4]))
    NULL
  })
  cat(seconds, as.character(predicted$optimal@optimalTx), "\n")
}
