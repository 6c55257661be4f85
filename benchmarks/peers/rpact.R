# The size of a fixed two-arm trial at two-sided 5%.
# survival POWER HAZARD_RATIO MEDIAN ACCRUAL FOLLOW_UP DROPOUT_BY_12, or rates POWER SHARE SHARE
suppressMessages(library(rpact))
arguments <- commandArgs(TRUE)
x <- as.numeric(arguments[-1])
if (arguments[1] == "rates") {
  cat(getSampleSizeRates(sided = 2, alpha = 0.05, beta = 1 - x[1], pi2 = x[2], pi1 = x[3])$nFixed)
} else {
  cat(getSampleSizeSurvival(
    sided = 2, alpha = 0.05, beta = 1 - x[1], hazardRatio = x[2], lambda2 = log(2) / x[3],
    accrualTime = c(0, x[4]), followUpTime = x[5], dropoutRate1 = x[6], dropoutRate2 = x[6], dropoutTime = 12
  )$maxNumberOfSubjects)
}
