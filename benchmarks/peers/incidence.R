# Each arm's cumulative incidence of each cause, by riskRegression's doubly robust ate().
# Usage: Rscript incidence.R DATA.csv TIME OUT.csv. The columns are arm, time, status and the covariates.
suppressMessages({library(survival); library(prodlim); library(riskRegression)})
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
terms <- paste(setdiff(names(data), c("arm", "time", "status")), collapse = " + ")
data$arm <- factor(data$arm)
model <- function(left, with_arm) as.formula(paste(left, "~", if (with_arm) "arm +", terms))
event <- CSC(model("Hist(time, status)", TRUE), data = data)
treatment <- glm(model("arm", FALSE), data = data, family = binomial())
censoring <- coxph(model("Surv(time, status == 0)", TRUE), data = data, x = TRUE, y = TRUE)
rows <- lapply(1:2, function(cause) {
  fit <- ate(event, treatment, censoring, data = data, times = as.numeric(arguments[2]), cause = cause,
             estimator = "AIPTW", verbose = FALSE)
  data.frame(cause = cause, arm = fit$meanRisk$treatment, estimate = fit$meanRisk$estimate, se = fit$meanRisk$se)
})
write.csv(do.call(rbind, rows), arguments[3], row.names = FALSE)
